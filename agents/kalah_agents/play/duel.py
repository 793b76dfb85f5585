"""A person's game against an agent: what the widget and the terminal share."""

from kalah_agents.loading.spec import AgentLike, make_agent
from kalah_agents.players.agent import Agent
from kalah_env import Board, GameRecord, Positions
from kalah_env.board import Move
from kalah_env.rules import seated

HINT_AGENT = "search:ms=200"
PERSON = "You"
"""The name of the person in a record."""


class Duel:
    """A game from `start` between a person in `seat` and `opponent`; `adviser` gives the hints."""

    def __init__(self, opponent: Agent, seat: int, start: Board, adviser: AgentLike) -> None:
        self.opponent, self.seat = opponent, seat
        self.adviser = make_agent(adviser, rules=start.rules)
        self._boards = [start]
        self._actions: list[int] = []
        self._is_announced = False
        self.has_begun = False
        """Whether the person has ever moved, even if that was taken back."""

    @property
    def board(self) -> Board:
        """The present position."""
        return self._boards[-1]

    @property
    def record(self) -> GameRecord:
        """The game so far."""
        names = seated(self.seat, PERSON, self.opponent.name)
        return GameRecord(self._actions, self._boards[0], *names)

    @property
    def opponent_to_move(self) -> bool:
        """Whether the game waits for the opponent."""
        return not self.board.is_over and self.board.player != self.seat

    @property
    def can_undo(self) -> bool:
        """Whether the person has made a move."""
        return any(board.player == self.seat for board in self._boards[:-1])

    def play(self, move: Move) -> None:
        """Make a move for whoever is to move."""
        self._actions.append(self.board.action(move))
        self.has_begun |= self.board.player == self.seat
        self._boards.append(self.board.play(move))

    def opponents_move(self, board: Board) -> int:
        """The opponent's action in `board`, or an `AgentError`."""
        if not self._is_announced:
            self.opponent._begin_game()
            self._is_announced = True
        return int(self.opponent._answer(Positions([board]))[0])

    def hint(self, board: Board) -> int:
        """The adviser's action in `board`, or an `AgentError`."""
        return int(self.adviser._answer(Positions([board]))[0])

    def undo(self) -> None:
        """Take back the person's last sowing and all replies to it."""
        self._is_announced = False  # What a bot remembers of the game no longer holds.
        while self.can_undo:
            del self._boards[-1], self._actions[-1]
            if self.board.player == self.seat:
                return

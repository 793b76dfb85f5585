"""A person's game against an agent: what the widget and the terminal share."""

from kalah_agents.loading.spec import BuiltIn
from kalah_agents.players.agent import Agent
from kalah_env import Board, GameRecord, Positions
from kalah_env.board import Move
from kalah_env.rules import seated

DEFAULT_OPPONENT = BuiltIn("minimax:depth=4")
HINT_AGENT = BuiltIn("search:ms=200")
PERSON = "You"
"""The name of the person in a record."""


class Duel:
    """A person in `seat` and `opponent` play on from `game`; `adviser` gives the hints."""

    def __init__(self, opponent: Agent, seat: int, game: GameRecord, adviser: Agent) -> None:
        self.opponent, self.seat, self.adviser = opponent, seat, adviser
        self.record = GameRecord(game.actions, game.start, *seated(seat, PERSON, opponent.name))
        self._is_announced = False
        self.has_begun = self.can_undo
        """Whether the person has ever moved, even if that was taken back."""

    @property
    def board(self) -> Board:
        """The present position."""
        return self.record.final

    @property
    def opponent_to_move(self) -> bool:
        """Whether the game waits for the opponent."""
        return not self.board.is_over and self.board.player != self.seat

    @property
    def can_undo(self) -> bool:
        """Whether the person has made a move."""
        return any(board.player == self.seat for board in self.record.boards[:-1])

    def play(self, move: Move) -> None:
        """Make a move for whoever is to move."""
        self._set_actions(*self.record.actions, self.board.action(move))
        self.has_begun |= self.can_undo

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
        movers = [board.player for board in self.record.boards[:-1]]
        last = max(number for number, mover in enumerate(movers) if mover == self.seat)
        self._set_actions(*self.record.actions[:last])

    def _set_actions(self, *actions: int) -> None:
        self.record = GameRecord(actions, self.record.start, self.record.south, self.record.north)

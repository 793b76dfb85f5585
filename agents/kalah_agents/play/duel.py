"""A person's game against an agent: what the widget and the terminal share."""

from kalah_agents.agent import Agent
from kalah_agents.evaluation.games import ask
from kalah_agents.players.spec import AgentLike, make_agent
from kalah_env import Board, GameRecord, Positions
from kalah_env.board import Move

HINT_AGENT = "search:ms=200"


class Duel:
    def __init__(self, opponent: Agent, seat: int, start: Board, adviser: AgentLike) -> None:
        self.opponent, self.seat = opponent, seat
        self._adviser = make_agent(adviser, rules=start.rules)
        self._boards = [start]
        self._actions: list[int] = []

    @property
    def board(self) -> Board:
        return self._boards[-1]

    @property
    def record(self) -> GameRecord:
        names = ("You", self.opponent.name)[:: 1 - 2 * self.seat]
        return GameRecord(self._actions, self._boards[0], *names)

    @property
    def opponent_to_move(self) -> bool:
        return not self.board.is_over and self.board.player != self.seat

    @property
    def can_undo(self) -> bool:
        return any(board.player == self.seat for board in self._boards[:-1])

    def play(self, move: Move) -> None:
        self._actions.append(self.board.action(move))
        self._boards.append(self.board.play(move))

    def opponents_move(self) -> int:
        return int(ask(self.opponent, Positions([self.board]))[0])

    def hint(self) -> int:
        return self._adviser.act(self.board)

    def undo(self) -> None:
        """Take back the person's last sowing and all replies to it."""
        while self.can_undo:
            del self._boards[-1], self._actions[-1]
            if self.board.player == self.seat:
                return

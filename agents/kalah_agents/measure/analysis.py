"""What each move of a game cost."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from kalah_agents.players.perfect import shared_solver
from kalah_agents.reporting.tables import Table, Tabular
from kalah_agents.solver.solver import Solver
from kalah_env import Board, GameRecord
from kalah_env.progress import progress_bar
from kalah_env.record import RecordLike, as_record
from kalah_env.rules import SIDES


def _result(margin: int) -> str:
    return "win" if margin > 0 else "loss" if margin < 0 else "draw"


class MoveAnalysis(NamedTuple):
    """One move. Margins are the mover's, in seeds, under perfect play from there on.

    Attributes:
        number: The move's place in the game, from 1.
        board: The position before it.
        played: The action that was played.
        played_margin: The final margin that it leads to.
        best: A perfect action: `played`, if that is one.
        best_margin: The final margin that `best` leads to.
    """

    number: int
    board: Board
    played: int
    played_margin: int
    best: int
    best_margin: int

    @property
    def cost(self) -> int:
        """The seeds of final margin that the move gave away."""
        return self.best_margin - self.played_margin

    @property
    def changes_result(self) -> bool:
        """Whether it threw away a win or a draw."""
        return _result(self.best_margin) != _result(self.played_margin)

    def to_dict(self) -> dict[str, Any]:
        """The fields and both properties, for JSON."""
        figures = {"cost": self.cost, "changes_result": self.changes_result}
        return self._asdict() | figures | {"board": str(self.board)}


def _change(move: MoveAnalysis) -> str:
    if not move.changes_result:
        return ""
    return f"{_result(move.best_margin)} to {_result(move.played_margin)}"


@dataclass(frozen=True, repr=False)
class Analysis(Tabular):
    """What `analyze` found. It prints as a table.

    Attributes:
        record: The game.
        moves: Each of its moves, in order.
        south_values: South's exact final margin at the start and after each move.
    """

    record: GameRecord
    moves: tuple[MoveAnalysis, ...]
    south_values: tuple[int, ...]

    def sections(self) -> list[Table | str]:
        """The table and the sentence that it prints as."""
        rows = [
            (
                move.number,
                move.board.letter(move.played),
                move.cost or "",
                move.board.letter(move.best) if move.cost else "",
                f"{self.south_values[move.number]:+}",
                _change(move),
            )
            for move in self.moves
        ]
        title = f"With perfect play South's margin from the start is {self.south_values[0]:+}"
        header = ("move", "played", "cost", "best", "South's margin", "mover's result")
        costs = (
            f"{side} gave away {sum(m.cost for m in self.moves if m.board.player == seat)} seeds"
            for seat, side in enumerate(SIDES)
        )
        return [Table(title, header, rows), f"{self.record.final.status()}. {'; '.join(costs)}."]


def analyze(game: RecordLike, *, solver: Solver | None = None, progress: bool = True) -> Analysis:
    """Solve every position of a game, to find what each move cost.

    Args:
        game: A `GameRecord`, its text, or the name of its file.
        solver: A solver for the game's rules; by default one that the process shares.
        progress: Whether long work shows a progress bar.

    >>> analyze("start: 3,1,0/0/1,1,1/0 S\\nb").south_values
    (1, -3)
    """
    record = as_record(game)
    solver = solver or shared_solver(record.start.rules)
    moves: list[MoveAnalysis] = []
    final = solver.value(record.final)
    values = [-final if record.final.player else final]
    with progress_bar("Analyzing", len(record.actions), progress, unit=" moves") as bar:
        # From the end, as what the solver learns there shortens the earlier searches.
        for index, played in reversed(list(enumerate(record.actions))):
            board = record.boards[index]
            sign, value = -1 if board.player else 1, solver.value(board)
            achieved = sign * values[-1]
            best = played if achieved == value else solver.best_action(board)
            moves.append(MoveAnalysis(index + 1, board, played, achieved, best, value))
            values.append(sign * value)
            bar.update()
    return Analysis(record, tuple(reversed(moves)), tuple(reversed(values)))

"""What a search has proven."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from kalah_agents.reporting.tables import RESULT_VERSION, Table, Tabular
from kalah_env import Board, GameRecord
from kalah_env.rules import SIDES


class Bounds(NamedTuple):
    """The mover's final margin under perfect play lies between these, both included."""

    lower: int
    upper: int

    @property
    def exact(self) -> int | None:
        """The margin if the bounds have met, or else None."""
        return self.lower if self.lower == self.upper else None

    def __str__(self) -> str:
        return f"{self.lower:+}" if self.exact is not None else f"{self.lower:+} to {self.upper:+}"


@dataclass(frozen=True, repr=False)
class Solution(Tabular):
    """What is proven about a position.

    Attributes:
        board: The position.
        value: Bounds on the mover's final margin.
        action_values: Bounds on it after each action; None where that is illegal.
        line: A perfect game from the position; None unless `complete`.
        nodes: How many positions were searched.
        seconds: How long that took.
    """

    board: Board
    value: Bounds
    action_values: tuple[Bounds | None, ...]
    line: GameRecord | None
    nodes: int
    seconds: float

    @property
    def complete(self) -> bool:
        """Whether the search came to its end, so that all bounds are exact."""
        return self.line is not None

    def to_dict(self) -> dict[str, Any]:
        """What `kalah solve --json` prints."""
        return {
            "format_version": RESULT_VERSION,
            "board": str(self.board),
            "rules": asdict(self.board.rules),
            "complete": self.complete,
            "value": self.value.exact,
            "bounds": self.value,
            "action_values": [bounds and bounds.exact for bounds in self.action_values],
            "action_bounds": self.action_values,
            "line": self.line and " ".join(self.line.letters),
            "nodes": self.nodes,
            "seconds": self.seconds,
        }

    def sections(self) -> list[Table | str]:
        """The table and the lines of text that it prints as."""
        board = self.board
        rows = [
            (board.letter(action), bounds, "best" if bounds.lower == self.value.upper else "")
            for action, bounds in enumerate(self.action_values)
            if bounds is not None
        ]
        title = f"{board}: {SIDES[board.player]}'s margin with perfect play is {self.value}"
        ending = (
            f"Perfect line: {' '.join(self.line.letters)} ({self.line.final.status()})"
            if self.line
            else "The search was stopped; the ranges are proven bounds."
        )
        cost = f"{self.nodes:,} nodes in {self.seconds:.1f} s"
        return [Table(title, ("move", "margin", ""), rows), ending, cost]

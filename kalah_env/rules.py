"""The size of the board and its capture rule."""

from dataclasses import dataclass
from functools import cached_property

from kalah_env.checks import one_of, whole_number
from kalah_env.engine.sowing import PackedRules, pack_rules

MAX_PITS = 8
MAX_SEEDS = 255
SIDES = ("South", "North")
LETTERS = ("abcdefgh", "ABCDEFGH")


@dataclass(frozen=True)
class Rules:
    """Kalah with `pits` pits a side and `seeds` seeds in each.

    With `capture="empty"` a last seed in an empty own pit is captured even if the facing pit is
    empty. With `capture="standard"` it then stays where it is.
    """

    pits: int = 6
    seeds: int = 4
    capture: str = "empty"

    def __post_init__(self) -> None:
        checked = {
            "pits": whole_number("pits", self.pits, 1, MAX_PITS),
            "seeds": whole_number("seeds", self.seeds, 1, MAX_SEEDS // 2),
            "capture": one_of("capture rule", self.capture, ("empty", "standard")),
        }
        vars(self).update(checked)
        if self.total_seeds > MAX_SEEDS:
            raise ValueError(f"{self} has {self.total_seeds} seeds; the limit is {MAX_SEEDS}")

    @property
    def total_seeds(self) -> int:
        return 2 * self.pits * self.seeds

    @cached_property
    def packed(self) -> PackedRules:
        """The engine's form of these rules (internal)."""
        return pack_rules(self.pits, self.capture == "empty")

    def __str__(self) -> str:
        return f"Kalah({self.pits},{self.seeds}) with {self.capture} capture"


def rules_or_default(rules: object) -> Rules:
    if rules is None:
        return Rules()
    if not isinstance(rules, Rules):
        raise TypeError(f"rules must be a Rules object, not {type(rules).__name__}")
    return rules


def seat_number(seat: object) -> int:
    """0 for "south" and 1 for "north"; the numbers themselves pass too."""
    if isinstance(seat, str):
        return int(one_of("seat", seat, ("south", "north")) == "north")
    return whole_number("seat", seat, 0, 1)

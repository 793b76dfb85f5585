"""The size of the board and its capture rule."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from kalah_env.checks import one_of, whole_number
from kalah_env.engine.sowing import PackedRules, pack_rules

MAX_PITS = 8
MAX_SEEDS = 255
SIDES = ("South", "North")
LETTERS = ("abcdefgh", "ABCDEFGH")
CAPTURES = {"empty": True, "standard": False}
"""For each capture rule, whether a last seed is captured when the facing pit is empty."""


@dataclass(frozen=True)
class Rules:
    """The game that is played. `Rules()` is Kalah(6,4) with empty capture.

    Args:
        pits: Pits a side, from 1 to 8.
        seeds: Seeds in each pit at the start. The board holds at most 255.
        capture: What becomes of a last seed in an empty own pit when the facing pit is empty too.
            With "empty" it is captured alone, and with "standard" it stays.

    >>> print(Rules(4, 3, "standard"))
    Kalah(4,3) with standard capture
    """

    pits: int = 6
    seeds: int = 4
    capture: str = "empty"

    def __new__(cls, *_values: Any, **fields: Any) -> Rules:
        """`Rules(**asdict(rules))` gives back the rules of `for_total` too."""
        return object.__new__(_UnevenRules if "total" in fields else cls)

    def __post_init__(self) -> None:
        vars(self).update(
            pits=whole_number("pits", self.pits, 1, MAX_PITS),
            seeds=whole_number("seeds", self.seeds, 1, MAX_SEEDS // 2),
            capture=one_of("capture rule", self.capture, CAPTURES),
        )
        if self.total_seeds > MAX_SEEDS:
            raise ValueError(f"{self} has {self.total_seeds} seeds; the limit is {MAX_SEEDS}")

    @staticmethod
    def for_total(total: int, pits: int = 6, capture: str = "empty") -> Rules:
        """The rules of a position that holds `total` seeds, from 1 to 255, stores included.

        If the seeds cannot be dealt evenly into the pits, `seeds` is 0: such rules have positions
        to play and solve, but no starting position, and so no environment or trainer.

        >>> Rules.for_total(48) == Rules()
        True
        >>> print(Rules.for_total(7, pits=3))
        Kalah(3 pits, 7 seeds in all) with empty capture
        """
        total = whole_number("the number of seeds, stores included,", total, 1, MAX_SEEDS)
        seeds, spare = divmod(total, 2 * whole_number("pits", pits, 1, MAX_PITS))
        return _UnevenRules(pits, 0, capture, total) if spare else Rules(pits, seeds, capture)

    @property
    def total_seeds(self) -> int:
        """The seeds on the board, stores included."""
        return 2 * self.pits * self.seeds

    @property
    def captures_lone_seed(self) -> bool:
        """Whether a last seed in an empty own pit is captured when the facing pit is empty too."""
        return CAPTURES[one_of("capture rule", self.capture, CAPTURES)]

    @cached_property
    def packed(self) -> PackedRules:
        """The engine's form of these rules (internal)."""
        return pack_rules(self.pits, self.captures_lone_seed)

    def __str__(self) -> str:
        return f"Kalah({self.pits},{self.seeds}) with {self.capture} capture"


vars(Rules.__new__)["__wrapped__"] = Rules.__init__  # Help then shows the three parameters.


@dataclass(frozen=True, repr=False)
class _UnevenRules(Rules):
    """A class of its own, so that the stored form of all other rules has no `total`."""

    total: int = 1

    def __post_init__(self) -> None:
        vars(self).update(
            pits=whole_number("pits", self.pits, 1, MAX_PITS),
            capture=one_of("capture rule", self.capture, CAPTURES),
            total=whole_number("total", self.total, 1, MAX_SEEDS),
        )
        if self.seeds or self.total % (2 * self.pits) == 0:
            raise ValueError(
                f"a position with {self.total} seeds in all does not go with pits={self.pits} and "
                f"seeds={self.seeds}. Leave out pits and seeds, as the position gives its own "
                "size, or use Rules.for_total"
            )

    @property
    def total_seeds(self) -> int:
        return self.total

    def __str__(self) -> str:
        return f"Kalah({self.pits} pits, {self.total} seeds in all) with {self.capture} capture"

    def __repr__(self) -> str:
        return f"Rules.for_total({self.total}, pits={self.pits}, capture={self.capture!r})"


def rules_or_default(rules: object) -> Rules:
    """Check that `rules` is a `Rules`; None stands for the default game."""
    if rules is None:
        return Rules()
    if not isinstance(rules, Rules):
        raise TypeError(f"rules must be a Rules object, not {type(rules).__name__}")
    return rules


def seated(seat: int, own: str, other: str) -> tuple[str, str]:
    """The names of (South, North), when the player called `own` sits in `seat`."""
    return (other, own) if seat else (own, other)


def seat_number(seat: object) -> int:
    """0 for "south" and 1 for "north"; the numbers themselves pass too."""
    if isinstance(seat, str):
        return int(one_of("seat", seat, ("south", "north")) == "north")
    return whole_number("seat", seat, 0, 1)

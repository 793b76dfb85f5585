"""Solved positions to grade agents on, and openings that perfect play draws."""

from __future__ import annotations

import functools
import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from kalah_env import Board, Positions, Rules
from kalah_env.engine.batch import Ints
from kalah_env.files import PathLike, check_version, read_text, write_atomically
from kalah_env.positions import live_positions

SUITE_VERSION = 1
MAX_SUITE_BYTES = 100 << 20
ILLEGAL = -1000
_SHIPPED = Path(__file__).parents[1] / "data" / "suite.json"


@dataclass(frozen=True, eq=False)
class SolvedPositions:
    """`margins[i, a]` is the mover's exact final margin after action `a`, or `ILLEGAL`."""

    positions: Positions
    margins: Ints

    def __post_init__(self) -> None:
        mask = live_positions(self.positions).action_mask
        if not np.array_equal(self.margins != ILLEGAL, mask):
            raise ValueError("the margins do not match the positions' legal moves")

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: slice) -> SolvedPositions:
        return SolvedPositions(self.positions[index], self.margins[index])


@dataclass(frozen=True, eq=False)
class Suite:
    """`test` is for reported figures, `validation` for choosing checkpoints and settings."""

    seed: int
    test: SolvedPositions
    validation: SolvedPositions
    drawn_openings: tuple[Board, ...]

    @property
    def rules(self) -> Rules:
        return self.test.positions.rules

    def save(self, path: PathLike) -> None:
        content = {
            "format_version": SUITE_VERSION,
            "rules": asdict(self.rules),
            "seed": self.seed,
            "test": _lines(self.test),
            "validation": _lines(self.validation),
            "drawn_openings": list(map(str, self.drawn_openings)),
        }
        write_atomically(path, json.dumps(content, indent=0) + "\n")

    @classmethod
    def load(cls, path: PathLike | None = None) -> Suite:
        """The suite in a file, or the Kalah(6,4) suite that comes with the package."""
        if path is None:
            return _shipped()
        try:
            content = json.loads(read_text(path, MAX_SUITE_BYTES))
            check_version(path, content["format_version"], SUITE_VERSION)
            rules = Rules(**content["rules"])
            parts = (_solved(content[part], rules) for part in ("test", "validation"))
            openings = tuple(Board.parse(text, rules) for text in content["drawn_openings"])
            return cls(content["seed"], next(parts), next(parts), openings)
        except (KeyError, TypeError, AttributeError, json.JSONDecodeError):
            raise ValueError(f"{path} is not a suite; `kalah suite` makes one") from None


def suite_for(rules: Rules, suite: Suite | PathLike | None) -> Suite | None:
    """The given suite, checked against `rules`; without one, the shipped suite if it fits."""
    if suite is None:
        return _shipped() if rules == Rules() else None
    suite = suite if isinstance(suite, Suite) else Suite.load(suite)
    if suite.rules != rules:
        raise ValueError(f"the suite is for {suite.rules}, not {rules}")
    return suite


@functools.cache
def _shipped() -> Suite:
    return Suite.load(_SHIPPED)


def _lines(solved: SolvedPositions) -> list[str]:
    return [
        f"{board}: " + " ".join("." if margin == ILLEGAL else str(margin) for margin in margins)
        for board, margins in zip(solved.positions, solved.margins.tolist(), strict=True)
    ]


def _solved(lines: list[str], rules: Rules) -> SolvedPositions:
    pairs = [line.partition(":") for line in lines]
    margins = [[ILLEGAL if m == "." else int(m) for m in rest.split()] for _, _, rest in pairs]
    boards = Positions(Board.parse(text, rules) for text, _, _ in pairs)
    return SolvedPositions(boards, np.array(margins, np.int64))

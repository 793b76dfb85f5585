"""Solved positions to grade agents on, and openings that perfect play draws."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np

from kalah_agents.solver.shallow import ILLEGAL, seeds_in_play
from kalah_agents.solver.solver import Solver
from kalah_env import Board, Positions, Rules
from kalah_env.checks import one_of
from kalah_env.engine.batch import OTHER, OWN, Bools, Ints
from kalah_env.files import PathLike, check_version, read_json, write_atomically
from kalah_env.positions import live_positions
from kalah_env.usage import HoldsLabels

SUITE_VERSION = 1
STAGES = ("opening", "middle game", "endgame")
Split = Literal["test", "validation"]
_CHECKED_POSITIONS, _CHECKED_SEEDS = 40, 24
_DATA = Path(__file__).parents[1] / "data"
_SHIPPED = {
    Rules(): "suite.json",
    Rules(4, 3): "suite-4x3.json",
    Rules(capture="standard"): "suite-6x4-standard.json",
    Rules(6, 6): "suite-6x6.json",
    Rules(3, 2): "suite-3x2.json",
}


@dataclass(frozen=True, eq=False)
class SolvedPositions(HoldsLabels):
    """n positions with the exact value of each move. A slice of it is one too."""

    positions: Positions
    """The positions, none of them finished."""
    margins: Ints
    """Shape (n, pits): the mover's final margin after each action, or -1000 for an empty pit."""

    def __post_init__(self) -> None:
        mask = live_positions(self.positions).action_mask
        if not np.array_equal(vars(self)["margins"] != ILLEGAL, mask):
            raise ValueError("the margins do not match the positions' legal moves")

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: slice) -> SolvedPositions:
        return SolvedPositions(self.positions[index], vars(self)["margins"][index])


@dataclass(frozen=True, eq=False)
class Suite:
    """Solved positions to grade on. `make_suite` makes one, and `Suite.load()` is the shipped one.

    >>> suite = Suite.load()
    >>> len(suite.test), len(suite.validation)
    (5000, 2500)
    >>> suite.contains([suite.test.positions[0], Board()]).tolist()
    [True, False]
    """

    seed: int
    """What the positions were drawn from."""
    test: SolvedPositions
    """For reported figures only."""
    validation: SolvedPositions
    """For choosing checkpoints and settings."""
    drawn_openings: tuple[Board, ...]
    """Early positions that perfect play draws."""

    @property
    def rules(self) -> Rules:
        """The rules of all its positions."""
        return self.test.positions.rules

    def split(self, name: Split) -> SolvedPositions:
        """`test` or `validation`, by name."""
        return self.test if split_name(name) == "test" else self.validation

    def contains(self, positions: Positions | Iterable[Board] | Any) -> Bools:
        """A bool for each position: whether either split holds it. Learn no labels of those.

        Only the two rows of pits count, as the mover sees them: neither the stores nor the seat
        change which moves are best.

        Args:
            positions: `Positions`, boards, or observations of shape `[n, 2 * pits + 2]`.
        """
        if hasattr(positions, "shape"):
            positions = Positions.from_observations(cast(Any, positions), self.rules)
        elif not isinstance(positions, Positions):
            if not (boards := list(positions)):
                return np.zeros(0, np.bool_)
            positions = Positions(boards)
        if positions.rules != self.rules:
            raise ValueError(f"the suite is for {self.rules}, not {positions.rules}")
        held = np.hstack([self.test.positions.packed, self.validation.positions.packed])
        return np.isin(_keys(positions.packed), _keys(held))

    def save(self, path: PathLike) -> None:
        """Write it as JSON."""
        content = {
            "format_version": SUITE_VERSION,
            "rules": asdict(self.rules),
            "seed": self.seed,
            "test": _lines(self.test),
            "validation": _lines(self.validation),
            "drawn_openings": list(map(str, self.drawn_openings)),
        }
        write_atomically(path, json.dumps(content, indent=0) + "\n")

    @staticmethod
    def shipped(rules: Rules) -> Suite | None:
        """The suite that comes with the package for these rules, if one does."""
        return suite_for(rules, None)

    @classmethod
    def load(cls, path: PathLike | None = None) -> Suite:
        """The suite in a file, or the Kalah(6,4) suite that comes with the package."""
        if path is None:
            return _shipped(Rules())
        suite = _read(path)
        _check_labels(suite, path)
        return suite


def suite_for(rules: Rules, suite: Suite | PathLike | None) -> Suite | None:
    """The given suite, checked against `rules`; without one, the shipped suite if it fits."""
    if (suite := suite_and_rules(suite, rules)[0]) is None:
        return _shipped(rules) if rules in _SHIPPED else None
    if suite.rules != rules:
        raise ValueError(f"the suite is for {suite.rules}, not {rules}")
    return suite


def suite_and_rules(
    suite: Suite | PathLike | None, rules: Rules | None
) -> tuple[Suite | None, Rules | None]:
    """A user's suite, loaded if it is a file, and the given rules or else the suite's."""
    if suite is None:
        return None, rules
    suite = suite if isinstance(suite, Suite) else Suite.load(suite)
    return suite, rules or suite.rules


def stage_of(in_play: int, rules: Rules) -> str:
    """The stage with this many seeds in pits. Each is a third of the seeds going to the stores."""
    return STAGES[3 * (rules.total_seeds - in_play) // rules.total_seeds]


def split_name(name: str) -> Split:
    """Check that `name` is "test" or "validation"."""
    return cast(Split, one_of("split", name, ("test", "validation")))


@functools.cache
def _shipped(rules: Rules) -> Suite:
    return _read(_DATA / _SHIPPED[rules])


def _read(path: PathLike) -> Suite:
    try:
        content = read_json(path)
        check_version(path, content["format_version"], SUITE_VERSION)
        rules = Rules(**content["rules"])
        test, validation = (_solved(content[part], rules) for part in ("test", "validation"))
        openings = tuple(Board.parse(text, rules) for text in content["drawn_openings"])
        return Suite(content["seed"], test, validation, openings)
    except (KeyError, TypeError, AttributeError):
        raise ValueError(f"{path} is not a suite; `kalah suite` makes one") from None


def _check_labels(suite: Suite, path: PathLike) -> None:
    """Solve the latest few positions again, which shows if the file's rules were edited."""
    rules, test = suite.rules, suite.test
    in_play = seeds_in_play(test.positions)
    latest = np.argsort(in_play, kind="stable")[:_CHECKED_POSITIONS]
    latest = latest[in_play[latest] <= _CHECKED_SEEDS]
    solver = Solver(rules, memory_mb=16, endgame_seeds=10, progress=False)
    if not np.array_equal(solver.action_values_batch(test.positions[latest]), test.margins[latest]):
        raise ValueError(f"the margins in {path} are not those of {rules}; were its rules edited?")


def _keys(games: Ints) -> Any:
    """Each position's two rows as one run of bytes."""
    return np.ascontiguousarray(games[[OWN, OTHER]].T).view("S16").ravel()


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

"""Counters of what code in this process has used. The benchmark's tracks and classes rest on them.

Whatever plays a move for an environment adds to `played`. Whatever tries a move outside one, or
reads the successors of positions, adds to `simulated`. Whatever gives values of perfect play, or
knowledge that comes with the package, calls `count_oracle`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any


@dataclass(kw_only=True)
class Usage:
    """What some code used, as `counting` found it."""

    played: int = 0
    """Moves made in environments, by learners and opponents alike. Random openings are free."""
    simulated: int = 0
    """Moves tried outside an environment: by `Board.play`, `Positions.play`, `TreeSearch`,
    `GameGraph` or a look at each move's result."""
    searches: dict[str, int] = field(default_factory=dict)
    """Positions given to each of our searches. Only `TreeSearch` counts its moves too."""
    oracles: dict[str, int] = field(default_factory=dict)
    """Calls on each source of ready answers: the solver, exact labels and shipped weights."""
    opponents: dict[str, int] = field(default_factory=dict)
    """Moves that each built-in search has played as an environment's opponent."""


TOTAL = Usage()


@contextmanager
def counting(usage: Usage | None = None) -> Iterator[Usage]:
    """Count what the code in a `with` block uses. The counts are there once the block ends.

    Args:
        usage: Earlier counts to add to.

    >>> from kalah_env import Board
    >>> with counting() as used:
    ...     _ = Board().play("c").play("f")
    >>> used.simulated, used.played
    (2, 0)
    """
    usage, played, simulated = usage or Usage(), TOTAL.played, TOTAL.simulated
    named = {kind: dict(getattr(TOTAL, kind)) for kind in ("searches", "oracles", "opponents")}
    try:
        yield usage
    finally:
        usage.played += TOTAL.played - played
        usage.simulated += TOTAL.simulated - simulated
        for kind, before in named.items():
            for name, count in getattr(TOTAL, kind).items():
                _add(getattr(usage, kind), name, count - before.get(name, 0))


def sowings_played() -> int:
    """The moves made so far in all environments of this process, by learners and opponents alike.

    Forfeits count, and so does our trainers' self-play. Random opening sowings and look-ahead
    do not.

    >>> from kalah_env import BatchEnv
    >>> before, batch = sowings_played(), BatchEnv(100)
    >>> _ = batch.step(batch.sample_actions())
    >>> sowings_played() - before
    100
    """
    return TOTAL.played


def count_sowings(sowings: int) -> None:
    """Add to `Usage.played`."""
    TOTAL.played += sowings


def count_simulated(sowings: int) -> None:
    """Add to `Usage.simulated`."""
    TOTAL.simulated += sowings


def count_search(name: str, positions: int) -> None:
    """Add to `Usage.searches`."""
    _add(TOTAL.searches, name, positions)


def count_oracle(name: str) -> None:
    """Add to `Usage.oracles`. The `name` completes the sentence "It used ..."."""
    _add(TOTAL.oracles, name, 1)


def count_opponent(name: str, sowings: int) -> None:
    """Add to `Usage.opponents`."""
    _add(TOTAL.opponents, name, sowings)


class HoldsLabels:
    """A base for classes with exact `margins`. Reading them counts as a call on an oracle."""

    def __getattribute__(self, name: str) -> Any:
        if name == "margins":
            count_oracle("exact labels")
        return super().__getattribute__(name)


def _add(counts: dict[str, int], name: str, count: int) -> None:
    if count:
        counts[name] = counts.get(name, 0) + count

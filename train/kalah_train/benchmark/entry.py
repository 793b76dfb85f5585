"""A method's results on one task: their stored form, their track, and who is surely ahead."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kalah_agents import Estimate
from kalah_agents.jobs.folder import Row
from kalah_agents.statistics import probability_of_improvement, surely_differ
from kalah_train.study import estimates

BENCHMARK_VERSION = 3
HANDED_IN, REFERENCE = "handed-in agents", "reference"
MODEL_FREE, MODEL_BASED, SUPERVISED = TRACKS = ("model-free", "model-based", "supervised")
AHEAD, LEVEL, BEHIND = "ahead of", "not told apart from", "behind"
ENTRY_KEYS: dict[str, Any] = {"trainer": str, "code": str | None, "settings": dict}
_RUN_KEYS = {"run": str, "sowings": int, "self_reported": bool, "leak": str | None, "curve": list}
RUN_KEYS: dict[int, dict[str, Any]] = {
    1: _RUN_KEYS | {"validation_bare_blunder_rate": float, "validation_bare_regret": float},
    2: _RUN_KEYS | {"oracles": dict, "moved": str | None, "samples": dict},
}
"""What a run's row holds, by the version of its task."""
_Z = 1.96


@dataclass(frozen=True)
class Entry:
    """One method's runs.

    Attributes:
        trainer: The trainer's name, "handed-in agents", or "reference" for a built-in agent.
        code: A digest of a user's trainer's code, and any revision after the first; or None.
        settings: All of the trainer's settings that the task does not fix.
        runs: A row for each run: what it spent, its curve, and grades such as
            `test_policy_regret`.
    """

    trainer: str
    code: str | None
    settings: Row
    runs: tuple[Row, ...]

    @property
    def track(self) -> str | None:
        """What its training used: "model-free", "model-based" or "supervised".

        None if that was not counted, as for agents trained elsewhere and in a `-v1` task.
        """
        return track_of(self)[0]

    def values(self, column: str) -> list[float]:
        """Each run's figure in `column`; none at all unless every run has one."""
        return estimates.values(self.runs, column)

    def estimate(self, column: str) -> Estimate | None:
        """The interquartile mean of `column` over the runs, if they have it."""
        return estimates.estimate(self.runs, column)


def counted_names(entry: Entry, *kinds: str) -> list[str]:
    """The names under these `kinds` of counter, such as "searches", in any run of `entry`."""
    return sorted({name for run in entry.runs for kind in kinds for name in run.get(kind, ())})


def track_of(entry: Entry) -> tuple[str | None, str]:
    """The track of `entry`, or None if counting cannot tell; and the reason."""
    if entry.trainer == REFERENCE or not entry.values("oracles"):
        return None, "what its training used was not counted"
    if oracles := counted_names(entry, "oracles"):
        return SUPERVISED, f"it used {' and '.join(oracles)}"
    if searches := counted_names(entry, "searches"):
        return MODEL_BASED, f"its training ran {' and '.join(searches)}"
    if any(entry.values("simulated_sowings")):
        return MODEL_BASED, "its training simulated moves"
    if any(entry.values("self_reported")):
        return None, "its training ran where kalah-env could not count it"
    return MODEL_FREE, "its training used only the steps of environments"


def track_name(entry: Entry) -> str:
    """The track of `entry`, or why it has none."""
    return REFERENCE if entry.trainer == REFERENCE else entry.track or "not counted"


def track_place(entry: Entry) -> int:
    """Where the track of `entry` comes in a table."""
    return [*TRACKS, "not counted", REFERENCE].index(track_name(entry))


def is_ranked(entry: Entry) -> bool:
    """Whether it has a track, and no sign of having learnt the test positions."""
    return entry.track is not None and not any(run["leak"] for run in entry.runs)


def are_rivals(entry: Entry, other: Entry) -> bool:
    """Whether they are ranked against each other, which happens only within a track."""
    is_peer = other is not entry and other.track == entry.track
    return is_peer and is_ranked(entry) and is_ranked(other)


def standing(entry: Entry, other: Entry, column: str) -> str | None:
    """How `entry` stands to `other` in `column`, where lower is better; None if either lacks it.

    A lead is sure only if neither the seeds nor the sample of positions would explain it.
    """
    ours, theirs = entry.values(column), other.values(column)
    if not (ours and theirs):
        return None
    leads = probability_of_improvement(ours, theirs, lower_is_better=True).value > 0.5
    own, others = (estimates.samples(each.runs, column) for each in (entry, other))
    if own is not None and others is not None and own.shape[1] > 1:
        gains = (others.mean(axis=0) - own.mean(axis=0)) * (1 if leads else -1)
        if gains.mean() <= _Z * gains.std() / np.sqrt(gains.size):
            return LEVEL
    if not surely_differ(ours, theirs):
        return LEVEL
    return AHEAD if leads else BEHIND


def rank(standings: Iterable[str | None]) -> str:
    """Such as "2" or "1–3": the places that these `standings` against all rivals leave open."""
    found = list(standings)
    best = 1 + found.count(BEHIND)
    worst = best + found.count(LEVEL)
    return f"{best}–{worst}" if best < worst else str(best)

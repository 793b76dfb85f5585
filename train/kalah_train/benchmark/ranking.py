"""Who is surely ahead of whom. Methods are compared only within a track."""

from collections.abc import Mapping

import numpy as np

from kalah_agents.statistics import probability_of_improvement, surely_differ
from kalah_train.benchmark.entry import Entry
from kalah_train.benchmark.tasks import Task
from kalah_train.study.summary import samples

AHEAD, LEVEL, BEHIND = "ahead of", "not told apart from", "behind"
_Z = 1.96


def rivals(entry: Entry, others: Mapping[str, Entry], task: Task) -> dict[str, Entry]:
    """Those of `others` that `entry` is ranked against."""
    if task.version > 1 and entry.track is None:
        return {}
    return {
        name: other
        for name, other in others.items()
        if other is not entry and other.track == entry.track
    }


def standing(entry: Entry, other: Entry, column: str) -> str | None:
    """How `entry` stands to `other` in `column`, where lower is better; None if either lacks it.

    A lead is sure only if neither the seeds nor the sample of positions would explain it.
    """
    ours, theirs = entry.values(column), other.values(column)
    if not (ours and theirs):
        return None
    leads = probability_of_improvement(ours, theirs, lower_is_better=True).value > 0.5
    own, others = samples(entry.runs, column), samples(other.runs, column)
    if own is not None and others is not None and own.shape[1] > 1:
        gains = (others.mean(axis=0) - own.mean(axis=0)) * (1 if leads else -1)
        if gains.mean() <= _Z * gains.std() / np.sqrt(gains.size):
            return LEVEL
    if not surely_differ(ours, theirs):
        return LEVEL
    return AHEAD if leads else BEHIND


def rank(standings: list[str | None]) -> str:
    """Such as "2" or "1–3": the places that these `standings` against all rivals leave open."""
    best = 1 + standings.count(BEHIND)
    worst = best + standings.count(LEVEL)
    return f"{best}–{worst}" if best < worst else str(best)


def is_ranked(entry: Entry) -> bool:
    """Whether it has a track, and no sign of having learnt the test positions."""
    return entry.track is not None and not any(run["leak"] for run in entry.runs)

"""A study's runs summed up: estimates over seeds, and what its report says of them."""

import base64
import math
import re
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kalah_agents import Estimate
from kalah_agents.jobs.folder import Row
from kalah_agents.reporting.page import GRADE_MEANINGS
from kalah_agents.statistics import interquartile_mean, stratified_estimate

Estimates = dict[str, dict[str, Estimate]]

INTERVAL = "interquartile mean of the runs [95% interval]"
CHECKPOINT = "Figures are of each run's checkpoint with the least regret on validation"
MEASURES = {
    "blunder_rate": ("blunders", ".1%"),
    "exploitability": ("exploitability", "#.3g"),
    "regret": ("regret", ".2f"),
    "ladder_score": ("ladder score", ".3f"),
    "score_depth_4": ("against depth 4", ".3f"),
    "score_depth_6": ("against depth 6", ".3f"),
    "sampled_exploitability": ("exploitability when it samples", "#.3g"),
    "last_exploitability": ("exploitability at the last checkpoint", "#.3g"),
}
"""What a report calls each measure, and the format of its figures."""
MEANINGS = {
    "Blunders": GRADE_MEANINGS["Blunder rate"],
    "Regret": GRADE_MEANINGS["Regret"],
    "Interquartile mean": (
        "The mean of the runs without the best and the worst quarter. With fewer than four runs, "
        "none is left out."
    ),
}
"""The terms that every study's page explains."""
_AT_MOST_ONE = re.compile("_rate$|score|^(sampled_|last_)?exploitability")


def values(runs: Iterable[Row], column: str) -> list[float]:
    """Each run's figure in `column`; none at all unless every run has one."""
    found: list[Any] = [run.get(column) for run in runs]
    return [] if None in found else found


def packed(results: ArrayLike) -> str:
    """A run's `results` in each position or opening, as its row's "samples" hold them."""
    return base64.b64encode(zlib.compress(np.asarray(results, "<f4").tobytes(), 9)).decode()


def samples(runs: Iterable[Row], column: str) -> NDArray[np.float64] | None:
    """The results that `column` is the mean of, shape (runs, positions), if all runs kept them."""
    texts = values((run.get("samples", {}) for run in runs), column)
    rows = [np.frombuffer(zlib.decompress(base64.b64decode(str(text))), "<f4") for text in texts]
    return np.array(rows, np.float64) if rows else None


def estimate(runs: Sequence[Row], column: str) -> Estimate | None:
    """The interquartile mean of `column` over the `runs`, if they have it.

    The interval covers the choice of positions too, if the runs kept their `samples`.
    """
    highest = 1 if _AT_MOST_ONE.search(column) else math.inf
    if (results := samples(runs, column)) is not None:
        return stratified_estimate([results], 0, highest)
    return interquartile_mean(found, 0, highest) if (found := values(runs, column)) else None


def charted(found: Estimate | None) -> Estimate | None:
    """`found` for a chart. An interval that rules nothing out is a dot, not a bar across it all."""
    if found and found.low <= 0 and found.high in (1, math.inf):
        return Estimate(found.value, found.value, found.value)
    return found


def cell(runs: Sequence[Row], column: str, spec: str) -> str:
    """`estimate` for a table, without an interval if the runs give none."""
    if (found := charted(estimate(runs, column))) is None:
        return "-"
    if found.low < found.high:
        return format(found, spec)
    return format(found.value, spec) + " [too few runs]" * (len(set(values(runs, column))) > 1)


def listed(settings: Row) -> str:
    """`settings` in a sentence."""
    return ", ".join(f"{name}={value}" for name, value in settings.items())


def joined(items: Iterable[str]) -> str:
    """Such as "a, b and c"."""
    *most, last = list(items) or [""]
    return f"{', '.join(most)} and {last}" if most else last

"""A study's runs summed up: estimates over seeds, their table, and the report's files."""

import base64
import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kalah_agents import Estimate
from kalah_agents.jobs.folder import Row, write_csv, write_json
from kalah_agents.reporting.page import GRADE_MEANINGS, Section, write_page
from kalah_agents.reporting.tables import Table
from kalah_agents.statistics import interquartile_mean, stratified_estimate

Estimates = dict[str, dict[str, Estimate]]
Columns = Mapping[str, tuple[str, str]]
"""For each column of a run's row, its title and its format."""

MEANINGS = {
    "Blunders": GRADE_MEANINGS["Blunder rate"],
    "Regret": GRADE_MEANINGS["Regret"],
    "Interquartile mean": (
        "The mean of the runs without the best and the worst quarter. With fewer than four runs, "
        "none is left out."
    ),
    "[low, high]": (
        "A 95% interval: where the figure may lie with other seeds, on the same positions and "
        "openings. One run, or equal ones, give no interval."
    ),
}
"""The terms that every study's page explains."""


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
    highest = 1 if column.endswith("_rate") or "score" in column else math.inf
    if (results := samples(runs, column)) is not None:
        return stratified_estimate([results], 0, highest)
    return interquartile_mean(found, 0, highest) if (found := values(runs, column)) else None


def plain(estimates: Estimates) -> dict[str, Any]:
    """`estimates` for JSON."""
    return {name: {m: e.to_dict() for m, e in each.items()} for name, each in estimates.items()}


def table(title: str, kind: str, groups: Mapping[str, Sequence[Row]], columns: Columns) -> Table:
    """A row of estimates for each of the named `groups` of runs, which are of this `kind`."""
    rows = [
        [name, len(runs), *(cell(runs, c, spec) for c, (_, spec) in columns.items())]
        for name, runs in groups.items()
    ]
    return Table(title, [kind, "runs", *(words for words, _ in columns.values())], rows)


def cell(runs: Sequence[Row], column: str, spec: str) -> str:
    """`estimate` for a table, without an interval if the runs give none."""
    if (found := charted(runs, column)) is None:
        return "-"
    return format(found if found.low < found.high else found.value, spec)


def charted(runs: Sequence[Row], column: str) -> Estimate | None:
    """`estimate` for a chart. Runs that give no interval are a dot, not a bar across the axis."""
    found, results = estimate(runs, column), samples(runs, column)
    spread = values(runs, column) if results is None else results
    if found is None or (len(runs) > 1 and np.ptp(spread) > 0):
        return found
    return Estimate(found.value, found.value, found.value)


def listed(settings: Row) -> str:
    """`settings` in a sentence."""
    return ", ".join(f"{name}={value}" for name, value in settings.items())


def write_report(
    folder: Path, summary: Row, runs: Sequence[Row], title: str, verdict: str, parts: list[Section]
) -> None:
    """Write `summary.json`, `runs.csv` and `report.html` into `folder`."""
    write_json(folder / "summary.json", summary)
    write_csv(folder / "runs.csv", runs)
    write_page(folder / "report.html", title, verdict, parts)

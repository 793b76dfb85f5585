"""A sweep's recipes side by side."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import trim_mean

from kalah_agents.evaluation.report_card import shown
from kalah_agents.evaluation.statistics import Estimate
from kalah_agents.jobs.journal import Row, write_csv, write_json
from kalah_agents.reporting.page import Curves, write_page
from kalah_agents.reporting.plots import plot_learning_curves, read_metrics
from kalah_agents.reporting.tables import Table, Tabular

SWEEP_VERSION = 1
_RESAMPLES = 2000
_COLUMNS = {
    "score_depth_4": ("against depth 4", ".3f"),
    "score_depth_6": ("against depth 6", ".3f"),
    "regret": ("regret", ".2f"),
    "blunder_rate": ("blunders", ".1%"),
}
_METHOD = (
    "Each figure is the interquartile mean over seeds, with a 95% bootstrap interval. With fewer "
    "than about ten seeds such intervals are too narrow. The curves show the validation set."
)


def interquartile_mean(values: list[float]) -> Estimate:
    samples = np.random.default_rng(0).choice(sorted(values), (_RESAMPLES, len(values)))
    low, high = np.percentile(trim_mean(samples, 0.25, axis=1), (2.5, 97.5))
    return Estimate(float(trim_mean(values, 0.25)), float(low), float(high))


@dataclass(frozen=True, repr=False)
class SweepSummary(Tabular):
    """`runs` has one row per finished run, with its settings and grades."""

    folder: Path
    runs: tuple[Row, ...]
    failures: tuple[str, ...]

    def estimates(self) -> dict[str, dict[str, Estimate]]:
        """The interquartile mean of each measure, by recipe."""
        return {
            recipe: {
                measure: interquartile_mean([run[measure] for run in runs])
                for measure in _COLUMNS
                if runs[0][measure] is not None
            }
            for recipe, runs in self._by_recipe().items()
        }

    def plot(self) -> Figure:
        groups = self._by_recipe().items()
        return plot_learning_curves({r: [self.folder / run["run"] for run in g] for r, g in groups})

    def to_dict(self) -> dict[str, Any]:
        recipes = {
            recipe: {measure: estimate._asdict() for measure, estimate in estimates.items()}
            for recipe, estimates in self.estimates().items()
        }
        about = {"recipes": recipes, "runs": self.runs, "failures": self.failures}
        return {"format_version": SWEEP_VERSION, **about}

    def sections(self) -> list[Table | str]:
        groups = self._by_recipe()
        rows = [
            [recipe, len(groups[recipe])]
            + [shown(estimates.get(measure), spec) for measure, (_, spec) in _COLUMNS.items()]
            for recipe, estimates in self.estimates().items()
        ]
        header = ["recipe", "runs", *(title for title, _ in _COLUMNS.values())]
        table = Table("Interquartile mean over seeds [95% interval]", header, rows)
        return [table, *(f"Failed: {failure}" for failure in self.failures)]

    def write_report(self) -> None:
        write_json(self.folder / "summary.json", self.to_dict())
        if self.runs:
            write_csv(self.folder / "runs.csv", self.runs)
        logs = {
            recipe: [read_metrics(self.folder / run["run"]) for run in runs]
            for recipe, runs in self._by_recipe().items()
        }
        sections: list[Any] = [*self.sections(), Curves("Learning curves", logs)]
        write_page(self.folder / "report.html", "Kalah sweep", _METHOD, sections)

    def _by_recipe(self) -> dict[str, list[Row]]:
        groups: dict[str, list[Row]] = {}
        for run in self.runs:
            groups.setdefault(run["recipe"], []).append(run)
        return groups

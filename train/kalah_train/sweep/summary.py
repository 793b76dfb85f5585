"""A sweep's recipes side by side."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from kalah_agents import plot_learning_curves, read_metrics
from kalah_agents.jobs.folder import Row
from kalah_agents.reporting.page import Curves, Intervals, Section
from kalah_agents.reporting.tables import Table, Tabular
from kalah_agents.statistics import interquartile_mean, probability_of_improvement, surely_differ
from kalah_train.study.summary import Estimates, charted, estimate, plain, table, write_report
from kalah_train.sweep.explanation import MEANINGS, what_was_trained
from kalah_train.sweep.rows import SWEEP_VERSION, rules_in

_COLUMNS = {
    "score_depth_4": ("against depth 4", ".3f"),
    "score_depth_6": ("against depth 6", ".3f"),
    "regret": ("regret", ".2f"),
    "blunder_rate": ("blunders", ".1%"),
}


@dataclass(frozen=True, repr=False)
class SweepSummary(Tabular):
    """The recipes of a sweep. A recipe is a trainer with all its settings but the seed.

    Attributes:
        folder: Where the sweep is.
        runs: A row for each finished run, with its settings and its grades on validation.
        failures: Why each run failed that did.
        test_runs: Such rows with grades on the test set, for the recipes that have been chosen.
    """

    folder: Path
    runs: tuple[Row, ...]
    failures: tuple[str, ...]
    test_runs: tuple[Row, ...] = ()

    @property
    def best(self) -> tuple[str, ...]:
        """The recipe with the least regret on validation, for each game that the sweep has."""
        return tuple(next(iter(ranking)) for ranking in self._rankings())

    def estimates(self) -> Estimates:
        """The interquartile mean of each measure on validation, by recipe."""
        return _estimates(self.runs)

    def test_estimates(self) -> Estimates:
        """The same on the test set, for the `best` alone. These are the figures to report."""
        return _estimates(self._chosen_test_runs())

    def plot(self) -> Figure:
        """Each recipe's learning curves on validation: the interquartile mean of its runs."""
        groups = _by_recipe(self.runs).items()
        return plot_learning_curves({r: [self.folder / run["run"] for run in g] for r, g in groups})

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints. An open end of an interval is None."""

        return {
            "format_version": SWEEP_VERSION,
            "split": "validation",
            "recipes": plain(self.estimates()),
            "best": self.best,
            "test": plain(self.test_estimates()),
            "runs": self.runs,
            "test_runs": self.test_runs,
            "failures": self.failures,
        }

    def verdict(self) -> str:
        """Which recipe is best and how surely, in words."""
        rankings, sentences = self._rankings(), []
        for (best, ours), *others in (ranking.items() for ranking in rankings):
            measure = "regret" if self._by_regret() else "ladder score"
            game = f" for {rules_in(_by_recipe(self.runs)[best][0])}" if len(rankings) > 1 else ""
            if not others:
                sentences.append(f"{best} is the only recipe{game}.")
                continue
            second, theirs = others[0]
            chance = probability_of_improvement(ours, theirs, lower_is_better=True)
            sentences += [
                f"The best recipe{game}, by {measure} on validation, is {best}. The chance that a "
                f"run of it beats one of the next, {second}, is {chance:.0%}.",
                "That is more than luck would explain."
                if chance.value > 0.5 and surely_differ(ours, theirs)
                else "These runs do not settle which of the two is better.",
            ]
        return " ".join(sentences) or "No run has finished."

    def sections(self) -> list[Table | str]:
        """The verdict, the tables for validation and for the test set, and any failures."""
        return [*self._tables(), self.verdict(), *self._remarks()]

    def write_report(self) -> None:
        """Write `summary.json`, `runs.csv` and `report.html` into the folder."""
        sections: list[Section] = [*self._tables(), *self._remarks()]
        if self.runs:
            groups = _by_recipe(self.runs)
            measure = "regret" if self._by_regret() else "score_depth_4"
            logs = {
                r: [read_metrics(self.folder / run["run"]) for run in groups[r]]
                for r in self._order()
            }
            chart = {recipe: charted(groups[recipe], measure) for recipe in self._order()}
            sections += [
                Intervals(f"On validation: {_COLUMNS[measure][0]}", chart, "g", self.best),
                Curves(
                    "Learning curves on validation: the interquartile mean of each recipe", logs
                ),
                what_was_trained(self.runs),
                MEANINGS,
            ]
        write_report(
            self.folder, self.to_dict(), self.runs, "Kalah sweep", self.verdict(), sections
        )

    def _by_regret(self) -> bool:
        return all(run["regret"] is not None for run in self.runs)

    def _rankings(self) -> list[dict[str, list[float]]]:
        """For each game, its recipes from the best down, with their runs' shortfalls."""
        games: dict[object, dict[str, list[float]]] = {}
        by_regret = self._by_regret()
        for recipe, runs in _by_recipe(self.runs).items():
            shortfalls = [run["regret"] if by_regret else -run["ladder_score"] for run in runs]
            games.setdefault(rules_in(runs[0]), {})[recipe] = shortfalls
        return [
            dict(sorted(recipes.items(), key=lambda item: interquartile_mean(item[1]).value))
            for recipes in games.values()
        ]

    def _order(self) -> list[str]:
        return [recipe for ranking in self._rankings() for recipe in ranking]

    def _tables(self) -> list[Table]:
        parts = {
            "Validation, for choosing: interquartile mean of the runs [95% interval]": self.runs,
            "Test set, for reporting: the chosen recipe only": self._chosen_test_runs(),
        }
        best, tables = self.best, []
        for title, runs in parts.items():
            if groups := _by_recipe(runs):
                order = [recipe for recipe in self._order() if recipe in groups]
                named = {f"{r} (chosen)" if r in best else r: groups[r] for r in order}
                tables.append(table(title, "recipe", named, _COLUMNS))
        return tables

    def _chosen_test_runs(self) -> list[Row]:
        best = self.best
        return [run for run in self.test_runs if run["recipe"] in best]

    def _remarks(self) -> list[str]:
        remarks = [f"Failed: {failure}" for failure in self.failures]
        if earlier := sorted(_by_recipe(self.test_runs).keys() - set(self.best)):
            remarks.append(
                f"Chosen earlier, and so also graded on the test set: {'; '.join(earlier)}."
            )
        return remarks


def _by_recipe(runs: Iterable[Row]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for run in runs:
        groups.setdefault(run["recipe"], []).append(run)
    return groups


def _estimates(runs: Iterable[Row]) -> Estimates:
    return {
        recipe: {measure: found for measure in _COLUMNS if (found := estimate(group, measure))}
        for recipe, group in _by_recipe(runs).items()
    }

"""A sweep's recipes side by side."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from kalah_agents import Suite, read_metrics
from kalah_agents.jobs.folder import Row, write_csv, write_json
from kalah_agents.reporting.page import GRADE_MEANINGS, Facts, Section, describe_rules, write_page
from kalah_agents.reporting.plots import Curves, Intervals, chart
from kalah_agents.reporting.tables import Table, Tabular, plain
from kalah_agents.statistics import interquartile_mean, probability_of_improvement, surely_differ
from kalah_env import Rules
from kalah_train.study import estimates
from kalah_train.study.estimates import INTERVAL, MEASURES, Estimates, cell, estimate, values
from kalah_train.sweep import recipes
from kalah_train.sweep.recipes import BUDGET, EXPLOITABILITIES, differing, rules_in, settings_in

_GRADES = ("score_depth_4", "score_depth_6", "regret", "blunder_rate")
_MEANINGS = {
    "Recipe": "A trainer and all its settings. Its runs differ only in their random seeds.",
    "Against depth N": (
        "The score against minimax, a program that looks N sowings ahead, from random openings "
        f"played once from each seat. {GRADE_MEANINGS['Score']}"
    ),
    **estimates.MEANINGS,
    "Exploitability": (
        "What the best possible opponent gains in a game, exactly, over both seats and openings of "
        "four random sowings. A win counts 1 and a loss -1, and 0 is perfect. The policy plays its "
        "best move, or samples one by its probabilities."
    ),
    "[low, high]": (
        "A 95% interval, as is a curve's band: where the figure may lie with other seeds, on the "
        "same positions and openings. One run, or equal ones, give no interval."
    ),
    "Validation, test": (
        "Two separate sets of positions and openings. Checkpoints and the recipe are chosen on "
        "validation, which flatters the winner. The test set has no part in any choice."
    ),
}


@dataclass(frozen=True, repr=False)
class SweepSummary(Tabular):
    """The recipes of a sweep. A recipe is a trainer with all its settings but the seed.

    Attributes:
        folder: Where the sweep is.
        runs: A row for each finished run, with its settings and its grades on validation.
        failures: Why each run failed that did.
        test_runs: Such rows with grades on the test set, for the recipes that have been chosen.
        choose_by: The figure that ranks the recipes, provided that every run has it.
    """

    folder: Path
    runs: tuple[Row, ...]
    failures: tuple[str, ...]
    test_runs: tuple[Row, ...] = ()
    choose_by: str = "regret"

    @property
    def best(self) -> tuple[str, ...]:
        """The chosen recipe for each game that the sweep has. Of tied ones, it is the first."""
        return tuple(next(iter(ranking)) for ranking in self._rankings())

    def estimates(self) -> Estimates:
        """The interquartile mean of each measure on validation, by recipe."""
        return _estimates(self.runs, _GRADES + EXPLOITABILITIES)

    def test_estimates(self) -> Estimates:
        """The same on the test set, for the `best` alone. These are the figures to report."""
        return _estimates(self._chosen_test_runs(), _GRADES)

    def plot(self) -> Figure:
        """Each recipe's learning curves on validation, with a 95% interval over its runs."""
        return chart(self._curves())

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints. An open end of an interval is None."""
        return {
            "format_version": recipes.SWEEP_VERSION,
            "split": "validation",
            "recipes": plain(self.estimates()),
            "chosen_by": self._measure(),
            "best": self.best,
            "test": plain(self.test_estimates()),
            "runs": self.runs,
            "test_runs": self.test_runs,
            "failures": self.failures,
        }

    def verdict(self) -> str:
        """Which recipe is best and how surely, in words."""
        rankings, said = self._rankings(), []
        for ranking in rankings:
            (best, ours), *others = ranking.items()
            game = f" for {rules_in(_by_recipe(self.runs)[best][0])}" if len(rankings) > 1 else ""
            by, least = f"{game}, by {self._words()},", _middle(ours)
            if not others:
                said.append(f"{best} is the only recipe{game}.")
            elif tied := [name for name, theirs in others if math.isclose(_middle(theirs), least)]:
                said.append(f"{estimates.joined([best, *tied])}{by} are tied. The first is tested.")
            else:
                second, theirs = others[0]
                chance = probability_of_improvement(ours, theirs, lower_is_better=True)
                said += [
                    f"The best recipe{by} is {best}. The chance that a run of it beats one of the "
                    f"next, {second}, is {chance:.0%}.",
                    "That is more than luck would explain."
                    if chance.value > 0.5 and surely_differ(ours, theirs)
                    else "These runs do not settle which of the two is better.",
                ]
        return " ".join(said) or "No run has finished."

    def sections(self) -> list[Table | str]:
        """The tables for validation and for the test set, the verdict, and any failures."""
        return [*self._tables(), self.verdict(), *self._remarks()]

    def write_report(self) -> None:
        """Write `summary.json`, `runs.csv` and `report.html` into the folder."""
        sections: list[Section] = [*self._tables(), *self._remarks()]
        if groups := self._ranked(self.runs):
            dots = {n: estimates.charted(estimate(g, self._measure())) for n, g in groups.items()}
            sections += [
                Intervals(f"Chosen by {self._words()}", dots, "g", self.best, list(groups)),
                self._curves(),
                _what_was_trained(self.runs),
                Facts("What the figures mean", _MEANINGS),
            ]
        write_json(self.folder / "summary.json", self.to_dict())
        write_csv(self.folder / "runs.csv", self.runs)
        write_page(self.folder / "report.html", "Kalah sweep", self.verdict(), sections)

    def _measure(self) -> str:
        return next((m for m in (self.choose_by, "regret") if values(self.runs, m)), "ladder_score")

    def _words(self) -> str:
        measure = self._measure()
        return MEASURES[measure][0] + " on validation" * (measure not in EXPLOITABILITIES)

    def _rankings(self) -> list[dict[str, list[float]]]:
        """For each game, its recipes from the best down, with their runs' shortfalls."""
        games: dict[Rules, dict[str, list[float]]] = {}
        sign = -1 if (measure := self._measure()) == "ladder_score" else 1
        for recipe, runs in _by_recipe(self.runs).items():
            games.setdefault(rules_in(runs[0]), {})[recipe] = [sign * run[measure] for run in runs]
        return [dict(sorted(g.items(), key=lambda item: _middle(item[1]))) for g in games.values()]

    def _ranked(self, runs: Iterable[Row]) -> dict[str, list[Row]]:
        groups = _by_recipe(runs)
        return {r: groups[r] for ranking in self._rankings() for r in ranking if r in groups}

    def _curves(self) -> Curves:
        groups = self._ranked(self.runs).items()
        logs = {r: [read_metrics(self.folder / run["run"]) for run in runs] for r, runs in groups}
        return Curves(f"Learning curves on validation: {INTERVAL}", logs)

    def _tables(self) -> list[Table]:
        tested = self._chosen_test_runs()
        tables = [
            self._table(f"Validation, for choosing: {INTERVAL}", self.runs, _GRADES),
            self._table(f"Exact worst case: {INTERVAL}", self.runs, EXPLOITABILITIES),
            self._table("Test set, for reporting: the chosen recipe only", tested, _GRADES),
        ]
        return [table for table in tables if len(table.header) > 2]

    def _table(self, title: str, runs: Sequence[Row], columns: Sequence[str]) -> Table:
        groups, best = self._ranked(runs), self.best
        shown = {c: MEASURES[c] for c in columns if any(values([run], c) for run in runs)}
        rows = [
            [recipe + " (chosen)" * (recipe in best), len(group)]
            + [cell(group, column, spec) for column, (_, spec) in shown.items()]
            for recipe, group in groups.items()
        ]
        return Table(title, ["recipe", "runs", *(words for words, _ in shown.values())], rows)

    def _chosen_test_runs(self) -> list[Row]:
        best = self.best
        return [run for run in self.test_runs if run["recipe"] in best]

    def _remarks(self) -> list[str]:
        said = [f"Failed: {failure}" for failure in self.failures]
        if self.runs and self._measure() != self.choose_by:
            said.append(f"Some runs have no {self.choose_by}, so {self._words()} decides.")
        if earlier := sorted(_by_recipe(self.test_runs).keys() - set(self.best)):
            said.append(
                f"Chosen earlier, and so also graded on the test set: {'; '.join(earlier)}."
            )
        return [*said, f"{estimates.CHECKPOINT}, unless they name the last."]


def _middle(shortfalls: list[float]) -> float:
    return interquartile_mean(shortfalls).value


def _by_recipe(runs: Iterable[Row]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for run in runs:
        groups.setdefault(run["recipe"], []).append(run)
    return groups


def _estimates(runs: Iterable[Row], measures: Iterable[str]) -> Estimates:
    return {
        recipe: {measure: found for measure in measures if (found := estimate(group, measure))}
        for recipe, group in _by_recipe(runs).items()
    }


def _what_was_trained(runs: Sequence[Row]) -> Facts:
    games = list(dict.fromkeys(map(rules_in, runs)))
    budgets = (" or ".join(f"{r[unit]:,} {unit}" for unit in BUDGET if r.get(unit)) for r in runs)
    fewest, most = (extreme(values(runs, "trained_steps")) for extreme in (min, max))
    span = f"{most:,}" if fewest == most else f"From {fewest:,} to {most:,}"
    facts = {
        "Game": " ".join(map(describe_rules, games)),
        "Budget of a run": "; ".join(dict.fromkeys(budgets)),
        "Steps trained": f"{span}. A run finishes its last iteration, so it can pass its budget.",
        "Seeds": ", ".join(map(str, sorted({run["seed"] for run in runs}))),
        "Grading": f"{runs[0]['eval_games']:,} games against each depth. "
        + " ".join(map(_positions, games)),
    }
    for trainer in dict.fromkeys(run["trainer"] for run in runs):
        own = [run for run in runs if run["trainer"] == trainer]
        apart = {"seed", "pits", "seeds", "capture", *BUDGET, *differing(own)}
        shared = {name: v for name, v in settings_in(own[0]).items() if name not in apart}
        facts[f"Settings of {trainer}"] = estimates.listed(shared)
    return Facts("What was trained", facts)


def _positions(rules: Rules) -> str:
    if suite := Suite.shipped(rules):
        return f"{len(suite.validation):,} validation and {len(suite.test):,} test positions."
    return (
        f"No solved positions ship for {rules}, so validation uses up to 500 that solve quickly, "
        "and the test has no regret or blunder rate."
    )

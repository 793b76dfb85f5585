"""A method beside the baselines of its task."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from kalah_agents.reporting.page import Curves, Intervals, Section
from kalah_agents.reporting.plots import Log, plot_logs
from kalah_agents.reporting.tables import Table, Tabular, counted
from kalah_agents.statistics import probability_of_improvement, shown, surely_differ
from kalah_train.benchmark import tables
from kalah_train.benchmark.entry import BENCHMARK_VERSION, CLASSES, MEASURES, Entry
from kalah_train.benchmark.explanation import meanings, what_was_run
from kalah_train.benchmark.tasks import Task
from kalah_train.runs.settings import is_same_trainer
from kalah_train.study.summary import Estimates, charted, listed, plain, write_report


@dataclass(frozen=True, repr=False)
class BenchmarkResult(Tabular):
    """What `run_benchmark` found. It prints as tables.

    Attributes:
        folder: Where the runs and the report are.
        task: What was attempted.
        split: "test", or "validation" if the test set was left alone.
        entry: The method's `settings`, and a row for each of its finished `runs`.
        baselines: The same for the shipped results, by name.
        failures: Why each run failed that did.
    """

    folder: Path
    task: Task
    split: str
    entry: Entry
    baselines: Mapping[str, Entry]
    failures: tuple[str, ...]

    def estimates(self) -> Estimates:
        """For "bare" and "search", the interquartile mean of each measure over the runs."""
        found = {
            name: {m: e for m in MEASURES if (e := self.entry.estimate(self._column(name, m)))}
            for name in CLASSES
        }
        return {name: estimates for name, estimates in found.items() if estimates}

    def improvements(self, agent_class: str = "bare") -> Estimates:
        """For each baseline and measure, the chance that a run of this method beats one of it.

        Args:
            agent_class: "bare" or "search".
        """
        if agent_class not in CLASSES:
            raise ValueError(f"agent_class must be bare or search, not {agent_class!r}")
        chances: Estimates = {}
        for name, baseline in self.baselines.items():
            for measure in MEASURES:
                column = self._column(agent_class, measure)
                if (ours := self.entry.values(column)) and (theirs := baseline.values(column)):
                    chances.setdefault(name, {})[measure] = probability_of_improvement(
                        ours, theirs, lower_is_better=measure != "ladder_score"
                    )
        return chances

    def warnings(self) -> list[str]:
        """All that qualifies the figures: leaks, failed runs, and budgets that were not counted."""
        runs = self.entry.runs
        said = [f"Leak warning for {run['run']}: {run['leak']}." for run in runs if run["leak"]]
        said += [f"Failed, and left out of the figures: {failure}" for failure in self.failures]
        if any(run["self_reported"] for run in runs):
            said.append(
                "The budget is self-reported: these sowings were not all played where kalah-env "
                "could count them."
            )
        column = self._column("search", "regret")
        if not self.entry.values(column) and any(column in run for run in runs):
            unable = ", ".join(run["run"] for run in runs if column not in run)
            said.append(f"There are no figures with search, as these give no values: {unable}.")
        if resumed := [run["run"] for run in runs if run.get("resumed")]:
            said.append(f"Resumed midway, so a rerun may differ: {', '.join(resumed)}.")
        return said

    def verdict(self) -> str:
        """How the method stands, in words."""
        if not (runs := len(self.entry.runs)):
            return "No run has finished."
        rates = " and ".join(
            f"{estimates['blunder_rate'].value:.1%} {tables.CLASS_WORDS[name]}"
            for name, estimates in self.estimates().items()
        )
        said = [
            f"On the {self.split} positions of {self.task.name}, the blunder rate of "
            f"{self._name()} is {rates}, over {counted(runs, 'run')}."
        ]
        for agent_class in self.estimates():
            if standing := self._standing(agent_class):
                said.append(f"{tables.CLASS_WORDS[agent_class].capitalize()}, it is {standing}.")
        if any(run["leak"] for run in self.entry.runs):
            said.append("Do not trust these figures: the test positions seem to have leaked.")
        return " ".join(said)

    def plot(self) -> Figure:
        """The bare learning curves on validation, against sowings, with the baselines'."""
        return plot_logs(self._logs(), "sowings")

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints. An open end of an interval is None."""

        return {
            "format_version": BENCHMARK_VERSION,
            "task": self.task.name,
            "checksum": self.task.checksum,
            "split": self.split,
            "estimates": plain(self.estimates()),
            "improvements": {name: plain(self.improvements(name)) for name in self.estimates()},
            "warnings": self.warnings(),
            "failures": self.failures,
            **dataclasses.asdict(self.entry),
        }

    def sections(self) -> list[Table | str]:
        """The tables, the verdict and the warnings."""
        return [*self._tables(), self.verdict(), *self.warnings()]

    def write_report(self) -> None:
        """Write `summary.json`, `runs.csv` and `report.html` into the folder."""
        rows = [{k: v for k, v in run.items() if k != "curve"} for run in self.entry.runs]
        chart = {
            f"{label}, {tables.CLASS_WORDS[name]}": estimate
            for name in CLASSES
            for label, entry in self._entries().items()
            if (estimate := charted(entry.runs, self._column(name, "blunder_rate")))
        }
        own = [label for label in chart if not label.startswith("baseline ")]
        sections: list[Section] = [
            *self.warnings(),
            *self._tables(),
            Intervals(f"Blunder rate on the {self.split} positions", chart, ".0%", own),
            Curves("Bare, on validation: interquartile means", self._logs(), "sowings"),
            tables.each_run(self.entry, self.split),
            what_was_run(self.task, self.entry, self.baselines),
            meanings(self.task),
        ]
        title = f"{self._name()} on {self.task.name}"
        write_report(self.folder, self.to_dict(), rows, title, self.verdict(), sections)

    def _name(self) -> str:
        """The trainer, and whatever sets it apart from a baseline of the same trainer."""
        entry = self.entry
        for baseline in self.baselines.values():
            if is_same_trainer(baseline.trainer, entry.trainer):
                theirs = baseline.settings
                own = {name: v for name, v in entry.settings.items() if theirs.get(name, v) != v}
                return f"{entry.trainer} ({listed(own)})" if own else entry.trainer
        return entry.trainer

    def _standing(self, agent_class: str) -> str:
        column, groups = self._column(agent_class, "blunder_rate"), defaultdict(list)
        for name, chances in self.improvements(agent_class).items():
            words = "ahead of" if chances["blunder_rate"].value > 0.5 else "behind"
            if not surely_differ(self.entry.values(column), self.baselines[name].values(column)):
                words = "not told apart from"
            groups[words].append(f"baseline {name}")
        return "; ".join(f"{words} {', '.join(names)}" for words, names in groups.items())

    def _column(self, agent_class: str, measure: str) -> str:
        return f"{self.split}_{agent_class}_{measure}"

    def _entries(self) -> dict[str, Entry]:
        marks = {"self-reported": "self_reported", "leak": "leak"}
        notes = [mark for mark, key in marks.items() if any(run[key] for run in self.entry.runs)]
        label = self._name() + (f" ({', '.join(notes)})" if notes else "")
        shipped = {f"baseline {name}": entry for name, entry in self.baselines.items()}
        return ({label: self.entry} if self.entry.runs else {}) | shipped

    def _logs(self) -> dict[str, list[Log]]:
        logs = {name: [run["curve"] for run in e.runs] for name, e in self._entries().items()}
        return {name: curves for name, curves in logs.items() if any(curves)}

    def _tables(self) -> list[Table]:
        entries = self._entries()
        found = [tables.grades(entries, self.task, self.split, name) for name in CLASSES]
        measures = tables.measures_on(self.split)
        chances = [
            [f"against baseline {name}, {tables.CLASS_WORDS[agent_class]}"]
            + [shown(each.get(measure), ".0%") for measure in measures]
            for agent_class in CLASSES
            for name, each in self.improvements(agent_class).items()
        ]
        title = f"The chance that a run of {self._name()} beats one of a baseline"
        found.append(Table(title, ["baseline", *(t for t, _ in measures.values())], chances))
        return [table for table in (*found, tables.costs(entries, self.task)) if table.rows]

"""A method beside the baselines of its task."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from kalah_agents.reporting.page import Section, write_paper
from kalah_agents.reporting.plots import Curves, Intervals, Log, chart
from kalah_agents.reporting.tables import Table, Tabular
from kalah_agents.statistics import probability_of_improvement, shown
from kalah_env.checks import one_of
from kalah_train.benchmark import tables, verdict
from kalah_train.benchmark.entry import REFERENCE, Entry
from kalah_train.benchmark.explanation import meanings, what_was_run
from kalah_train.benchmark.ranking import rivals
from kalah_train.benchmark.tables import CLASS_WORDS, HEADLINES, MEASURES
from kalah_train.benchmark.tasks import Task
from kalah_train.runs.config import is_same_trainer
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

    @property
    def track(self) -> str | None:
        """What training used, as `Entry.track` says."""
        return self.entry.track

    @property
    def name(self) -> str:
        """The trainer, and whatever sets it apart from a baseline of the same trainer."""
        entry = self.entry
        for baseline in self.baselines.values():
            if is_same_trainer(baseline.trainer, entry.trainer):
                theirs = baseline.settings
                own = {name: v for name, v in entry.settings.items() if theirs.get(name, v) != v}
                return f"{entry.trainer} ({listed(own)})" if own else entry.trainer
        return entry.trainer

    def estimates(self) -> Estimates:
        """For each class that it is graded in, the interquartile mean of each measure."""
        found = {
            name: {m: e for m in MEASURES if (e := self.entry.estimate(self._column(name, m)))}
            for name in self.task.classes
        }
        return {name: estimates for name, estimates in found.items() if estimates}

    def improvements(self, agent_class: str | None = None) -> Estimates:
        """For each baseline and measure, the chance that a run of this method beats one of it.

        Baselines of every track are included, though the report compares only within one.

        Args:
            agent_class: One of the task's `classes`; by default the first that it is graded in.
        """
        first = next(iter(self.estimates()), self.task.classes[0])
        agent_class = one_of("agent_class", agent_class or first, self.task.classes)
        chances: Estimates = {}
        for name, baseline in self.baselines.items():
            for measure in MEASURES if baseline.trainer != REFERENCE else ():
                column = self._column(agent_class, measure)
                if (ours := self.entry.values(column)) and (theirs := baseline.values(column)):
                    chances.setdefault(name, {})[measure] = probability_of_improvement(
                        ours, theirs, lower_is_better=measure != "ladder_score"
                    )
        return chances

    def warnings(self) -> list[str]:
        """All that qualifies the figures: leaks, failed runs, and budgets that were not counted."""
        return verdict.warnings(self.entry, self.failures, self.task, self.split)

    def verdict(self) -> str:
        """How the method stands, in words."""
        return verdict.verdict(self.name, self.entry, self.baselines, self.task, self.split)

    def plot(self) -> Figure:
        """The learning curves on validation, against sowings, with the baselines'."""
        return chart(Curves("", self._logs(), "sowings"))

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints. An open end of an interval is None."""
        entry = self.entry
        return {
            "format_version": self.task.version,
            "task": self.task.name,
            "checksum": self.task.checksum,
            "task_is_ours": self.task.ours,
            "split": self.split,
            "track": self.track,
            "estimates": plain(self.estimates()),
            "improvements": {name: plain(self.improvements(name)) for name in self.estimates()},
            "warnings": self.warnings(),
            "failures": self.failures,
            "trainer": entry.trainer,
            "code": entry.code,
            "settings": entry.settings,
            "runs": [{k: v for k, v in run.items() if k != "samples"} for run in entry.runs],
        }

    def sections(self) -> list[Table | str]:
        """The tables, the verdict and the warnings."""
        costs = tables.costs(self._entries(), self.task)
        return [*self._headlines(), costs, self.verdict(), *self.warnings()]

    def write_report(self) -> None:
        """Write `summary.json`, `runs.csv`, `report.html` and the folder `paper`."""
        summary, entries, task = self.to_dict(), self._entries(), self.task
        rows = [{k: v for k, v in run.items() if k != "curve"} for run in summary["runs"]]
        sections: list[Section] = [
            *self.warnings(),
            *self._headlines(),
            *filter(None, map(self._chart, HEADLINES)),
            tables.further_grades(entries, task, self.split),
            self._chances(),
            tables.costs(entries, task),
            Curves("Learning curves on validation: interquartile means", self._logs(), "sowings"),
            tables.each_run(self.entry, task, self.split),
            what_was_run(task, self.entry, self.baselines),
            meanings(task),
        ]
        title = f"{self.name} on {task.name}"
        write_report(self.folder, summary, rows, title, self.verdict(), sections)
        write_paper(self.folder, sections)

    def _column(self, agent_class: str, measure: str) -> str:
        return f"{self.split}_{agent_class}_{measure}"

    def _label(self) -> str:
        marks = {"self-reported": "self_reported", "leak": "leak"}
        notes = [mark for mark, key in marks.items() if any(run[key] for run in self.entry.runs)]
        return self.name + (f" ({', '.join(notes)})" if notes else "")

    def _entries(self) -> dict[str, Entry]:
        own = {self._label(): self.entry} if self.entry.runs else {}
        return own | labelled(self.baselines)

    def _logs(self) -> dict[str, list[Log]]:
        logs = {name: [run["curve"] for run in e.runs] for name, e in self._entries().items()}
        return {name: curves for name, curves in logs.items() if any(curves)}

    def _headlines(self) -> list[Table]:
        found = (
            tables.headlines(self._entries(), self.task, self.split, c) for c in self.task.classes
        )
        return [table for table in found if table.rows]

    def _chart(self, measure: str) -> Intervals | None:
        # Random play would stretch the axis until the methods could not be told apart.
        entries = {name: e for name, e in self._entries().items() if e.trainer != REFERENCE}
        chart, own = {}, []
        for agent_class in self.task.classes:
            for label, entry in tables.in_order(entries, self._column(agent_class, "")).items():
                if found := charted(entry.runs, self._column(agent_class, measure)):
                    track = f" ({entry.track})" if entry.track else ""
                    chart[row := f"{label}{track}, {CLASS_WORDS[agent_class]}"] = found
                    if entry is self.entry:
                        own.append(row)
        title = tables.measure_title(measure, entries.values(), self.task).capitalize()
        spec = ".0%" if measure == "blunder_rate" else ".0f"
        return Intervals(f"{title}: lower is better", chart, spec, own) if chart else None

    def _chances(self) -> Table:
        others = rivals(self.entry, self.baselines, self.task)
        measures = [m for m in MEASURES if any(m in each for each in self.estimates().values())]
        rows = [
            [f"against baseline {name}, {CLASS_WORDS[agent_class]}"]
            + [shown(each.get(measure), ".0%") for measure in measures]
            for agent_class in self.task.classes
            for name, each in self.improvements(agent_class).items()
            if name in others
        ]
        title = f"The chance that a run of {self.name} beats one of a baseline"
        return Table(title, ["baseline", *(MEASURES[measure][0] for measure in measures)], rows)


def labelled(baselines: Mapping[str, Entry]) -> dict[str, Entry]:
    """The `baselines` under the names that tables give them."""
    return {
        name if entry.trainer == REFERENCE else f"baseline {name}": entry
        for name, entry in baselines.items()
    }

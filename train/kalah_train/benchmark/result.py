"""A method beside the baselines of its task."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from kalah_agents.jobs.folder import write_csv, write_json
from kalah_agents.players.tree_search import TREE_SEARCH
from kalah_agents.reporting.page import Facts, Section, write_page, write_paper
from kalah_agents.reporting.plots import Curves, Intervals, chart
from kalah_agents.reporting.tables import Table, Tabular, counted, plain
from kalah_agents.statistics import probability_of_improvement
from kalah_env.checks import one_of
from kalah_train.benchmark import entry as ranking
from kalah_train.benchmark import wording
from kalah_train.benchmark.entry import BENCHMARK_VERSION, REFERENCE, Entry
from kalah_train.benchmark.tasks import UNLIMITED, Task
from kalah_train.benchmark.wording import CLASS_WORDS, HEADLINES, OWN_MARK
from kalah_train.runs.config import is_same_trainer
from kalah_train.study.estimates import INTERVAL, MEASURES, Estimates, cell, charted, joined, listed
from kalah_train.study.runner import revision_in

_GRADES = (*HEADLINES, "regret", "ladder_score")
_COSTS = {
    "sowings": "sowings",
    "simulated_sowings": "simulated sowings",
    "cpu_seconds": "CPU-seconds",
    "memory_mb": "memory, MB",
}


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
                if (revision := revision_in(entry.code)) != revision_in(baseline.code):
                    return f"{entry.trainer} (revision {revision})"
                theirs = baseline.settings
                own = {name: v for name, v in entry.settings.items() if theirs.get(name, v) != v}
                return f"{entry.trainer} ({listed(own)})" if own else entry.trainer
        return entry.trainer

    def estimates(self) -> Estimates:
        """For each class that it is graded in, the interquartile mean of each measure."""
        return {
            name: {m: e for m in _GRADES if (e := self.entry.estimate(self._column(name, m)))}
            for name in self._classes(self.entry)
        }

    def improvements(self, agent_class: str | None = None) -> Estimates:
        """For each baseline and measure, the chance that a run of this method beats one of it.

        Baselines of every track are included, though the report compares only within one.

        Args:
            agent_class: One of the task's `classes`; by default the first that it is graded in.
        """
        first = [*self._classes(self.entry), *self.task.classes][0]
        agent_class = one_of("agent_class", agent_class or first, self.task.classes)
        chances: Estimates = {}
        for name, baseline in self.baselines.items():
            for measure in _GRADES if baseline.trainer != REFERENCE else ():
                column = self._column(agent_class, measure)
                if (ours := self.entry.values(column)) and (theirs := baseline.values(column)):
                    chances.setdefault(name, {})[measure] = probability_of_improvement(
                        ours, theirs, lower_is_better=measure != "ladder_score"
                    )
        return chances

    def warnings(self) -> list[str]:
        """All that qualifies the figures: leaks, failed runs, and budgets that were not counted."""
        return wording.warnings(self.entry, self.failures, self.task, self.split)

    def verdict(self) -> str:
        """How the method stands, in words."""
        if not (entry := self.entry).runs:
            return "No run has finished."
        said, baselines = [], dict(list(self._trained().items())[1:])
        if rates := self._figures("blunder_rate"):
            said.append(
                f"On the {self.split} positions of {self.task.name}, the blunder rate of "
                f"{self.name} is {rates}, over {counted(len(entry.runs), 'run')}."
            )
        if worst := self._figures("exploitability"):
            said.append(f"Its {self._title('exploitability')} is {worst}.")
        said.append(wording.track_sentence(entry))
        if any(run["leak"] for run in entry.runs):
            said.append("Do not trust these figures: the test positions seem to have leaked.")
        rivals = {name: e for name, e in baselines.items() if ranking.are_rivals(entry, e)}
        for agent_class in (each for each in self.task.classes if each != UNLIMITED):
            said += wording.standings(entry, rivals, self.split, agent_class)
        if ranking.is_ranked(entry) and (others := joined(n for n in baselines if n not in rivals)):
            said.append(f"Not ranked against it, being of another track: {others}.")
        return " ".join(said)

    def plot(self) -> Figure:
        """The learning curves on validation, against sowings, with the baselines' of that class."""
        return chart(self._curves())

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints. An open end of an interval is None."""
        return {
            "format_version": BENCHMARK_VERSION,
            "task": self.task.name,
            "checksum": self.task.checksum,
            "task_is_ours": self.task.ours,
            "split": self.split,
            "track": self.track,
            "estimates": plain(self.estimates()),
            "improvements": {name: plain(self.improvements(name)) for name in self.estimates()},
            "warnings": self.warnings(),
            "failures": self.failures,
            **vars(self.entry),
            "runs": [{k: v for k, v in run.items() if k != "samples"} for run in self.entry.runs],
        }

    def sections(self) -> list[Table | str]:
        """The tables, the verdict and the warnings."""
        return [*self._headlines(), self._costs(), self.verdict(), *self.warnings()]

    def write_report(self) -> None:
        """Write `summary.json`, `runs.csv`, `report.html` and the folder `paper`."""
        summary, classes, curves = self.to_dict(), self._classes(self.entry), self._curves()
        sections: list[Section] = [
            *self.warnings(),
            *self._headlines(),
            *(self._chart(name, measure) for name in classes for measure in HEADLINES),
            *(self._table(name, "regret", "ladder_score") for name in classes),
            self._costs(),
            curves,
        ]
        if curves.logs and (others := joined(n for n in curves.palette if n not in curves.logs)):
            sections.append(f"Left out, as their curves are of another class: {others}.")
        sections.append(wording.what_was_run(self.task, self._entries()))
        sections.append(Facts("What the figures mean", wording.meanings(self.task)))
        rows = [{k: v for k, v in run.items() if k != "curve"} for run in summary["runs"]]
        write_json(self.folder / "summary.json", summary)
        write_csv(self.folder / "runs.csv", rows)
        title = f"{self.name} on {self.task.name}"
        write_page(self.folder / "report.html", title, self.verdict(), sections)
        write_paper(self.folder, sections)

    def _column(self, agent_class: str, measure: str) -> str:
        return f"{self.split}_{agent_class}_{measure}"

    def _classes(self, entry: Entry) -> list[str]:
        return [name for name in self.task.classes if entry.values(self._column(name, "regret"))]

    def _entries(self) -> dict[str, Entry]:
        """The entry and then the baselines, under the names that tables give them."""
        marks = {"self-reported": "self_reported", "leak": "leak"}
        notes = [mark for mark, key in marks.items() if any(run[key] for run in self.entry.runs)]
        entries = {self.name + f" ({', '.join(notes)})" * bool(notes) + OWN_MARK: self.entry}
        for name, baseline in self.baselines.items():
            entries[name if baseline.trainer == REFERENCE else f"baseline {name}"] = baseline
        return entries

    def _trained(self) -> dict[str, Entry]:
        return {name: e for name, e in self._entries().items() if e.trainer != REFERENCE}

    def _in_class(self, agent_class: str) -> dict[str, Entry]:
        """The entries that are graded in this class, by track and then by blunders."""
        entries, column = self._entries(), self._column(agent_class, "blunder_rate")
        places = {
            name: (ranking.track_place(entry), blunders.value)
            for name, entry in entries.items()
            if (blunders := entry.estimate(column))
        }
        return {name: entries[name] for name in sorted(places, key=places.__getitem__)}

    def _title(self, measure: str) -> str:
        """What a column is called. A worst case that is not exact is called a lower bound."""
        if measure != "exploitability":
            return MEASURES[measure][0]
        is_bound = any(
            run.get("exact") is False for e in self._entries().values() for run in e.runs
        )
        return measure + " in seeds" * (self.task.payoff == "margin") + " (lower bound)" * is_bound

    def _figures(self, measure: str) -> str:
        return joined(
            f"{found[measure].value:{MEASURES[measure][1]}} {CLASS_WORDS[name]}"
            for name, found in self.estimates().items()
            if measure in found
        )

    def _headlines(self) -> list[Table | str]:
        classes = self._classes(self.entry)
        tables = [self._table(name, *HEADLINES) for name in classes]
        return [*tables, wording.scope(self.entry, self.task, classes)]

    def _table(self, agent_class: str, *measures: str) -> Table:
        """These `measures` in one class. The headline ones get ranks within each track."""
        graded = self._in_class(agent_class)
        entries, columns = list(graded.values()), dict[str, list[Any]](method=list(graded))
        columns["track"] = list(map(ranking.track_name, entries))
        columns["runs"] = [len(entry.runs) for entry in entries]
        for measure in measures:
            column, (words, spec) = self._column(agent_class, measure), MEASURES[measure]
            if not any(entry.values(column) for entry in entries):
                continue
            columns[self._title(measure)] = [
                cell(entry.runs, column, spec)
                + self._rungs_met(entry) * (measure == "ladder_score")
                for entry in entries
            ]
            if measure in HEADLINES and agent_class != UNLIMITED and self.task.version > 1:
                columns[f"rank by {words}"] = [_rank(entry, entries, column) for entry in entries]
        title = f"The {agent_class} class, on the {self.split} set: {INTERVAL}"
        return Table(title, list(columns), list(zip(*columns.values(), strict=True)))

    def _rungs_met(self, entry: Entry) -> str:
        met = len(set(wording.trained_against(entry)) & set(self.task.ladder))
        return f", trained against {met} of its {len(self.task.ladder)} rungs" if met else ""

    def _costs(self) -> Table:
        rows = [[name, *(_cost(e, c) for c in _COSTS)] for name, e in self._trained().items()]
        title = f"What a run spent, of a budget of {self.task.sowings:,} sowings"
        return Table(title, ["method", *_COSTS.values()], rows)

    def _chart(self, agent_class: str, measure: str) -> Intervals:
        # Random play would stretch the axis until the methods could not be told apart.
        names, column = list(self._trained()), self._column(agent_class, measure)
        dots = {
            name: found
            for name, entry in self._in_class(agent_class).items()
            if name in names and (found := charted(entry.estimate(column)))
        }
        title = f"{self._title(measure).capitalize()} {CLASS_WORDS[agent_class]}: lower is better"
        return Intervals(
            title, dots, ".0%" if measure == "blunder_rate" else ".0f", names[:1], names
        )

    def _curves(self) -> Curves:
        """A curve is of the policy as it is trained, which is in the lowest of its classes."""
        entries, own = self._trained(), self._classes(self.entry)[:1]
        logs = {
            name: [run["curve"] for run in entry.runs]
            for name, entry in entries.items()
            if self._classes(entry)[:1] == own and any(self.entry.values("curve"))
        }
        title = f"Learning curves in the {joined(own)} class: on validation, {INTERVAL}"
        return Curves(title, logs, "sowings", palette=list(entries))


def _rank(entry: Entry, field: list[Entry], column: str) -> str:
    if not (ranking.is_ranked(entry) and entry.values(column)):
        return "-"
    rivals = (other for other in field if ranking.are_rivals(entry, other))
    return ranking.rank(ranking.standing(entry, rival, column) for rival in rivals)


def _cost(entry: Entry, column: str) -> str:
    if (spent := entry.estimate(column)) is None:
        return "-"
    text = f"{spent.value:.3g}" if spent.value < 100 else f"{spent.value:,.0f}"
    searches = set(ranking.counted_names(entry, "searches")) - {TREE_SEARCH}
    return f"{text} and uncounted searches" if searches and column == "simulated_sowings" else text

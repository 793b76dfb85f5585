"""One score across the tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kalah_agents import Estimate
from kalah_agents.jobs.folder import write_json
from kalah_agents.measure.grades import Answers
from kalah_agents.reporting.page import Facts, Intervals, Section, write_page, write_paper
from kalah_agents.reporting.tables import Table, Tabular, counted
from kalah_agents.statistics import stratified_estimate
from kalah_train.benchmark import tables
from kalah_train.benchmark.entry import BENCHMARK_VERSION, Entry
from kalah_train.benchmark.explanation import meanings
from kalah_train.benchmark.ranking import AHEAD, BEHIND, LEVEL, is_ranked, rank
from kalah_train.benchmark.result import BenchmarkResult, labelled
from kalah_train.benchmark.tables import CLASS_WORDS
from kalah_train.benchmark.tasks import UNLIMITED, Task
from kalah_train.benchmark.verdict import track_sentence
from kalah_train.study.summary import cell, samples

_SCORE = (
    "The share of random play's blunders that a method avoids, so 0% is random and 100% is "
    "perfect. It is the mean over the tasks of the runs' interquartile mean. Higher is better."
)


@dataclass(frozen=True, repr=False)
class OverallResult(Tabular):
    """What `run_all_tasks` found. It prints as tables.

    Attributes:
        folder: Where the report is. Each task has a folder in it.
        results: The result on each task, by the task's name.
    """

    folder: Path
    results: Mapping[str, BenchmarkResult]

    @property
    def failures(self) -> tuple[str, ...]:
        """Why each run failed that did."""
        return tuple(f"{task}, {why}" for task, r in self.results.items() for why in r.failures)

    @property
    def track(self) -> str | None:
        """The most that its training used on any task, as `Entry.track` says."""
        return _pooled([result.entry for result in self.results.values()]).track

    def scores(self, baseline: str | None = None) -> dict[str, Estimate]:
        """For each class, the share of random play's blunders that is avoided, over all the tasks.

        Args:
            baseline: Give this baseline's scores instead of the method's.
        """
        results = list(self.results.values())
        entries = [r.entry if baseline is None else r.baselines[baseline] for r in results]
        return scores_of(entries, [result.task for result in results], results[0].split)

    def verdict(self) -> str:
        """The method's scores and its track, in words."""
        if not (scores := self.scores()):
            return "There is no score, as no class has finished runs on every task."
        pooled, _ = self._methods()[self._first.name]
        figures = ", ".join(f"{found.value:.1%} {CLASS_WORDS[c]}" for c, found in scores.items())
        return (
            f"Over {counted(len(self.results), 'task')}, {self._first.name} avoids this share of "
            f"random play's blunders: {figures}. {track_sentence(pooled)}"
        )

    def warnings(self) -> list[str]:
        """All that qualifies the figures, on any task."""
        tasks: dict[str, list[str]] = {}
        for task, result in self.results.items():
            for warning in result.warnings():
                tasks.setdefault(warning, []).append(task)
        return [f"{warning} ({', '.join(names)})" for warning, names in tasks.items()]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints. An open end of an interval is None."""
        return {
            "format_version": BENCHMARK_VERSION,
            "track": self.track,
            "scores": {name: estimate.to_dict() for name, estimate in self.scores().items()},
            "failures": self.failures,
            "tasks": {task: result.to_dict() for task, result in self.results.items()},
        }

    def sections(self) -> list[Table | str]:
        """A table for each class, the verdict and the warnings."""
        return [*self._tables(), self.verdict(), *self.warnings()]

    def write_report(self) -> None:
        """Write `summary.json`, `report.html` and the folder `paper`."""
        name, task = self._first.name, self._first.task
        chart = {
            f"{label} ({tables.track_name(entry)}), {CLASS_WORDS[agent_class]}": _bounded(found)
            for agent_class in task.classes
            for label, (entry, found) in self._in_class(agent_class).items()
        }
        own = [row for row in chart if row.startswith(f"{name} (")]
        terms = meanings(task).entries
        kept = ("Track", "Class", "Rank", "Blunders", "Exploitability", "[low, high]")
        sections: list[Section] = [
            *self.warnings(),
            *self._tables(),
            Intervals("Score across the tasks: higher is better", chart, ".0%", own),
            *map(self._by_task, tables.HEADLINES),
            Facts("What the figures mean", {"Score": _SCORE} | {key: terms[key] for key in kept}),
            "The folder of each task holds its own report.",
        ]
        write_json(self.folder / "summary.json", self.to_dict())
        write_page(self.folder / "report.html", f"{name} on all tasks", self.verdict(), sections)
        write_paper(self.folder, sections)

    @property
    def _first(self) -> BenchmarkResult:
        return next(iter(self.results.values()))

    def _methods(self) -> dict[str, tuple[Entry, list[Entry]]]:
        """Each method's runs on all the tasks together, and on each."""
        tasks = [{self._first.name: r.entry} | labelled(r.baselines) for r in self.results.values()]
        methods = {name: [entries[name] for entries in tasks] for name in tasks[0]}
        return {name: (_pooled(entries), entries) for name, entries in methods.items()}

    def _in_class(self, agent_class: str) -> dict[str, tuple[Entry, Estimate]]:
        """The methods that have a score in this class, by track and then from the best down."""
        tasks, split = [result.task for result in self.results.values()], self._first.split
        found = {
            name: (pooled, score)
            for name, (pooled, entries) in self._methods().items()
            if (score := scores_of(entries, tasks, split).get(agent_class))
        }
        order = sorted(found, key=lambda n: (tables.track_place(found[n][0]), -found[n][1].value))
        return {name: found[name] for name in order}

    def _tables(self) -> list[Table]:
        found = []
        for agent_class in self._first.task.classes:
            methods, rows = self._in_class(agent_class), []
            for name, (entry, score) in methods.items():
                standings: list[str | None] = [
                    _standing(score, theirs)
                    for other, theirs in methods.values()
                    if other is not entry and other.track == entry.track and is_ranked(other)
                ]
                place = rank(standings) if is_ranked(entry) and agent_class != UNLIMITED else "-"
                shown = score if np.isfinite(score.low) else score.value
                rows.append([name, tables.track_name(entry), f"{shown:.1%}", place])
            title = f"The {agent_class} class: score across the tasks [95% interval]"
            found.append(Table(title, ["method", "track", "score", "rank"], rows))
        return [table for table in found if table.rows]

    def _by_task(self, measure: str) -> Table:
        (words, spec), rows, methods = tables.MEASURES[measure], [], self._methods()
        for agent_class in self._first.task.classes:
            column = f"{self._first.split}_{agent_class}_{measure}"
            for name in self._in_class(agent_class):
                if (entries := methods[name][1])[0].values(column):
                    rows.append([name, agent_class, *(cell(e.runs, column, spec) for e in entries)])
        titles = [
            task + tables.measure_title(measure, [r.entry], r.task).removeprefix(words)
            for task, r in self.results.items()
        ]
        title = f"{words.capitalize()} on each task: {tables.INTERVAL}"
        return Table(title, ["method", "class", *titles], rows)


def scores_of(entries: Sequence[Entry], tasks: Sequence[Task], split: str) -> dict[str, Estimate]:
    """The score in each class of a method with one of `entries` on each of `tasks`."""
    scores, chances = {}, [_random_blunder_rate(task, split) for task in tasks]
    for agent_class in tasks[0].classes:
        avoided = [
            1 - blunders / chance
            for entry, chance in zip(entries, chances, strict=True)
            if (blunders := samples(entry.runs, f"{split}_{agent_class}_blunder_rate")) is not None
        ]
        if len(avoided) == len(tasks):
            scores[agent_class] = stratified_estimate(avoided, highest=1)
    return scores


def _random_blunder_rate(task: Task, split: Any) -> float:
    solved = task.suite.split(split)
    best = Answers(solved, solved.margins.argmax(axis=1))
    legal = solved.positions.action_mask
    spoils = legal & (np.sign(solved.margins) < np.sign(best.best)[:, None])
    return float((spoils.sum(axis=1) / legal.sum(axis=1))[best.critical].mean())


def _pooled(entries: Sequence[Entry]) -> Entry:
    return Entry(entries[0].trainer, None, {}, tuple(run for e in entries for run in e.runs))


def _standing(ours: Estimate, theirs: Estimate) -> str:
    if ours.low > theirs.high:
        return AHEAD
    return BEHIND if ours.high < theirs.low else LEVEL


def _bounded(found: Estimate) -> Estimate:
    """One run gives no interval, and is charted as a dot."""
    return found if np.isfinite(found.low) else Estimate(found.value, found.value, found.value)

"""One score across the tasks."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from kalah_agents import Estimate
from kalah_agents.jobs.folder import write_json
from kalah_agents.measure.grades import Answers
from kalah_agents.reporting.page import Facts, Section, write_page, write_paper
from kalah_agents.reporting.plots import Intervals
from kalah_agents.reporting.tables import Table, Tabular, counted, plain
from kalah_agents.statistics import stratified_estimate
from kalah_train.benchmark import entry as ranking
from kalah_train.benchmark.entry import AHEAD, BEHIND, BENCHMARK_VERSION, LEVEL, Entry
from kalah_train.benchmark.result import BenchmarkResult
from kalah_train.benchmark.tasks import UNLIMITED, Task
from kalah_train.benchmark.wording import CLASS_WORDS, meanings, scope, track_sentence
from kalah_train.study.estimates import charted, samples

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
        return self._pooled.track

    def scores(self, baseline: str | None = None) -> dict[str, Estimate]:
        """For each class, the share of random play's blunders that is avoided, over all the tasks.

        Args:
            baseline: Give this baseline's scores instead of the method's.
        """
        methods = dict(zip([None, *self._first.baselines], self._methods.values(), strict=True))
        return methods[baseline][1]

    def verdict(self) -> str:
        """The method's scores and its track, in words."""
        if not (scores := self.scores()):
            return "There is no score, as no class has finished runs on every task."
        figures = ", ".join(f"{found.value:.1%} {CLASS_WORDS[c]}" for c, found in scores.items())
        return (
            f"Over {counted(len(self.results), 'task')}, {self._first.name} avoids this share of "
            f"random play's blunders: {figures}. {track_sentence(self._pooled)}"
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
            "scores": plain(self.scores()),
            "failures": self.failures,
            "tasks": {task: result.to_dict() for task, result in self.results.items()},
        }

    def sections(self) -> list[Table | str]:
        """A table for each class, the verdict and the warnings."""
        return [*self._headlines(), self.verdict(), *self.warnings()]

    def write_report(self) -> None:
        """Write `summary.json`, `report.html` and the folder `paper`."""
        names, terms = list(self._first._entries()), meanings(self._first.task)
        sections: list[Section] = [*self.warnings(), *self._headlines()]
        for name in self.scores():
            dots = {label: charted(score) for label, (_, score) in self._in_class(name).items()}
            title = f"Score {CLASS_WORDS[name]}: higher is better"
            sections.append(Intervals(title, dots, ".0%", names[:1], names))
        kept = {key: terms[key] for key in ("Track", "Class", "Rank", "Blunders", "[low, high]")}
        sections.append(Facts("What the figures mean", {"Score": _SCORE} | kept))
        sections.append("The folder of each task holds its own report.")
        write_json(self.folder / "summary.json", self.to_dict())
        title = f"{self._first.name} on all tasks"
        write_page(self.folder / "report.html", title, self.verdict(), sections)
        write_paper(self.folder, sections)

    @property
    def _first(self) -> BenchmarkResult:
        return next(iter(self.results.values()))

    @functools.cached_property
    def _methods(self) -> dict[str, tuple[Entry, dict[str, Estimate]]]:
        """The method and then the baselines: the runs of each on all the tasks, and its scores."""
        results, found = list(self.results.values()), {}
        tasks = [result.task for result in results]
        for label, name in zip(self._first._entries(), [None, *self._first.baselines], strict=True):
            entries = [r.entry if name is None else r.baselines[name] for r in results]
            pooled = replace(entries[0], runs=tuple(run for e in entries for run in e.runs))
            found[label] = pooled, scores_of(entries, tasks, self._first.split)
        return found

    @property
    def _pooled(self) -> Entry:
        return next(iter(self._methods.values()))[0]

    def _in_class(self, name: str) -> dict[str, tuple[Entry, Estimate]]:
        """The methods that have a score in this class, by track and then from the best down."""
        found = {n: (entry, s[name]) for n, (entry, s) in self._methods.items() if name in s}
        order = sorted(found, key=lambda n: (ranking.track_place(found[n][0]), -found[n][1].value))
        return {label: found[label] for label in order}

    def _headlines(self) -> list[Table | str]:
        classes = list(self.scores())
        return [*map(self._table, classes), scope(self._pooled, self._first.task, classes)]

    def _table(self, agent_class: str) -> Table:
        methods, rows = self._in_class(agent_class), []
        for name, (entry, score) in methods.items():
            place = ranking.rank(
                AHEAD if score.low > theirs.high else BEHIND if score.high < theirs.low else LEVEL
                for other, theirs in methods.values()
                if ranking.are_rivals(entry, other)
            )
            has_rank = ranking.is_ranked(entry) and agent_class != UNLIMITED
            shown = score if np.isfinite(score.low) else score.value
            rows.append(
                [name, ranking.track_name(entry), f"{shown:.1%}", place if has_rank else "-"]
            )
        title = f"The {agent_class} class: score across the tasks [95% interval]"
        return Table(title, ["method", "track", "score", "rank"], rows)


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

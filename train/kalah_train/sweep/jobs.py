"""Training and grading every run of a sweep."""

from __future__ import annotations

import dataclasses
import json
import pickle
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from kalah_agents.agent import BOT_FAULTS, Agent
from kalah_agents.grading.monitoring import Validation
from kalah_agents.grading.report_card import evaluate
from kalah_agents.jobs.folder import ResultFolder
from kalah_agents.jobs.journal import Row
from kalah_agents.jobs.workers import Workers
from kalah_agents.loading.imports import dumps_by_value
from kalah_agents.loading.spec import make_agent
from kalah_agents.matches.games import pair_count
from kalah_agents.reporting.progress import progress_bar
from kalah_env.files import PathLike, write_atomically
from kalah_env.rules import rules_or_default
from kalah_train.runs.config import RunConfig
from kalah_train.sweep import rows as stored
from kalah_train.sweep.plan import Plan
from kalah_train.sweep.rows import GRADES, RUNGS, RUNS_FILE, TEST_FILE
from kalah_train.sweep.summary import SweepSummary
from kalah_train.trainers import train, trainer_class

if TYPE_CHECKING:
    from kalah_train.runs.trainer import Trainer


class _Outcome(NamedTuple):
    row: Row | str  # Text says why the job failed.
    files: Mapping[str, bytes] = {}  # From a cluster, the run's files come back with its grades.


_Job = Callable[[], _Outcome]


def run_sweep(
    trainer: str | type[Trainer],
    out: PathLike,
    run_seeds: Iterable[int] | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    *,
    eval_games: int | None = None,
    workers: int | None = None,
    ray: str | None = None,
    gpus: float = 0,
    progress: bool = True,
    **settings: Any,
) -> SweepSummary:
    """Train each combination of settings once per seed, and choose the best on validation.

    Only the chosen recipe is then graded on the test set. What is left out is the folder's, and
    only in a new folder the default.

    Args:
        trainer: A `Trainer` subclass, "my_module:MyTrainer", or the name of one of ours.
        out: The folder. Runs that it holds are reported too, and not repeated.
        run_seeds: A seed for each run of a recipe; by default 0, 1 and 2.
        grid: For each setting to vary, the values to try.
        eval_games: Games against each rung of the ladder in a grading; by default 400.
        workers: Local processes, by default one a core. A run has one thread.
        ray: The address of a Ray cluster to use instead.
        gpus: The GPUs that each run reserves on Ray; a fraction shares one.
        progress: Whether a long sweep shows a bar.
        settings: Those that all runs share, such as `steps=1_000_000`.
    """
    kind = trainer_class(trainer)
    folder = stored.open_folder(out)
    games = None if eval_games is None else 2 * pair_count(eval_games)
    folder.settle({"eval_games": games}, {"eval_games": 400})
    plan = Plan(folder, kind, run_seeds, grid or {}, settings)
    with Workers(workers, ray, gpus=gpus) as pool, folder.writing():
        sweep = _Sweep(folder, plan.finished, pool, progress)
        sweep.train(kind, plan.waiting, shares_disk=ray is None)
        sweep.test()
        summary = sweep.summary()
        summary.write_report()
        return summary


class _Sweep:
    def __init__(
        self, folder: ResultFolder, rows: dict[str, Row], pool: Workers, show: bool
    ) -> None:
        self.folder, self.rows, self.pool, self.progress = folder, rows, pool, show
        self.games: int = folder.header["eval_games"]
        self.failures: list[str] = []
        folder.set_aside(TEST_FILE, lambda row: row["run"] not in rows, stored.TEST_KEYS)
        self._drop_outdated()

    def train(self, kind: type[Trainer], waiting: dict[str, RunConfig], shares_disk: bool) -> None:
        """Train what is `waiting`, and regrade the runs of version 1, graded on the test set."""
        code = self.folder.header["trainers"][kind.name]["code"]
        about = {"recipe": kind.name, "trainer": kind.name, "trainer_code": code or ""}
        planned = [
            {"run": name, **about, **json.loads(json.dumps(dataclasses.asdict(config)))}
            for name, config in waiting.items()
        ]
        old = [row for row in self.rows.values() if "split" not in row]
        rows = {row["run"]: row for row in self._labelled([*self.rows.values(), *planned])}

        def job(name: str) -> _Job:
            if name not in waiting:
                return partial(_validate, make_agent(self.folder.path / name), self.games)
            path = self.folder.path / name if shares_disk else None
            return partial(_train, kind, waiting[name], path, self.games)

        for row in self._run([rows[row["run"]] for row in old + planned], job, "Sweep"):
            (self.rows[row["run"]],) = self.folder.append(RUNS_FILE, [row])
        self._drop_outdated()

    def test(self) -> None:
        """Grade those runs of the chosen recipes on the test set that have not been yet."""
        summary = self.summary()
        done = {row["run"] for row in summary.test_runs}
        chosen = [r for r in summary.runs if r["recipe"] in summary.best and r["run"] not in done]

        def job(name: str) -> _Job:
            return partial(_test, make_agent(self.folder.path / name), self.games)

        for row in self._run(chosen, job, "Testing the chosen recipe"):
            self.folder.append(TEST_FILE, [row])

    def summary(self) -> SweepSummary:
        runs = {r["run"]: r for r in self._labelled(r for r in self.rows.values() if "split" in r)}
        tests = {row["run"]: row for row in self.folder.rows(TEST_FILE, stored.TEST_KEYS)}
        tested = (tests[n] | {"recipe": run["recipe"]} for n, run in runs.items() if n in tests)
        return SweepSummary(
            self.folder.path, tuple(runs.values()), tuple(sorted(self.failures)), tuple(tested)
        )

    def _labelled(self, rows: Iterable[Row]) -> list[Row]:
        return stored.labelled(rows, self.folder.header["trainers"])

    def _drop_outdated(self) -> None:
        self.folder.set_aside(RUNS_FILE, lambda row: row != self.rows.get(row["run"]))

    def _run(self, rows: list[Row], job: Callable[[str], _Job], label: str) -> Iterable[Row]:
        """Each of `rows` with what its `job` adds, as they finish. A failure stops no other."""

        def task(row: Row) -> _Job | bytes:
            try:
                made = job(row["run"])
            except ValueError as error:  # Its weights cannot be read.
                made = partial(_Outcome, str(error))
            return made if self.pool.in_this_process else dumps_by_value(made)

        results = self.pool.run(
            _perform, map(task, rows), if_lost=lambda _, lost: _Outcome(lost.cause)
        )
        with progress_bar(label, len(rows), self.progress, unit=" runs") as bar:
            for index, (result, files) in results:
                row = rows[index]
                bar.update()
                for relative, content in files.items():
                    write_atomically(self.folder.path / row["run"] / relative, content)
                if isinstance(result, str):
                    self.failures.append(f"{row['recipe']}, seed {row['seed']}: {result}")
                else:
                    yield row | {"eval_games": self.games} | result


def _perform(job: _Job | bytes) -> _Outcome:
    try:
        outcome: _Outcome = (pickle.loads(job) if isinstance(job, bytes) else job)()
    except BOT_FAULTS as error:
        return _Outcome(str(error) if isinstance(error, ValueError) else repr(error))
    return outcome


def _train(kind: type[Trainer], config: RunConfig, folder: Path | None, games: int) -> _Outcome:
    with tempfile.TemporaryDirectory() as scratch:
        folder = folder or Path(scratch)
        run = train(kind, folder, config, resume=any(folder.glob("[!.]*")), progress=False)
        if run.interrupted:
            raise KeyboardInterrupt
        row = {"trained_steps": run.steps, "trained_seconds": run.seconds}
        files = (file for file in Path(scratch).rglob("[!.]*") if file.is_file())
        return _Outcome(
            row | _validation_grades(make_agent(run), games),
            {file.relative_to(scratch).as_posix(): file.read_bytes() for file in files},
        )


def _validate(agent: Agent, games: int) -> _Outcome:
    return _Outcome(_validation_grades(agent, games))


def _validation_grades(agent: Agent, games: int) -> Row:
    measures = Validation(rules_or_default(agent.rules), games=games, progress=False).measure(agent)
    return {"split": "validation"} | {
        name: measures.get(name) for name in ("ladder_score", *GRADES)
    }


def _test(agent: Agent, games: int) -> _Outcome:
    card = evaluate(agent, games, ladder=RUNGS.values(), progress=False)
    scores = {column: card.ladder[rung].score for column, rung in RUNGS.items()}
    estimates = {name: getattr(card.overall, name, None) for name in GRADES if name not in RUNGS}
    grades = {name: estimate and estimate.value for name, estimate in estimates.items()}
    return _Outcome(
        {"split": "test", "ladder_score": sum(scores.values()) / len(scores)} | scores | grades
    )

"""Training and grading every run of a sweep."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from kalah_agents import Agent, Suite, make_agent
from kalah_agents.jobs.folder import ResultFolder, Row
from kalah_agents.jobs.workers import Workers
from kalah_agents.matches import Ladder, pair_count
from kalah_agents.measure.grades import examine
from kalah_agents.measure.monitoring import Validation
from kalah_env.files import PathLike
from kalah_env.rules import rules_or_default
from kalah_train.runs.config import RunConfig
from kalah_train.study.plan import settings_of
from kalah_train.study.runner import RUNS_FILE, Job, Outcome, Runner, Training, failure_of
from kalah_train.sweep import rows as stored
from kalah_train.sweep.plan import Plan
from kalah_train.sweep.rows import GRADES, TEST_FILE
from kalah_train.sweep.summary import SweepSummary
from kalah_train.trainers import trainer_class

if TYPE_CHECKING:
    from kalah_train.runs.loop import Run
    from kalah_train.runs.trainer import Trainer


def run_sweep(
    trainer: str | type[Trainer],
    out: PathLike,
    run_seeds: Iterable[int] | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    *,
    eval_games: int | None = None,
    unchanged: bool = False,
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
        unchanged: Take your word that no edit since the folder's runs changes how they train.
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
    plan = Plan(folder, kind, run_seeds, grid or {}, settings, unchanged)
    with Workers(workers, ray, gpus=gpus) as pool, folder.writing():
        sweep = _Sweep(folder, plan.finished, Runner(folder.path, pool, progress))
        sweep.train(kind, plan.waiting, shares_disk=ray is None, has_gpu=gpus > 0)
        sweep.test()
        summary = sweep.summary()
        summary.write_report()
        return summary


class _Sweep:
    def __init__(self, folder: ResultFolder, rows: dict[str, Row], runner: Runner) -> None:
        self.folder, self.rows, self.runner = folder, rows, runner
        self.games: int = folder.header["eval_games"]
        self.planned: dict[str, Row] = {}
        folder.set_aside(TEST_FILE, lambda row: row["run"] not in rows, stored.TEST_KEYS)
        self._drop_outdated()

    def train(
        self, kind: type[Trainer], waiting: dict[str, RunConfig], shares_disk: bool, has_gpu: bool
    ) -> None:
        """Train what is `waiting`, and regrade the runs of version 1, graded on the test set."""
        code = self.folder.header["trainers"][kind.name]["code"]
        about = {"recipe": kind.name, "trainer": kind.name, "trainer_code": code or ""}
        new = [{"run": name, **about, **settings_of(config)} for name, config in waiting.items()]
        self.planned = self._labelled([*self.rows.values(), *new])
        old = [name for name, row in self.rows.items() if "split" not in row]
        jobs = {name: self._grading(name, _validate) for name in old}
        for name, config in waiting.items():
            path = self.folder.path / name if shares_disk else None
            jobs[name] = Training(kind, config, path, partial(_grade_run, self.games), has_gpu)
        for name, grades in self.runner.run(jobs, "Sweep"):
            (self.rows[name],) = self.folder.append(RUNS_FILE, [self.planned[name] | grades])
        self._drop_outdated()

    def test(self) -> None:
        """Grade those runs of the chosen recipes on the test set that have not been yet."""
        summary = self.summary()
        done, best = {row["run"] for row in summary.test_runs}, summary.best
        chosen = {r["run"]: r for r in summary.runs if r["recipe"] in best and r["run"] not in done}
        jobs = {name: self._grading(name, _test) for name in chosen}
        for name, grades in self.runner.run(jobs, "Testing the chosen recipe"):
            self.folder.append(TEST_FILE, [chosen[name] | grades])

    def summary(self) -> SweepSummary:
        runs = self._labelled(row for row in self.rows.values() if "split" in row)
        tests = {row["run"]: row for row in self.folder.rows(TEST_FILE, stored.TEST_KEYS)}
        tested = (tests[n] | {"recipe": run["recipe"]} for n, run in runs.items() if n in tests)
        failures = sorted(
            f"{self.planned[name]['recipe']}, seed {self.planned[name]['seed']}: {why}"
            for name, why in self.runner.failures.items()
        )
        return SweepSummary(self.folder.path, tuple(runs.values()), tuple(failures), tuple(tested))

    def _labelled(self, rows: Iterable[Row]) -> dict[str, Row]:
        return {row["run"]: row for row in stored.labelled(rows, self.folder.header["trainers"])}

    def _drop_outdated(self) -> None:
        self.folder.set_aside(RUNS_FILE, lambda row: row != self.rows.get(row["run"]))

    def _grading(self, name: str, grade: Callable[[Agent, int], Row]) -> Job:
        """The agent is opened here, as a worker may not see this disk."""
        try:
            agent, games = make_agent(self.folder.path / name), self.games
        except ValueError as error:
            return partial(failure_of, error)
        return lambda: Outcome(grade(agent, games))


def _grade_run(games: int, run: Run, *_: object) -> Row:
    spent = {"trained_steps": run.steps, "trained_seconds": run.seconds}
    return spent | _validate(make_agent(run), games)


def _validate(agent: Agent, games: int) -> Row:
    measures = Validation(rules_or_default(agent.rules), games=games, progress=False).measure(agent)
    return _row("validation", games, measures)


def _test(agent: Agent, games: int) -> Row:
    rules, measures = rules_or_default(agent.rules), {}
    if suite := Suite.shipped(rules):
        measures = examine(make_agent(agent, seed=0), suite.test).means()
    return _row("test", games, measures | Ladder(games).scores(agent, rules))


def _row(split: str, games: int, measures: Row) -> Row:
    grades = {name: measures.get(name) for name in ("ladder_score", *GRADES)}
    return {"eval_games": games, "split": split} | grades

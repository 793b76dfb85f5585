"""Training and grading every run of a sweep."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from kalah_agents import Agent, Suite, make_agent
from kalah_agents.jobs.folder import Row
from kalah_agents.matches import Ladder, pair_count
from kalah_agents.measure.grades import examine
from kalah_agents.measure.monitoring import Exploitabilities, Validation
from kalah_agents.models.weights import WEIGHTS_FILE
from kalah_agents.reporting.plots import METRICS_FILE
from kalah_agents.worst_case.graph import is_small
from kalah_env.checks import one_of
from kalah_env.files import PathLike
from kalah_env.rules import rules_or_default
from kalah_train.runs.config import trainer_class
from kalah_train.runs.folder import CONFIG_FILE
from kalah_train.study.runner import RUNS_FILE, Job, Outcome, Runner, failure_of, settings_of
from kalah_train.sweep import recipes
from kalah_train.sweep.plan import MAX_RUNS, waiting_runs
from kalah_train.sweep.recipes import EXPLOITABILITIES, GRADES, TEST_FILE, TEST_KEYS
from kalah_train.sweep.summary import SweepSummary

if TYPE_CHECKING:
    from kalah_train.runs.loop import Run
    from kalah_train.runs.trainer import Trainer


def run_sweep(
    trainer: str | type[Trainer] | Sequence[str | type[Trainer]],
    out: PathLike,
    run_seeds: Iterable[int] | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    *,
    choose_by: str | None = None,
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
        trainer: A `Trainer` subclass, "my_module:MyTrainer", or the name of one of ours. Give a
            list to compare several, or an empty one to report on what the folder holds.
        out: The folder. Runs that it holds are reported too, and not repeated.
        run_seeds: A seed for each run of a recipe; by default 0, 1 and 2.
        grid: For each setting to vary, the values to try.
        choose_by: "regret", the default. On a small board also "exploitability",
            "sampled_exploitability" or "last_exploitability".
        eval_games: Games against each rung of the ladder in a grading; by default 400.
        unchanged: Take your word that no edit since the folder's runs changes how they train.
        workers: Local processes, by default one a core. A run has one thread.
        ray: The address of a Ray cluster to use instead.
        gpus: The GPUs that each run reserves on Ray; a fraction shares one.
        progress: Whether a long sweep shows a bar.
        settings: Such as `steps=1_000_000`, for all runs of the trainers that have them.
    """
    kinds = list(map(trainer_class, [trainer] if isinstance(trainer, str | type) else trainer))
    if len({kind.name for kind in kinds}) < len(kinds):
        raise ValueError("two of the trainers have the same name")
    folder = recipes.open_folder(out)
    if not kinds and (run_seeds is not None or grid or settings or not folder.stored):
        raise ValueError("name a trainer to sweep, such as selfplay or my_module:MyTrainer")
    given = {"eval_games": None if eval_games is None else 2 * pair_count(eval_games)}
    measure = choose_by and one_of(
        "choose_by", choose_by.replace("-", "_"), ("regret", *EXPLOITABILITIES)
    )
    defaults = {"eval_games": 400, "choose_by": "regret"}
    folder.settle(given | {"choose_by": measure}, defaults, free=["choose_by"])
    sweep = _Sweep(Runner(folder, workers, ray, gpus, progress, unchanged))
    seeds = None if run_seeds is None else list(itertools.islice(run_seeds, MAX_RUNS + 1))
    for kind in kinds:
        sweep.plan(kind, seeds, _meant_for(kind, kinds, grid), _meant_for(kind, kinds, settings))
    games = map(recipes.rules_in, sweep.planned.values())
    if folder.header["choose_by"] != "regret" and not all(map(is_small, games)):
        raise ValueError(
            "exploitability is exact only on a small board, such as --pits 4 --seeds 3; "
            "choose by regret"
        )
    with sweep.runner.pool, folder.writing():
        sweep.train()
        sweep.test()
        summary = sweep.summary()
        summary.write_report()
        return summary


def _meant_for(
    kind: type[Trainer], kinds: list[type[Trainer]], settings: Mapping[str, Any] | None
) -> Row:
    """`settings` without those that only other `kinds` have. Misspelt ones stay, to be refused."""

    def has(trainer: type[Trainer], name: str) -> bool:
        with contextlib.suppress(ValueError):
            return bool(trainer.Config.known({name: None}))
        return False

    pairs = (settings or {}).items()
    return {n: v for n, v in pairs if has(kind, n) or not any(has(other, n) for other in kinds)}


class _Sweep:
    def __init__(self, runner: Runner) -> None:
        self.runner, self.folder = runner, runner.folder
        self.games: int = self.folder.header["eval_games"]
        files = CONFIG_FILE, METRICS_FILE, WEIGHTS_FILE
        self.rows = {
            row["run"]: row
            for row in self.folder.rows(RUNS_FILE, recipes.ROW_KEYS)
            if all((self.folder.path / row["run"] / file).exists() for file in files)
        }
        self.planned, self.jobs = dict(self.rows), dict[str, Job]()

    def plan(self, kind: type[Trainer], seeds: list[int] | None, grid: Row, settings: Row) -> None:
        """Add the jobs of the runs of `kind` that are yet to be trained."""
        waiting = waiting_runs(self.runner, kind, self.rows, seeds, grid, settings)
        code = self.folder.header["trainers"][kind.name].get("code") or ""
        about = {"recipe": kind.name, "trainer": kind.name, "trainer_code": code}
        for name, config in waiting.items():
            self.planned[name] = {"run": name, **about, **settings_of(config)}
            grade = partial(_grade_run, self.games)
            self.jobs[name] = self.runner.training(name, kind, config, grade)

    def train(self) -> None:
        """Do the jobs, and grade again the runs of earlier versions that lack what is chosen by."""
        self.folder.set_aside(TEST_FILE, lambda row: row["run"] not in self.rows, TEST_KEYS)
        self.planned = self._labelled(self.planned.values())
        needed = {"split", self.folder.header["choose_by"]} - {"last_exploitability"}
        old = {n: self._grading(n, _validate) for n, row in self.rows.items() if needed - set(row)}
        for name, grades in self.runner.run(old | self.jobs, "Sweep"):
            (self.rows[name],) = self.folder.append(RUNS_FILE, [self.planned[name] | grades])
        self.folder.set_aside(RUNS_FILE, lambda row: row != self.rows.get(row["run"]))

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
        tests = {row["run"]: row for row in self.folder.rows(TEST_FILE, TEST_KEYS)}
        tested = (tests[n] | {"recipe": run["recipe"]} for n, run in runs.items() if n in tests)
        failures = sorted(
            f"{self.planned[name]['recipe']}, seed {self.planned[name]['seed']}: {why}"
            for name, why in self.runner.failures.items()
        )
        found = tuple(runs.values()), tuple(failures), tuple(tested)
        return SweepSummary(self.folder.path, *found, choose_by=self.folder.header["choose_by"])

    def _labelled(self, rows: Iterable[Row]) -> dict[str, Row]:
        plans = self.folder.header.get("trainers", {})
        return {row["run"]: row for row in recipes.labelled(rows, plans)}

    def _grading(self, name: str, grade: Callable[[Agent, int], Row]) -> Job:
        """The agent is opened here, as a worker may not see this disk."""
        try:
            agent, games = make_agent(self.folder.path / name), self.games
        except ValueError as error:
            return partial(failure_of, error)
        return lambda: Outcome(grade(agent, games))


def _grade_run(games: int, run: Run, *_: object) -> Row:
    row = {"trained_steps": run.steps, "trained_seconds": run.seconds}
    last = run.metrics[-1].get("exploitability")
    return row | _validate(make_agent(run), games) | {"last_exploitability": last}


def _validate(agent: Agent, games: int) -> Row:
    rules = rules_or_default(agent.rules)
    measures = Validation(rules, games=games, progress=False).measure(agent)
    worst = Exploitabilities(rules, int(is_small(rules))).measure(agent)
    return _row("validation", games, measures) | dict.fromkeys(EXPLOITABILITIES) | worst


def _test(agent: Agent, games: int) -> Row:
    rules, measures = rules_or_default(agent.rules), {}
    if suite := Suite.shipped(rules):
        measures = examine(make_agent(agent, seed=0), suite.test).means()
    return _row("test", games, measures | Ladder(games).scores(agent, rules))


def _row(split: str, games: int, measures: Row) -> Row:
    grades = {name: measures.get(name) for name in ("ladder_score", *GRADES)}
    return {"eval_games": games, "split": split} | grades

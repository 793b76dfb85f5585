"""Training and grading the runs of a benchmark."""

from __future__ import annotations

import time
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from kalah_agents.jobs.folder import ResultFolder, Row
from kalah_agents.jobs.workers import Clock, Workers
from kalah_agents.loading.spec import AgentLike
from kalah_agents.suites.suite import Split, split_name
from kalah_env import Usage, counting
from kalah_env.files import PathLike
from kalah_train.benchmark import plan
from kalah_train.benchmark.baselines import load_baselines
from kalah_train.benchmark.classes import entrants
from kalah_train.benchmark.entry import BENCHMARK_VERSION, RUN_KEYS, Entry
from kalah_train.benchmark.grading import grades
from kalah_train.benchmark.overall import OverallResult
from kalah_train.benchmark.result import BenchmarkResult
from kalah_train.benchmark.tasks import TASKS, Task, task_of
from kalah_train.runs.meter import Meter
from kalah_train.study.runner import RUNS_FILE, Job, Outcome, Runner, Training
from kalah_train.trainers import trainer_class

if TYPE_CHECKING:
    from kalah_train.runs.loop import Run
    from kalah_train.runs.trainer import Trainer

_OVERALL_HEADER = "tasks.json"
_CURVE = ("sowings", "ladder_score", "regret", "blunder_rate")


def run_benchmark(
    task: str | Task,
    trainer: str | type[Trainer] | None,
    out: PathLike,
    runs: int | None = None,
    *,
    seed: int | None = None,
    split: Split | None = None,
    agents: Iterable[AgentLike] | None = None,
    sowings: int | None = None,
    allow_pickle: bool = False,
    unchanged: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    gpus: float = 0,
    progress: bool = True,
    **settings: Any,
) -> BenchmarkResult:
    """Train on a fixed task once per seed, grade the runs, and report them beside the baselines.

    Call it again with the same folder to resume or add runs. What is left out is then the folder's.

    Args:
        task: A name in `TASKS`, such as "kalah-4x3-v2"; or a `Task` of your own.
        trainer: A `Trainer` subclass, "my_module:MyTrainer" or the name of one of ours. None if
            you hand in `agents`.
        out: The folder for the runs and `report.html`.
        runs: How many; by default 5.
        seed: The first run's seed, by default 0. The others count up from it.
        split: "test", the default, or "validation" for tuning, which leaves the test set alone.
        agents: In place of a trainer: finished agents, one from each run of a loop of your own.
        sowings: What each of those `agents` was trained on. It is marked as self-reported.
        allow_pickle: Let the files of `agents` run code.
        unchanged: Take your word that no edit since the folder's runs changes how they train.
        workers: Local processes, by default one a core. A run has one thread.
        ray: The address of a Ray cluster to use instead.
        gpus: The GPUs that each run reserves on Ray; a fraction shares one.
        progress: Whether long work shows a bar.
        settings: The trainer's. A baseline's trainer starts from those tuned for the task.
    """
    known = task_of(task)
    baselines, folder = load_baselines(known), plan.open_folder(out, known)
    part = folder.settle({"split": split and split_name(split)}, {"split": "test"})["split"]
    pool = Workers(workers, ray, gpus=gpus)
    jobs: dict[str, Job] = {}
    keys = RUN_KEYS[known.version]
    if trainer is not None and agents is None and sowings is None:
        kind = trainer_class(trainer)
        done = {row["run"] for row in folder.rows(RUNS_FILE, keys)}
        shows = progress and pool.in_this_process
        for config in plan.configs(folder, known, kind, baselines, settings, runs, seed, unchanged):
            if (name := f"seed-{config.seed}") not in done:
                path = None if ray else folder.path / name
                grade = partial(_grade_run, known, part, config.seed)
                jobs[name] = Training(kind, config, path, grade, gpus > 0, known.sowings, shows)
    elif trainer is None and agents is not None:
        for name, value in (settings | {"runs": runs, "seed": seed}).items():
            if value is not None:
                raise ValueError(f"agents that are handed in are not trained; leave out {name}")
        named, spent = plan.handed_in(folder, known, agents, sowings, allow_pickle)
        jobs = {name: partial(_grade, known, part, each, spent) for name, each in named.items()}
    else:
        raise ValueError("give either a trainer, or finished agents with the sowings they took")
    # An agent's file may have changed, so agents that are handed in are always graded anew.
    with pool, folder.writing(lambda: folder.set_aside(RUNS_FILE, lambda _: trainer is None)):
        runner = Runner(folder.path, pool, progress)
        for name, row in runner.run(jobs, "Runs"):
            folder.append(RUNS_FILE, [{"run": name} | row])
        failures = sorted(f"{name}: {why}" for name, why in runner.failures.items())
        rows = sorted(folder.rows(RUNS_FILE, keys), key=lambda r: (r.get("seed", 0), r["run"]))
        header = folder.header
        entry = Entry(header["trainer"], header["code"], header["settings"], tuple(rows))
        result = BenchmarkResult(folder.path, known, part, entry, baselines, tuple(failures))
        result.write_report()
        return result


def run_all_tasks(
    trainer: str | type[Trainer], out: PathLike, runs: int | None = None, **options: Any
) -> OverallResult:
    """`run_benchmark` on each `-v2` task, and one score across them.

    Args:
        trainer: As for `run_benchmark`.
        out: The folder for `report.html`. Each task gets a folder in it.
        runs: On each task; by default 5.
        options: Those of `run_benchmark`, the trainer's settings included.
    """
    if trainer is None or options.get("agents") is not None:
        raise ValueError("all tasks need a trainer; a finished agent plays only one of the games")
    folder = ResultFolder(out, _OVERALL_HEADER, BENCHMARK_VERSION)
    trainer_class(trainer)  # A misspelt name must leave no folder behind.
    with folder.writing():
        results = {
            name: run_benchmark(name, trainer, folder.path / name, runs, **options)
            for name, task in TASKS.items()
            if task.version == BENCHMARK_VERSION
        }
        result = OverallResult(folder.path, results)
        result.write_report()
        return result


def _grade_run(task: Task, split: str, seed: int, run: Run, meter: Meter, resumed: bool) -> Row:
    clock = Clock(time.process_time)
    with clock.running():
        with counting(Usage(oracles=dict(meter.oracles))) as used:
            agents = entrants(run, task)
        graded = grades(agents, task, split, used.oracles)
    row: Row = {
        "seed": seed,
        "sowings": meter.spent,
        "self_reported": meter.steps > meter.played,
        "simulated_sowings": meter.simulated,
        "cpu_seconds": round(meter.cpu_seconds, 2),
        "memory_mb": round(meter.memory / 1e6),
        "resumed": resumed,
    }
    if task.version > 1:
        row |= {"grading_seconds": round(clock.used, 2)}
        row |= {"searches": meter.searches, "opponents": meter.opponents}
    curve = [{key: round(point[key], 4) for key in _CURVE if key in point} for point in run.metrics]
    return row | graded | {"curve": curve}


def _grade(task: Task, split: str, entrant: plan.Entrant, sowings: int) -> Outcome:
    agents, oracles = entrant
    row = {"sowings": sowings, "self_reported": True}
    return Outcome(row | grades(agents, task, split, oracles) | {"curve": []})

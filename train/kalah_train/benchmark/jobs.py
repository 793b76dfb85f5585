"""Training and grading the runs of a benchmark."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from kalah_agents.agent import BOT_FAULTS, Agent
from kalah_agents.jobs.folder import ResultFolder
from kalah_agents.jobs.journal import Row
from kalah_agents.jobs.workers import Workers
from kalah_agents.loading.imports import dumps_by_value
from kalah_agents.loading.spec import AgentLike
from kalah_agents.reporting.plots import CURVES
from kalah_agents.suites.suite import Split
from kalah_env.checks import one_of
from kalah_env.files import PathLike, write_atomically
from kalah_train.benchmark import plan
from kalah_train.benchmark.baselines import load_baselines
from kalah_train.benchmark.entry import RUN_KEYS, Entry
from kalah_train.benchmark.grading import entrants, grades
from kalah_train.benchmark.result import BenchmarkResult
from kalah_train.benchmark.tasks import Task, task_named
from kalah_train.runs.config import RunConfig
from kalah_train.runs.meter import Meter
from kalah_train.trainers import trainer_class

if TYPE_CHECKING:
    from kalah_train.runs.trainer import Trainer

RUNS_FILE = "runs.jsonl"


class _Outcome(NamedTuple):
    row: Row | str  # Text says why the run failed.
    files: Mapping[str, bytes] = {}  # From a cluster, the run's files come back with its grades.


_Job = Callable[[], _Outcome]


def run_benchmark(
    task: str,
    trainer: str | type[Trainer] | None,
    out: PathLike,
    runs: int | None = None,
    *,
    seed: int | None = None,
    split: Split | None = None,
    agents: Iterable[AgentLike] | None = None,
    sowings: int | None = None,
    allow_pickle: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    gpus: float = 0,
    progress: bool = True,
    **settings: Any,
) -> BenchmarkResult:
    """Train on a fixed task once per seed, grade the runs, and report them beside the baselines.

    Call it again with the same folder to resume or add runs. What is left out is then the folder's.

    Args:
        task: A name in `TASKS`, such as "kalah-4x3-v1".
        trainer: A `Trainer` subclass, "my_module:MyTrainer" or the name of one of ours. None if
            you hand in `agents`.
        out: The folder for the runs and `report.html`.
        runs: How many; by default 5.
        seed: The first run's seed, by default 0. The others count up from it.
        split: "test", the default, or "validation" for tuning, which leaves the test set alone.
        agents: In place of a trainer: finished agents, one from each run of a loop of your own.
        sowings: What each of those `agents` was trained on. It is marked as self-reported.
        allow_pickle: Let the files of `agents` run code.
        workers: Local processes, by default one a core. A run has one thread.
        ray: The address of a Ray cluster to use instead.
        gpus: The GPUs that each run reserves on Ray; a fraction shares one.
        progress: Whether long work shows a bar.
        settings: The trainer's. A baseline's trainer starts from those tuned for the task.
    """
    known = task_named(task)
    baselines, folder = load_baselines(known.name), plan.open_folder(out, known)
    given = {"split": split and one_of("split", split, ("test", "validation"))}
    part = folder.settle(given, {"split": "test"})["split"]
    pool = Workers(workers, ray, gpus=gpus)
    jobs: dict[str, _Job] = {}
    if trainer is not None and agents is None and sowings is None:
        kind = trainer_class(trainer)
        done = {row["run"] for row in folder.rows(RUNS_FILE, RUN_KEYS)}
        shows = progress and pool.in_this_process
        for config in plan.configs(folder, known, kind, baselines, settings, runs, seed):
            if (name := f"seed-{config.seed}") not in done:
                path = None if ray else folder.path / name
                jobs[name] = partial(_train, known, part, kind, config, path, shows)
    elif trainer is None and agents is not None:
        if unused := [*settings, *["runs"] * (runs is not None), *["seed"] * (seed is not None)]:
            raise ValueError(f"agents that are handed in are not trained; leave out {unused[0]}")
        specs, spent = plan.handed_in(folder, known, agents, sowings)
        for name, spec in specs.items():
            jobs[name] = partial(_grade, known, part, entrants(spec, known, allow_pickle), spent)
    else:
        raise ValueError("give either a trainer, or finished agents with the sowings they took")
    # An agent's file may have changed, so agents that are handed in are always graded anew.
    with pool, folder.writing(lambda: folder.set_aside(RUNS_FILE, lambda _: trainer is None)):
        failures = _run_all(folder, jobs, pool, progress)
        rows = sorted(folder.rows(RUNS_FILE, RUN_KEYS), key=lambda r: (r.get("seed", 0), r["run"]))
        header = folder.header
        entry = Entry(header["trainer"], header["code"], header["settings"], tuple(rows))
        result = BenchmarkResult(folder.path, known, part, entry, baselines, tuple(failures))
        result.write_report()
        return result


def _run_all(folder: ResultFolder, jobs: dict[str, _Job], pool: Workers, show: bool) -> list[str]:
    """Store each run as it finishes, and return why the others failed."""
    names, failures = list(jobs), []
    tasks = [job if pool.in_this_process else dumps_by_value(job) for job in jobs.values()]
    results = pool.run(_perform, tasks, "Runs", show, if_lost=lambda _, lost: _Outcome(lost.cause))
    for index, (row, files) in results:
        for relative, content in files.items():
            write_atomically(folder.path / names[index] / relative, content)
        if isinstance(row, str):
            failures.append(f"{names[index]}: {row}")
        else:
            folder.append(RUNS_FILE, [{"run": names[index]} | row])
    return sorted(failures)


def _perform(job: _Job | bytes) -> _Outcome:
    try:
        outcome: _Outcome = (pickle.loads(job) if isinstance(job, bytes) else job)()
    except BOT_FAULTS as error:
        return _Outcome(str(error) if isinstance(error, ValueError) else repr(error))
    return outcome


def _train(
    task: Task, split: str, kind: type[Trainer], config: RunConfig, path: Path | None, show: bool
) -> _Outcome:
    from kalah_train.runs.loop import run_training

    with tempfile.TemporaryDirectory() as scratch:
        path, meter = path or Path(scratch), Meter(task.sowings)
        resumed = any(path.glob("[!.]*"))
        run = run_training(kind, config, path, resumed, None, show, meter)
        if run.interrupted:
            raise KeyboardInterrupt
        row = {
            "seed": config.seed,
            "sowings": meter.spent,
            "self_reported": meter.steps > meter.played,
            "simulated_sowings": meter.simulated,
            "cpu_seconds": round(meter.cpu_seconds, 2),
            "memory_mb": round(meter.memory / 1e6),
            "resumed": resumed,
            **grades(entrants(run, task), task, split),
            "curve": [
                {key: round(point[key], 4) for key in ("sowings", *CURVES)} for point in run.metrics
            ],
        }
        files = (file for file in Path(scratch).rglob("[!.]*") if file.is_file())
        return _Outcome(row, {f.relative_to(scratch).as_posix(): f.read_bytes() for f in files})


def _grade(task: Task, split: str, agents: dict[str, Agent], sowings: int) -> _Outcome:
    row = {"sowings": sowings, "self_reported": True}
    return _Outcome(row | grades(agents, task, split) | {"curve": []})

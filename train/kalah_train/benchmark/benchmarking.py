"""Training and grading the runs of a benchmark, and opening those that a folder holds."""

from __future__ import annotations

import dataclasses
import os
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kalah_agents import Agent
from kalah_agents.jobs.folder import ResultFolder, Row
from kalah_agents.jobs.workers import Clock
from kalah_agents.loading.spec import AgentLike
from kalah_agents.reporting.plots import CURVES
from kalah_agents.suites.suite import Split, split_name
from kalah_env import Usage, counting
from kalah_env.checks import MAX_SEED, whole_number
from kalah_env.files import PathLike
from kalah_train.benchmark.baselines import load_baselines, tuned_settings
from kalah_train.benchmark.entry import BENCHMARK_VERSION, ENTRY_KEYS, HANDED_IN, RUN_KEYS, Entry
from kalah_train.benchmark.grading import answers_of, entrants, grades
from kalah_train.benchmark.overall import OverallResult
from kalah_train.benchmark.result import BenchmarkResult
from kalah_train.benchmark.tasks import TASKS, Task, task_of
from kalah_train.runs.config import continued, is_same_trainer, stored_config, trainer_class
from kalah_train.study.runner import ONE_THREAD, RUNS_FILE, Job, Outcome, Runner, settings_of

if TYPE_CHECKING:
    from kalah_train.runs.loop import Run
    from kalah_train.runs.trainer import Meter, Trainer

_HEADER, _OVERALL_HEADER = "benchmark.json", "tasks.json"
_HEADER_KEYS = ENTRY_KEYS | {"task": str, "checksum": str, "split": str}
_RUNS, _MAX_RUNS = 5, 1000
_SPACING = 2  # Exploitability at every grading would cost more than so short a run does.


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
        settings: The trainer's. A baseline's trainer, or a subclass, starts from the tuned ones.
    """
    known = task_of(task)
    if known.version == 1:
        raise ValueError(
            f"{known.name} no longer runs, as its ranking was unfair; use {known.name[:-1]}2. "
            "load_benchmark(folder) opens its stored results"
        )
    folder = ResultFolder(out, _HEADER, BENCHMARK_VERSION, _HEADER_KEYS)
    if folder.stored:
        known.check_origin(folder.path, folder.stored["task"], folder.stored["checksum"])
    folder.header |= {"task": known.name, "checksum": known.checksum}
    folder.settle({"split": split and split_name(split)}, {"split": "test"})
    runner = Runner(folder, workers, ray, gpus, progress, unchanged)
    span = {"runs": runs, "seed": seed}
    if trainer is not None and agents is None and sowings is None:
        jobs = _training_jobs(runner, known, trainer_class(trainer), span, settings)
    elif trainer is None and agents is not None:
        for name, value in (settings | span).items():
            if value is not None:
                raise ValueError(f"agents that are handed in are not trained; leave out {name}")
        jobs = _handed_in_jobs(folder, known, agents, sowings, allow_pickle)
    else:
        raise ValueError("give either a trainer, or finished agents with the sowings they took")
    # An agent's file may have changed, so agents that are handed in are always graded anew.
    with runner.pool, folder.writing(lambda: folder.set_aside(RUNS_FILE, lambda _: not trainer)):
        for name, row in runner.run(jobs, "Runs"):
            folder.append(RUNS_FILE, [{"run": name} | row])
        result = _result(folder, known, sorted(map(": ".join, runner.failures.items())))
        result.write_report()
        return result


def run_all_tasks(
    trainer: str | type[Trainer], out: PathLike, runs: int | None = None, **options: Any
) -> OverallResult:
    """`run_benchmark` on each of the `TASKS`, and one score across them.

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
            for name in TASKS
        }
        result = OverallResult(folder.path, results)
        result.write_report()
        return result


def load_benchmark(
    folder: PathLike, task: str | Task | None = None
) -> BenchmarkResult | OverallResult:
    """A stored result of any version, `-v1` tasks included. It trains and writes nothing.

    Args:
        folder: The `out` of `run_benchmark` or `run_all_tasks`.
        task: Needed only if it was a `Task` of your own.
    """
    if (path := Path(folder)).joinpath(_OVERALL_HEADER).exists():
        return OverallResult(path, {name: _stored(path / name, name) for name in TASKS})
    return _stored(path, task)


def _stored(path: Path, task: str | Task | None) -> BenchmarkResult:
    folder = ResultFolder(path, _HEADER, BENCHMARK_VERSION, _HEADER_KEYS)
    if not folder.stored:
        raise FileNotFoundError(f"{path} holds no benchmark, as it has no {_HEADER}")
    name = folder.stored["task"]
    if task is None and name.replace("-v1", "-v2") not in TASKS:
        raise ValueError(f"{name} is a task of your own; give it as load_benchmark(folder, task)")
    known = task_of(task or name)
    known.check_origin(path, name, folder.stored["checksum"])
    return _result(folder, known, [])


def _result(folder: ResultFolder, task: Task, failures: list[str]) -> BenchmarkResult:
    header, rows = folder.header, folder.rows(RUNS_FILE, RUN_KEYS[task.version])
    runs = tuple(sorted(rows, key=lambda row: (row.get("seed", 0), row["run"])))
    entry = Entry(header["trainer"], header["code"], header["settings"], runs)
    baselines = load_baselines(task)
    return BenchmarkResult(folder.path, task, header["split"], entry, baselines, tuple(failures))


def _settle_trainer(folder: ResultFolder, name: str) -> None:
    if not is_same_trainer(stored := folder.stored.get("trainer", name), name):
        raise ValueError(
            f"{folder.path} holds results of {stored}, not {name}; choose a new folder"
        )
    folder.header["trainer"] = name


def _training_jobs(
    runner: Runner, task: Task, kind: type[Trainer], span: Row, settings: Row
) -> dict[str, Job]:
    """Settle the header for the trainer `kind`, and give the job of each run that is missing."""
    fixed = dataclasses.asdict(task.rules) | {
        "steps": task.sowings,  # Never reached first, as no more steps than sowings are charged.
        "minutes": None,
        "evaluations": task.checkpoints,
        "seed": 0,
    }
    folder, given = runner.folder, kind.Config.known(settings)
    if taken := given.keys() & fixed.keys():
        raise ValueError(f"{task.name} fixes {min(taken)}; leave it out of the settings")
    _settle_trainer(folder, kind.name)
    span = folder.settle(span, {"runs": _RUNS, "seed": 0}, free=span)
    count = whole_number("runs", span["runs"], 1, _MAX_RUNS)
    first = whole_number("seed", span["seed"], 0, MAX_SEED - count)
    done = {row["run"] for row in folder.rows(RUNS_FILE, RUN_KEYS[task.version])}
    seeds = {name: n for n in range(first, first + count) if (name := f"seed-{n}") not in done}
    runner.vouch_for(kind, folder.header, bool(folder.stored), bool(seeds))
    if folder.stored:
        earlier = stored_config(kind.Config, folder.path, folder.stored["settings"] | fixed)
        config = continued(folder.path, earlier, given)
    else:
        config = kind.Config.of(ONE_THREAD | tuned_settings(kind, task) | given | fixed)
        folder.header["settings"] = settings_of(config, *fixed)
    jobs = {}
    for name, seed in seeds.items():
        seeded = dataclasses.replace(config, seed=seed)
        grade = partial(_grade_run, task, folder.header["split"], seed)
        jobs[name] = runner.training(name, kind, seeded, grade, task.sowings, _SPACING)
    return jobs


def _handed_in_jobs(
    folder: ResultFolder,
    task: Task,
    agents: Iterable[AgentLike],
    sowings: int | None,
    allow_pickle: bool,
) -> dict[str, Job]:
    """Settle the header for finished `agents`, and give the job of grading each."""
    specs = [agents] if isinstance(agents, str | os.PathLike) else list(agents)
    whole_number("the number of agents", len(specs), 1, _MAX_RUNS)
    if sowings is None:
        raise ValueError("say how many sowings each agent was trained on, with sowings")
    if (spent := whole_number("sowings", sowings, 0, MAX_SEED)) > task.sowings:
        raise ValueError(
            f"these agents overspent: {spent:,} sowings of {task.name}'s {task.sowings:,}"
        )
    _settle_trainer(folder, HANDED_IN)
    folder.header |= {"code": None, "settings": {}}
    split, jobs = folder.header["split"], dict[str, Job]()
    names_by_answers: dict[bytes, str] = {}
    for number, spec in enumerate(specs, 1):
        name = os.fspath(spec) if isinstance(spec, str | os.PathLike) else f"agent {number}"
        with counting() as used:
            agents_by_class = entrants(spec, task, allow_pickle)
        twin = names_by_answers.setdefault(answers_of(agents_by_class, task) or name.encode(), name)
        if twin != name or name in jobs:
            raise ValueError(
                f"{name} is handed in twice, as it makes every move that {twin} does; "
                "each agent must be from a run of its own"
            )
        jobs[name] = partial(_grade, task, split, agents_by_class, used.oracles, spent)
    return jobs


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
        "grading_seconds": round(clock.used, 2),
        "searches": meter.searches,
        "opponents": meter.opponents,
    }
    keys = "sowings", *CURVES
    curve = [{key: round(point[key], 4) for key in keys if key in point} for point in run.metrics]
    return row | graded | {"curve": curve}


def _grade(task: Task, split: str, agents: dict[str, Agent], oracles: Row, sowings: int) -> Outcome:
    row = {"sowings": sowings, "self_reported": True}
    return Outcome(row | grades(agents, task, split, oracles) | {"curve": []})

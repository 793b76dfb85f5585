"""Remake the benchmark's shipped baselines, each with the best setting that tune.py found.

python scripts/baselines.py FOLDER [NAME ...] [--tasks TASK ...] [--runs N] [--workers N]

Only the baselines that are named are replaced. Run again with the same folder, it goes on where it
was stopped, or adds runs.
"""

import argparse
import dataclasses
import json
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean

import numpy as np
from tune import TRIALS_FILE, in_full

from kalah_agents import TreeSearch, make_agent
from kalah_env.files import write_atomically
from kalah_train import TASKS, Entry, Task, load_baselines, run_benchmark
from kalah_train.benchmark.baselines import SHIPPED
from kalah_train.benchmark.entry import BENCHMARK_VERSION, REFERENCE
from kalah_train.benchmark.grading import grades
from kalah_train.benchmark.tasks import POLICY, SEARCH, SEARCH_CONSTANTS

RUNS = 10
TRAINERS = {
    name.partition(":")[0]: name for name in ("selfplay", "ppo", "dqn:DQN", "td", "alphazero")
}
KNOWS_NOTHING = "search with no knowledge"
REFERENCES = ("random", "greedy", KNOWS_NOTHING, "minimax:depth=4", "minimax:depth=8")


def trained(task: str, trainer: str, out: Path, runs: int, workers: int | None) -> Entry:
    trials = json.loads(TRIALS_FILE.read_text())["trials"][trainer]
    settings = in_full(trainer, min(trials, key=lambda trial: fmean(trial["regret"]))["settings"])
    result = run_benchmark(task, trainer, out, runs, workers=workers, **settings)
    if result.failures:
        sys.exit(f"{out}: {result.failures[0]}")
    return result.entry


def ship(task: Task, name: str, entry: Entry) -> None:
    """Replace one baseline of `task`, and keep the others."""
    entries = load_baselines(task) | {name: entry}
    content = {
        "format_version": BENCHMARK_VERSION,
        "task": task.name,
        "checksum": task.checksum,
        "baselines": {name: dataclasses.asdict(entry) for name, entry in entries.items()},
    }
    lines = json.dumps(content).replace('{"run":', '\n{"run":')
    write_atomically(SHIPPED / f"{task.name}.json", lines + "\n")


def knows_nothing(positions):
    return np.zeros(positions.action_mask.shape), np.zeros(len(positions))


def reference(task: Task, name: str) -> Entry:
    """The counters move each built-in agent to the class that it fits."""
    if name == KNOWS_NOTHING:
        search = TreeSearch(knows_nothing, task.simulations, "margin", settings=SEARCH_CONSTANTS)
        agents = {SEARCH: search}
    else:
        agents = {POLICY: make_agent(name, seed=0)}
    run = {"run": name, "sowings": 0, "self_reported": False, "curve": []}
    return Entry(REFERENCE, None, {}, (run | grades(agents, task, "test", {}),))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=[*TRAINERS, *REFERENCES])
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--runs", type=int, default=RUNS)
    parser.add_argument("--workers", type=int)
    given = parser.parse_args()
    for task in given.tasks:
        for name in given.names:
            if name not in TRAINERS:
                ship(TASKS[task], name, reference(TASKS[task], name))
                continue
            # Each baseline gets a new process, so that its memory is its own.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                where = task, TRAINERS[name], given.folder / task / name
                entry = process.submit(trained, *where, given.runs, given.workers).result()
            ship(TASKS[task], name, entry)

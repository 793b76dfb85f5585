"""Remake the benchmark's shipped baselines, each with the best setting that tune.py found.

python scripts/baselines.py FOLDER [NAME ...] [--tasks TASK ...] [--workers N]

Run again with the same folder, it goes on where it was stopped.
"""

import argparse
import json
import subprocess
import sysconfig
from pathlib import Path
from statistics import fmean

import numpy as np

from kalah_agents import TreeSearch, make_agent
from kalah_agents.jobs.folder import read_rows
from kalah_train import TASKS, Entry, Task, load_baselines
from kalah_train.benchmark.baselines import SHIPPED, save_baselines
from kalah_train.benchmark.entry import REFERENCE
from kalah_train.benchmark.grading import grades
from kalah_train.benchmark.tasks import POLICY, SEARCH, SEARCH_CONSTANTS

KALAH = Path(sysconfig.get_path("scripts"), "kalah")
EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
RUNS = 10
TRAINERS = {
    name.partition(":")[0]: name for name in ("selfplay", "ppo", "dqn:DQN", "td", "alphazero")
}
KNOWS_NOTHING = "search with no knowledge"
REFERENCES = ("random", "greedy", KNOWS_NOTHING, "minimax:depth=4", "minimax:depth=8")


def trained(task: Task, trainer: str, out: Path, workers: str | None) -> Entry:
    """Each baseline gets a new process, so that its memory is its own."""
    trials = json.loads((SHIPPED / "tuning.json").read_text())["trials"][trainer]
    settings = min(trials, key=lambda trial: fmean(trial["regret"]))["settings"]
    command = [KALAH, "benchmark", task.name, trainer, "--json"]
    command += ["--runs", str(RUNS), "--out", str(out.resolve()), "--set", "device=cpu"]
    if workers:
        command += ["--workers", workers]
    for name, value in settings.items():
        command += ["--set", f"{name}={json.dumps(value)}"]
    found = json.loads(subprocess.check_output(command, cwd=EXAMPLES))
    runs = sorted(read_rows(out / "runs.jsonl"), key=lambda run: run["seed"])
    return Entry(found["trainer"], found["code"], found["settings"], tuple(runs))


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
    parser.add_argument("--tasks", nargs="+", default=[n for n in TASKS if n.endswith("-v2")])
    parser.add_argument("--workers")
    given = parser.parse_args()
    for task in map(TASKS.get, given.tasks):
        for name in given.names:
            if name in TRAINERS:
                entry = trained(
                    task, TRAINERS[name], given.folder / task.name / name, given.workers
                )
            else:
                entry = reference(task, name)
            save_baselines(task, load_baselines(task) | {name: entry})

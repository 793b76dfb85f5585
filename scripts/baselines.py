"""Remake the benchmark's shipped baselines from their stored settings, and print their table.

python scripts/baselines.py FOLDER [TASK ...] [--workers N]

Run again with the same folder, it goes on where it was stopped.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from kalah_agents.statistics import shown
from kalah_train import TASKS, load_baselines
from kalah_train.benchmark.baselines import save_baselines
from kalah_train.benchmark.entry import Entry

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
GRADES = {"blunder_rate": ".1%", "regret": ".2f", "ladder_score": ".3f"}


def remade(task: str, entry: Entry, out: Path, workers: str | None) -> Entry:
    """Each baseline gets a new process, so that its memory is its own."""
    command = [sys.executable, "-m", "kalah_cli", "benchmark", task, entry.trainer, "--json"]
    command += ["--out", str(out.resolve()), *(("--workers", workers) if workers else ())]
    for name, value in entry.settings.items():
        if value is not None:
            command += ["--set", f"{name}={json.dumps(value)}"]
    done = subprocess.run(command, cwd=EXAMPLES, stdout=subprocess.PIPE, check=True)
    found = json.loads(done.stdout)
    return Entry(found["trainer"], found["code"], found["settings"], tuple(found["runs"]))


def table(task: str) -> str:
    """The rows of `task` in the manual's table."""
    lines = []
    for name, entry in load_baselines(task).items():
        cells = [shown(entry.estimate(f"test_bare_{m}"), spec) for m, spec in GRADES.items()]
        cells.append(shown(entry.estimate("test_search_blunder_rate"), ".1%"))
        seconds = entry.estimate("cpu_seconds")
        cells.append(f"{seconds.value:.0f}" if seconds else "-")
        lines.append(f"| {' | '.join([task, name, *cells])} |")
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--workers")
    given = parser.parse_args()
    for task in given.tasks:
        entries = {
            name: remade(task, entry, given.folder / task / name, given.workers)
            for name, entry in load_baselines(task).items()
        }
        save_baselines(TASKS[task], entries)
        print(table(task), flush=True)

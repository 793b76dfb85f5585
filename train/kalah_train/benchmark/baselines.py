"""The results that ship with each task."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path

from kalah_agents.jobs.folder import checked_row, read_header
from kalah_env.files import write_atomically
from kalah_train.benchmark.entry import BENCHMARK_VERSION, ENTRY_KEYS, RUN_KEYS, Entry
from kalah_train.benchmark.tasks import Task, task_of

SHIPPED = Path(__file__).with_name("data")


def load_baselines(task: str | Task) -> dict[str, Entry]:
    """The shipped results by name, each with its `settings` and the rows of its `runs`.

    Args:
        task: A name in `TASKS`. A task of your own has none.

    >>> [run["seed"] for run in load_baselines("kalah-4x3-v1")["td"].runs]
    [0, 1, 2, 3, 4]
    """
    known = task_of(task)
    if not known.ours:
        return {}
    path = SHIPPED / f"{known.name}.json"
    stored = read_header(path, BENCHMARK_VERSION, {"task": str, "checksum": str, "baselines": dict})
    known.check_origin(path, stored["task"], stored["checksum"])
    entries = {}
    for name, entry in stored["baselines"].items():
        checked_row(entry, ENTRY_KEYS | {"runs": list}, path)
        runs = tuple(checked_row(run, RUN_KEYS[known.version], path) for run in entry["runs"])
        entries[name] = Entry(entry["trainer"], entry["code"], entry["settings"], runs)
    return entries


def save_baselines(task: Task, entries: Mapping[str, Entry]) -> None:
    """Replace the shipped results of `task` with `entries`."""
    content = {
        "format_version": task.version,
        "task": task.name,
        "checksum": task.checksum,
        "baselines": {name: dataclasses.asdict(entry) for name, entry in entries.items()},
    }
    lines = json.dumps(content).replace('{"run":', '\n{"run":')
    write_atomically(SHIPPED / f"{task.name}.json", lines + "\n")

"""The results that ship with each task, and the settings that were tuned for them."""

import dataclasses
from pathlib import Path
from typing import Any

from kalah_agents.jobs.folder import Row, read_header
from kalah_train.algorithms.configs import CONFIGS
from kalah_train.benchmark.entry import BENCHMARK_VERSION, Entry
from kalah_train.benchmark.tasks import Task, task_of
from kalah_train.runs.config import is_same_trainer
from kalah_train.study.runner import code_of

SHIPPED = Path(__file__).with_name("data")


def load_baselines(task: str | Task) -> dict[str, Entry]:
    """The shipped results by name, each with its `settings` and the rows of its `runs`.

    Args:
        task: A name in `TASKS`. A task of your own has none.

    >>> [run["seed"] for run in load_baselines("kalah-4x3-v2")["td"].runs[:5]]
    [0, 1, 2, 3, 4]
    """
    known = task_of(task)
    if not known.ours:
        return {}
    path = SHIPPED / f"{known.name}.json"
    stored = read_header(path, BENCHMARK_VERSION, ())
    known.check_origin(path, stored["task"], stored["checksum"])
    entries = stored["baselines"].items()
    return {name: Entry(**entry | {"runs": tuple(entry["runs"])}) for name, entry in entries}


def tuned_settings(trainer: type[Any], task: Task) -> Row:
    """Those of the nearest baseline that `trainer` derives from, less the defaults it changed.

    A baseline's trainer is one of ours, or an unchanged copy of an example.
    """
    baselines, own = load_baselines(task).values(), _defaults(trainer)
    parents: list[Any] = [each for each in trainer.__mro__ if "name" in vars(each)]
    for parent in parents:
        for baseline in baselines:
            is_named = is_same_trainer(baseline.trainer, parent.name)
            if is_named and (parent.name in CONFIGS or baseline.code == code_of(parent)):
                kept = [name for name, _ in _defaults(parent).items() & own.items()]
                return {name: v for name, v in baseline.settings.items() if name in kept}
    return {}


def _defaults(trainer: type[Any]) -> Row:
    return {field.name: field.default for field in dataclasses.fields(trainer.Config)}

"""Which runs a benchmark is to have: those asked for now, under what its folder already holds."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from kalah_agents.jobs.folder import ResultFolder
from kalah_agents.jobs.journal import Row
from kalah_agents.jobs.origin import code_digest
from kalah_agents.loading.spec import AgentLike
from kalah_env.checks import MAX_SEED, whole_number
from kalah_env.files import PathLike
from kalah_train.benchmark.entry import BENCHMARK_VERSION, ENTRY_KEYS, HANDED_IN, Entry
from kalah_train.benchmark.tasks import Task
from kalah_train.runs.config import RunConfig

if TYPE_CHECKING:
    from kalah_train.runs.trainer import Trainer

HEADER_FILE = "benchmark.json"
RUNS, MAX_RUNS = 5, 1000


def open_folder(path: PathLike, task: Task) -> ResultFolder:
    """The folder at `path`, which is new or holds results of this very `task`."""
    keys = ENTRY_KEYS | {"task": str, "checksum": str, "split": str}
    folder = ResultFolder(path, HEADER_FILE, BENCHMARK_VERSION, keys)
    if folder.stored:
        task.check_origin(folder.path, folder.stored["task"], folder.stored["checksum"])
    folder.header |= {"task": task.name, "checksum": task.checksum}
    return folder


def configs(
    folder: ResultFolder,
    task: Task,
    kind: type[Trainer],
    baselines: Mapping[str, Entry],
    settings: Row,
    runs: int | None,
    seed: int | None,
) -> list[RunConfig]:
    """Settle the header of `folder` for the trainer `kind`, and give the config of each run."""
    fixed = dataclasses.asdict(task.rules) | {
        "steps": task.sowings,  # Never reached first, as no more steps than sowings are charged.
        "minutes": None,
        "evaluations": task.checkpoints,
        "seed": 0,
    }
    given, code = kind.Config.known(settings), code_digest(kind)
    if taken := given.keys() & fixed.keys():
        raise ValueError(f"{task.name} fixes {min(taken)}; leave it out of the settings")
    _settle_trainer(folder, kind.name, code)
    tuned = (each.settings for each in baselines.values() if _is_trainer_of(each, kind.name, code))
    earlier = folder.stored["settings"] if folder.stored else next(tuned, None)
    start = {"threads": 1} if earlier is None else kind.Config.former_defaults | earlier
    config = kind.Config.of(start | given | fixed)
    settled = json.loads(json.dumps(dataclasses.asdict(config)))
    folder.header["settings"] = {name: settled[name] for name in settled if name not in fixed}
    for name in given if folder.stored else ():
        if start.get(name, settled[name]) != settled[name]:
            raise ValueError(
                f"{folder.path} was made with {name}={start[name]}, not {settled[name]}; "
                f"leave {name} out, or choose a new folder"
            )
    for name in set(config.naming_code()) - given.keys() if folder.stored else ():
        raise ValueError(
            f"{folder.path} would import what its {name} name: {settled[name]}. "
            f"If you trust that code, give {name} again"
        )
    span = folder.settle({"runs": runs, "seed": seed}, {"runs": RUNS, "seed": 0}, ("runs", "seed"))
    count = whole_number("runs", span["runs"], 1, MAX_RUNS)
    first = whole_number("seed", span["seed"], 0, MAX_SEED - count)
    return [dataclasses.replace(config, seed=first + run) for run in range(count)]


def handed_in(
    folder: ResultFolder, task: Task, agents: Iterable[AgentLike], sowings: int | None
) -> tuple[dict[str, AgentLike], int]:
    """Settle the header of `folder` for finished `agents`: each by name, and their sowings."""
    specs = [agents] if isinstance(agents, str | os.PathLike) else list(agents)
    whole_number("the number of agents", len(specs), 1, MAX_RUNS)
    if sowings is None:
        raise ValueError("say how many sowings each agent was trained on, with sowings")
    if (spent := whole_number("sowings", sowings, 0, MAX_SEED)) > task.sowings:
        raise ValueError(
            f"these agents overspent: {spent:,} sowings of {task.name}'s {task.sowings:,}"
        )
    _settle_trainer(folder, HANDED_IN, None)
    folder.header["settings"] = {}
    named: dict[str, AgentLike] = {}
    seen: set[Any] = set()
    for number, spec in enumerate(specs, 1):
        is_text = isinstance(spec, str | os.PathLike)
        name = os.fspath(spec) if is_text else f"agent {number}"
        if (key := os.path.realpath(name) if is_text else id(spec)) in seen:
            raise ValueError(f"{name} is handed in twice; each agent must be from a run of its own")
        seen.add(key)
        named[name] = spec
    return named, spent


def _settle_trainer(folder: ResultFolder, name: str, code: str | None) -> None:
    stored: Row = {"trainer": name, "code": code} | folder.stored
    if _class_name(stored["trainer"]) != _class_name(name):
        raise ValueError(
            f"{folder.path} holds results of {stored['trainer']}, not {name}; choose a new folder"
        )
    if stored["code"] != code:
        raise ValueError(f"{name} has changed since it ran in {folder.path}; choose a new folder")
    folder.header |= {"trainer": name, "code": code}


def _is_trainer_of(baseline: Entry, name: str, code: str | None) -> bool:
    """One of ours by its name, or an unchanged copy of an example by its code."""
    return baseline.code == code and (code is not None or baseline.trainer == name)


def _class_name(trainer: str) -> str:
    """One class has several import names, by where it was started from."""
    return trainer.rpartition(":")[2]

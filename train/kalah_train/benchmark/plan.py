"""Which runs a benchmark is to have: those asked for now, under what its folder already holds."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from kalah_agents import Agent
from kalah_agents.jobs.folder import ResultFolder, Row
from kalah_agents.loading.spec import AgentLike
from kalah_env import counting
from kalah_env.checks import MAX_SEED, whole_number
from kalah_env.files import PathLike
from kalah_train.benchmark.classes import entrants
from kalah_train.benchmark.entry import BENCHMARK_VERSION, ENTRY_KEYS, HANDED_IN, Entry
from kalah_train.benchmark.grading import answers_of
from kalah_train.benchmark.tasks import Task
from kalah_train.runs.config import RunConfig, continued, is_same_trainer, stored_config
from kalah_train.study.plan import FIRST_SETTINGS, origin_of, refuse_other_origin, settings_of

if TYPE_CHECKING:
    from kalah_train.runs.trainer import Trainer

HEADER_FILE = "benchmark.json"
RUNS, MAX_RUNS = 5, 1000

Entrant = tuple[dict[str, Agent], dict[str, int]]
"""A finished agent for each class, and the oracles that opening it used."""


def open_folder(path: PathLike, task: Task) -> ResultFolder:
    """The folder at `path`, which is new or holds results of this very `task`."""
    keys = ENTRY_KEYS | {"task": str, "checksum": str, "split": str}
    folder = ResultFolder(path, HEADER_FILE, BENCHMARK_VERSION, keys, task.version)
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
    unchanged: bool,
) -> list[RunConfig]:
    """Settle the header of `folder` for the trainer `kind`, and give the config of each run."""
    fixed = dataclasses.asdict(task.rules) | {
        "steps": task.sowings,  # Never reached first, as no more steps than sowings are charged.
        "minutes": None,
        "evaluations": task.checkpoints,
        "seed": 0,
    }
    given, origin = kind.Config.known(settings), origin_of(kind)
    if taken := given.keys() & fixed.keys():
        raise ValueError(f"{task.name} fixes {min(taken)}; leave it out of the settings")
    _settle_trainer(folder, kind.name, origin, unchanged)
    if folder.stored:
        earlier = stored_config(kind.Config, folder.path, folder.stored["settings"] | fixed)
        config = continued(folder.path, earlier, given)
    else:
        config = kind.Config.of(_first_settings(kind, origin, baselines) | given | fixed)
    folder.header["settings"] = settings_of(config, *fixed)
    span = folder.settle({"runs": runs, "seed": seed}, {"runs": RUNS, "seed": 0}, ("runs", "seed"))
    count = whole_number("runs", span["runs"], 1, MAX_RUNS)
    first = whole_number("seed", span["seed"], 0, MAX_SEED - count)
    return [dataclasses.replace(config, seed=first + run) for run in range(count)]


def handed_in(
    folder: ResultFolder,
    task: Task,
    agents: Iterable[AgentLike],
    sowings: int | None,
    allow_pickle: bool,
) -> tuple[dict[str, Entrant], int]:
    """Settle the header for finished `agents`: each in its classes, and their sowings."""
    specs = [agents] if isinstance(agents, str | os.PathLike) else list(agents)
    whole_number("the number of agents", len(specs), 1, MAX_RUNS)
    if sowings is None:
        raise ValueError("say how many sowings each agent was trained on, with sowings")
    if (spent := whole_number("sowings", sowings, 0, MAX_SEED)) > task.sowings:
        raise ValueError(
            f"these agents overspent: {spent:,} sowings of {task.name}'s {task.sowings:,}"
        )
    _settle_trainer(folder, HANDED_IN, None, False)
    folder.header["settings"] = {}
    named: dict[str, Entrant] = {}
    names_by_answers: dict[bytes, str] = {}
    for number, spec in enumerate(specs, 1):
        name = os.fspath(spec) if isinstance(spec, str | os.PathLike) else f"agent {number}"
        with counting() as used:
            agents_by_class = entrants(spec, task, allow_pickle)
        twin = names_by_answers.setdefault(answers_of(agents_by_class, task) or name.encode(), name)
        if twin != name or name in named:
            raise ValueError(
                f"{name} is handed in twice, as it makes every move that {twin} does; "
                "each agent must be from a run of its own"
            )
        named[name] = agents_by_class, used.oracles
    return named, spent


def _settle_trainer(folder: ResultFolder, name: str, origin: str | None, unchanged: bool) -> None:
    if folder.stored and not is_same_trainer(stored := folder.stored["trainer"], name):
        raise ValueError(
            f"{folder.path} holds results of {stored}, not {name}; choose a new folder"
        )
    if folder.stored and not unchanged:
        refuse_other_origin(folder.path, name, folder.stored["code"], origin)
    folder.header |= {"trainer": name, "code": origin}


def _first_settings(kind: type[Trainer], origin: str | None, baselines: Mapping[str, Entry]) -> Row:
    """A baseline's, for one of our trainers or an unchanged copy of an example."""
    for baseline in baselines.values():
        if baseline.code == origin and (origin is not None or baseline.trainer == kind.name):
            return kind.Config.former_defaults | baseline.settings
    return FIRST_SETTINGS

"""Which runs a sweep is to have: those asked for now, under what its folder already holds."""

from __future__ import annotations

import dataclasses
import itertools
import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from kalah_agents.jobs.folder import ResultFolder, Row, checked_row, read_header
from kalah_agents.jobs.origin import digest
from kalah_agents.reporting.tables import plain
from kalah_train.runs.config import RunConfig, refuse_unasked_imports, stored_config
from kalah_train.runs.folder import CONFIG_FILE, RUN_VERSION, config_in
from kalah_train.study.runner import ONE_THREAD, Runner, settings_of
from kalah_train.sweep.recipes import BUDGET, RESULT_COLUMNS, settings_in

if TYPE_CHECKING:
    from kalah_train.runs.trainer import Trainer

MAX_RUNS = 10_000


def waiting_runs(
    runner: Runner,
    trainer: type[Trainer],
    finished: dict[str, Row],
    seeds: list[int] | None,
    grid: Row,
    settings: Row,
) -> dict[str, RunConfig]:
    """Settle the header's plan for `trainer`, and give each run that is not `finished`, by name.

    A setting has the values given now, or if it is left out, those given last. The seeds add to
    those that have a finished run.
    """
    folder, kind = runner.folder, trainer.Config
    grid, settings = _checked(kind, grid), _checked(kind, settings)
    for name, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise TypeError(f"the grid's {name} must be a list of values to try")
    done = {
        name: stored_config(kind, folder.path / name, settings_in(row))
        for name, row in finished.items()
        if row["trainer"] == trainer.name
    }
    known = done | _under_way(folder, trainer, finished)
    # Version 1 stored no plan, so the latest run stands for it.
    latest = settings_of(list(known.values())[-1], "seed") if known else {}
    plan = folder.header.setdefault("trainers", {}).setdefault(
        trainer.name, {"settings": latest, "grid": {}, "seeds": [c.seed for c in known.values()]}
    )
    checked_row(plan, {"settings": dict, "grid": dict, "seeds": list}, folder.path)
    given = {*grid, *settings}
    fixed = {*settings, *(BUDGET if given.intersection(BUDGET) else ())}
    start = ONE_THREAD
    if plan["settings"]:  # Any that the trainer has since lost are left out, of the grid too.
        start = settings_of(stored_config(kind, folder.path, plan["settings"]))
    grid = {n: values for n, values in plan["grid"].items() if n in start and n not in fixed} | grid
    asked = (plan["seeds"] or [0, 1, 2]) if seeds is None else seeds
    axes = grid | {"seed": sorted({*asked, *(config.seed for config in done.values())})}
    runs = list(itertools.islice(itertools.product(*axes.values()), MAX_RUNS + 1))
    if not 1 <= len(runs) <= MAX_RUNS:
        raise ValueError(f"a sweep must have from 1 to {MAX_RUNS:,} runs")
    shared = kind.overlay(start, settings)
    configs = [kind.of(kind.overlay(shared, dict(zip(axes, run, strict=True)))) for run in runs]
    for config in configs:
        refuse_unasked_imports(folder.path, config, given)
    names = {config: name for name, config in known.items()}
    wanted = {names.get(c) or _new_name(trainer.name, c, grid): c for c in configs}
    waiting = {name: config for name, config in wanted.items() if name not in finished}
    runner.vouch_for(trainer, plan, bool(known), bool(waiting))
    plan["settings"], plan["seeds"] = settings_of(configs[0], "seed"), plain(axes["seed"])
    plan["grid"] = {name: plain(list(values)) for name, values in grid.items()}
    return waiting


def _checked(kind: type[RunConfig], settings: Row) -> Row:
    if taken := RESULT_COLUMNS & {field.name for field in dataclasses.fields(kind)}:
        raise ValueError(f"a sweep has a column {min(taken)!r}; give that setting another name")
    if "seed" in (named := kind.known(settings)):
        raise ValueError("a sweep gives each run its seed; leave seed out of the settings")
    return named


def _under_way(folder: ResultFolder, trainer: type[Trainer], finished: Row) -> dict[str, RunConfig]:
    configs = {}
    for path in sorted(folder.path.glob(f"*/seed-*/{CONFIG_FILE}")):
        name = path.parent.relative_to(folder.path).as_posix()
        is_own = read_header(path, RUN_VERSION, ["trainer"])["trainer"] == trainer.name
        if is_own and name not in finished:
            configs[name] = config_in(trainer.Config, trainer.name, path.parent)
    return configs


def _new_name(trainer: str, config: RunConfig, grid: Row) -> str:
    label = " ".join(f"{name}={getattr(config, name)}" for name in grid) or trainer
    # The checksum keeps recipes apart that differ only in settings the label leaves out.
    recipe_key = json.dumps([trainer, settings_of(config) | {"seed": None}], sort_keys=True)
    slug = re.sub(r"[^\w.-]+", "-", label, flags=re.ASCII)[:60]
    return f"{slug}-{digest(recipe_key)[:8]}/seed-{config.seed}"

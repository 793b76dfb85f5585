"""Reconciling the settings that a run or a study has stored with those that are given now."""

import dataclasses
from collections.abc import Collection
from typing import TypeVar

from kalah_agents.jobs.folder import Row, refuse_changes
from kalah_train.runs.config import RunConfig

Config = TypeVar("Config", bound=RunConfig)


def stored_config(kind: type[Config], where: object, stored: Row) -> Config:
    """The config that `where` has `stored`, with what it had for the settings added since."""
    try:
        return kind.of(kind.former_defaults | stored)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{where}: {error}") from None


def continued(where: object, earlier: Config, given: Row, free: Collection[str] = ()) -> Config:
    """`earlier` with the settings `given` now, of which only those that are `free` may differ."""
    stored = dataclasses.asdict(earlier)
    config = earlier.of(earlier.overlay(stored, given))
    refuse_changes(where, stored, dataclasses.asdict(config), free)
    refuse_unasked_imports(where, config, given)
    return config


def refuse_unasked_imports(where: object, config: RunConfig, given: Collection[str]) -> None:
    """For safety, a module that a stored setting names is imported only if it is `given` again."""
    for name in config.naming_code():
        if name not in given:
            raise ValueError(
                f"{where} would import what its {name} name: {getattr(config, name)}. "
                f"If you trust that code, give {name} again"
            )


def is_same_trainer(first: str, second: str) -> bool:
    """One class has several import names, by where it was started from."""
    return first.rpartition(":")[2] == second.rpartition(":")[2]

"""Which trainer a study's results are from, and the settings that its runs start from."""

from __future__ import annotations

import dataclasses
import re
from typing import TYPE_CHECKING

from kalah_agents.jobs.folder import Row, as_stored
from kalah_agents.jobs.walk import changed_error, code_digest, warn_of_unknown_origin
from kalah_train.runs.config import RunConfig

if TYPE_CHECKING:
    from kalah_train.runs.trainer import Trainer

FIRST_SETTINGS = {"threads": 1}
"""A study fills the cores with runs, so each has one thread unless it is given more."""


def origin_of(trainer: type[Trainer]) -> str | None:
    """A digest of the user's code and any later revision; None for one of ours at its first."""
    revision = f"revision {trainer.revision}" if trainer.revision > 1 else None
    return ", ".join(filter(None, [code_digest(trainer), revision])) or None


def refuse_other_origin(where: object, name: str, stored: str | None, origin: str | None) -> None:
    """Refuse to add results of the trainer `name`, of this `origin`, to those of a `stored` one."""
    is_users = origin is not None and not origin.startswith("revision")
    if is_users and (stored is None or re.fullmatch("[0-9a-f]{16}", stored)):
        warn_of_unknown_origin(where, name)
    elif stored != origin:
        raise changed_error(where, name)


def settings_of(config: RunConfig, *without: str) -> Row:
    """The settings of `config` as a folder stores them, `without` some."""
    settings = as_stored(dataclasses.asdict(config))
    return {name: value for name, value in settings.items() if name not in without}

"""The run folder. Its checkpoint is the one source of truth: all else can be rewritten from it."""

import dataclasses
import io
import json
import shlex
import sys
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import torch

from kalah_agents.jobs.journal import read_header, write_json
from kalah_agents.models.architectures import PLAIN
from kalah_agents.models.network import WEIGHTS_FILE
from kalah_agents.reporting.plots import METRICS_FILE
from kalah_env.files import PathLike, check_version, write_atomically
from kalah_train.runs.config import RunConfig

RUN_VERSION = 2
CONFIG_FILE = "config.json"
CHECKPOINT_FILE = "checkpoint.pt"
_PACKAGES = ("kalah-env", "torch", "numpy", "numba", "stable-baselines3", "sb3-contrib")

Config = TypeVar("Config", bound=RunConfig)


def settle_config(
    kind: type[Config], out: PathLike, config: Config | None, changes: dict[str, Any], resume: bool
) -> Config:
    """`config` with `changes`; on resuming, the stored config with the changes that it permits."""
    if config is not None and not isinstance(config, kind):
        raise TypeError(f"config must be a {kind.__name__}, not {type(config).__name__}")
    wanted = kind.overlay(dataclasses.asdict(config) if config else {}, kind.known(changes))
    path = Path(out) / CONFIG_FILE
    if not (resume and path.exists()):
        return kind(**wanted)
    about = read_header(path, RUN_VERSION, ("trainer", "config"))
    trainer, settings = about["trainer"], about["config"]
    if about["format_version"] == 1:
        settings = {"architecture": PLAIN} | settings
    if trainer != kind.trainer:
        raise ValueError(f"{out} was trained by {trainer}, not {kind.trainer}")
    stored, resumed = kind.of(settings), kind.of(kind.overlay(settings, wanted))
    for name, value in dataclasses.asdict(stored).items():
        if getattr(resumed, name) != value and name not in kind.adjustable:
            raise ValueError(
                f"{out} was started with {name}={value}; resuming can change only "
                f"{', '.join(kind.adjustable)}"
            )
    return resumed


class RunFolder:
    """A folder that this process has claimed."""

    def __init__(self, out: PathLike, config: RunConfig, resume: bool) -> None:
        self.path = path = Path(out)
        is_run = (path / CONFIG_FILE).exists()
        if is_run and not resume:
            raise FileExistsError(
                f"{path} already holds a run; pass --resume or choose a new folder"
            )
        if resume and not is_run:
            print(f"{path} holds no run yet, so a new one starts.", file=sys.stderr)
        about = read_header(path / CONFIG_FILE, RUN_VERSION, ()) if is_run else {}
        about |= {
            "format_version": RUN_VERSION,
            "trainer": config.trainer,
            "config": dataclasses.asdict(config),
        }
        about.setdefault("command", shlex.join([Path(sys.argv[0]).name, *sys.argv[1:]]))
        about.setdefault("versions", {name: metadata.version(name) for name in _PACKAGES})
        write_json(path / CONFIG_FILE, about)

    def save_checkpoint(self, state: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        torch.save({"format_version": RUN_VERSION, **state}, buffer)
        write_atomically(self.path / CHECKPOINT_FILE, buffer.getvalue())

    def load_checkpoint(self) -> dict[str, Any] | None:
        path = self.path / CHECKPOINT_FILE
        if not path.exists():
            if (self.path / WEIGHTS_FILE).exists():
                raise ValueError(f"{path} is missing, so this run cannot be resumed")
            return None
        try:
            state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        except Exception:  # Torch raises many kinds, depending on where the damage is.
            raise ValueError(f"{path} is damaged or holds more than tensors and numbers") from None
        check_version(path, state.get("format_version"), RUN_VERSION)
        return state

    def save_metrics(self, rows: list[dict[str, float]]) -> None:
        write_atomically(self.path / METRICS_FILE, "".join(json.dumps(row) + "\n" for row in rows))

"""The run folder. Its checkpoint is the one source of truth: all else can be rewritten from it."""

import dataclasses
import io
import shlex
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

import torch
from joblib import cpu_count

from kalah_agents.jobs.folder import Row, read_header, write_json
from kalah_agents.models.weights import WEIGHTS_FILE, Weights
from kalah_env.files import PathLike, check_version, write_atomically
from kalah_env.version import __version__
from kalah_train.runs.checkpoints import KEPT_FOLDER, kept_checkpoints
from kalah_train.runs.config import RunConfig
from kalah_train.runs.settings import Config, continued, is_same_trainer, stored_config
from kalah_train.runs.trainer import Trainer

RUN_VERSION = 3
CONFIG_FILE = "config.json"
CHECKPOINT_FILE = "checkpoint.pt"
_PACKAGES = ("torch", "numpy", "numba", "stable-baselines3", "sb3-contrib")


def config_in(kind: type[Config], name: str, out: PathLike) -> Config:
    """The settings of the run in `out`, which the trainer called `name` must have started."""
    path = Path(out) / CONFIG_FILE
    about = read_header(path, RUN_VERSION, {"trainer": str, "config": dict})
    if not is_same_trainer(about["trainer"], name):
        raise ValueError(f"{out} was trained by {about['trainer']}, not {name}")
    return stored_config(kind, path, about["config"])


def settle_config(
    trainer: type[Trainer], out: PathLike, config: RunConfig | None, changes: Row, resume: bool
) -> RunConfig:
    """`config` with `changes`; on resuming, the stored config with the changes that it permits."""
    kind, name = trainer.Config, trainer.name
    if config is not None and not isinstance(config, kind):
        raise TypeError(f"config must be a {kind.__name__}, not {type(config).__name__}")
    wanted = kind.overlay(dataclasses.asdict(config) if config else {}, kind.known(changes))
    if wanted.get("threads") is None:
        wanted.pop("threads", None)
    if resume and (Path(out) / CONFIG_FILE).exists():
        return continued(out, config_in(kind, name, out), wanted, kind.adjustable)
    return kind(**{"threads": min(trainer.useful_threads, cpu_count())} | wanted)


class RunFolder:
    """A folder that this process has claimed."""

    def __init__(self, out: PathLike, trainer: str, config: RunConfig, resume: bool) -> None:
        self.path, self._trainer, self._config = Path(out), trainer, config
        self._is_run = (self.path / CONFIG_FILE).exists()
        if self._is_run and not resume:
            raise FileExistsError(
                f"{out} already holds a run; pass --resume or choose a new folder"
            )
        if resume and not self._is_run:
            print(f"{out} holds no run yet, so a new one starts.", file=sys.stderr)

    def save_config(self) -> None:
        about = read_header(self.path / CONFIG_FILE, RUN_VERSION, ()) if self._is_run else {}
        about |= {
            "format_version": RUN_VERSION,
            "trainer": self._trainer,
            "config": dataclasses.asdict(self._config),
        }
        about.setdefault("command", shlex.join([Path(sys.argv[0]).name, *sys.argv[1:]]))
        versions = {name: metadata.version(name) for name in _PACKAGES}
        about.setdefault("versions", {"kalah-env": __version__} | versions)
        write_json(self.path / CONFIG_FILE, about)

    def save_checkpoint(self, state: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        about = {"format_version": RUN_VERSION, "config": dataclasses.asdict(self._config)}
        torch.save(about | state, buffer)
        write_atomically(self.path / CHECKPOINT_FILE, buffer.getvalue())

    def prepare_kept(self, steps: int, wanted: bool) -> None:
        """Begin to keep checkpoints if `wanted`. Any after `steps` are of work that was lost."""
        if wanted:
            (self.path / KEPT_FOLDER).mkdir(exist_ok=True)
        for kept_at, path in kept_checkpoints(self.path).items():
            if kept_at > steps:
                path.unlink()

    def keep(self, steps: int, weights: Callable[[], Weights]) -> None:
        """Store the policy after `steps`, if this run keeps its checkpoints."""
        if (self.path / KEPT_FOLDER).exists():
            weights().save(self.path / KEPT_FOLDER / f"{steps:010}.safetensors")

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
        for key, trained in state.get("config", {}).items():
            now = getattr(self._config, key, None)
            if now != trained and key not in self._config.adjustable:
                raise ValueError(
                    f"{self.path / CONFIG_FILE} has {key}={now}, but the run was trained with "
                    f"{key}={trained}; put that back to resume"
                )
        return state

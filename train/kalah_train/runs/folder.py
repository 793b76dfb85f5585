"""The run folder. Its checkpoint is the one source of truth: all else can be rewritten from it."""

import dataclasses
import io
import shlex
import sys
import time
import zipfile
from importlib import metadata
from pathlib import Path
from typing import Any

import torch
from joblib import cpu_count
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter

import kalah_agents
from kalah_agents.jobs.folder import Row, read_header, write_json
from kalah_agents.models.weights import WEIGHTS_FILE, Weights
from kalah_env.files import PathLike, check_version, write_atomically, writing
from kalah_env.version import __version__
from kalah_train.runs.config import Config, RunConfig, continued, is_same_trainer, stored_config
from kalah_train.runs.trainer import Trainer

RUN_VERSION = 4
CONFIG_FILE = "config.json"
CHECKPOINT_FILE = "checkpoint.pt"
KEPT_FOLDER = "checkpoints"
_PACKAGES = ("torch", "numpy", "numba", "stable-baselines3", "sb3-contrib")


def kept_checkpoints(run: PathLike) -> dict[int, Path]:
    """The weights files that `run` has kept, by their steps. Each is an agent."""
    files = Path(run, KEPT_FOLDER).glob("*.safetensors")
    return dict(sorted((int(file.stem), file) for file in files if file.stem.isdecimal()))


def play_checkpoints(
    run: PathLike, out: PathLike | None = None, **options: Any
) -> "kalah_agents.Standings":
    """Play the kept checkpoints of `run` against each other, to see if later ones forget.

    Args:
        run: A run that was trained with `keep_checkpoints=True`.
        out: A folder for the games and the report.
        options: Those of `run_tournament`. The first checkpoint is rated 0.
    """
    agents = {f"{steps:,} steps": file for steps, file in kept_checkpoints(run).items()}
    if len(agents) < 2:
        raise ValueError(
            f"{run} has kept fewer than two checkpoints; train with keep_checkpoints=True "
            "(--keep-checkpoints)"
        )
    options.setdefault("anchor", next(iter(agents)))
    return kalah_agents.run_tournament(agents, out, **options)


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
    """`config` with `changes`; on resuming, the stored config with the changes that it permits.

    A new run's threads are settled here and stored, as their number can change how sums round.
    """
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
        self._events = self.path / "tensorboard" / f"events.out.tfevents.{time.time():.6f}"
        if self._is_run and not resume:
            raise FileExistsError(
                f"{out} already holds a run; pass --resume or choose a new folder"
            )
        if resume and not self._is_run:
            print(f"{out} holds no run yet, so a new one starts.", file=sys.stderr)

    def save_config(self) -> None:
        about = read_header(self.path / CONFIG_FILE, RUN_VERSION, ()) if self._is_run else {}
        config = dataclasses.asdict(self._config)
        if about and about["config"].keys() != config.keys():  # Settings have come or gone.
            about.setdefault("first_config", about["config"])
        about |= {"format_version": RUN_VERSION, "trainer": self._trainer, "config": config}
        about.setdefault("command", shlex.join([Path(sys.argv[0]).name, *sys.argv[1:]]))
        versions = {name: metadata.version(name) for name in _PACKAGES}
        about.setdefault("versions", {"kalah-env": __version__} | versions)
        write_json(self.path / CONFIG_FILE, about)

    def save_checkpoint(self, state: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        about = {"format_version": RUN_VERSION, "config": dataclasses.asdict(self._config)}
        torch.save(about | state, buffer)
        write_atomically(self.path / CHECKPOINT_FILE, buffer.getvalue())

    def begin(self, steps: int, keep_checkpoints: bool) -> None:
        """Go on from `steps`. Kept checkpoints and events after that are of work that was lost."""
        self.save_config()
        if keep_checkpoints:
            (self.path / KEPT_FOLDER).mkdir(exist_ok=True)
        for kept_at, path in kept_checkpoints(self.path).items():
            if kept_at > steps:
                path.unlink()
        self._events.parent.mkdir(exist_ok=True)
        self._log(file_version="brain.Event:2")
        self._log(step=steps + 1, session_log={"status": SessionLog.START})

    def note_grading(self, steps: int, figures: dict[str, float], weights: Weights) -> None:
        """Give `figures` to TensorBoard, and store `weights` if this run keeps its checkpoints."""
        values = [{"tag": tag, "simple_value": value} for tag, value in figures.items()]
        self._log(step=steps, summary={"value": values})
        if (self.path / KEPT_FOLDER).exists():
            weights.save(self.path / KEPT_FOLDER / f"{steps:010}.safetensors")

    def _log(self, **event: Any) -> None:
        """TensorBoard's own writer has a thread, which prints a traceback if a write fails."""
        with writing(self._events), self._events.open("ab") as file:
            RecordWriter(file).write(Event(wall_time=time.time(), **event).SerializeToString())

    def load_checkpoint(self) -> dict[str, Any] | None:
        path = self.path / CHECKPOINT_FILE
        if not path.exists():
            if (self.path / WEIGHTS_FILE).exists():
                raise ValueError(f"{path} is missing, so this run cannot be resumed")
            return None
        try:
            with zipfile.ZipFile(path) as archive:
                if archive.testzip() is not None:  # Torch writes checksums, but reads none.
                    raise zipfile.BadZipFile
            state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        except Exception:  # Torch raises many kinds, depending on where the damage is.
            raise ValueError(f"{path} is damaged or holds more than tensors and numbers") from None
        check_version(path, state.get("format_version"), RUN_VERSION)
        for key, trained in state.get("config", {}).items():
            now = getattr(self._config, key, trained)
            if now != trained and key not in self._config.adjustable:
                raise ValueError(
                    f"{self.path / CONFIG_FILE} has {key}={now}, but the run was trained with "
                    f"{key}={trained}; put that back to resume"
                )
        return state

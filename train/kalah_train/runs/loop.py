"""The loop around a trainer: budget, grading, logs, checkpoints and Ctrl-C."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from joblib import cpu_count
from threadpoolctl import threadpool_limits
from torch.utils.tensorboard import SummaryWriter

from kalah_agents.jobs.journal import claimed
from kalah_agents.models.network import WEIGHTS_FILE, Network
from kalah_agents.reporting.plots import plot_learning_curves, save_figure
from kalah_agents.reporting.progress import progress_bar
from kalah_env.files import PathLike
from kalah_train.runs.config import RunConfig
from kalah_train.runs.folder import CONFIG_FILE, RunFolder
from kalah_train.runs.monitor import Monitor, shortfall
from kalah_train.runs.state import network_from_state, network_state

Metrics = dict[str, float]


class Trainer(Protocol):
    def iterate(self, fraction: float) -> tuple[int, Metrics]:
        """Play and learn once, `fraction` into the budget: (moves learnt from, losses)."""

    def network(self) -> Network: ...
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: dict[str, Any]) -> None: ...


@dataclass(frozen=True)
class Run:
    """A finished or interrupted run. It works wherever its folder's path does, as an agent too."""

    path: Path
    steps: int
    seconds: float
    metrics: tuple[Metrics, ...]
    interrupted: bool

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"<run {self.path}: {self.steps:,} steps in {self.seconds:.0f} s>"


def torch_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise ValueError("device is cuda, but torch finds no CUDA GPU; use cpu or auto")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def run_training(
    build: Callable[[], Trainer], config: RunConfig, out: PathLike, resume: bool, progress: bool
) -> Run:
    with ExitStack() as stack:
        stack.enter_context(_threads(config.threads or min(cpu_count(), 4)))
        trainer = build()  # First, so that bad settings leave no folder behind.
        stack.enter_context(claimed(Path(out), CONFIG_FILE))
        loop = _Loop(trainer, config, RunFolder(out, config, resume), progress)
        stack.callback(loop.close)
        return loop.run(stack.enter_context(_deferred_interrupt()))


class _Loop:
    def __init__(self, trainer: Trainer, config: RunConfig, folder: RunFolder, show: bool) -> None:
        self.trainer, self.config, self.folder, self.show = trainer, config, folder, show
        self.monitor = Monitor(config.rules)
        self.steps, self.seconds = 0, 0.0
        self.metrics: list[Metrics] = []
        self.best = trainer.network()
        if (state := folder.load_checkpoint()) is not None:
            trainer.load_state_dict(state["trainer"])
            self.steps, self.seconds, self.metrics = (
                state["steps"],
                state["seconds"],
                state["metrics"],
            )
            self.best = network_from_state(self.best, state["best"])
        self.events: Any = SummaryWriter(folder.path / "tensorboard", purge_step=self.steps + 1)
        layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        self.bar = progress_bar("Training", 1.0, show, initial=self.fraction(), bar_format=layout)

    def fraction(self) -> float:
        minutes, steps = self.config.minutes, self.config.steps
        by_time = self.seconds / 60 / minutes if minutes else 0.0
        return min(1.0, max(by_time, self.steps / steps if steps else 0.0))

    def run(self, interrupt: threading.Event) -> Run:
        saved_at = time.perf_counter()
        started = saved_at - self.seconds
        losses: Metrics = {}
        if not self.metrics:
            self.grade(losses)
        self.save()
        while (fraction := self.fraction()) < 1 and not interrupt.is_set():
            steps, losses = self.trainer.iterate(fraction)
            self.steps += steps
            self.seconds = time.perf_counter() - started
            self.bar.update(min(self.fraction() - fraction, 1 - self.bar.n))
            evaluations = self.config.evaluations
            if int(self.fraction() * evaluations) > int(fraction * evaluations):
                self.grade(losses)
            if time.perf_counter() - saved_at >= self.config.checkpoint_seconds:
                self.save()
                saved_at = time.perf_counter()
        if self.metrics[-1]["steps"] != self.steps:
            self.grade(losses)
        self.save()
        save_figure(plot_learning_curves(self.folder.path), self.folder.path / "curve.png")
        return Run(self.folder.path, self.steps, self.seconds, tuple(self.metrics), fraction < 1)

    def grade(self, losses: Metrics) -> None:
        network = self.trainer.network()
        measures = self.monitor.measure(network)
        if all(shortfall(measures) <= shortfall(earlier) for earlier in self.metrics):
            self.best = network
        self.metrics.append({"steps": self.steps, "seconds": self.seconds, **measures, **losses})
        for group, values in (("validation", measures), ("train", losses)):
            for name, value in values.items():
                self.events.add_scalar(f"{group}/{name}", value, self.steps)
        self.events.flush()
        summary = f"{self.steps:,} steps, ladder {measures['ladder_score']:.2f}"
        if "blunder_rate" in measures:
            summary += f", regret {measures['regret']:.2f}, blunders {measures['blunder_rate']:.1%}"
        self.bar.set_postfix_str(summary, refresh=False)

    def save(self) -> None:
        state = {"steps": self.steps, "seconds": self.seconds, "metrics": self.metrics}
        self.folder.save_checkpoint(
            state | {"best": network_state(self.best), "trainer": self.trainer.state_dict()}
        )
        self.best.save(self.folder.path / WEIGHTS_FILE)
        self.folder.save_metrics(self.metrics)

    def close(self) -> None:
        self.bar.close()
        self.events.close()


@contextmanager
def _threads(count: int) -> Iterator[None]:
    """Torch gets the cores. NumPy's idle threads would only spin against it."""
    before = torch.get_num_threads()
    with threadpool_limits(1, "blas"):
        torch.set_num_threads(count)
        try:
            yield
        finally:
            torch.set_num_threads(before)


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C lets the iteration finish, so that the run can be saved whole."""
    requested = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield requested
        return

    def handle(*_: object) -> None:
        if requested.is_set():
            raise KeyboardInterrupt
        requested.set()
        print("\nStopping after this iteration; Ctrl-C again stops at once.", file=sys.stderr)

    before = signal.signal(signal.SIGINT, handle)
    try:
        yield requested
    finally:
        signal.signal(signal.SIGINT, before)

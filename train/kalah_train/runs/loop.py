"""The loop around a trainer: budget, grading, logs, checkpoints and Ctrl-C."""

import dataclasses
import math
import numbers
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from kalah_agents.jobs.folder import as_stored, claimed
from kalah_agents.jobs.generators import (
    generator_states,
    seed_generators,
    seeded_generators,
    set_generators,
)
from kalah_agents.jobs.origin import Origin
from kalah_agents.jobs.process import on_ctrl_c
from kalah_agents.jobs.workers import Workers
from kalah_agents.loading.spec import make_agent
from kalah_agents.loading.user_weights import probe_moves, refuse_other_moves, user_agent
from kalah_agents.measure.monitoring import (
    Exploitabilities,
    Metrics,
    Validation,
    as_metrics,
    write_metrics,
)
from kalah_agents.models.weights import LAST_WEIGHTS_FILE, USER, WEIGHTS_FILE, Weights
from kalah_agents.players.agent import Agent
from kalah_agents.reporting.plots import REVISED_AFTER, plot_learning_curves, save_figure
from kalah_env.checks import MAX_SEED, whole_number
from kalah_env.files import PathLike
from kalah_env.progress import progress_bar
from kalah_train.runs.config import RunConfig, trainer_class
from kalah_train.runs.folder import CONFIG_FILE, RunFolder, settle_config
from kalah_train.runs.state import flatten, unflatten
from kalah_train.runs.trainer import Meter, Trainer, global_seed

Callback = Callable[[Metrics, Agent], object]

_IDLE_SECONDS = 300  # Learning may begin late, but after this long without a step it never will.


@dataclass(frozen=True)
class Run:
    """A finished or interrupted run. It works wherever its folder's path does, as an agent too."""

    path: Path
    """Its folder."""
    steps: int
    """Moves learnt from, since it first started."""
    seconds: float
    """Time spent training and grading."""
    metrics: tuple[Metrics, ...]
    """A row for each grading, as `read_metrics` gives them."""
    interrupted: bool
    """Whether it was stopped before its budget was spent."""

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"<run {self.path}: {self.steps:,} steps in {self.seconds:.0f} s>"


def train(
    trainer: str | type[Trainer],
    out: PathLike,
    config: RunConfig | None = None,
    *,
    resume: bool = False,
    unchanged: bool = False,
    ray: str | None = None,
    progress: bool = True,
    callback: Callback | None = None,
    keep_checkpoints: bool = False,
    exploitability_every: int | None = None,
    **settings: Any,
) -> Run:
    """Train into a run folder, which is then an agent.

    Args:
        trainer: A `Trainer` subclass, "my_module:MyTrainer", or the name of one of ours.
        out: The run's folder. An existing run is never overwritten.
        config: The trainer's `Config`.
        resume: Continue the run in `out` with its own settings, or a new total budget.
        unchanged: Resume although your trainer's code was edited, or cannot be checked.
        ray: The address of a Ray cluster, for alphazero or your own trainer.
        progress: Show progress.
        callback: Called at each grading with its figures and the policy as an agent, to log them
            elsewhere. If it returns a dictionary of numbers, they are added to the figures.
        keep_checkpoints: Keep the policy of each grading in the run's `checkpoints` folder.
        exploitability_every: On a small board, measure the exact exploitability at every so many
            gradings; 0 for never. By default, as often as a sixth of the run's time allows.
        settings: Any of the `Config`'s, such as `minutes=5` or `seed=1`. They override `config`.
    """
    kind = trainer_class(trainer)
    settled = settle_config(kind, out, config, settings, resume)
    if ray is not None and not settled.shares_out:
        raise ValueError(f"{kind.name} shares out no work; leave out ray")
    loop = Loop(kind, settled, progress, exploitability_every, callback, keep_checkpoints)
    return loop.run(out, resume, unchanged, ray)


@dataclass
class Loop:
    """One run of a trainer. `train` describes most of the arguments."""

    kind: type[Trainer]
    config: RunConfig
    progress: bool
    exploitability_every: int | None
    callback: Callback | None = None
    keep_checkpoints: bool = False
    sowings: int | None = None
    """A further budget, in moves played."""
    has_gpu: bool = True
    """If not, the device "auto" is the CPU."""

    def __post_init__(self) -> None:
        self.steps, self.seconds, self.cpu_seconds, self.read_at = 0, 0.0, 0.0, (0.0, 0.0)
        self.meter, self.origin, self.is_stopping = Meter(self.sowings), Origin(self.kind), False
        self.exploitabilities = Exploitabilities(self.config.rules, self.exploitability_every)
        self.metrics: list[Metrics] = []
        self.figures: dict[str, Any] = {}

    def run(self, out: PathLike, resume: bool, unchanged: bool, ray: str | None = None) -> Run:
        """Train until the budget is spent, or Ctrl-C."""
        with ExitStack() as stack:
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            stack.enter_context(threadpool_limits(1, "blas"))  # Idle, they spin against torch's.
            torch.set_num_threads(self.config.threads or 1)
            stack.enter_context(seeded_generators(seed := global_seed(self.config.seed)))
            torch.manual_seed(seed)  # Also for a GPU that has yet to start.
            self.build()
            if ray is not None:
                self.trainer.cluster = stack.enter_context(Workers(1, ray))
            stack.enter_context(claimed(Path(out), CONFIG_FILE))
            self.open(RunFolder(out, self.kind.name, self.config, resume), unchanged, stack)
            stack.enter_context(on_ctrl_c(self.ask_to_stop))
            if self.is_finished():
                self.publish()
            else:
                self.learn()
            save_figure(plot_learning_curves(out), Path(out, "curve.png"))
        return Run(Path(out), self.steps, self.seconds, tuple(self.metrics), not self.is_finished())

    def build(self) -> None:
        """The trainer is built and tried first, so that bad settings leave no folder behind."""
        config = self.config
        if config.device == "auto" and not self.has_gpu:
            config = dataclasses.replace(config, device="cpu")
        with self.meter.measuring():
            self.trainer = self.kind(config)
        self.meter.refuse_overspending(self.kind.name)
        if not hasattr(self.trainer, "rng"):
            raise TypeError(f"{self.kind.name} must call super().__init__(config)")
        self.best = self.weights()
        self.state()

    def open(self, folder: RunFolder, unchanged: bool, stack: ExitStack) -> None:
        self.folder = folder
        if (state := folder.load_checkpoint()) is not None:
            try:
                self.resume(state)
            except (RuntimeError, KeyError, IndexError, ValueError) as error:
                raise ValueError(
                    f"the checkpoint in {folder.path} does not fit its {CONFIG_FILE}, or the "
                    f"trainer has changed: {type(error).__name__}: {error}. The folder is as it "
                    "was, and still plays. To go on from its weights, resume it with the code and "
                    f"the versions that {CONFIG_FILE} names"
                ) from error
            if self.steps and not self.is_finished():
                self.check_method(state, unchanged)
        if not self.is_finished():
            folder.begin(self.steps, self.keep_checkpoints)
        self.validation = Validation(self.config.rules, progress=self.progress)
        done = self.fraction()
        layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        bar = progress_bar("Training", 1.0, self.progress, initial=done, bar_format=layout)
        self.bar = stack.enter_context(bar)

    def check_method(self, state: dict[str, Any], unchanged: bool) -> None:
        """One curve must not pass off two methods as one: an edit is refused, a revision marked."""
        trainer = self.trainer
        if self.origin.own and not unchanged:
            self.origin.compare(state.get("files"))
            self.origin.check(self.folder.path, trainer.name)
        if (revision := state.get("revision", 1)) != trainer.revision:
            self.metrics[-1][REVISED_AFTER] = revision
            print(
                f"{self.folder.path} was trained by revision {revision} of {trainer.name}, and "
                f"goes on with revision {trainer.revision}. Its curve marks the change.",
                file=sys.stderr,
            )

    def ask_to_stop(self) -> None:
        """The first Ctrl-C or SIGTERM lets the iteration finish, so that the run is saved whole."""
        if self.is_stopping:
            raise KeyboardInterrupt
        self.is_stopping = True
        print("\nStopping after this iteration; Ctrl-C again stops at once.", file=sys.stderr)

    def is_finished(self) -> bool:
        return self.fraction() == 1 and self.metrics[-1]["steps"] == self.steps

    def fraction(self) -> float:
        minutes, steps = self.config.minutes, self.config.steps
        by_time = self.seconds / 60 / minutes if minutes else 0.0
        by_steps = self.steps / steps if steps else 0.0
        return float(min(1.0, max(by_time, by_steps, self.meter.fraction)))

    def learn(self) -> None:
        if not self.metrics:
            self.grade()
        self.save()
        self.read_clocks(counts=False)
        saved_at = busy_at = self.seconds
        while (fraction := self.fraction()) < 1 and not self.is_stopping:
            self.iterate(fraction)
            self.read_clocks()
            busy_at = self.seconds if self.fraction() > fraction else busy_at
            if self.seconds - busy_at > _IDLE_SECONDS:
                raise ValueError(
                    f"{self.kind.name}.iterate keeps returning 0 steps, so the budget would never "
                    "be spent; return the number of moves that it has learnt from"
                )
            self.bar.update(min(self.fraction() - fraction, 1 - self.bar.n))
            evaluations = self.config.evaluations
            if int(self.fraction() * evaluations) > int(fraction * evaluations):
                self.losses()  # A GPU may still have work queued, which the clocks must count.
                self.read_clocks()
                self.grade()
            if self.seconds - saved_at >= self.config.checkpoint_seconds:
                self.save()
                saved_at = self.seconds
        # A stop adds no grading, as that could win the place of the best policy.
        if self.fraction() == 1 and not self.is_finished():
            self.grade()
        self.save()

    def read_clocks(self, counts: bool = True) -> None:
        """Add the time since they were last read to the run's, if it `counts`."""
        before, self.read_at = self.read_at, (time.perf_counter(), time.process_time())
        if counts:
            self.seconds += self.read_at[0] - before[0]
            self.cpu_seconds += self.read_at[1] - before[1]

    def iterate(self, fraction: float) -> None:
        name, meter = self.trainer.name, self.meter
        spent = meter.spent
        with meter.measuring():
            answer = self.trainer.iterate(fraction)
        if not (isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], dict)):
            raise TypeError(
                f"{name}.iterate must return (steps, a dict of figures), not {answer!r}"
            )
        self.steps += whole_number(f"the steps from {name}.iterate", answer[0], 0, MAX_SEED)
        meter.steps = self.steps
        meter.stride = max(meter.stride, meter.spent - spent)
        meter.refuse_overspending(name)
        self.figures = answer[1]
        if all(isinstance(figure, numbers.Real) for figure in self.figures.values()):
            self.losses()

    def losses(self) -> Metrics:
        """The last iteration's figures, if they are finite. Reading a tensor waits for its GPU."""
        losses = as_metrics(self.figures, self.metrics[0] if self.metrics else {})
        for key, value in losses.items():
            if not math.isfinite(value):
                raise ValueError(
                    f"training diverged: {key} is {value} after {self.steps:,} steps; "
                    f"{self.folder.path} keeps its last checkpoint"
                )
        return losses

    def weights(self) -> Weights:
        weights = self.trainer.weights()
        return dataclasses.replace(weights, about=weights.about | {"steps": self.steps})

    def agent(self) -> Agent:
        return make_agent(self.trainer.policy(), rules=self.config.rules)

    def grade(self) -> None:
        losses, agent, weights = self.losses(), self.agent(), self.weights()
        worst_case = self.exploitabilities.measure(agent)
        self.read_clocks(counts=False)  # It takes nothing from a budget of time.
        measures = self.validation.measure(agent) | worst_case
        if all(_shortfall(measures) <= _shortfall(earlier) for earlier in self.metrics):
            self.best = weights
        clocks = {"steps": self.steps, "seconds": self.seconds, "cpu_seconds": self.cpu_seconds}
        clocks["sowings"] = self.meter.spent
        if self.metrics:  # A run from before CPU time or sowings were kept has none to go on from.
            clocks = {name: value for name, value in clocks.items() if name in self.metrics[0]}
        row = clocks | measures | losses
        if self.callback is not None:
            with seeded_generators(self.steps):  # What it draws must not change the training.
                own = self.callback(dict(row), self.agent())
            measures |= as_metrics(own, row) if isinstance(own, Mapping) else {}
        self.metrics.append(row | measures)
        groups = {"validation": measures, "train": losses}
        tagged = {f"{group}/{k}": v for group, each in groups.items() for k, v in each.items()}
        self.folder.note_grading(self.steps, tagged, weights)
        self.bar.set_postfix_str(summary_of(row), refresh=False)

    def state(self) -> dict[str, Any]:
        """All that a checkpoint holds. A policy that cannot play never replaces one that could."""
        return {
            "moves": probe_moves(self.agent(), self.config.rules),
            "revision": self.trainer.revision,
            "files": self.origin.files() if self.origin.own else None,
            "steps": self.steps,
            "seconds": self.seconds,
            "cpu_seconds": self.cpu_seconds,
            "metrics": self.metrics,
            "meter": dataclasses.asdict(self.meter),
            "best": {name: torch.tensor(array) for name, array in self.best.tensors.items()},
            "best_about": as_stored(self.best.about),
            "rng": self.trainer.rng.bit_generator.state,
            "generators": flatten(generator_states()),
            "trainer": flatten(self.trainer.state_dict(), "state_dict()"),
        }

    def resume(self, state: dict[str, Any]) -> None:
        self.steps, self.seconds, self.metrics = state["steps"], state["seconds"], state["metrics"]
        self.cpu_seconds = state.get("cpu_seconds", 0.0)
        vars(self.meter).update(state.get("meter") or {}, budget=self.sowings)
        seed_generators(global_seed(self.config.seed, self.steps))
        if "generators" in state:
            set_generators(unflatten(state["generators"]))
        elif "torch_rng" in state:  # Release 0.1 kept no other.
            torch.set_rng_state(state["torch_rng"])
        if "rng" in state:
            self.trainer.rng.bit_generator.state = state["rng"]
        self.trainer.load_state_dict(unflatten(state["trainer"]))
        about = state.get("best_about", self.trainer.weights().about)
        arrays = {name: tensor.numpy() for name, tensor in state["best"].items()}
        self.best = dataclasses.replace(self.best, about=about, tensors=arrays)
        cause = "its code has changed, or `saved` leaves out something that the policy uses"
        moves = state.get("moves", "")
        refuse_other_moves(self.agent(), self.config.rules, moves, "the restored policy", cause)
        if "moves" not in state and self.best.kind == USER:
            user_agent(self.best, "its best policy", allow_import=False)

    def save(self) -> None:
        self.losses()  # A state that has diverged must not replace a good one.
        self.folder.save_checkpoint(self.state())
        self.publish()

    def publish(self) -> None:
        """Write the files that follow from the checkpoint."""
        self.weights().save(self.folder.path / LAST_WEIGHTS_FILE)
        self.best.save(self.folder.path / WEIGHTS_FILE)
        write_metrics(self.folder.path, self.metrics)


def _shortfall(measures: Metrics) -> float:
    """What the stored weights are chosen by; lower is better."""
    return measures.get("regret", -measures["ladder_score"])


def summary_of(row: Metrics) -> str:
    """The main figures of a grading."""
    summary = f"{row['steps']:,} steps, ladder {row['ladder_score']:.2f}"
    if "blunder_rate" in row:
        summary += f", regret {row['regret']:.2f}, blunders {row['blunder_rate']:.1%}"
    if "exploitability" in row:
        summary += f", exploitability {row['exploitability']:.3f}"
    return summary

"""What a training method has to say for itself, and what is measured of it from outside."""

import dataclasses
import functools
import pickle
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import psutil
import torch

from kalah_agents.jobs.generators import seeded_generators
from kalah_agents.jobs.workers import Clock, Workers
from kalah_agents.loading.imports import dumps_by_value, import_name
from kalah_agents.loading.user_weights import LOADED_BUILDERS, weights_of
from kalah_agents.models.model import ValueKind
from kalah_agents.models.network import Network
from kalah_agents.models.weights import Weights
from kalah_agents.players.puct import SearchSettings
from kalah_env.usage import Usage, count_simulated, count_sowings, counting
from kalah_train.runs.config import RunConfig, stored_config
from kalah_train.runs.state import Restorer

OVERDRAFT = 0.01
"""The share of a budget by which a last iteration may exceed it, as iterations vary in length."""


class Trainer(ABC):
    """A training method. You write the learning step and say what to save.

    `train(MyTrainer, out)`, or `kalah train my_module:MyTrainer --out DIR`, then gives it flags, a
    budget, progress, checkpoints, resuming, validation grades and curves, and `run_sweep` takes
    it too. Torch's, NumPy's and Python's global generators are seeded before it is built.

    >>> import tempfile, torch
    >>> from kalah_train import train
    >>> class Idle(Trainer):
    ...     saved = ("network",)
    ...     def __init__(self, config):
    ...         super().__init__(config)
    ...         self.network = torch.nn.Linear(2 * config.pits + 2, config.pits)
    ...     def iterate(self, fraction):
    ...         return 100, {"loss": 0.0}
    ...     def policy(self):
    ...         return self.network
    >>> with tempfile.TemporaryDirectory() as out:
    ...     train(Idle, out, steps=300, evaluations=1).steps
    300
    """

    Config: ClassVar[type[RunConfig]] = RunConfig
    """Its settings."""
    name: ClassVar[str]
    """What runs and reports call it. By default `my_module:MyTrainer`."""
    saved: ClassVar[tuple[str, ...]] = ()
    """The attributes that a checkpoint keeps: networks, optimizers, arrays, numbers and so on."""
    value: ClassVar[ValueKind | None] = None
    """Set this if the policy is a `Model`, and `RUN:sims=N` puts it under `TreeSearch`."""
    search_settings: ClassVar[SearchSettings] = SearchSettings()
    """The constants of that search."""
    revision: ClassVar[int] = 1
    """Raise it when the same settings begin to train otherwise, so that runs are told apart."""
    useful_threads: ClassVar[int] = 1
    """The most threads that speed it up. By default `train` takes this many, if it has cores."""
    auto_device: ClassVar[str] = "cuda"
    """What `device="auto"` means: "cpu", or "cuda" where there is a GPU that works."""

    config: Any
    """Its settings, a `Config`."""
    rng: np.random.Generator
    """Seeded from the settings, and kept in checkpoints."""
    cluster: Workers | None = None
    """The workers of `--ray`, which `share_out` uses."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "name" not in vars(cls):
            cls.name = import_name(cls)
        LOADED_BUILDERS[import_name(cls)] = cls

    def __init__(self, config: RunConfig) -> None:
        """Build the networks and buffers. Keep it quick: opening a run does this too."""
        self.config, self.rng = config, np.random.default_rng(config.seed)

    @functools.cached_property
    def device(self) -> torch.device:
        """The torch device that the settings ask for."""
        is_auto = self.config.device == "auto"
        device = torch.device(self.auto_device if is_auto else self.config.device)
        if is_auto and device.type == "cuda" and not torch.cuda.is_available():
            return torch.device("cpu")
        try:  # A card can be available though this build of torch has no code for it.
            torch.ones(1, device=device)
        except (RuntimeError, AssertionError) as error:
            if is_auto:
                return torch.device("cpu")
            cause = str(error).partition("\n")[0][:200]
            raise ValueError(f"torch cannot use {device}, so choose cpu or auto: {cause}") from None
        return device

    @abstractmethod
    def iterate(self, fraction: float) -> tuple[int, dict[str, Any]]:
        """Play and learn for a moment. Budgets, checkpoints and Ctrl-C act between calls.

        Args:
            fraction: How much of the budget is spent, from 0 to 1, for schedules.

        Returns:
            The moves learnt from, and any figures to log, such as `{"loss": 0.3}`. A figure may be
            a tensor of one number on any device. It is then read only at gradings and checkpoints.
        """

    @abstractmethod
    def policy(self) -> Any:
        """What plays now, which is graded and stored.

        It is a torch module from observations `[n, 2 * pits + 2]` to logits `[n, pits]` (or to a
        tuple that starts with them), a JAX function as `jax.tree_util.Partial(apply, params)`, an
        SB3 model, a `Network`, or an agent with `state_dict()` and `load_state_dict()` of arrays.
        """

    def share_out(self, function: Callable[[Any], Any], tasks: Iterable[Any]) -> list[Any]:
        """`function(task)` for each task, in order: here, or with `--ray` on the cluster.

        The moves that the tasks play are counted either way.
        """
        if self.cluster is None:
            return list(map(function, tasks))
        jobs = [dumps_by_value(functools.partial(function, task)) for task in tasks]
        done = dict(self.cluster.run(_counted, jobs))
        for _, used in done.values():
            count_sowings(used.played)
            count_simulated(used.simulated)
        return [done[index][0] for index in range(len(jobs))]

    def state_dict(self) -> dict[str, Any]:
        """All that resuming needs; by default the attributes named in `saved`.

        It may hold tensors, arrays, positions, numbers, text, whatever has a `state_dict()`, and
        containers of these.
        """
        if not self.saved or not all(hasattr(self, name) for name in self.saved):
            raise TypeError(
                f"{self.name}.saved must be a tuple that names attributes which __init__ sets, "
                f"not {self.saved!r}; or else write state_dict()"
            )
        parts = {name: getattr(self, name) for name in self.saved}
        return {n: p.state_dict() if hasattr(p, "state_dict") else p for n, p in parts.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Continue from what `state_dict` gave. Its tensors arrive on the CPU.

        Arrays, tensors and containers are filled in place, as a policy or optimizer may hold them.
        """
        restorer = Restorer()
        for name in self.saved:
            live = getattr(self, name)
            if (restored := restorer.restore(live, state[name])) is not live:
                setattr(self, name, restored)

    def weights(self) -> Weights:
        """A copy of the policy, as the run's `weights.safetensors` holds it."""
        if isinstance(policy := self.policy(), Network):  # It opens with no trainer.
            return policy.weights()
        builder = self.name if ":" in self.name else import_name(type(self))
        LOADED_BUILDERS[builder] = type(self)
        about = {
            "builder": builder,
            "settings": dataclasses.asdict(self.config),
            "value": self.value,
            "search": self.search_settings,
        }
        return weights_of(policy, self.config.rules, about)

    @classmethod
    def blank_policy(cls, settings: dict[str, Any]) -> Any:
        """An untrained policy on the CPU, for stored weights to be loaded into."""
        config = stored_config(cls.Config, cls.name, settings | {"device": "cpu"})
        with seeded_generators(global_seed(config.seed)):
            return cls(config).policy()


def _counted(job: bytes) -> tuple[Any, Usage]:
    with counting() as used:
        return pickle.loads(job)(), used


@dataclasses.dataclass
class Meter(Usage):
    """The totals of all that ran inside `measuring`. Grading is left outside.

    Attributes:
        budget: The sowings that may be spent, or None for no such limit.
        steps: The moves that the trainer says it has learnt from.
        cpu_seconds: Of this process, on all its threads, without compiling.
        memory: The most bytes that the process held at the end of an iteration.
        stride: The most that one iteration has spent.
    """

    budget: int | None = None
    steps: int = 0
    cpu_seconds: float = 0.0
    memory: int = 0
    stride: int = 0

    @property
    def spent(self) -> int:
        """Sowings charged. A trainer that plays where we cannot count is taken at its word."""
        return max(self.played, self.steps)

    @property
    def fraction(self) -> float:
        """The share of the budget spent; 1 once another iteration might not fit."""
        if self.budget is None:
            return 0.0
        return 1.0 if self.spent + self.stride > self.budget else self.spent / self.budget

    @contextmanager
    def measuring(self) -> Iterator[None]:
        """Add what happens inside to the totals."""
        clock = Clock(time.process_time)
        with clock.running(), counting(self):
            yield
        self.cpu_seconds += clock.used
        self.memory = max(self.memory, psutil.Process().memory_info().rss)

    def refuse_overspending(self, trainer: str) -> None:
        """Raise a `ValueError` that names `trainer` if the budget has been exceeded."""
        if self.budget is not None and self.spent > self.budget * (1 + OVERDRAFT):
            raise ValueError(
                f"{trainer} overspent: {self.spent:,} sowings of a budget of {self.budget:,}. "
                "Make its iterations shorter, and about equally long"
            )


def global_seed(*entropy: int) -> int:
    """What a run seeds the global generators with."""
    return int(np.random.SeedSequence(entropy).generate_state(1)[0])

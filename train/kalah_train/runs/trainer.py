"""What a training method has to say for itself."""

import dataclasses
import functools
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar

import numpy as np
import torch

from kalah_agents.jobs.generators import seeded_generators
from kalah_agents.jobs.workers import Workers
from kalah_agents.loading.imports import dumps_by_value, import_name
from kalah_agents.loading.user_weights import LOADED_BUILDERS, weights_of
from kalah_agents.models.model import ValueKind
from kalah_agents.models.network import Network
from kalah_agents.models.weights import Weights
from kalah_agents.players.puct import SearchSettings
from kalah_env.usage import Usage, count_simulated, count_sowings, counting
from kalah_train.runs.config import RunConfig, stored_config
from kalah_train.runs.state import Restorer

_may_take_a_gpu = ContextVar("may take a GPU", default=True)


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
        name = self.config.device
        if name == "auto":
            wants_gpu = self.auto_device == "cuda" and _may_take_a_gpu.get()
            name = "cuda" if wants_gpu and torch.cuda.is_available() else "cpu"
        device = torch.device(name)
        if device.type != "cpu":
            # A card whose driver is too old is counted, but not available.
            kind = getattr(torch, device.type)
            if (device.index or 0) >= (found := kind.device_count() if kind.is_available() else 0):
                gpus = f"only {found} such GPUs, counted from 0" if found else "none that works"
                raise ValueError(f"device is {name}, but torch finds {gpus}; use cpu or auto")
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
        if not self.saved:
            raise TypeError(f"{self.name} saves nothing; set `saved`, or write state_dict()")
        if isinstance(self.saved, str):
            raise TypeError(f'{self.name}.saved must be a tuple of names: ("{self.saved}",)')
        if unknown := [name for name in self.saved if not hasattr(self, name)]:
            raise TypeError(f"{self.name}.saved names {unknown[0]!r}, which __init__ does not set")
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


@contextmanager
def gpu_allowed(allowed: bool) -> Iterator[None]:
    """Unless `allowed`, the device "auto" means the CPU inside the block."""
    token = _may_take_a_gpu.set(allowed)
    try:
        yield
    finally:
        _may_take_a_gpu.reset(token)


def global_seed(*entropy: int) -> int:
    """What a run seeds the global generators with."""
    return int(np.random.SeedSequence(entropy).generate_state(1)[0])

"""The global random generators, which users' code draws from: Python's, NumPy's and torch's."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


def seed_generators(seed: int) -> None:
    """Seed them all: torch's if it is loaded, on the CPU and on each GPU in use."""
    random.seed(seed)
    np.random.seed(seed % (1 << 32))
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)
        for kind in set(_gpus(torch).values()):
            getattr(kind, "manual_seed_all", kind.manual_seed)(seed)


def generator_states() -> dict[str, Any]:
    """The state of each, for `set_generators`."""
    states = {"python": random.getstate(), "numpy": np.random.get_state()}
    if torch := sys.modules.get("torch"):
        states["cpu"] = torch.get_rng_state()
        states |= {name: kind.get_rng_state(name) for name, kind in _gpus(torch).items()}
    return states


def set_generators(states: dict[str, Any]) -> None:
    """Put back the `states` of the generators that this machine has."""
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])
    if "cpu" in states:
        torch = sys.modules["torch"]
        torch.set_rng_state(states["cpu"])
        for name, kind in _gpus(torch).items():
            if name in states:
                kind.set_rng_state(states[name], name)


@contextmanager
def seeded_generators(seed: int) -> Iterator[None]:
    """Seed them, and afterwards put them back as they were."""
    before = generator_states()
    seed_generators(seed)
    try:
        yield
    finally:
        set_generators(before)


def _gpus(torch: Any) -> dict[str, Any]:
    """CUDA counts only once it has started: asking would start it, or fail on an old driver."""
    kinds = {"mps": torch.mps} | ({"cuda": torch.cuda} if torch.cuda.is_initialized() else {})
    return {f"{name}:{i}": kind for name, kind in kinds.items() for i in range(kind.device_count())}

"""Putting stored state back into a trainer's own objects, which its policy and optimizer hold."""

from collections import defaultdict, deque
from typing import Any

import numpy as np
import torch

from kalah_agents.models.jax_model import holds_jax_arrays, refilled
from kalah_train.runs.state import Held


class Restorer:
    """Fills each object at most once, and gives what was one object when stored one home again."""

    def __init__(self) -> None:
        self._homes: dict[int, Any] = {}
        self._filled: dict[int, Any] = {}

    def restore(self, live: Any, stored: Any) -> Any:
        """`live`, filled with `stored`; or, where that cannot be, an object to take its place."""
        if id(stored) not in self._homes:
            is_fixed = isinstance(live, tuple) or (
                not isinstance(live, list | dict) and holds_jax_arrays(live)
            )
            is_free = id(live) not in self._filled or is_fixed
            self._filled[id(live)] = live
            self._homes[id(stored)] = self._fill(live if is_free else None, stored)
        return self._homes[id(stored)]

    def _fill(self, live: Any, stored: Any) -> Any:
        if hasattr(live, "load_state_dict") and stored is not None:
            live.load_state_dict(stored.state if isinstance(stored, Held) else stored)
            return live
        if isinstance(stored, Held):
            if holds_jax_arrays(live):
                return refilled(live, stored.state)
            raise ValueError("it holds a network or the like that __init__ does not build")
        if isinstance(stored, torch.Tensor):
            return _fill_tensor(live, stored)
        if isinstance(stored, np.ndarray):
            return _fill_array(live, stored)
        if isinstance(stored, dict):
            return self._fill_dict(live if isinstance(live, dict) else {}, stored)
        if isinstance(stored, list | deque | tuple):
            return self._fill_sequence(live, stored)
        if isinstance(stored, set) and isinstance(live, set):
            live.clear()
            live.update(stored)
            return live
        return stored

    def _fill_dict(self, live: dict[Any, Any], stored: dict[Any, Any]) -> dict[Any, Any]:
        # A defaultdict makes each entry itself, so that nested ones come back as such.
        entry = live.__getitem__ if isinstance(live, defaultdict) else live.get
        restored = {key: self.restore(entry(key), value) for key, value in stored.items()}
        live.clear()
        for key, value in restored.items():
            live[key] = value
        return live

    def _fill_sequence(self, live: Any, stored: Any) -> Any:
        kind = next(kind for kind in (list, deque, tuple) if isinstance(stored, kind))
        if not isinstance(live, kind):
            live, homes = stored, []
        else:
            homes = list(live)
        homes += [None] * (len(stored) - len(homes))
        items = [self.restore(home, item) for home, item in zip(homes, stored, strict=False)]
        if kind is tuple:
            return getattr(live, "_make", tuple)(items)
        live.clear()
        live.extend(items)
        return live


def _fill_tensor(live: Any, stored: torch.Tensor) -> torch.Tensor:
    if not isinstance(live, torch.Tensor):
        return stored
    if (live.shape, live.dtype) == (stored.shape, stored.dtype):
        live.data.copy_(stored.data)
    else:
        live.data = stored.data.to(live.device)
    return live


def _fill_array(live: Any, stored: Any) -> Any:
    if not isinstance(live, np.ndarray | np.generic) and hasattr(live, "__array_namespace__"):
        return live.__array_namespace__().asarray(stored)  # JAX's arrays cannot be changed.
    is_alike = isinstance(live, np.ndarray) and live.flags.writeable
    if not (is_alike and (live.shape, live.dtype) == (stored.shape, stored.dtype)):
        return stored
    live[...] = stored
    return live

"""A trainer's state in the few types that torch loads without running code."""

from collections import deque
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from kalah_env import Positions, Rules
from kalah_env.positions import positions_of

_TAG = "kalah type"
_PLAIN = (bool, int, float, str, type(None))


def flatten(state: Any, where: str = "state") -> Any:
    """Anything else is refused now, rather than when the run is to be resumed."""
    if type(state) in _PLAIN or isinstance(state, torch.Tensor):
        return state
    if isinstance(state, np.generic):
        return state.item()
    if isinstance(state, np.ndarray) and state.dtype.kind in "biuf":
        return {
            _TAG: "array",
            "items": torch.from_numpy(np.require(state, requirements=["C", "W"])),
        }
    if isinstance(state, Positions):
        return {
            _TAG: "positions",
            "items": torch.tensor(state.packed),
            "rules": asdict(state.rules),
        }
    if isinstance(state, deque):
        return {_TAG: "deque", "items": flatten(list(state), where), "maxlen": state.maxlen}
    if type(state) in (list, tuple):
        return type(state)(flatten(item, where) for item in state)
    if isinstance(state, dict):
        if hasattr(state, "_metadata"):  # A module's, with the versions of its layers.
            return state
        return {flatten(k, where): flatten(v, f"{where}[{k!r}]") for k, v in state.items()}
    raise TypeError(
        f"a checkpoint cannot hold {where}, a {type(state).__name__}: use tensors, arrays, "
        "Positions, numbers, text, and plain lists, tuples, deques and dicts of them"
    )


def restore(state: Any) -> Any:
    if type(state) in (list, tuple):
        return type(state)(map(restore, state))
    if type(state) is not dict:
        return state
    if _TAG not in state:
        return {key: restore(value) for key, value in state.items()}
    if state[_TAG] == "deque":
        return deque(restore(state["items"]), state["maxlen"])
    items = state["items"].numpy()
    return items if state[_TAG] == "array" else positions_of(Rules(**state["rules"]), items)


def as_tensors(arrays: dict[str, Any]) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}


def as_arrays(tensors: dict[str, torch.Tensor]) -> dict[str, Any]:
    return {name: tensor.numpy() for name, tensor in tensors.items()}

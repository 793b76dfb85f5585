"""A trainer's state: stored in the few types that torch loads without running code, and put back.

What is one object in the state is one object in the file, and again once it is read.
"""

import collections
import functools
from collections import defaultdict, deque
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch

from kalah_agents.models.jax_model import arrays_in, holds_jax_arrays, is_opaque_pytree, refilled
from kalah_env import Board, Positions, Rules
from kalah_env.positions import positions_of

_TAG = "kalah type"
_PLAIN = (bool, int, float, str, type(None))
_named_tuple: Any = functools.cache(collections.namedtuple)


@dataclass
class Held:
    """The `state_dict()` of a network, an optimizer or the like that lay in a container."""

    state: Any


def flatten(state: Any, where: str = "state", done: dict[int, Any] | None = None) -> Any:
    """Anything that could not be read back is refused now, rather than on resuming."""
    done = {} if done is None else done
    if type(state) in _PLAIN or hasattr(state, "_metadata"):  # That is a module's own state.
        return state
    if id(state) not in done:
        done[id(state)] = state, _flat(state, where, done)
    return done[id(state)][1]


def _flat(state: Any, where: str, done: dict[int, Any]) -> Any:
    def tagged(kind: str, items: Any, **more: Any) -> dict[str, Any]:
        return {_TAG: kind, "items": flatten(items, where, done), **more}

    # What may be a dict's key becomes a tuple.
    if isinstance(state, np.generic):
        return _TAG, "scalar", state.dtype.str, state.item()
    if isinstance(state, bytes):
        return _TAG, "bytes", state.hex()
    if isinstance(state, Board):
        return _TAG, "board", str(state), state.rules.capture
    if isinstance(state, torch.Tensor):
        return state
    if isinstance(state, Positions):
        return tagged("positions", torch.tensor(state.packed), rules=asdict(state.rules))
    if is_opaque_pytree(state) and not hasattr(state, "load_state_dict"):
        return tagged("held", arrays_in(state))
    if hasattr(state, "__array_namespace__") or isinstance(state, np.ndarray):
        if (array := np.require(state, requirements=["C", "W"])).dtype.kind in "biuf":
            return tagged("array", torch.from_numpy(array))
    elif hasattr(state, "state_dict"):
        return tagged("held", state.state_dict())
    elif isinstance(state, deque):
        return tagged("deque", list(state), maxlen=state.maxlen)
    elif isinstance(state, set):
        return tagged("set", list(state))
    elif hasattr(state, "_fields"):
        return tagged("named", list(state), name=type(state).__name__, fields=state._fields)
    elif type(state) in (list, tuple):
        return type(state)(flatten(item, where, done) for item in state)
    elif isinstance(state, dict):
        pairs = state.items()
        return {flatten(k, where, done): flatten(v, f"{where}[{k!r}]", done) for k, v in pairs}
    raise TypeError(
        f"a checkpoint cannot hold {where}, a {type(state).__name__}: use tensors, arrays, "
        "positions, numbers, text, whatever has a state_dict(), and containers of these"
    )


def unflatten(flat: Any, done: dict[int, Any] | None = None) -> Any:
    """What `flatten` was given, in plain containers and on the CPU."""
    done = {} if done is None else done
    if type(flat) not in (list, tuple, dict):
        return flat
    if id(flat) not in done:
        done[id(flat)] = _unflat(flat, done)
    return done[id(flat)]


def _unflat(flat: Any, done: dict[int, Any]) -> Any:
    match flat:
        case ("kalah type", "scalar", dtype, number):
            return np.dtype(dtype).type(number)
        case ("kalah type", "bytes", digits):
            return bytes.fromhex(digits)
        case ("kalah type", "board", text, capture):
            return Board.parse(text, replace(Board.parse(text).rules, capture=capture))
        case {"kalah type": "array", "items": tensor}:
            return tensor.numpy()
        case {"kalah type": "positions", "items": tensor, "rules": rules}:
            return positions_of(Rules(**rules), tensor.numpy())
        case {"kalah type": "held", "items": state}:
            return Held(unflatten(state, done))
        case {"kalah type": "deque", "items": items, "maxlen": maxlen}:
            return deque(unflatten(items, done), maxlen)
        case {"kalah type": "set", "items": items}:
            return set(unflatten(items, done))
        case {"kalah type": "named", "items": items, "name": name, "fields": fields}:
            return _named_tuple(name, fields)(*unflatten(items, done))
        case dict():
            return {unflatten(key, done): unflatten(value, done) for key, value in flat.items()}
    return type(flat)(unflatten(item, done) for item in flat)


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

"""A JAX function as a `Model`. JAX is imported only once a user's own code has loaded it."""

import functools
import inspect
import sys
from typing import Any

import numpy as np

from kalah_env import Positions


def holds_jax_arrays(tree: Any) -> bool:
    """Whether it is a JAX array, or a pytree with one among its leaves."""
    jax = sys.modules.get("jax")
    return jax is not None and any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(tree))


def is_jax_function(candidate: Any) -> bool:
    """Whether it is jitted, a partial of such a function, or a callable pytree like `Partial`."""
    jax = sys.modules.get("jax")
    if jax is None or not callable(candidate):
        return False
    if isinstance(candidate, functools.partial) and is_jax_function(candidate.func):
        return True
    is_pytree = not (jax.tree_util.all_leaves([candidate]) or isinstance(candidate, tuple))
    return is_pytree or isinstance(candidate, jax.stages.Wrapped) or holds_jax_arrays(candidate)


def is_opaque_pytree(state: Any) -> bool:
    """Whether only JAX can take it apart: a random key, say, or a library's own kind of node."""
    is_plain = getattr(getattr(state, "dtype", None), "kind", None) in tuple("biuf")
    return not (is_plain or isinstance(state, list | tuple | dict)) and holds_jax_arrays(state)


def arrays_in(tree: Any) -> dict[str, Any]:
    """NumPy copies of a pytree's arrays and numbers, by their paths."""
    import jax

    leaves = jax.tree_util.tree_leaves_with_path(tree)
    return {jax.tree_util.keystr(p): _stored(leaf) for p, leaf in leaves if _is_numeric(leaf)}


def refilled(tree: Any, arrays: dict[str, Any]) -> Any:
    """A pytree like `tree` that holds what `arrays_in` gave."""
    import jax

    paths = {jax.tree_util.keystr(path) for path, _ in jax.tree_util.tree_leaves_with_path(tree)}
    if unknown := arrays.keys() - paths:
        raise ValueError(f"the pytree has no leaf {min(unknown)}")

    def refill(path: Any, leaf: Any) -> Any:
        if not _is_numeric(leaf):
            return leaf
        array = arrays[jax.tree_util.keystr(path)]
        if _is_key(leaf):
            return jax.random.wrap_key_data(array, impl=jax.random.key_impl(leaf))
        if isinstance(leaf, jax.Array):
            return jax.numpy.asarray(array, leaf.dtype)
        return array if isinstance(leaf, np.ndarray) else array.item()

    return jax.tree_util.tree_map_with_path(refill, tree)


def _is_numeric(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") or isinstance(leaf, int | float)


def _is_key(leaf: Any) -> bool:
    import jax

    return isinstance(leaf, jax.Array) and jax.numpy.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _stored(leaf: Any) -> Any:
    import jax

    array = np.array(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
    return array if array.dtype.kind in "biuf" else array.astype(np.float32)  # As for bfloat16.


def _stand_in(func: Any) -> Any:
    """New nodes around the same arrays, as calling a module of Flax NNX can change it."""
    import jax

    if isinstance(func, functools.partial):
        args, keywords = jax.tree.map(lambda leaf: leaf, (func.args, func.keywords))
        return functools.partial(_stand_in(func.func), *args, **keywords)
    if inspect.ismethod(func):
        return functools.partial(func.__func__, _stand_in(func.__self__))
    rebuilt = jax.tree.map(lambda leaf: leaf, func)
    if rebuilt is not func and hasattr(rebuilt, "eval"):
        rebuilt.eval()
    return rebuilt


class JaxModel:
    """Calls `func` with observations. Batches are padded, so that few sizes are compiled."""

    def __init__(self, func: Any) -> None:
        self.func = func

    def __call__(self, positions: Positions) -> Any:
        import jax

        count = len(positions)
        size = max(16, 1 << (count - 1).bit_length())
        seen = jax.numpy.asarray(positions.observation[np.arange(size) % count])
        answer = _stand_in(self.func)(seen)
        return jax.tree.map(
            lambda each: np.asarray(each)[:count] if np.ndim(each) else each, answer
        )

    def state_dict(self) -> dict[str, Any]:
        if not any(array.ndim for array in self.tensors().values()):
            raise TypeError(
                "a run cannot find the weights inside this JAX function; "
                "give jax.tree_util.Partial(apply, params) as the policy"
            )
        return arrays_in(self.func)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.func = refilled(self.func, state)

    def tensors(self) -> dict[str, Any]:
        return arrays_in(self.func)

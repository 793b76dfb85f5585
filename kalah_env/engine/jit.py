"""How kernels are compiled and cached."""

import contextlib
import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate, so they can do without Numba's reference counting on every call.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


@functools.cache
def _source_digest(module_name: str) -> str:
    """A hash of a module's source and of every engine or kernel module it imports from."""
    module = sys.modules[module_name]
    imported = {
        value.__module__
        for value in vars(module).values()
        if isinstance(value, Dispatcher)
        or (callable(value) and str(getattr(value, "__module__", "")).startswith(__package__))
    }
    digest = hashlib.sha256(Path(str(module.__file__)).read_bytes())
    for name in sorted(imported - {module_name}):
        digest.update(_source_digest(name).encode())
    return digest.hexdigest()


@functools.cache
def _announce_compiling() -> None:
    print("kalah: compiling for this machine (first use only) ...", file=sys.stderr, flush=True)


class _SourceKeyedCache(FunctionCache):  # type: ignore[misc]
    """Numba's own key misses edits to a callee in another file, and the bounds-check switch."""

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        source = _source_digest(self._py_func.__module__)
        return (*super()._index_key(sig, codegen), source, numba.config.BOUNDSCHECK)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba's own method first loads its whole compiler, which would double the start-up time.
        rtsys.initialize(target_context)
        compiled = self._load_overload(sig, target_context)
        if compiled is None:
            _announce_compiling()
        return compiled

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # A full disk only costs a recompilation.
            super().save_overload(sig, data)


def _dispatcher(function: Callable[..., Any], **options: bool) -> Any:
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    with contextlib.suppress(RuntimeError):  # Nowhere writable: compile in each process.
        dispatcher._cache = _SourceKeyedCache(function)
    return dispatcher


def kernel(function: Function) -> Function:
    """Compile on first call."""
    return cast(Function, _dispatcher(function))


def inline(function: Function) -> Function:
    """A small kernel that is always merged into the kernels that call it."""
    return cast(Function, _dispatcher(function, forceinline=True))


def recursive(signature: str) -> Callable[[Function], Function]:
    """A kernel that calls itself, compiled where it is defined.

    It gets exactly one signature, as a second specialisation crashes when loaded from the cache.
    """

    def decorate(function: Function) -> Function:
        dispatcher = _dispatcher(function)
        with numba.core.typeinfer.register_dispatcher(dispatcher):
            dispatcher.compile(signature)
        dispatcher.disable_compile()
        return cast(Function, dispatcher)

    return decorate

"""How kernels are compiled, and kept in Numba's cache.

Numba notices an edit only to a kernel's own file, though its machine code also holds callees and
constants from others. It names its cache files after the function, so each function's name gets a
fingerprint of all of those, and old code is never found.
"""

import contextlib
import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

from kalah_env.version import __version__

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate, so they can do without Numba's reference counting on every call.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_KERNELS: set[Any] = set()


def kernel(function: Function) -> Function:
    """Compile on first call. A kernel releases the GIL, and must not allocate arrays.

    It may call itself, with the types that it was given. Other kernels must then pass it
    `np.int64(0)` for `0`, as each constant is a type of its own.
    """
    return cast(Function, _compiled(function))


def inline(function: Function) -> Function:
    """A small kernel that is always merged into the kernels that call it."""
    return cast(Function, _compiled(function, forceinline=True))


def _compiled(function: Callable[..., Any], **options: bool) -> Any:
    if numba.config.DISABLE_JIT:
        raise ValueError(
            "NUMBA_DISABLE_JIT is not supported, as the engine needs machine integers; unset it. "
            "To check the engine's array accesses, set NUMBA_BOUNDSCHECK=1"
        )
    compiled = None
    with contextlib.suppress(OSError, RuntimeError):  # No source, or nowhere to write.
        function.__qualname__ += f"_{_fingerprint(sys.modules[function.__module__])}"
        compiled = numba.njit(function, cache=True, **_OPTIONS, **options)
    compiled = compiled or numba.njit(function, **_OPTIONS, **options)
    _KERNELS.add(compiled)
    return compiled


@functools.cache
def _fingerprint(module: ModuleType) -> str:
    """A hash of a module's source, of the constants that it imports, and so on for its callees."""
    settings = __version__, numba.__version__, numba.config.BOUNDSCHECK, _OPTIONS
    digest = hashlib.sha256(repr(settings).encode() + Path(module.__file__ or "").read_bytes())
    for name, value in list(vars(module).items()):
        if name.isupper() and isinstance(value, int | float | np.number | np.ndarray | tuple):
            with contextlib.suppress(TypeError, ValueError):  # No kernel reads other tuples.
                digest.update(np.asarray(value, np.float64).tobytes() + repr(value).encode())
        elif (source := _source_of(value)) and source is not module:
            digest.update(_fingerprint(source).encode())
    return digest.hexdigest()[:12]


def _source_of(value: object) -> ModuleType | None:
    """The module of a kernel, an intrinsic or a named tuple; or `value` itself. Only our own."""
    if hasattr(value, "__wrapped__") or hasattr(value, "_fields"):
        value = sys.modules.get(value.__module__)
    if not isinstance(value, ModuleType) or hasattr(value, "__path__"):
        return None
    return value if value.__name__.startswith("kalah_") else None


class _Compiling(event.Listener):  # type: ignore[misc]
    """Explains the wait, and refuses code that would crash once it is loaded from the cache."""

    _has_spoken = False

    def on_start(self, started: Any) -> None:
        compiled, arguments = started.data["dispatcher"], started.data["args"]
        if compiled not in _KERNELS:
            return
        if not self._has_spoken:
            self._has_spoken = True
            print("kalah: compiling for this machine (first use only) ...", file=sys.stderr)
        calls_itself = compiled.__name__ in compiled.py_func.__code__.co_names
        if calls_itself and any(isinstance(each, numba.types.Literal) for each in arguments):
            raise numba.TypingError(
                f"{compiled.__name__} calls itself, so wrap its constant arguments in np.int64()"
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Compiling())

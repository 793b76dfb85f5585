"""How kernels are compiled.

Only Numba's public interface is needed here. What reaches further is in `cache.py` and
`compiler.py`. A Numba release that breaks those costs only time: for compiling, and on each call.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first call. A kernel releases the GIL, and must not allocate arrays.

    It may call itself, with arguments of the types that it was given.
    """
    return cast(Function, _dispatcher(function))


def inline(function: Function) -> Function:
    """A small kernel that is always merged into the kernels that call it."""
    return cast(Function, _dispatcher(function, forceinline=True))


def _dispatcher(function: Callable[..., Any], **options: bool) -> Any:
    if numba.config.DISABLE_JIT:
        return functools.wraps(function)(functools.partial(_refuse_to_interpret))
    settings = {"nopython": True, "nogil": True, "error_model": "numpy", **options}
    with contextlib.suppress(Exception):
        from kalah_env.engine import cache, compiler

        dispatcher = compiler.Kernel(function, targetoptions=settings | cache.LEAN_CALLS)
        return cache.attached(dispatcher, cache.KernelCache)
    return numba.jit(**settings)(function)


def _refuse_to_interpret(*arguments: object) -> None:
    raise ValueError(
        "NUMBA_DISABLE_JIT is not supported, as the engine needs machine integers; unset it. "
        "To check the engine's array accesses, set NUMBA_BOUNDSCHECK=1"
    )

"""How kernels are compiled.

Only Numba's public interface is needed here. What reaches further is in `cache.py`, and a Numba
release that breaks that file costs only the cache and a little speed on each call.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first call. A kernel releases the GIL, and must not allocate arrays."""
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
        if not numba.config.DISABLE_JIT:
            function.__globals__[function.__name__] = dispatcher  # Where its own call looks.
            dispatcher.compile(signature)
            dispatcher.disable_compile()
        return cast(Function, dispatcher)

    return decorate


def _dispatcher(function: Callable[..., Any], **options: bool) -> Any:
    if numba.config.DISABLE_JIT:
        return functools.wraps(function)(functools.partial(_refuse_to_interpret))
    jit = functools.partial(numba.njit, nogil=True, error_model="numpy", **options)
    with contextlib.suppress(Exception):
        from kalah_env.engine import cache

        return cache.attached(jit(**cache.LEAN_CALLS)(function))
    return jit()(function)


def _refuse_to_interpret(*arguments: object) -> None:
    raise ValueError(
        "NUMBA_DISABLE_JIT is not supported, as the engine needs machine integers; unset it. "
        "To check the engine's array accesses, set NUMBA_BOUNDSCHECK=1"
    )

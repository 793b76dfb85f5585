"""Compiled kernels on disk, through Numba's private classes. `jit.py` can do without this file.

Numba's own cache runs old machine code after an edit to a callee or constant in another file, or
when its index was written and the data was not. It also fails on a damaged file.
"""

import contextlib
import hashlib
import pickle
import re
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import serialize, sigutils
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.cpu import CPUTargetOptions
from numba.core.runtime import rtsys

# Kernels never allocate, so they can do without Numba's reference counting on every call.
LEAN_CALLS = {
    option: value
    for option, value in {"_nrt": False, "no_cfunc_wrapper": True}.items()
    if hasattr(CPUTargetOptions, option)
}


def attached(dispatcher: Any, kind: type["KernelCache"]) -> Any:
    """`dispatcher`, now loading from the cache and saving to it."""
    with contextlib.suppress(RuntimeError):  # Nowhere writable: compile in each process.
        dispatcher._cache = kind(dispatcher)
    return dispatcher


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Whatever goes wrong in here, the kernel is compiled afresh."""

    def __init__(self, dispatcher: Any) -> None:
        super().__init__(dispatcher.py_func)
        self._dispatcher = dispatcher
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def _index_key(self, sig: Any, codegen: Any) -> str:
        machine = numba.__version__, numba.config.BOUNDSCHECK, codegen.magic_tuple()
        arguments, _ = sigutils.normalize_signature(sig)  # It may come as text.
        fields = [getattr(argument, "fields", None) for argument in arguments]  # Of named tuples.
        parts = repr((arguments, fields, machine)), *_ingredients(self._dispatcher, (), set())
        return hashlib.sha256("\0".join(parts).encode()).hexdigest()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba's own method first loads its whole compiler, which would double the start-up time.
        with contextlib.suppress(Exception):
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(sig, data)


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Each data file carries a checksum of its key and content, so the index need not be right."""

    def save(self, key: str, data: Any) -> None:
        try:
            self._load_index()
        except Exception:
            self.flush()
        content = serialize.dumps(data)
        super().save(key, (_checksum(key, content), content))

    def load(self, key: str) -> Any:
        checksum, content = super().load(key) or (None, b"")
        return pickle.loads(content) if checksum == _checksum(key, content) else None


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def _ingredients(value: Any, names: tuple[str, ...], seen: set[int]) -> Iterator[str]:
    """All that is compiled into `value`: code, and the callees and constants that the code names.

    `names` are those of the code that refers to `value`, which may be a module's attributes.
    """
    function = getattr(value, "__wrapped__", value)  # Kernels and intrinsics wrap a function.
    if isinstance(value, ModuleType):
        for name in names:
            if name in vars(value):
                others = tuple(other for other in names if other != name)
                yield from _ingredients(vars(value)[name], others, seen)
    elif isinstance(function, FunctionType):
        yield function.__qualname__
        is_library = function.__module__.partition(".")[0] in ("numba", "llvmlite", "numpy")
        if not is_library and id(function) not in seen:
            seen.add(id(function))
            yield repr((function.__defaults__, getattr(value, "targetoptions", None)))
            yield from _code_ingredients(function.__code__, function.__globals__, seen)
            for cell in function.__closure__ or ():
                yield from _ingredients(cell.cell_contents, (), seen)
    elif isinstance(value, np.ndarray):
        yield repr((value.dtype, value.shape, value.tobytes()))
    elif isinstance(value, tuple):
        for item in value:
            yield from _ingredients(item, names, seen)
    elif not isinstance(value, list | dict | set):  # No kernel can read these.
        # An attribute may share its name with any global, so keep out what differs by process.
        yield re.sub(r" at 0x\w+", "", repr(getattr(value, "_fields", value)))


def _code_ingredients(code: CodeType, scope: dict[str, Any], seen: set[int]) -> Iterator[str]:
    yield repr((code.co_code, code.co_names))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_ingredients(constant, scope, seen)
        else:
            yield repr(constant)
    for name in code.co_names:
        if name in scope:
            yield from _ingredients(scope[name], code.co_names, seen)

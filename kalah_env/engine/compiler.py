"""Quicker compiling, through Numba's private classes. `jit.py` can do without this file.

Numba turns every function into machine code that Python can call, once for each constant that it
is given, and then does it all again inside each caller. Here only a kernel that Python calls
becomes machine code. What it calls is compiled as a *part*: LLVM code, once for each set of types.
"""

import contextlib
import functools
import gc
import sys
from collections.abc import Iterator
from typing import Any

from llvmlite import binding
from numba import types
from numba.core import event
from numba.core.caching import CompileResultCacheImpl
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, compile_result
from numba.core.errors import TypingError
from numba.core.registry import CPUDispatcher

from kalah_env.engine.cache import KernelCache, attached

_NOTICE = "Compiling for this machine (first use only)"


class _Dispatcher(CPUDispatcher):  # type: ignore[misc]
    """Takes constants for plain numbers. LLVM folds them anyway, once it has inlined the call."""

    def fold_argument_types(self, args: Any, kws: Any) -> Any:
        parameters, args = super().fold_argument_types(args, kws)
        return parameters, tuple(map(types.unliteral, args))

    def get_call_template(self, args: Any, kws: Any) -> Any:
        if self.is_compiling:  # Two versions that call each other crash when loaded from a cache.
            raise TypingError(f"{self.__name__} must call itself with the types that it was given")
        return super().get_call_template(self.fold_argument_types(args, kws)[1], {})


class Kernel(_Dispatcher):
    """A function that is machine code when Python calls it, and a part when a kernel does."""

    @functools.cached_property
    def _part(self) -> Any:
        with contextlib.suppress(Exception):
            return attached(_Part(self), _PartCache)
        return self

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self if self.is_compiling else self._part)


class _Part(_Dispatcher):
    def __init__(self, whole: Kernel) -> None:
        options = whole.targetoptions | {"no_cpython_wrapper": True}
        super().__init__(whole.py_func, targetoptions=options, pipeline_class=_PartCompiler)
        self._whole = whole

    def compile(self, sig: Any) -> None:
        try:
            super().compile(sig)
        except Exception:  # Numba has changed, or else its usual way reports the same mistake.
            self._whole.compile(sig)
            self.overloads[sig] = self._whole.overloads[sig]

    def add_overload(self, cres: Any) -> None:
        key = object()  # Callers look a function up by its entry point, and a part has none.
        self.targetctx.insert_user_function(key, cres.fndesc, [cres.library])
        self.overloads[tuple(cres.signature.args)] = cres._replace(entry_point=key)


class _PartCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, func: Any) -> Any:
        self.state.flags.no_compile = True
        self.state.library = _PartLibrary(self.state.targetctx.codegen(), func.__qualname__)
        return super().compile_extra(func)


class _PartLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Code that is optimised as a whole, and turned into machine code, only within a kernel."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()  # Code that holds an address must not be cached.
        self._finalized = True


class _PartFormat(CompileResultCacheImpl):  # type: ignore[misc]
    def get_filename_base(self, fullname: str, abiflags: str) -> Any:
        return super().get_filename_base(f"{fullname}.part", abiflags)

    def reduce(self, cres: Any) -> Any:
        cres.fndesc.typemap = cres.fndesc.calltypes = None  # They cannot be pickled.
        return cres.signature, cres.fndesc, cres.library.serialize_using_bitcode()

    def rebuild(self, target_context: Any, payload: Any) -> Any:
        signature, description, (name, _, bitcode) = payload
        library = _PartLibrary(target_context.codegen(), name)
        library._final_module, library._finalized = binding.parse_bitcode(bitcode), True
        return compile_result(signature=signature, fndesc=description, library=library)


class _PartCache(KernelCache):
    _impl_class = _PartFormat


class _Progress(event.Listener):  # type: ignore[misc]
    """Counts the functions on a progress bar while a kernel is compiled."""

    def __init__(self) -> None:
        self._compiled = 0
        self._stack = contextlib.ExitStack()
        self._kernel: Any = None  # The outermost of those being compiled.

    def on_start(self, started: Any) -> None:
        if self._kernel is None and isinstance(started.data["dispatcher"], _Dispatcher):
            self._bar = self._stack.enter_context(_progress_bar(self._compiled))
            self._stack.enter_context(_without_garbage_collection())
            self._kernel = started.data

    def on_end(self, ended: Any) -> None:
        if self._kernel is not None:
            self._compiled += 1
            self._bar.update()
        if ended.data is self._kernel:
            self._kernel = None
            self._stack.close()


def _progress_bar(done: int) -> Any:
    """A bar for whoever is watching. A log gets one line in its place."""
    from kalah_env.progress import is_watched, progress_bar  # Only a first use needs tqdm.

    if done == 0 and not is_watched():
        print(f"kalah: {_NOTICE.lower()} ...", file=sys.stderr, flush=True)
    layout = "{desc}: {n} functions so far"
    return progress_bar(_NOTICE, None, is_watched(), initial=done, delay=0, bar_format=layout)


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Compiling makes so many objects that looking through them would slow it down."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


event.register("numba:compile", _Progress())

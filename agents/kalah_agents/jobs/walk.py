"""Short digests of what produced a result, so that results of different origin are not pooled."""

import contextlib
import dis
import hashlib
import inspect
import linecache
import re
import sys
import sysconfig
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np

FILES = "files "
"""How a `code_digest` begins. Those of release 0.1 began otherwise, and cannot be made again."""

_OURS = ("kalah_env", "kalah_agents", "kalah_train")
_LIBRARIES = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
_SPECIAL = re.compile("_.*_|_abc_impl|name")
# The attributes in which other people's objects hold a user's code or weights.
_HOLDERS = (
    *("__wrapped__", "__func__", "__self__", "fget", "func", "args", "keywords"),
    *("policy", "model", "module", "_modules", "_parameters", "_buffers"),
)


def digest(*parts: str | bytes) -> str:
    """Sixteen hexadecimal digits that stand for `parts` run together."""
    joined = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return hashlib.sha256(joined).hexdigest()[:16]


def code_digest(thing: Any) -> str | None:
    """A digest of the user's code in a function, class or object; None if it has none.

    It covers the whole of each file or notebook cell that the code stands in, and the numbers,
    text, arrays and further code that it names or holds.
    """
    walk = _Walk(getattr(thing, "__module__", ""))
    parts = list(walk.parts(thing))
    return FILES + digest(*parts) if walk.has_code else None


def warn_of_unknown_origin(where: object, name: str) -> None:
    """Say that results of release 0.1 are being continued with code that cannot be checked."""
    warnings.warn(
        f"{where} is from an earlier release, which recorded code in another way; "
        f"{name} is taken to be unchanged",
        stacklevel=2,
    )


def changed_error(where: object, name: str) -> ValueError:
    """The refusal to pool the results in `where` with new ones of `name`."""
    return ValueError(
        f"{name} has changed since it ran in {where}; give it a new name or choose a new folder. "
        "If the edit changes no result, pass --unchanged (unchanged=True in Python)"
    )


class _Walk:
    def __init__(self, home: str) -> None:
        self._package = home.partition(".")[0]  # It is the user's, even if it is installed.
        self._seen: dict[int, Any] = {}
        self.has_code = False

    def parts(self, item: Any) -> Iterator[str | bytes]:
        """Text for `item` and for all that it leads to, which is the same in every process."""
        if isinstance(item, bytes):
            yield item
        elif isinstance(item, int | float | str | np.generic | None):
            yield f"{item},"
        elif id(item) not in self._seen:
            self._seen[id(item)] = item
            for part in self._contents(item):
                yield from self.parts(part)

    def _contents(self, item: Any) -> Iterator[Any]:
        if isinstance(item, dict):
            yield from item.items()
        elif isinstance(item, list | tuple):
            yield from item
        elif isinstance(item, set | frozenset):
            yield from sorted(digest(*self.parts(member)) for member in item)
        elif isinstance(item, np.ndarray):
            yield item.tolist() if item.dtype.hasobject else digest(item.tobytes())
        elif hasattr(type(item), "detach") and hasattr(type(item), "numpy"):
            yield item.detach().cpu().float().numpy()
        elif inspect.ismodule(item):
            if self._is_own(item.__name__):
                yield self._source(vars(item).get("__file__") or "")
                yield {name: value for name, value in vars(item).items() if name[:2] != "__"}
        elif inspect.isclass(item):
            if self._is_own(item.__module__):
                yield from self._of_class(item)
        elif inspect.isfunction(item) and self._is_own(item.__globals__.get("__name__", "")):
            yield from self._of_function(item)
        else:
            yield from self._of_object(item)

    def _of_class(self, kind: type) -> Iterator[Any]:
        self.has_code = True
        yield kind.__qualname__, kind.__bases__
        for name, value in sorted(vars(kind).items()):
            # Python's own members vary by release, and a trainer's name by how it was imported.
            if not _SPECIAL.fullmatch(name) or self._is_written(name, value):
                yield name, value

    def _is_written(self, name: str, method: Any) -> bool:
        if not inspect.isfunction(method) or method.__code__.co_name != name:
            return False
        is_own = self._is_own(method.__globals__.get("__name__", ""))
        return is_own and bool(self._source(method.__code__.co_filename))

    def _of_function(self, function: Any) -> Iterator[Any]:
        self.has_code = True
        code, scope = function.__code__, function.__globals__
        yield self._source(code.co_filename) or (code.co_code, code.co_names, code.co_consts)
        yield code.co_name, code.co_firstlineno, function.__defaults__, function.__kwdefaults__
        yield {name: scope[name] for name in sorted(_globals_of(code)) if name in scope}
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # Not assigned yet.
                yield cell.cell_contents

    def _of_object(self, item: Any) -> Iterator[Any]:
        if self._is_own(type(item).__module__):
            yield type(item), getattr(item, "__dict__", None)
            return
        for name in _HOLDERS:
            with contextlib.suppress(Exception):
                yield getattr(item, name)
        if callable(getattr(type(item), "fingerprint", None)):
            yield item.fingerprint()
        elif getattr(type(item), "_ours", False):
            yield item.name

    def _source(self, file: str) -> str:
        linecache.checkcache(file)
        return "".join(linecache.getlines(file))

    def _is_own(self, name: str) -> bool:
        package, file = name.partition(".")[0], getattr(sys.modules.get(name), "__file__", None)
        if package in _OURS or package in sys.stdlib_module_names:
            return False
        if file is None:  # A notebook, or a part of a library that has no file.
            return package in (self._package, "__main__")
        return package == self._package or not any(map(Path(file).is_relative_to, _LIBRARIES))


def _globals_of(code: CodeType) -> set[str]:
    loads = ("LOAD_GLOBAL", "LOAD_NAME")
    names = {each.argval for each in dis.get_instructions(code) if each.opname in loads}
    return names.union(*(_globals_of(c) for c in code.co_consts if isinstance(c, CodeType)))

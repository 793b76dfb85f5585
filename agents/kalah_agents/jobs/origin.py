"""Short digests of what produced a result, so that results of different origin are not pooled."""

import contextlib
import hashlib
import inspect
import io
import re
import sys
import sysconfig
import tokenize
from pathlib import Path
from typing import Any

_OURS = ("kalah_env", "kalah_agents", "kalah_train")
_LIBRARIES = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]


def digest(*parts: str | bytes) -> str:
    """Sixteen hexadecimal digits that stand for `parts` run together."""
    joined = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return hashlib.sha256(joined).hexdigest()[:16]


def code_digest(code: Any) -> str | None:
    """A digest of a user's function or class; None if it has no source of the user's own.

    It covers the user's functions, classes and UPPER_CASE constants that `code` names, and those
    that they name in turn. Comments, blank lines and the rest of the file make no difference.
    """
    sources: set[str] = set()
    waiting, seen = [code], set()
    while waiting:
        if id(item := waiting.pop()) in seen:
            continue
        seen.add(id(item))
        if not (source := _own_source(item)):
            continue
        sources.add(source)
        words, scopes = set(re.findall(r"\w+", source)), [vars(sys.modules[item.__module__])]
        scopes += [vars(m) for w in words if inspect.ismodule(m := scopes[0].get(w)) and _is_own(m)]
        for name, value in ((w, scope[w]) for scope in scopes for w in words if w in scope):
            if name.isupper() and _is_plain(value):
                sources.add(f"{name}={value!r}")
            waiting.append(value)
    return digest(*sorted(sources)) if sources else None


def _is_plain(value: object) -> bool:
    """Immutable, and written alike in every process."""
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str)


def _is_own(module: Any) -> bool:
    if module is None or module.__name__.partition(".")[0] in _OURS:
        return False
    if (file := vars(module).get("__file__")) is None:
        return bool(module.__name__ == "__main__")
    return not any(map(Path(file).is_relative_to, _LIBRARIES))


def _own_source(item: Any) -> str | None:
    is_code = inspect.isfunction(item) or inspect.isclass(item)
    if is_code and _is_own(sys.modules.get(item.__module__)):
        if item.__name__ == "<lambda>":  # Its source would be the whole line that it stands in.
            return repr([item.__code__.co_names, *filter(_is_plain, item.__code__.co_consts)])
        with contextlib.suppress(OSError, TypeError, SyntaxError, tokenize.TokenError):
            tokens = tokenize.generate_tokens(io.StringIO(inspect.getsource(item)).readline)
            return " ".join(
                t.string for t in tokens if t.type not in (tokenize.COMMENT, tokenize.NL)
            )
    return None

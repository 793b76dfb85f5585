"""Which of the user's files made a result, so that results of different code are not pooled."""

import ast
import contextlib
import functools
import hashlib
import inspect
import re
import sys
import sysconfig
from collections.abc import Collection
from pathlib import Path
from types import ModuleType

Files = dict[str, str]
"""The digest of each file, by the name of its module. A name holds wherever the file is moved."""

_NO_FILE = "code with no file"
_OURS = ("kalah_env", "kalah_agents", "kalah_train", "kalah_cli")
_JOBS = ("train", "run_sweep", "run_benchmark", "run_all_tasks", "run_tournament")
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


def digest(*parts: str | bytes) -> str:
    """Sixteen hexadecimal digits that stand for `parts` run together."""
    joined = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return hashlib.sha256(joined).hexdigest()[:16]


class Origin:
    """The user's files behind `code` now, beside those `stored` with its earlier results.

    Args:
        code: A function, a class or an instance. Its own package is the user's even if installed.
        stored: What `files` gave when those results were made; None if that is not known.

    Attributes:
        own: The files that define `code` and its base classes. Empty if all of it is ours.
        changed: The modules that are not as stored, or are nowhere to be found.
        is_known: Whether `changed` can tell: files were stored, and all of `code` stands in files.
    """

    def __init__(self, code: object, stored: Files | None = None) -> None:
        kind = code if inspect.isclass(code) or inspect.isroutine(code) else type(code)
        homes = [str(each.__module__) for each in getattr(kind, "__mro__", [kind])]
        self._package = homes[0].partition(".")[0]
        self.own: Files = {}
        for home in homes:
            if (path := _file_of(home)) is None and home not in sys.builtin_module_names:
                self.own[_NO_FILE] = ""
            elif path and _is_users(home, str(path), self._package):
                self.own[script_name() if home == "__main__" else home] = _digest_of(path)
        self._files = self.own.copy()
        if script := _script_that_takes_part():
            self._files[script_name()] = _digest_of(script)
        self.files()
        self.compare(stored)

    def compare(self, stored: Files | None) -> None:
        """Set `changed` and `is_known` by the files that were `stored`."""
        self.files({name: _digest_of(path) for name in stored or () if (path := _file_of(name))})
        self.is_known = stored is not None and _NO_FILE not in self.own
        self.changed = sorted(
            name
            for name in {*(stored or ()), *self.own}
            if stored is not None and stored.get(name) != self._files.get(name)
        )

    def files(self, in_worker: Files | None = None) -> Files:
        """What to store with a result: all that is loaded by now, here and `in_worker`.

        A file keeps its first digest, as an edit while the job runs does not reach loaded code.
        """
        self._files = loaded_files(self._package, self._files) | (in_worker or {}) | self._files
        return dict(sorted(self._files.items()))

    def check(self, where: object, name: str) -> None:
        """Refuse to add to the results of `name` in `where`, unless its files are as they were."""
        if not self.is_known:
            cause = "is in no file" if _NO_FILE in self.own else "was not recorded then"
            raise ValueError(
                f"cannot tell whether {name} has changed since it ran in {where}, as its code "
                f"{cause}. If it has not, pass --unchanged (unchanged=True in Python)"
            )
        if self.changed:
            raise changed_error(where, name, f"see {', '.join(self.changed)}")


def changed_error(where: object, name: str, sign: str = "") -> ValueError:
    """The refusal to pool the results in `where` with new ones of `name`, given this `sign`."""
    return ValueError(
        f"{name} has changed since it ran in {where}{sign and f' ({sign})'}; give it a new name or "
        "choose a new folder. If the edit changes no result, pass --unchanged (unchanged=True in "
        "Python)"
    )


def loaded_files(package: str = "", without: Collection[str] = ()) -> Files:
    """The digests of the `users_modules`, leaving out those named in `without`."""
    modules = users_modules(package).items()
    return {name: _digest_of(path) for name, path in modules if name not in without}


def users_modules(package: str = "") -> dict[str, Path]:
    """The file of each loaded module that is not installed, or is in `package`. No scripts."""
    return {
        name: Path(file)
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType)
        and isinstance(file := object.__getattribute__(module, "__dict__").get("__file__"), str)
        and _is_users(name, file, package)
        and name not in ("__main__", "__mp_main__")
        and Path(file).is_file()
    }


@functools.cache  # Every job asks this of thousands of modules.
def _is_users(module: str, file: str, package: str = "") -> bool:
    top, path = module.partition(".")[0], Path(file)
    # Torch writes the last of these to a new temporary folder in each process.
    if top in (*_OURS, "_remote_module_non_scriptable") or not path.is_absolute():
        return False
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return top == package if is_installed else not path.is_relative_to(_STANDARD_LIBRARY)


def script_name() -> str:
    """The name by which the running script would be imported."""
    script = sys.modules["__main__"]
    return script.__spec__.name if script.__spec__ else Path(getattr(script, "__file__", "")).stem


def _file_of(module: str) -> Path | None:
    """Where `module` was loaded from, or else would be. Nothing is imported."""
    loaded = sys.modules.get(module) or (module == script_name() and sys.modules["__main__"])
    if loaded:
        places = [Path(getattr(loaded, "__file__", None) or "")]
    else:
        package = getattr(sys.modules.get(module.partition(".")[0]), "__path__", ())
        roots = [*(Path(folder).parent for folder in package), Path.cwd(), *map(Path, sys.path)]
        stem = module.replace(".", "/")
        places = [Path(root, stem + end) for root in roots for end in ("/__init__.py", ".py")]
    return next((place.absolute() for place in places if place.is_file()), None)


def _script_that_takes_part() -> Path | None:
    """The running script, if it does more with the user's modules than hand them to a job."""
    if (path := _file_of("__main__")) is None or not _is_users("__main__", str(path)):
        return None
    scope, users = vars(sys.modules["__main__"]), users_modules()
    for word in set(re.findall(r"\w+", re.sub(r"(?m)^\s*(from|import) .*", "", _source(path)))):
        if getattr(inspect.getmodule(scope.get(word)), "__name__", None) in users:
            return path
    return None


def _digest_of(path: Path) -> str:
    return digest(_source(path))


def _source(path: Path) -> str:
    return _without_jobs(path.read_text("utf-8-sig", errors="backslashreplace"))


@functools.lru_cache(512)  # Parsing is slow, and each entrant asks about the same files.
def _without_jobs(text: str) -> str:
    """Source `text` less the plain values that it passes to our jobs, which their folders check.

    So a script may be given another seed, another entrant or `resume=True`.
    """
    imported = " ".join(re.findall(r"from kalah_\w+ import (\([^)]*|.*)", text))
    jobs = [job for job in _JOBS if re.search(rf"\b{job}\b", imported)]
    jobs += [f"{package}.{job}" for package in _OURS if package in text for job in _JOBS]
    shorter = text
    with contextlib.suppress(SyntaxError, ValueError):
        for call in ast.walk(ast.parse(text if jobs else "")):
            if isinstance(call, ast.Call) and ast.unparse(call.func) in jobs:
                _, *code = (ast.get_source_segment(text, n) for n in ast.walk(call) if _is_code(n))
                shorter = shorter.replace(str(ast.get_source_segment(text, call)), f"job{code}")
    return shorter


def _is_code(node: ast.AST) -> bool:
    is_call = isinstance(node, ast.Call) and ast.unparse(node.func) != "range"
    return is_call or isinstance(node, ast.Lambda)

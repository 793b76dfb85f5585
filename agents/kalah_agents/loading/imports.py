"""Users' code: importing it by name, and sending it to workers."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cloudpickle

from kalah_agents.jobs.origin import script_name, users_modules


class UntrustedFileError(ValueError):
    """Opening a file would run code, and the user has not allowed that."""


class UnknownNameError(ValueError):
    """There is no such module, or no such name in it, as opposed to a module that fails."""


@contextmanager
def working_folder_first() -> Iterator[None]:
    """Let imports find the working folder's modules, as they would under `python script.py`."""
    folder = str(Path.cwd())
    sys.path.insert(0, folder)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(folder)
        if folder not in sys.path:
            sys.path.append(folder)  # For a module's later imports, without shadowing ours.


def is_import_name(text: str) -> bool:
    """Whether it has the form `my_module:name`."""
    module, _, attribute = text.rpartition(":")
    return attribute.isidentifier() and all(part.isidentifier() for part in module.split("."))


def import_named(text: str) -> Any:
    """What `my_module:name` names, from a module that is installed or in the working folder."""
    module_name, _, attribute = text.rpartition(":")
    module_name = module_name.removesuffix(".py")
    try:
        with working_folder_first():
            module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        absent = error.name if isinstance(error, ModuleNotFoundError) else None
        kind = UnknownNameError if f"{module_name}.".startswith(f"{absent}.") else ValueError
        raise kind(f"cannot import {module_name!r}: {type(error).__name__}: {error}") from error
    if not hasattr(module, attribute):
        offered = [name for name, value in vars(module).items() if callable(value)]
        raise UnknownNameError(f"{module_name} has no {attribute!r}; it has {', '.join(offered)}")
    return getattr(module, attribute)


def import_name(named: Any) -> str:
    """The `my_module:name` of a class. A script goes by its file's name."""
    script = script_name() if named.__module__ == "__main__" else None
    return f"{script or named.__module__}:{named.__name__}"


def dumps_by_value(content: object) -> bytes:
    """Modules in the working folder go by value, as workers may not be able to import them."""
    here = Path.cwd()
    local = [
        sys.modules[name]
        for name, path in users_modules().items()
        if (path.parent == here or path.is_relative_to(here / name.partition(".")[0]))
        and sys.modules[name].__name__ == name
    ]
    for module in local:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(content))
    finally:
        for module in local:
            cloudpickle.unregister_pickle_by_value(module)

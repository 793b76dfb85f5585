"""Users' code: importing it by name, and sending it to workers."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import cloudpickle


class UntrustedFileError(ValueError):
    """Opening a file would run code, and the user has not allowed that."""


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
        raise ValueError(
            f"cannot import {module_name!r}: {type(error).__name__}: {error}"
        ) from error
    if not hasattr(module, attribute):
        offered = [name for name, value in vars(module).items() if callable(value)]
        raise ValueError(f"{module_name} has no {attribute!r}; it has {', '.join(offered)}")
    return getattr(module, attribute)


def import_name(named: Any) -> str:
    """The `my_module:name` of a class. A script goes by its file's name."""
    module = named.__module__
    if module == "__main__" and (script := getattr(sys.modules[module], "__file__", None)):
        spec = sys.modules[module].__spec__
        module = spec.name if spec else Path(script).stem
    return f"{module}:{named.__name__}"


@cache  # Every job asks this of thousands of modules.
def _home_folders(name: str, file: str) -> set[Path]:
    """The folders that hold a module's file, or its top package."""
    package = name.partition(".")[0]
    above = Path(file).parents
    return {Path(file).parent, *(folder.parent for folder in above if folder.name == package)}


def dumps_by_value(content: object) -> bytes:
    """Modules in the working folder go by value, as workers may not be able to import them."""
    here = Path.cwd()
    local = [
        module
        for name, module in list(sys.modules.items())
        if not name.startswith(("kalah_env", "kalah_agents", "kalah_train", "kalah_cli", "__"))
        and isinstance(file := vars(module).get("__file__") if module else None, str)
        and here in _home_folders(name, file)
        and module.__name__ == name
    ]
    for module in local:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(content))
    finally:
        for module in local:
            cloudpickle.unregister_pickle_by_value(module)

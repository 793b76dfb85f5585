"""The one way a lower layer reaches a higher one: the package's `kalah_env.hooks` entry points."""

import functools
from importlib import metadata
from typing import Any


@functools.cache
def load_hook(name: str) -> Any:
    return metadata.distribution("kalah-env").entry_points[name].load()

"""Settings that an environment reads once, so that assigning to one would change nothing."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any, TypeVar

from kalah_env.rules import Rules

Kind = TypeVar("Kind", bound=type)

OF_THE_GAME = ("rules", "pits", "seeds", "capture", "reward", "illegal_move", "opening_sowings")


def unchangeable(name: str) -> AttributeError:
    """The error for an attempt to change the setting `name`."""
    given = "pits=..., seeds=... and capture=..." if name == "rules" else f"{name}=..."
    return AttributeError(
        f"{name} cannot be changed once the environment is made; make a new one with {given}"
    )


class FixedSetting:
    """Keeps the first value that it is given. It has no `__get__`, so reading costs no call."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __set__(self, env: object, value: Any) -> None:
        if vars(env).setdefault(self._name, value) != value:
            raise unchangeable(self._name)


def keep_settings(env: object, rules: Rules, **others: Any) -> None:
    """Show the rules and the other fixed settings as attributes, where wrappers look for them."""
    vars(env).update(asdict(rules), rules=rules, **others)


def fixed_settings(*names: str) -> Callable[[Kind], Kind]:
    """Make a class refuse a new value for any of these attributes."""

    def fix(kind: Kind) -> Kind:
        for name in names:
            setattr(kind, name, FixedSetting(name))
        return kind

    return fix

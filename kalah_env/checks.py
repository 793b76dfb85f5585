"""Argument checks whose errors name the cause and the valid choices."""

import difflib
import math
import numbers
import reprlib
from collections.abc import Collection, Iterable

MAX_SEED = 2**63 - 1


class IllegalMoveError(ValueError):
    """A move that the position does not allow."""


def whole_number(name: str, value: object, lowest: int, highest: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {reprlib.repr(value)}")
    if not lowest <= int(value) <= highest:
        raise ValueError(f"{name} must be from {lowest:,} to {highest:,}, not {value}")
    return int(value)


def positive_number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {reprlib.repr(value)}")
    if not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number above 0, not {value}")
    return float(value)


def optional_seed(seed: object) -> int | None:
    return None if seed is None else whole_number("seed", seed, 0, MAX_SEED)


def suggestion(word: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(word[:100].lower(), list(choices), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    """The choice that `value` names, in any letter case."""
    if isinstance(value, str) and value.strip().lower() in choices:
        return value.strip().lower()
    raise ValueError(
        f"unknown {name} {reprlib.repr(value)}; choose from {', '.join(choices)}."
        + suggestion(str(value), choices)
    )

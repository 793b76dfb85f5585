"""Argument checks whose errors name the cause and the valid choices."""

import contextlib
import difflib
import math
import numbers
import reprlib
from collections.abc import Collection, Iterable, Iterator

MAX_SEED = 2**63 - 1


class IllegalMoveError(ValueError):
    """A move that the position does not allow."""


def whole_number(name: str, value: object, lowest: int, highest: int) -> int:
    """`value` as an int from `lowest` to `highest`, both included. Errors call it `name`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {reprlib.repr(value)}")
    if not lowest <= int(value) <= highest:
        raise ValueError(f"{name} must be from {lowest:,} to {highest:,}, not {value}")
    return int(value)


def positive_number(name: str, value: object) -> float:
    """`value` as a finite float above 0. Errors call it `name`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {reprlib.repr(value)}")
    if not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number above 0, not {value}")
    return float(value)


def optional_number(name: str, value: object, lowest: int, highest: int) -> int | None:
    """A `whole_number`, or None."""
    return None if value is None else whole_number(name, value, lowest, highest)


def optional_seed(seed: object) -> int | None:
    """A random seed from 0 to `MAX_SEED`, or None."""
    return optional_number("seed", seed, 0, MAX_SEED)


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence, to follow another, that offers the choice closest to `word`; or nothing."""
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


@contextlib.contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Around imports: if a library is missing, say how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is not installed; in your clone of kalah-env, run: "
            f"pip install '.[{extra}]'",
            name=error.name,
        ) from None

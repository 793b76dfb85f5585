"""Estimates with 95% intervals."""

import math
from typing import Any, NamedTuple

from numpy.typing import NDArray

_Z = 1.959964


class Estimate(NamedTuple):
    """A measured value and its 95% interval."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"


def _wilson(share: float, trials: float) -> Estimate:
    centre = (share + _Z**2 / (2 * trials)) / (1 + _Z**2 / trials)
    reach = _Z * math.sqrt(share * (1 - share) * trials + _Z**2 / 4) / (trials + _Z**2)
    return Estimate(share, min(share, max(centre - reach, 0)), max(share, min(centre + reach, 1)))


def rate(hits: NDArray[Any]) -> Estimate | None:
    return _wilson(float(hits.mean()), hits.size) if hits.size else None


def positive_mean(samples: NDArray[Any]) -> Estimate | None:
    if samples.size < 2:
        return None
    mean, reach = float(samples.mean()), _Z * float(samples.std(ddof=1)) / math.sqrt(samples.size)
    return Estimate(mean, max(mean - reach, 0.0), mean + reach)


def paired_score(pair_scores: NDArray[Any]) -> Estimate:
    """Wilson's interval, at the number of coin flips that would vary as much as these pairs do.

    One imagined pair at the far extreme keeps a run of equal results from looking certain.
    """
    score, pairs = float(pair_scores.mean()), pair_scores.size
    variance = (float(pair_scores.var()) * pairs + max(score, 1 - score) ** 2) / (pairs + 1)
    return _wilson(score, pairs * max(1.0, score * (1 - score) / variance))

"""Bradley-Terry ratings on the Elo scale, with bootstrap intervals."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

from kalah_agents.evaluation.statistics import Estimate

ELO_PER_LOGIT = 400 / math.log(10)
_RESAMPLES = 1000
_PRIOR_GAMES = 1.0

Array = NDArray[Any]
PairScores = Mapping[tuple[int, int], Array]
"""For each pairing, the first entrant's mean score on each of the shared openings."""


def fit_ratings(entrants: int, scores: PairScores, anchor: int, seed: int) -> list[Estimate | None]:
    """Ratings with the anchor at 0; None for an entrant that no games connect to the anchor.

    All pairings play the same openings, so the bootstrap resamples openings, not games.
    """
    met = np.zeros((entrants, entrants), np.bool_)
    for first, second in scores:
        met[first, second] = met[second, first] = True
    groups = connected_components(met)[1]
    rated = groups == groups[anchor]
    if rated.sum() < 2:
        return [Estimate(0.0, 0.0, 0.0) if each else None for each in rated]

    firsts, seconds = np.array(sorted(scores)).T
    by_opening = np.array([scores[pairing] for pairing in sorted(scores)], np.float32).T
    by_opening = by_opening[np.lexsort(by_opening.T)]  # So that the order of games cannot matter.
    openings = len(by_opening)
    # One drawn game, shared among an entrant's pairings, keeps a winless entrant finite.
    prior = _PRIOR_GAMES / (rated.sum() - 1)
    games = met * (2 * openings + prior)
    free = rated & (np.arange(entrants) != anchor)

    def fit(weights: Array, start: Array) -> Array:
        points = np.zeros((entrants, entrants))
        points[firsts, seconds] = 2 * weights.astype(np.float32) @ by_opening + prior / 2
        points[seconds, firsts] = games[firsts, seconds] - points[firsts, seconds]
        return _most_likely(points, games, free, start)

    best = fit(np.ones(openings), np.zeros(entrants))
    rng = np.random.default_rng(seed)
    resampled = [
        fit(np.bincount(rng.integers(openings, size=openings), minlength=openings), best)
        for _ in range(_RESAMPLES)
    ]
    low, high = np.percentile(resampled, (2.5, 97.5), axis=0)
    table = ELO_PER_LOGIT * np.stack([best, np.minimum(low, best), np.maximum(high, best)], axis=1)
    return [
        Estimate(*row) if each else None for row, each in zip(table.tolist(), rated, strict=True)
    ]


def _most_likely(points: Array, games: Array, free: Array, start: Array) -> Array:
    """Newton's method. It takes fractional points, which libraries of win counts do not."""
    strengths = start.copy()
    for _ in range(200):
        expected = expit(strengths[:, None] - strengths)
        gradient = (points - games * expected).sum(axis=1)
        curvature = games * expected * (1 - expected)
        hessian = np.diag(curvature.sum(axis=1)) - curvature
        step = np.linalg.solve(hessian[free][:, free], gradient[free])
        longest = np.abs(step).max()
        strengths[free] += step / max(1.0, longest)
        if longest < 1e-6:
            break
    return strengths

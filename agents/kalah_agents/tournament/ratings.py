"""Bradley-Terry ratings on the Elo scale, their intervals, and the cycles that they hide."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components, shortest_path
from scipy.special import expit, ndtri

from kalah_agents.statistics import Estimate, pieces_of_evidence

ELO_PER_LOGIT = 400 / math.log(10)
_RESAMPLES = 1000
_PRIOR_GAMES = 1.0  # One drawn game, shared among an entrant's pairings, keeps it finite.
_RESAMPLED_PRIOR = 0.01  # In the intervals it must not pass for evidence.
_CELLS_AT_ONCE = 1 << 20

Array = NDArray[Any]
PairScores = Mapping[tuple[int, int], Array]
"""For each pairing, the first entrant's mean score on each shared opening, shape (openings,)."""


def fit_ratings(
    entrants: int, scores: PairScores, anchor: int, seed: int, units: Array | None = None
) -> list[Estimate | None]:
    """Each entrant's rating with `anchor` at 0; None if no games connect it to the anchor.

    All pairings play the same openings, so the interval comes from random weights on the pieces
    of evidence in `units` (Rubin's Bayesian bootstrap). As in a match, one more opening is
    imagined, which a random order of the entrants decides. Between two agents that is the mid-p
    interval of a share, which stays wide when results are few or one-sided.
    """
    met = np.zeros((entrants, entrants), np.bool_)
    for first, second in scores:
        met[first, second] = met[second, first] = True
    groups = connected_components(met)[1]
    rated = groups == groups[anchor]
    if rated.sum() < 2:
        return [None] * entrants

    firsts, seconds = np.array(sorted(scores)).T
    units = np.arange(len(next(iter(scores.values())))) if units is None else units
    sizes = np.bincount(units)
    by_unit = np.array([np.bincount(units, scores[pairing]) / sizes for pairing in sorted(scores)])
    order = np.lexsort([sizes, *by_unit])  # So that the order of games cannot matter.
    by_unit, sizes = by_unit.T[order], sizes[order]
    free = rated & (np.arange(entrants) != anchor)

    def fit(won: Array, played: Array, prior_games: float, start: Array) -> Array:
        prior = prior_games / (rated.sum() - 1)
        points = np.zeros((len(won), entrants, entrants))
        points[:, firsts, seconds] = won + prior / 2
        points[:, seconds, firsts] = played - won + prior / 2
        return _most_likely(points, free, start)

    (best,) = fit(2 * sizes[None] @ by_unit, 2 * sizes.sum(), _PRIOR_GAMES, np.zeros(entrants))
    rng, resampled = np.random.default_rng(seed), []
    shapes = sizes * pieces_of_evidence(sizes) / sizes.sum()
    at_once = max(1, _CELLS_AT_ONCE // max(entrants**2, sizes.size))
    for done in range(0, _RESAMPLES, at_once):
        count = min(at_once, _RESAMPLES - done)
        weights = 2 * rng.standard_gamma(shapes, (count, sizes.size))
        imagined, luck = 2 * rng.standard_exponential((count, 1)), rng.random((count, rated.sum()))
        luck = luck[:, rated.cumsum() - 1]  # So that unrated entrants change nothing.
        won = weights @ by_unit + imagined * (luck[:, firsts] > luck[:, seconds])
        played = weights.sum(axis=1, keepdims=True) + imagined
        resampled.append(fit(won, played, _RESAMPLED_PRIOR, best))
    low, median, high = np.percentile(np.concatenate(resampled), (2.5, 50, 97.5), axis=0)
    # The imagined opening draws all ratings together, which must not pull in an outer end.
    pull = np.where(np.abs(median) < np.abs(best), (best - median) / 2, 0)
    low, high = low + np.minimum(pull, 0), high + np.maximum(pull, 0)
    table = ELO_PER_LOGIT * np.stack([best, np.minimum(low, best), np.maximum(high, best)], axis=1)
    rows = table.round(6).tolist()  # The last digits depend on the linear algebra library.
    return [Estimate(*row) if each else None for row, each in zip(rows, rated, strict=True)]


def with_open_ends(
    ratings: list[Estimate | None], scores: PairScores, anchor: int
) -> list[Estimate | None]:
    """`ratings`, with infinity for each end of an interval that the games leave open.

    An entrant has an upper bound only if a chain of points taken leads to it from the `anchor`.
    """
    took_points = np.zeros((len(ratings), len(ratings)))
    for (first, second), score in scores.items():
        took_points[first, second], took_points[second, first] = score.any(), (score < 1).any()
    above, below = (
        np.isinf(shortest_path(g, "D", indices=anchor)) for g in (took_points, took_points.T)
    )
    return [
        r and Estimate(r.value, -math.inf if no_low else r.low, math.inf if no_high else r.high)
        for r, no_low, no_high in zip(ratings, below, above, strict=True)
    ]


def _most_likely(points: Array, free: Array, start: Array) -> Array:
    """Newton's method on tables of `points`, shape (tables, entrants, entrants), all at once.

    It takes fractional points, which libraries of win counts do not.
    """
    games = points + points.transpose(0, 2, 1)
    strengths, unsettled = np.tile(start, (len(points), 1)), np.arange(len(points))
    diagonal = np.eye(len(start))
    for _ in range(200):
        current, played = strengths[unsettled], games[unsettled]
        expected = expit(current[:, :, None] - current[:, None])
        gradient = (points[unsettled] - played * expected).sum(axis=2)
        curvature = played * expected * (1 - expected)
        hessian = diagonal * (curvature.sum(axis=2, keepdims=True) + 1e-12) - curvature
        steps = np.linalg.solve(hessian[:, free][:, :, free], gradient[:, free, None])[..., 0]
        longest = np.abs(steps).max(axis=1, keepdims=True)
        strengths[np.ix_(unsettled, free)] += steps / np.maximum(1.0, longest)
        if not (unsettled := unsettled[longest[:, 0] > 1e-4]).size:
            break
    return strengths


def sure_cycles(scores: Mapping[tuple[str, str], Estimate]) -> list[tuple[str, ...]]:
    """A shortest cycle of sure wins from each group of agents that has any.

    The 95% intervals are widened for the number of pairings (Bonferroni), so that chance alone
    names a cycle in at most one tournament in twenty.
    """
    if not scores:
        return []
    names = sorted({name for name, _ in scores})
    widening = ndtri(0.05 / len(scores)) / ndtri(0.025)
    beats = np.zeros((len(names), len(names)))
    for (agent, opponent), (value, low, _) in scores.items():
        beats[names.index(agent), names.index(opponent)] = value - widening * (value - low) > 0.5
    groups = connected_components(beats, connection="strong")[1]
    distances, before = shortest_path(beats, "D", return_predecessors=True)
    cycles = []
    for group in np.flatnonzero(np.bincount(groups) > 1):
        closes = (beats.T > 0) & (groups == group)
        first, last = np.unravel_index(np.where(closes, distances, np.inf).argmin(), beats.shape)
        path = [last]
        while path[-1] != first:
            path.append(before[first, path[-1]])
        cycles.append(tuple(names[index] for index in reversed(path)))
    return cycles

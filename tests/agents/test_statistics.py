"""Intervals, held against simulations whose truth is known."""

import math

import numpy as np
import pytest
from scipy import special, stats

from kalah_agents.statistics import (
    evidence_units,
    interquartile_mean,
    paired_difference,
    paired_score,
    positive_mean,
    probability_of_improvement,
    stratified_estimate,
)

PAIR_SCORES = [0, 0.5, 1]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def coverage(estimates, truth):
    return np.mean([low <= truth <= high for _, low, high in estimates])


@pytest.mark.parametrize("distinct", [2, 6, 35, 250])
def test_deterministic_agents_that_repeat_their_openings(rng, distinct):
    def match():
        openings = rng.integers(distinct, size=500)
        scores = rng.choice(PAIR_SCORES, distinct, p=[0.2, 0.3, 0.5])[openings]
        return paired_score(scores, evidence_units(openings.tolist(), []))

    assert coverage([match() for _ in range(500)], 0.65) >= 0.92


def test_a_default_match_with_its_few_repeats_is_not_too_cautious(rng):
    # 1,000 equally likely openings give about 390 distinct ones in 500, as four sowings do.
    scores = rng.choice(PAIR_SCORES, 1000, p=[0.2, 0.3, 0.5])
    draws = rng.integers(1000, size=(3000, 500))
    matches = [paired_score(scores[d], np.unique(d, return_inverse=True)[1]) for d in draws]
    assert 0.92 <= coverage(matches, scores.mean()) <= 0.98


def test_repeats_do_not_narrow_the_interval(rng):
    scores = rng.choice(PAIR_SCORES, 40)
    repeated = paired_score(np.tile(scores, 25), np.tile(np.arange(40), 25))
    assert repeated == pytest.approx(paired_score(scores))


@pytest.mark.parametrize("pairs", [1, 10])
@pytest.mark.parametrize("games_go_together", [False, True])
def test_two_games_and_one_sided_results_at_every_strength(pairs, games_go_together):
    """Exact: every result is weighed by its chance."""
    splits = [(won, split) for won in range(pairs + 1) for split in range(pairs + 1 - won)]
    counts = np.array([(pairs - won - split, split, won) for won, split in splits])
    _, low, high = np.array([paired_score(np.repeat(PAIR_SCORES, row)) for row in counts]).T
    for p in np.linspace(0.005, 0.995, 100):
        chances = [1 - p, 0, p] if games_go_together else stats.binom.pmf([0, 1, 2], 2, p)
        assert stats.multinomial.pmf(counts, pairs, chances)[(low <= p) & (p <= high)].sum() >= 0.92


@pytest.mark.parametrize("runs", [2, 3, 4, 5, 8, 20])
def test_sweeps_of_few_runs(rng, runs):
    samples = rng.normal(0.2, 0.02, (2000, runs))
    assert 0.92 <= coverage(map(interquartile_mean, samples), 0.2) <= 0.98


def test_the_interquartile_mean_ignores_outliers_and_one_run_bounds_nothing():
    values = [9.0, 0.2, 0.3, -5.0, 0.7, 0.4, 0.1, 0.8]
    assert interquartile_mean(values).value == pytest.approx(stats.trim_mean(values, 0.25))
    assert interquartile_mean(values).value == pytest.approx(0.4)
    assert interquartile_mean([2.5], 0) == (2.5, 0, math.inf)
    assert interquartile_mean([0.5] * 3, 0, 1) == (0.5, 0, 1)
    assert interquartile_mean([2.5], 0).to_dict() == {"value": 2.5, "low": 0, "high": None}


@pytest.mark.parametrize(("runs", "most"), [(3, 1), (5, 1), (20, 0.98)])
def test_the_probability_of_improvement(rng, runs, most):
    pairs = zip(rng.normal(1, 1, (500, runs)), rng.normal(0, 1, (500, runs)), strict=True)
    estimates = [probability_of_improvement(*pair) for pair in pairs]
    assert 0.92 <= coverage(estimates, stats.norm.cdf(2**-0.5)) <= most
    assert probability_of_improvement([1, 2], [2, 3], lower_is_better=True).value == 0.875


@pytest.mark.parametrize(("positions", "most"), [(20, 1), (2000, 0.98)])
def test_paired_differences(rng, positions, most):
    hardness = rng.random((1000, positions))
    first, second = hardness < 0.15, (hardness < 0.1) | (hardness > 0.98)
    assert 0.92 <= coverage(map(paired_difference, first, second), 0.03) <= most


def test_equal_samples_are_not_certain():
    assert positive_mean(np.zeros(20, int)).high > 0
    assert paired_difference([True] * 20, [True] * 20).high > 0.1


SPREADS = {
    "equal": lambda rng, size: np.zeros(size),
    "normal": lambda rng, size: rng.normal(0, 0.15, size),
    "skewed": lambda rng, size: rng.exponential(0.4, size),
    "some fail": lambda rng, size: rng.normal(0, 0.1, size) + (rng.random(size) < 0.1),
}


def blunders_and_truth(rng, spread, runs):
    """A way to draw runs that share hard positions, and the interquartile mean of all runs."""

    def chances(weakness, hardness):
        return special.expit(weakness[:, None] + 2 * hardness - 3)

    def draw():
        shares = chances(SPREADS[spread](rng, runs), rng.normal(size=400))
        return rng.random(shares.shape) < shares

    hardness = stats.norm.ppf(np.arange(0.5, 200) / 200)
    rates = chances(SPREADS[spread](rng, 5000), hardness).mean(axis=1)
    return draw, stats.trim_mean(rates, 0.25)


@pytest.mark.parametrize("runs", [3, 5, 10])
@pytest.mark.parametrize("spread", SPREADS)
def test_intervals_over_runs_and_positions_cover_the_truth(rng, spread, runs):
    draw, truth = blunders_and_truth(rng, spread, runs)
    assert 0.92 <= coverage([stratified_estimate([draw()]) for _ in range(1500)], truth) <= 0.98


@pytest.mark.parametrize("runs", [3, 5, 10])
def test_a_score_across_unlike_tasks_covers_the_truth(rng, runs):
    draws, truths = zip(*(blunders_and_truth(rng, spread, runs) for spread in SPREADS), strict=True)
    scores = [stratified_estimate([draw() for draw in draws]) for _ in range(600)]
    assert 0.92 <= coverage(scores, np.mean(truths)) <= 0.98


def test_one_run_bounds_nothing_and_equal_runs_leave_the_positions_share():
    blunders = np.arange(1900) < 275
    assert stratified_estimate([blunders[None]], 0, 1)[1:] == (0, 1)
    value, low, high = stratified_estimate([np.tile(blunders, (3, 1))])
    assert (value - low, high - value) == pytest.approx((0.016, 0.016), abs=0.001)

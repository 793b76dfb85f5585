"""Estimates with 95% intervals that count only the independent evidence there is."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv, stdtrit

_Z = 1.959964
_TAIL = 0.025
_FEW = 5  # With fewer hits or misses than this, the normal approximation covers too seldom.
_EXACT_PAIRS = 2500  # With more pairs of runs, the exact test is slow and adds nothing.
_RESAMPLES = 1000
_UNEVENNESS = 1.15  # Counting this much more than Kish's effective sample size still covers 93%.


class Estimate(NamedTuple):
    """A measured value and its 95% interval. An end that the evidence leaves open is infinite.

    >>> f"{Estimate(645.2, 170.4, math.inf):+.0f}"
    '+645 [+170, +inf]'
    """

    value: float
    """What was measured."""
    low: float
    """The interval's lower end."""
    high: float
    """The interval's upper end."""

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"

    def to_dict(self) -> dict[str, float | None]:
        """The three numbers for JSON, where an open end is None."""
        return {name: x if math.isfinite(x) else None for name, x in self._asdict().items()}


def shown(estimate: Estimate | None, spec: str) -> str:
    """`estimate` with its numbers in the format `spec`, or a dash if there is none."""
    return "-" if estimate is None else format(estimate, spec)


def columns(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    """`estimate` as the three columns `name`, `name_low` and `name_high` of a CSV or JSON row."""
    numbers = estimate.to_dict().values() if estimate else [None] * 3
    return dict(zip((name, f"{name}_low", f"{name}_high"), numbers, strict=True))


def rate(hits: NDArray[Any]) -> Estimate | None:
    """The share of `hits`, shape (n,), that are true; None if there are none to count."""
    return _share(float(hits.mean()), hits.size) if hits.size else None


def positive_mean(samples: NDArray[Any]) -> Estimate | None:
    """The mean of whole numbers from 0 up, shape (n,); None with fewer than two."""
    if samples.size < 2:
        return None
    mean, low, high = _mean(samples, imagined=[max(1, samples.max())])
    return Estimate(mean, max(low, 0.0), high)


def paired_difference(first: ArrayLike, second: ArrayLike) -> Estimate | None:
    """The mean of `first - second`: whole numbers or bools, shape (n,), from the same n cases.

    What the cases have in common cancels, so this is far sharper than two separate intervals.
    None with fewer than two cases.

    >>> f"{paired_difference([1] * 30 + [0] * 70, [1] * 20 + [0] * 80):.2f}"
    '0.10 [0.03, 0.17]'
    """
    differences = np.asarray(first, float) - np.asarray(second, float)
    if differences.size < 2:
        return None
    largest = max(1.0, np.abs(differences).max())
    mean, low, high = _mean(differences, imagined=[-largest, largest])
    are_bools = np.asarray(first).dtype == np.asarray(second).dtype == np.bool_
    return (
        Estimate(mean, max(low, -1.0), min(high, 1.0)) if are_bools else Estimate(mean, low, high)
    )


def evidence_units(openings: Iterable[Hashable], games: Iterable[Hashable]) -> NDArray[np.int64]:
    """For each of n pairs of games, shape (n,), the number of the piece of evidence it is part of.

    Pairs from the same one of `openings` are one piece. If all start alike, the question is about
    that start alone, and each distinct value of `games` is a piece.
    """
    keys = list(openings)
    numbers: dict[Hashable, int] = {}
    keys = keys if len(set(keys)) > 1 else list(games)
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def pieces_of_evidence(sizes: NDArray[Any]) -> float:
    """How many pieces count, of those with these `sizes`: all, unless a few outweigh the rest."""
    return float(min(sizes.size, _UNEVENNESS * sizes.sum() ** 2 / (sizes**2).sum()))


def paired_score(pair_scores: NDArray[Any], units: NDArray[Any] | None = None) -> Estimate:
    """The mean of `pair_scores`, shape (n,), each from 0 to 1.

    The interval is that of a share, at the number of coin flips that would vary as much as the
    pieces of evidence do. One imagined piece at the far extreme keeps a run of equal results from
    looking certain.

    Args:
        pair_scores: The mean score of the two games from each opening.
        units: From `evidence_units`; by default every pair is a piece of its own.

    >>> f"{paired_score(np.ones(10)):.2f}"
    '1.00 [0.69, 1.00]'
    """
    units = np.arange(pair_scores.size) if units is None else units
    sizes = np.bincount(units)
    score, pieces = float(pair_scores.mean()), pieces_of_evidence(sizes)
    spread = np.average((np.bincount(units, pair_scores) / sizes - score) ** 2, weights=sizes)
    variance = (float(spread) * pieces + max(score, 1 - score) ** 2) / (pieces + 1)
    return _share(score, pieces * max(1.0, score * (1 - score) / variance))


def interquartile_mean(
    values: Sequence[float] | NDArray[Any], lowest: float = -math.inf, highest: float = math.inf
) -> Estimate:
    """The mean of the middle half of runs' results, which one failed run cannot move far.

    The interval is Student's for a trimmed mean (Tukey and McLaughlin, 1963), which unlike a
    bootstrap holds for three runs. Runs that show no spread, as one alone, bound nothing.

    Args:
        values: A result of each independent run.
        lowest: The least that the measure can be; the interval stops there.
        highest: The most that it can be.

    >>> interquartile_mean([0.1, 0.5, 0.6, 0.7, 0.8]).value
    0.6
    >>> interquartile_mean([0.3], 0, 1)
    Estimate(value=0.3, low=0.0, high=1.0)
    """
    if not len(values):
        raise ValueError("an interquartile mean needs at least one run")
    ordered = np.sort(np.asarray(values, float))
    middle = ordered[ordered.size // 4 : ordered.size - ordered.size // 4]
    mean, reach = float(middle.mean()), math.inf
    if ordered[0] < ordered[-1]:
        winsorized = ordered.clip(middle[0], middle[-1]) if middle[0] < middle[-1] else ordered
        variance = winsorized.var() * ordered.size / (middle.size * (middle.size - 1))
        reach = float(stdtrit(middle.size - 1, 1 - _TAIL)) * math.sqrt(variance)
    return Estimate(mean, float(max(mean - reach, lowest)), float(min(mean + reach, highest)))


def stratified_estimate(
    tasks: Sequence[NDArray[Any]], lowest: float = -math.inf, highest: float = math.inf
) -> Estimate:
    """The mean over `tasks` of their runs' interquartile mean, for other runs and positions too.

    Runs are resampled within each task, as in rliable (Agarwal et al., 2021). Percentiles of that
    bootstrap are too narrow for a few runs, so its variance gets Student's factor instead. The
    positions are many, so the variance that resampling them adds is computed directly.

    Args:
        tasks: For each, shape (runs, positions): each run's result in the same positions. For a
            figure that rests on no sample, give one column.
        lowest: The least that the measure can be; the interval stops there.
        highest: The most that it can be.

    >>> blunders = np.array([np.arange(1000) < count for count in (144, 145, 146)])
    >>> f"{stratified_estimate([blunders]):.1%}"
    '14.5% [12.3%, 16.7%]'
    """
    rng, value = np.random.default_rng(0), 0.0
    of_runs, of_positions, noise = np.zeros((3, len(tasks)))
    sizes = np.array([len(results) for results in tasks])
    for task, results in enumerate(tasks):
        runs, positions = results.shape
        means = results.mean(axis=1)
        value += float(_middle_mean(means)) / len(tasks)
        if runs > 3:
            of_runs[task] = _middle_mean(rng.choice(means, (_RESAMPLES, runs))).var()
        elif runs > 1:
            of_runs[task] = means.var(ddof=1) / runs
        if runs > 1 and positions > 1:
            of_positions[task] = results.mean(axis=0).var(ddof=1) / positions
            # Runs err in different positions, and both variances above include that.
            noise[task] = (results - means[:, None]).var(axis=0, ddof=1).mean() / results.size
    reach = math.inf
    if sizes.min() > 1 and (of_runs + of_positions).any():
        variance = _Z**2 * of_positions.sum()
        if of_runs.any():
            freedom = of_runs.sum() ** 2 / (of_runs**2 / (sizes - 1)).sum()  # Satterthwaite's.
            variance += stdtrit(freedom, 1 - _TAIL) ** 2 * (of_runs - noise).clip(0).sum()
        reach = math.sqrt(variance) / len(tasks)
    return Estimate(*np.clip([value, value - reach, value + reach], lowest, highest).tolist())


def probability_of_improvement(
    first: Sequence[float], second: Sequence[float], *, lower_is_better: bool = False
) -> Estimate:
    """The chance that a run like those of `first` beats one like those of `second`.

    A tie counts a half. The interval is Newcombe's (2006, method 5) for the Mann-Whitney share.

    >>> f"{probability_of_improvement([5, 6, 7, 8, 9], [0, 1, 2, 3, 4]):.2f}"
    '1.00 [0.64, 1.00]'
    """
    if not (len(first) and len(second)):
        raise ValueError("a comparison needs at least one run on each side")
    leads = np.sign(np.subtract.outer(first, second)) * (-1 if lower_is_better else 1)
    share, truths = float(leads.mean() + 1) / 2, np.linspace(0, 1, 10_001)
    dependence = (sum(leads.shape) / 2 - 1) * ((1 - truths) / (2 - truths) + truths / (1 + truths))
    variances = truths * (1 - truths) * (1 + dependence) / leads.size
    plausible = np.append(truths[(truths - share) ** 2 <= _Z**2 * variances], share)
    return Estimate(share, float(plausible.min()), float(plausible.max()))


def surely_differ(first: Sequence[float], second: Sequence[float]) -> bool:
    """Whether two sets of runs differ by more than luck gives equal recipes 5% of the time.

    This is the Mann-Whitney test. Three runs that all beat three others are not enough.

    >>> surely_differ([4, 5, 6], [1, 2, 3]), surely_differ([5, 6, 7, 8], [1, 2, 3, 4])
    (False, True)
    """
    from scipy.stats import mannwhitneyu  # It takes a second to import.

    method = "exact" if len(first) * len(second) <= _EXACT_PAIRS else "asymptotic"
    return bool(mannwhitneyu(first, second, method=method).pvalue <= 2 * _TAIL)


def _middle_mean(values: NDArray[Any]) -> Any:
    """The interquartile mean along the last axis."""
    count = values.shape[-1]
    return np.sort(values)[..., count // 4 : count - count // 4].mean(axis=-1)


def _share(share: float, trials: float) -> Estimate:
    """Wilson's interval, or Clopper and Pearson's exact one where hits or misses are few."""
    hits, misses = share * trials, (1 - share) * trials
    if min(hits, misses) < _FEW:
        low = betaincinv(hits, misses + 1, _TAIL) if hits else 0.0
        high = betaincinv(hits + 1, misses, 1 - _TAIL) if misses else 1.0
        return Estimate(share, float(low), float(high))
    centre = (hits + _Z**2 / 2) / (trials + _Z**2)
    reach = _Z * math.sqrt(hits * misses / trials + _Z**2 / 4) / (trials + _Z**2)
    return Estimate(share, centre - reach, centre + reach)


def _mean(samples: NDArray[Any], imagined: list[float]) -> Estimate:
    """Student's interval. The `imagined` samples widen it, so that equal ones are not certain."""
    mean, spread = float(samples.mean()), float(np.append(samples, imagined).std(ddof=1))
    reach = float(stdtrit(samples.size - 1, 1 - _TAIL)) * spread / math.sqrt(samples.size)
    return Estimate(mean, mean - reach, mean + reach)

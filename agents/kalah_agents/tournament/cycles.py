"""Rock, paper and scissors among agents, which no ranking can show."""

from collections.abc import Mapping

import numpy as np
from scipy.sparse.csgraph import connected_components, shortest_path
from scipy.special import ndtri

from kalah_agents.statistics import Estimate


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

"""Telling when an agent knows the test positions better than it knows the game."""

import math
from typing import Any

from numpy.typing import NDArray

from kalah_agents.grading.grades import Answers

# Chance alone gets this far about once in 30,000 tries, and a paper grades hundreds of runs.
_STANDARD_ERRORS = 4.0
_MEASURES = {"blunder_rate": ("blunder rate", ".1%"), "regret": ("regret", ".2f")}


def leak_warning(test: Answers, validation: Answers) -> str | None:
    """A sentence if the `test` grades beat those on `validation` by more than chance allows.

    Both splits are drawn alike, so an agent that has seen neither does equally well on each. One
    that was fitted to both goes unnoticed.
    """
    for measure, (words, spec) in _MEASURES.items():
        ours, others = test.samples()[measure], validation.samples()[measure]
        if _lead(ours, others) > _STANDARD_ERRORS:
            return (
                f"its {words} is {ours.mean():{spec}} on the test positions and "
                f"{others.mean():{spec}} on validation, a gap that chance does not explain. "
                "It has probably learnt from the test positions"
            )
    return None


def _lead(lower: NDArray[Any], higher: NDArray[Any]) -> float:
    """The gap between two means, in standard errors of a random split of all the samples."""
    if not (lower.size and higher.size):
        return 0.0
    gap, count = float(higher.mean() - lower.mean()), lower.size + higher.size
    within = (lower.size * lower.var() + higher.size * higher.var()) / count
    variance = within + gap**2 * lower.size * higher.size / count**2
    return gap / math.sqrt(variance * (1 / lower.size + 1 / higher.size)) if gap else 0.0

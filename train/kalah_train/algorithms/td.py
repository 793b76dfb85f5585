"""TD(lambda) self-play for an n-tuple network (Sutton, 1988; Lucas, 2008)."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kalah_agents import TableAgent, Weights
from kalah_env import Positions, Rules
from kalah_train import TableLearner, TDConfig, Trainer

_GAMES_PER_BATCH = 128
_BATCHES_PER_ITERATION = 4
_TABLE_SIZE = 1 << 15
# The caps of randomly drawn pits, and whose row total joins them (None for neither).
_DRAWN = (((13, 13, 1, 1, 1), 0), ((13, 13, 1, 1, 1), 1), ((13, 5, 3, 3, 1, 1, 1, 1), None))
_DRAWN_TOTAL_CAP = 15


class TDTrainer(Trainer):
    """Learns look-up tables from the rules alone.

    Args:
        config: Its settings. With a budget in steps, the result does not depend on `threads`.

    >>> trainer = TDTrainer(TDConfig(pits=3, seeds=2, groups=16))
    >>> steps, figures = trainer.iterate(0.0)
    >>> steps > 0, list(figures)
    (True, ['value_error'])
    """

    Config, name, revision = TDConfig, "td", 2
    useful_threads, auto_device = 4, "cpu"

    def __init__(self, config: TDConfig) -> None:
        super().__init__(config)
        caps = choose_groups(config.rules, config.groups)
        self.learner = TableLearner(config.rules, caps, config.threads or 1)

    def iterate(self, fraction: float) -> tuple[int, dict[str, float]]:
        """Play and learn from a few batches of games, `fraction` into the budget.

        Returns the moves learnt from, and the root mean square of their errors in seeds.
        """
        config, steps, squared_error = self.config, 0, 0.0
        rate, sowings = config.learning_rate * (1 - fraction), (0, config.opening_sowings)
        settings = rate, config.exploration, config.noise, config.trace
        for _ in range(_BATCHES_PER_ITERATION):
            starts = Positions.openings(_GAMES_PER_BATCH, config.rules, sowings, self.rng)
            updates, error = self.learner.learn(starts, self.rng, *settings)
            steps, squared_error = steps + updates, squared_error + error
        return steps, {"value_error": (squared_error / max(steps, 1)) ** 0.5}

    def policy(self) -> TableAgent:
        """The tables as they are now, looking one move ahead."""
        return TableAgent(self.learner.network)

    def weights(self) -> Weights:
        """A copy of the tables."""
        return self.learner.network.weights()

    def state_dict(self) -> dict[str, Any]:
        """The learner's."""
        return self.learner.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Continue from what `state_dict` gave."""
        self.learner.load_state_dict(state)


def choose_groups(rules: Rules, count: int) -> NDArray[np.uint8]:
    """The caps of `count` groups, shape (count, 2 * pits + 2), as `NTupleNetwork` takes them.

    They depend on the rules alone, not on a run's seed.
    """
    caps = np.zeros((count, 2 * rules.pits + 2), np.uint8)
    for row, group in zip(caps, _groups(rules.pits), strict=False):
        group = {cell: min(cap, rules.total_seeds) for cell, cap in group.items()}
        while math.prod(cap + 1 for cap in group.values()) > _TABLE_SIZE:
            group[max(group, key=group.__getitem__)] -= 1
        row[list(group)] = list(group.values())
    return caps


def _groups(pits: int) -> Iterator[dict[int, int]]:
    """Which cells each table looks at, and the cap of each."""
    totals = pits, 2 * pits + 1
    facing = [(pit, 2 * pits - pit) for pit in range(pits)]
    # Extra turns: a whole row, with each pit counted until it overshoots the store.
    for first in (0, pits + 1):
        yield {first + pit: pits - pit + 1 for pit in range(pits)}
    # The final sweep: both totals.
    for pair in facing:
        yield dict.fromkeys(totals, 20) | dict.fromkeys(pair, 7)
    # Captures: where a sowing starts, where it ends, and the pits that face them.
    for one, another in itertools.combinations(facing, 2):
        yield dict.fromkeys(one + another, 9)
    rng, cells = np.random.default_rng(0), [cell for pair in facing for cell in pair]
    for caps, side in itertools.cycle(_DRAWN):
        group = dict(zip(rng.permutation(cells).tolist(), caps, strict=False))
        yield group if side is None else group | {totals[side]: _DRAWN_TOTAL_CAP}

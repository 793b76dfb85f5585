"""TD(lambda) self-play for an n-tuple network (Sutton, 1988; Lucas, 2008)."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from joblib import cpu_count

from kalah_agents.models.ntuple import UNIT, NTupleNetwork
from kalah_agents.models.weights import Weights
from kalah_agents.players.table_agent import TableAgent
from kalah_agents.suites.suite import shipped_suites
from kalah_env import Positions
from kalah_env.engine.batch import OTHER, OWN
from kalah_env.positions import draw_key
from kalah_env.usage import count_simulated, count_sowings
from kalah_train.algorithms.configs import TDConfig
from kalah_train.algorithms.td import kernels
from kalah_train.algorithms.td.counting import look_aheads
from kalah_train.algorithms.td.groups import choose_groups
from kalah_train.runs.trainer import Trainer

_GAMES_PER_BATCH = 128
_BATCHES_PER_ITERATION = 4


class TDTrainer(Trainer):
    """Learns look-up tables from the rules alone. It makes no update on a shipped suite's position.

    Args:
        config: Its settings. With a budget in steps, the result does not depend on `threads`.

    >>> trainer = TDTrainer(TDConfig(pits=3, seeds=2, groups=16))
    >>> steps, figures = trainer.iterate(0.0)
    >>> steps > 0, list(figures)
    (True, ['value_error'])
    """

    Config = TDConfig
    name = "td"

    def __init__(self, config: TDConfig) -> None:
        super().__init__(config)
        caps = choose_groups(config.rules, config.groups)
        shape = len(caps), int((caps + 1.0).prod(axis=1).max())
        self._network = NTupleNetwork(config.rules, caps, np.zeros(shape, np.int8))
        self._unrounded = np.zeros((*shape, 2), np.float32)
        self._unrounded[..., kernels.STEP_SIZE] = 1
        self._held_out = np.zeros(kernels.FILTER_SIZE, np.bool_)
        for suite in shipped_suites(config.rules):
            for solved in (suite.test, suite.validation):
                kernels.mark(self._held_out, *solved.positions.packed[[OWN, OTHER]])
        self._games = np.zeros(
            (_GAMES_PER_BATCH, kernels.MAX_GAME_LENGTH, kernels.FIELDS), np.int64
        )
        self._lengths = np.zeros(_GAMES_PER_BATCH, np.int64)
        self._threads = config.threads or min(cpu_count(), 4)
        with ThreadPoolExecutor(1) as pool:  # Compile now, so that the budget goes to learning.
            self._play(pool, Positions.openings(1, config.rules, 1, seed=0), key=0)
        self._learn(games=0, rate=0.0)

    def iterate(self, fraction: float) -> tuple[int, dict[str, float]]:
        """Play and learn from a few batches of games, `fraction` into the budget.

        Returns the moves learnt from, and the root mean square of their errors in seeds.
        """
        config, steps, squared_error = self.config, 0, 0.0
        with ThreadPoolExecutor(self._threads) as pool:
            for _ in range(_BATCHES_PER_ITERATION):
                sowings = 0, config.opening_sowings
                starts = Positions.openings(_GAMES_PER_BATCH, config.rules, sowings, self.rng)
                self._play(pool, starts, draw_key(self.rng))
                updates, error = self._learn(len(starts), config.learning_rate * (1 - fraction))
                steps, squared_error = steps + updates, squared_error + error
        return steps, {"value_error": (squared_error / max(steps, 1)) ** 0.5}

    def policy(self) -> TableAgent:
        """The tables as they are now, looking one move ahead."""
        return TableAgent(self._network)

    def weights(self) -> Weights:
        """A copy of the tables."""
        return self._network.weights()

    def state_dict(self) -> dict[str, Any]:
        """The entries before rounding and their step sizes, shape (groups, table size, 2)."""
        return {"unrounded": self._unrounded}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Continue from `state`, which `state_dict` gave."""
        self._unrounded[:] = state["unrounded"]
        self._network.entries[:] = np.rint(self._unrounded[..., kernels.ENTRY])

    def _play(self, pool: ThreadPoolExecutor, starts: Positions, key: int) -> None:
        config = self.config
        play = partial(
            kernels.play_games,
            config.rules.packed,
            self._network.tables,
            starts.packed,
            key,
            config.exploration,
            round(config.noise * UNIT),
            config.trace,
            self._games,
            self._lengths,
        )
        edges = [len(starts) * part // self._threads for part in range(self._threads + 1)]
        others = pool.map(play, edges[1:-1], edges[2:])
        play(edges[0], edges[1])
        list(others)
        lengths = self._lengths[: len(starts)]
        count_sowings(int(lengths.sum()))
        count_simulated(look_aheads(config.rules.packed, self._games, lengths))

    def _learn(self, games: int, rate: float) -> tuple[int, float]:
        tables, lengths = self._network.tables, self._lengths[:games]
        return kernels.learn(tables, self._unrounded, self._held_out, self._games, lengths, rate)

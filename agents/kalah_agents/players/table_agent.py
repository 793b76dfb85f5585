"""N-tuple networks as agents."""

import hashlib
import threading
import time
from functools import partial
from typing import Any

import numpy as np

from kalah_agents.models.ntuple import NTupleNetwork
from kalah_agents.models.weights import Weights
from kalah_agents.players import alphabeta
from kalah_agents.players.agent import Agent
from kalah_agents.players.alphabeta import BEST_PIT, DEEPEST, DEPTH_DONE
from kalah_env import Positions, Rules
from kalah_env.checks import positive_number, whole_number
from kalah_env.engine.batch import OTHER, OWN, Ints
from kalah_env.positions import count_look_ahead
from kalah_env.usage import count_oracle, count_search

MAX_DEPTH = 20
MAX_MS = 2000

_SEARCH = "a search over look-up tables"
_FIRST_NODES = 100
_SHARE_OF_TIME_LEFT = 0.6
_AIM = 0.95  # Of the time allowed; the rest is for the calls around the search.


class _TableSearch(Agent):
    """What both searches need: the tables, and a transposition table for one thread at a time."""

    def __init__(self, network: NTupleNetwork, option: str) -> None:
        super().__init__()
        self.network, self.rules, self.name = network, network.rules, f"tables:{option}"
        self._option = option
        self._prepare()

    def fingerprint(self) -> str:
        """Text that changes with the tables and the search's option."""
        digest = hashlib.sha256(self.network.caps.tobytes() + self.network.entries.tobytes())
        return f"{digest.hexdigest()}, {self._option}"

    def _prepare(self) -> None:
        self._state = alphabeta.new_state(selective=self._timed)
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_state": None, "_lock": None}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        self._prepare()


class TableAgent(_TableSearch):
    """Alpha-beta search to a fixed depth with an n-tuple network's values, and no endgame table.

    Its move is that of plain minimax, with ties going to the last pit, so it depends on the
    position alone.

    Args:
        network: The tables. They must not change once it has searched deeper than 1.
        depth: Sowings to look ahead, extra moves included.

    >>> from kalah_agents.models.ntuple import pretrained_tables
    >>> from kalah_env import Board
    >>> TableAgent(pretrained_tables(), depth=6).act(Board())
    2
    """

    deterministic = _ours = True
    batch_invariant = True
    """A batch gets the same answers as single positions, so `certify` need not confirm them."""

    def __init__(self, network: NTupleNetwork, depth: int = 1) -> None:
        self.depth = whole_number("depth", depth, 1, MAX_DEPTH)
        self._searches = self.depth > 1
        super().__init__(network, f"depth={self.depth}")

    def choose(self, positions: Positions) -> Ints:
        """The best action, shape (n,), in each of n `positions`."""
        count_look_ahead(_SEARCH, positions, self.depth)
        actions = np.empty(len(positions), np.int64)
        rules, tables = positions.rules.packed, self.network.tables
        with self._lock:
            for part in self._parts(actions.size):
                games = np.ascontiguousarray(positions.packed[:, part])
                alphabeta.choose_all(rules, tables, self._state, games, self.depth, actions[part])
        return actions

    def compiled_turns(self, rules: Rules, games: Ints, waiting: Ints) -> int:
        """As an environment's opponent, play whole turns in place; counts sowings (internal)."""
        count_search(_SEARCH, waiting.size)  # Learnt tables are no part of the environment.
        if self._oracle:
            count_oracle(self._oracle)
        play = partial(alphabeta.take_turns, rules.packed, self.network.tables, self._state, games)
        with self._lock:
            return sum(play(waiting[part], self.depth) for part in self._parts(waiting.size))

    def _parts(self, count: int) -> list[slice]:
        at_once = max(1, 2**17 >> self.depth)  # Ctrl-C is only seen between kernel calls.
        return [slice(first, first + at_once) for first in range(0, count, at_once)]


class TimedTableAgent(_TableSearch):
    """A selective search with an n-tuple network's values, as deep as the clock allows.

    Args:
        network: The tables.
        ms: Milliseconds a move. It stops a little early rather than late.
    """

    _searches = _timed = _ours = True

    def __init__(self, network: NTupleNetwork, ms: float) -> None:
        self.ms = positive_number("ms", ms)
        if self.ms > MAX_MS:
            raise ValueError(f"ms must be at most {MAX_MS:,}, not {ms}")
        super().__init__(network, f"ms={self.ms:g}")

    def choose(self, positions: Positions) -> Ints:
        """The best action found in time, shape (n,), in each of n `positions`."""
        count_search(_SEARCH, len(positions))
        with self._lock:
            rows = positions.packed[[OWN, OTHER]].T.tolist()
            return np.array([self._best_pit(own, other) for own, other in rows], np.int64)

    def _best_pit(self, own: int, other: int) -> int:
        """Kernels have no clock, so each call gets the nodes for part of the time that is left."""
        started = time.perf_counter()
        state, rules, tables = self._state, self.network.rules.packed, self.network.tables
        state[BEST_PIT], state[DEPTH_DONE] = -1, 0
        nodes, spent = _FIRST_NODES, 0
        while nodes >= _FIRST_NODES and state[DEPTH_DONE] < DEEPEST:
            alphabeta.deepen(rules, tables, state, own, other, nodes)
            spent += nodes
            used = max(1000 * (time.perf_counter() - started) / self.ms, 1e-9)
            # The speed is trusted only some way beyond the nodes that it was measured on.
            nodes = int(spent * min(_SHARE_OF_TIME_LEFT * (_AIM / used - 1), 10))
        return int(state[BEST_PIT])


def table_agent(weights: Weights, depth: int | None = None, ms: int | None = None) -> Agent:
    """The agent in n-tuple `weights`: to `depth`, for `ms`, or else as deep as the file says."""
    network = NTupleNetwork.from_weights(weights)
    if ms is None:
        return TableAgent(network, weights.about.get("depth", 1) if depth is None else depth)
    if depth is not None:
        raise ValueError("give depth or ms, not both")
    return TimedTableAgent(network, ms)

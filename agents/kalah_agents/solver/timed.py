"""The strongest player for a given time or number of nodes."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from kalah_agents.agent import Agent
from kalah_agents.search.minimax import minimax_values
from kalah_agents.solver import storage
from kalah_agents.solver.children import (
    FIRST_CHILD,
    NO_LIMIT,
    NODE_LIMIT,
    NODES,
    Tables,
    new_tables,
)
from kalah_agents.solver.deepening import INFINITE, OUT_OF_BUDGET, look_ahead
from kalah_agents.solver.estimate import SEED
from kalah_agents.solver.proof import STOPPED, prove
from kalah_agents.solver.transpositions import new_memory
from kalah_env import Board, Positions, Rules
from kalah_env.checks import whole_number
from kalah_env.engine.batch import Ints

MAX_MILLISECONDS = 60_000
MAX_NODES = 200_000_000
_MAX_DEPTH = 60
_NODES_PER_MILLISECOND = 3000  # Only for sizing the memory.


class SearchAgent(Agent):
    """Deepens a heuristic search, and plays perfectly wherever a proof fits in the budget.

    Give `ms`, or `nodes` for answers that do not depend on the machine.
    """

    def __init__(
        self, ms: int | None = None, nodes: int | None = None, seed: int | None = None
    ) -> None:
        super().__init__(seed)
        if ms is not None and nodes is not None:
            raise ValueError("give search either ms or nodes, not both")
        self.deterministic = nodes is not None
        if nodes is None:
            self._budget = whole_number("ms", 100 if ms is None else ms, 1, MAX_MILLISECONDS)
        else:
            self._budget = whole_number("nodes", nodes, 1, MAX_NODES)
        self.name = f"search:{'nodes' if self.deterministic else 'ms'}={self._budget}"
        self._tables: dict[Rules, tuple[Tables, Tables]] = {}

    def choose(self, positions: Positions) -> Ints:
        return np.array([self._think(board) for board in positions], np.int64)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_tables": {}}

    def _think(self, board: Board) -> int:
        if len(board.legal_actions) == 1:
            return board.legal_actions[0]
        heuristic, exact = self._tables_for(board.rules)
        started = time.perf_counter()
        for tables in (heuristic, exact):  # Earlier moves must not affect this one.
            tables[2].fill(0)
        value, action = 0, int(minimax_values(Positions([board]), 6).argmax())
        with self._limit(heuristic, started, 0.0, 0.1):
            *_, (value, action) = (value, action), *_deepen(board, heuristic)
        with self._limit(exact, started, 0.1, 0.65):
            proven = _prove_best(board, exact, value, action)
        if proven is not None:
            return proven
        with self._limit(heuristic, started, 0.65, 1.0):
            *_, (value, action) = (value, action), *_deepen(board, heuristic)
        return action

    def _tables_for(self, rules: Rules) -> tuple[Tables, Tables]:
        if rules not in self._tables:
            seeds = storage.table_seeds(rules, None)
            shares = storage.load_table(rules, seeds)
            nodes = self._budget * (1 if self.deterministic else _NODES_PER_MILLISECOND)
            size = min(16 * nodes, 128 << 20)
            first, second = (new_tables(rules, seeds, shares, new_memory(size)) for _ in range(2))
            self._tables[rules] = first, second
        return self._tables[rules]

    @contextmanager
    def _limit(self, tables: Tables, started: float, begin: float, end: float) -> Iterator[None]:
        """Let searches on `tables` use the budget between two fractions of it."""
        work = tables[3]
        if self.deterministic:
            work[NODE_LIMIT] = work[NODES] + int((end - begin) * self._budget)
            yield
            return
        work[NODE_LIMIT] = NO_LIMIT
        left = started + end * self._budget / 1000 - time.perf_counter()
        alarm = threading.Timer(left, work.__setitem__, (NODE_LIMIT, 0))
        alarm.start()
        try:
            yield
        finally:
            alarm.cancel()
            alarm.join()


def _in_play(board: Board) -> int:
    return board.rules.total_seeds - sum(board.scores)


def _deepen(board: Board, tables: Tables) -> Iterator[tuple[int, int]]:
    """(value, best action) of each finished depth."""
    position = (board.rules.packed, tables, board.packed[0], board.packed[1], _in_play(board))
    for depth in range(1, _MAX_DEPTH):
        value, action = look_ahead(*position, depth, -INFINITE, INFINITE, FIRST_CHILD)
        if value == OUT_OF_BUDGET:
            return
        yield value, action


def _prove_best(board: Board, tables: Tables, guess: int, favourite: int) -> int | None:
    """A perfect move, or None if the budget ends first."""
    seeds = _in_play(board)

    def share_after(action: int, target: int) -> int:
        """Like `prove`, for the mover's share through one move."""
        child = board.play(action)
        gain, left = child.scores[board.player] - board.scores[board.player], _in_play(child)
        if not gain < target <= gain + left:
            return gain if target <= gain else gain + left
        again = child.player == board.player
        needed = target - gain if again else seeds - target + 1
        own, other = child.packed[:2]
        share = prove(board.rules.packed, tables, own, other, left, needed, FIRST_CHILD)
        return STOPPED if share == STOPPED else gain + share if again else seeds - share

    best, best_action = -1, favourite
    target = (guess // SEED + seeds + 1) // 2
    for action in sorted(board.legal_actions, key=lambda action: action != favourite):
        lower, upper = best, seeds
        while lower < upper:
            target = min(max(target, lower + 1), upper)
            share = share_after(action, target)
            if share == STOPPED:
                # A move proven better than the favourite is worth playing even so.
                return None if best_action == favourite else best_action
            lower, upper = (share, upper) if share >= target else (lower, share)
            target = share
        if lower > best:
            best, best_action = lower, action
        target = best + 1
    return best_action

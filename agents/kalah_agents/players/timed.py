"""The strongest player for a given time or number of nodes."""

import time
from functools import partial

import numpy as np

from kalah_agents.players.agent import Agent
from kalah_agents.solver import storage
from kalah_agents.solver.children import NODES, Tables, new_tables
from kalah_agents.solver.deepening import deepen, load_search
from kalah_agents.solver.prover import Allowance, Prover, narrow, obvious_bounds
from kalah_agents.solver.shallow import minimax_values
from kalah_agents.solver.solution import Bounds
from kalah_agents.solver.transpositions import new_transpositions
from kalah_agents.solver.watch import SearchStoppedError, stop_if_asked
from kalah_env import Board, Positions, Rules
from kalah_env.checks import whole_number
from kalah_env.engine.batch import Ints

MAX_MILLISECONDS = 60_000
MAX_NODES = 200_000_000
_NODES_PER_MILLISECOND = 3000  # Only for sizing the tables and the slices.
# The clock, Ctrl-C and the watcher are heard between slices. A slice takes about a tenth of the
# time that is left, within these numbers of nodes.
_SLICES, _SHORTEST_SLICE, _LONGEST_SLICE = 10, 500, 250_000
# The shares of the budget by which the first deepening ends, and then the attempt at a proof.
_GUESS_BY, _PROOF_BY = 0.1, 0.65


class SearchAgent(Agent):
    """Deepens a heuristic search, and plays perfectly wherever a proof fits in the budget.

    Args:
        ms: Milliseconds a move; 100 if neither budget is given.
        nodes: Positions searched a move, for answers that do not depend on the machine.
        seed: Unused, as it draws no random numbers.
    """

    _searches = _ours = True
    _oracle = storage.SOLVER

    def __init__(
        self, ms: int | None = None, nodes: int | None = None, seed: int | None = None
    ) -> None:
        super().__init__(seed)
        if ms is not None and nodes is not None:
            raise ValueError("give search either ms or nodes, not both")
        self._timed, self.deterministic = nodes is None, nodes is not None
        if nodes is None:
            self._budget = whole_number("ms", 100 if ms is None else ms, 1, MAX_MILLISECONDS)
        else:
            self._budget = whole_number("nodes", nodes, 1, MAX_NODES)
        self.name = f"search:{'nodes' if self.deterministic else 'ms'}={self._budget}"
        self._tables: dict[Rules, tuple[Tables, Prover]] = {}

    def choose(self, positions: Positions) -> Ints:
        """An action for each position, shape (n,). Each has the whole budget."""
        return np.array([self._think(board) for board in positions], np.int64)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_tables": {}}

    def _think(self, board: Board) -> int:
        if len(board.legal_actions) == 1:
            return board.legal_actions[0]
        tables, prover = self._tables_for(board.rules)
        started = time.perf_counter()
        prover.clear()  # Earlier moves must not affect this one.
        tables.transpositions.fill(0)
        tables.work[NODES] = 0

        def until(share: float) -> int:
            if self.deterministic:
                left = int(share * self._budget) - int(tables.work[NODES]) - prover.nodes
                return max(0, min(left, _LONGEST_SLICE))
            ms_left = share * self._budget - 1000 * (time.perf_counter() - started)
            nodes = int(ms_left * _NODES_PER_MILLISECOND / _SLICES)
            return min(max(nodes, _SHORTEST_SLICE), _LONGEST_SLICE) if ms_left > 0 else 0

        found = [(board.margin(board.player), int(minimax_values(Positions([board]), 6).argmax()))]
        found += deepen(board, tables, partial(until, _GUESS_BY))
        proven = _prove_best(board, prover, partial(until, _PROOF_BY), *found[-1])
        if proven is not None:
            return proven
        found += deepen(board, tables, partial(until, 1))
        return found[-1][1]

    def _tables_for(self, rules: Rules) -> tuple[Tables, Prover]:
        if rules not in self._tables:
            load_search()
            seeds = storage.table_seeds(rules, None)
            shares = storage.load_table(rules, seeds)
            nodes = self._budget * (1 if self.deterministic else _NODES_PER_MILLISECOND)
            size = min(16 * nodes, 128 << 20)
            tables = new_tables(rules, seeds, shares, new_transpositions(size))
            self._tables[rules] = tables, Prover(rules, seeds, shares, size)
        return self._tables[rules]


def _prove_best(
    board: Board, prover: Prover, allowance: Allowance, guess: int, favourite: int
) -> int | None:
    """A perfect move, or None if the allowance ends first."""
    (best, most), best_action = obvious_bounds(board), favourite
    try:
        for action in sorted(board.legal_actions, key=lambda action: action != favourite):
            # Only a margin above the best so far matters.
            test = partial(prover.test_action, board, action, allowance)
            *_, (margin, _) = narrow(test, Bounds(best, most), guess)
            if margin > best:
                best, best_action = margin, action
            guess = best
    except SearchStoppedError:
        stop_if_asked()
        # A move proven better than the favourite is worth playing even so.
        return None if best_action == favourite else best_action
    return best_action

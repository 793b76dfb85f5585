"""The strongest player for a given time or number of nodes."""

import functools
import time

import numpy as np

from kalah_agents.models import ntuple
from kalah_agents.players import alphabeta
from kalah_agents.players.agent import Agent
from kalah_agents.players.alphabeta import BEST_PIT, DEEPEST, DEPTH_DONE, NODES_LEFT, VALUE
from kalah_agents.solver import children, endgame
from kalah_agents.solver.prover import (
    Allowance,
    Bounds,
    Prover,
    in_play,
    learnt_tables,
    narrow,
    obvious_bounds,
)
from kalah_agents.solver.shallow import first_guesses
from kalah_agents.solver.watch import SearchStoppedError, stop_if_asked
from kalah_env import Board, Positions, Rules
from kalah_env.checks import whole_number
from kalah_env.engine.batch import Ints
from kalah_env.rules import MAX_PITS

MAX_MILLISECONDS = 60_000
MAX_NODES = 200_000_000
_NODES_PER_MILLISECOND = 3000  # Only for sizing the tables and the slices.
# The clock, Ctrl-C and the watcher are heard between slices. A slice takes about a tenth of the
# time that is left, within these numbers of nodes.
_SLICES, _SHORTEST_SLICE, _LONGEST_SLICE = 10, 500, 250_000
# The shares of the budget by which the first deepening ends, and then the attempt at a proof.
_GUESS_BY, _PROOF_BY = 0.1, 0.65
_LEARNT_NODE = 4  # A position valued by the shipped tables takes as long as this many of a proof.
# For the mover's row and the other: a least-squares fit to exact values of Kalah(6,4).
_ROW_VALUES = children.Weights(6, 85, 257, 0, 8, 24), children.Weights(-13, 76, 121, 0, 22, 25)
_TEMPO = -176


class SearchAgent(Agent):
    """Deepens a heuristic search, and plays perfectly wherever a proof fits in the budget.

    Args:
        ms: Milliseconds a move; 100 if neither budget is given.
        nodes: Positions searched a move, for answers that do not depend on the machine. One that
            the shipped look-up tables value counts as four.
        seed: Unused, as it draws no random numbers.
    """

    _searches = _ours = True
    _oracle = endgame.SOLVER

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
        self._nodes = self._budget * (1 if self.deterministic else _NODES_PER_MILLISECOND)
        self._provers: dict[Rules, Prover] = {}

    def choose(self, positions: Positions) -> Ints:
        """An action for each position, shape (n,). Each has the whole budget."""
        return np.array([self._think(board) for board in positions], np.int64)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_provers": {}}

    def _think(self, board: Board) -> int:
        if len(board.legal_actions) == 1:
            return board.legal_actions[0]
        (tables, node_cost), prover = _estimates(board.rules), self._prover_for(board.rules)
        started, spent = time.perf_counter(), 0
        prover.clear()  # Earlier moves must not affect this one.
        state = alphabeta.new_state(True, min(self._nodes // node_cost, 1 << 21).bit_length())
        guesses, lead = first_guesses(board), board.margin(board.player)
        state[BEST_PIT] = guesses.index(max(guesses))

        def until(share: float) -> int:
            if self.deterministic:
                left = int(share * self._budget) - spent - prover.nodes
                return max(0, min(left, _LONGEST_SLICE))
            ms_left = share * self._budget - 1000 * (time.perf_counter() - started)
            nodes = int(ms_left * _NODES_PER_MILLISECOND / _SLICES)
            return min(max(nodes, _SHORTEST_SLICE), _LONGEST_SLICE) if ms_left > 0 else 0

        def deepen(share: float) -> int:
            nonlocal spent
            while state[DEPTH_DONE] < DEEPEST and (nodes := until(share) // node_cost):
                stop_if_asked()
                alphabeta.deepen(board.rules.packed, tables, state, *board.packed[:2], nodes)
                spent += node_cost * (nodes - max(int(state[NODES_LEFT]), 0))
            return int(state[BEST_PIT])

        favourite = deepen(_GUESS_BY if in_play(board) > prover.endgame_seeds else 0)
        guess = lead + int(state[VALUE]) // ntuple.UNIT
        proven = _prove_best(board, prover, functools.partial(until, _PROOF_BY), guess, favourite)
        return deepen(1) if proven is None else proven

    def _prover_for(self, rules: Rules) -> Prover:
        if rules not in self._provers:
            seeds, size = endgame.table_seeds(rules, None), min(16 * self._nodes, 128 << 20)
            self._provers[rules] = Prover(rules, seeds, endgame.load_table(rules, seeds), size)
        return self._provers[rules]


@functools.cache
def _estimates(rules: Rules) -> tuple[ntuple.Tables, int]:
    """The tables for the heuristic search, and what a position costs it. Loads that search too.

    Where the shipped tables do not fit the board, each pit gets a table of its own.
    """
    tables, node_cost = learnt_tables(rules.pits), _LEARNT_NODE
    if not len(tables[1]):
        caps = np.zeros((2, MAX_PITS, 2 * rules.pits + 2), np.uint8)
        pits = np.arange(rules.pits)
        caps[0, pits, pits] = caps[1, pits, rules.pits + 1 + pits] = 255
        own, other = (weights.by_pit(rules.pits) for weights in _ROW_VALUES)
        own[0] += _TEMPO
        terms = np.vstack([own, -other]) * ntuple.UNIT / children.UNIT
        entries = terms.round().clip(-127, 127).astype(np.int8)
        network = ntuple.NTupleNetwork(rules, caps.reshape(len(entries), -1), entries)
        tables, node_cost = network.tables, 1
    # So that compiling is not charged to a timed move.
    alphabeta.deepen(
        rules.packed, tables, alphabeta.new_state(True, 0), *Board(rules).packed[:2], 0
    )
    return tables, node_cost


def _prove_best(
    board: Board, prover: Prover, allowance: Allowance, guess: int, favourite: int
) -> int | None:
    """A perfect move, or None if the allowance ends first."""
    (best, most), best_action = obvious_bounds(board), favourite
    try:
        for action in sorted(board.legal_actions, key=lambda action: action != favourite):
            # Only a margin above the best so far matters.
            test = functools.partial(prover.test_action, board, action, allowance)
            *_, (margin, _) = narrow(test, Bounds(best, most), guess)
            if margin > best:
                best, best_action = margin, action
            guess = best
    except SearchStoppedError:
        stop_if_asked()
        # A move proven better than the favourite is worth playing even so.
        return None if best_action == favourite else best_action
    return best_action

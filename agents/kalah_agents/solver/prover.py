"""Proofs about margins, in slices of nodes and on any number of threads, and MTD(f) over them."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np

from kalah_agents.models import ntuple
from kalah_agents.solver.children import NO_LIMIT, NODE_LIMIT, NODES, new_tables
from kalah_agents.solver.endgame import Shares
from kalah_agents.solver.proof import BUSY_SLOTS, PAUSED, TOO_DEEP, continue_proof, start_proof
from kalah_agents.solver.transpositions import capacity, new_transpositions, spread_out
from kalah_agents.solver.watch import SearchStoppedError, stop_if_asked
from kalah_env import Board, Rules

Allowance = Callable[[], int]
"""Says how many nodes may be searched before it is asked again; 0 stops the search."""

_NODES_BEFORE_THREADS = 2000
# A small transposition table is quicker to clear and to reach, so it grows with the search.
_FIRST_TABLE_WORDS = 1 << 19
_GROWTH = _NODES_PER_ENTRY = 4


class Bounds(NamedTuple):
    """The mover's final margin under perfect play lies between these, both included."""

    lower: int
    upper: int

    @property
    def exact(self) -> int | None:
        """The margin if the bounds have met, or else None."""
        return self.lower if self.lower == self.upper else None

    def __str__(self) -> str:
        return f"{self.lower:+}" if self.exact is not None else f"{self.lower:+} to {self.upper:+}"


class Prover:
    """Answers whether a margin can be reached, and remembers what it learns on the way.

    Args:
        rules: The game.
        endgame_seeds: The seeds that the endgame table covers.
        shares: That table.
        size_bytes: The size to which the transposition table may grow.
        threads: How many work on a long proof.
    """

    def __init__(
        self, rules: Rules, endgame_seeds: int, shares: Shares, size_bytes: int, threads: int = 1
    ) -> None:
        self._rules, self.endgame_seeds = rules.packed, endgame_seeds
        self._reserve = new_transpositions(size_bytes)
        in_use = self._reserve[:_FIRST_TABLE_WORDS]
        self._threads = [new_tables(rules, endgame_seeds, shares, in_use) for _ in range(threads)]
        self._learnt = learnt_tables(rules.pits)
        self._busy = np.zeros(BUSY_SLOTS, np.int64)

    @property
    def nodes(self) -> int:
        """Positions searched since it was made or cleared."""
        return sum(int(tables.work[NODES]) for tables in self._threads)

    def clear(self) -> None:
        """Forget all earlier searches."""
        self._threads[0].transpositions.fill(0)
        self._use(_FIRST_TABLE_WORDS)
        for tables in self._threads:
            tables.work[NODES] = 0

    def test(self, board: Board, allowance: Allowance, margin: int) -> Bounds:
        """Bounds on the mover's final margin that say whether it can reach `margin`."""
        lower, upper = obvious_bounds(board)
        if not lower < margin <= upper:
            return Bounds(lower, upper)
        target = (margin - lower + 1) // 2
        while (share := self._prove(allowance, *board.packed[:2], in_play(board), target)) is None:
            table = self._threads[0].transpositions
            self._use(_GROWTH * table.size)
            spread_out(self._threads[0].transpositions, table.size)
        proven = lower + 2 * share
        return Bounds(proven, upper) if share >= target else Bounds(lower, proven)

    def test_action(self, board: Board, action: int, allowance: Allowance, margin: int) -> Bounds:
        """Like `test`, for the mover's final margin after one action."""
        child = board.play(action)
        needed = margin if child.player == board.player else 1 - margin
        return seen_by(board, child, self.test(child, allowance, needed))

    def _prove(self, allowance: Allowance, *question: int) -> int | None:
        """A bound on the share, or None if the transposition table has to grow first."""
        tables, work = self._threads[0], self._threads[0].work
        can_grow = tables.transpositions.size < self._reserve.size
        grow_at = _NODES_PER_ENTRY * capacity(tables.transpositions) if can_grow else NO_LIMIT
        self._busy.fill(0)
        start_proof(self._rules, tables, *question)
        most = _NODES_BEFORE_THREADS
        with ExitStack() as helpers:
            while self.nodes < grow_at:
                stop_if_asked()
                if not (nodes := allowance()):
                    raise SearchStoppedError("the search was stopped before it had a result")
                work[NODE_LIMIT] = work[NODES] + min(nodes, most)
                share = continue_proof(self._rules, tables, self._learnt, self._busy)
                if share == TOO_DEEP:
                    raise SearchStoppedError("the game is too long for the search to follow")
                if share != PAUSED:
                    return share
                if most != NO_LIMIT and len(self._threads) > 1:
                    helpers.enter_context(self._helped(*question))
                most = NO_LIMIT
        return None

    @contextmanager
    def _helped(self, *question: int) -> Iterator[None]:
        """Put the other threads on the proof. What they find arrives by the transposition table."""
        helpers = self._threads[1:]
        with ThreadPoolExecutor(len(helpers)) as pool:
            try:
                for tables in helpers:
                    tables.work[NODE_LIMIT] = NO_LIMIT
                    start_proof(self._rules, tables, *question)
                    pool.submit(continue_proof, self._rules, tables, self._learnt, self._busy)
                yield
            finally:
                for tables in helpers:
                    tables.work[NODE_LIMIT] = 0

    def _use(self, words: int) -> None:
        in_use = self._reserve[:words]
        self._threads = [tables._replace(transpositions=in_use) for tables in self._threads]


@functools.cache
def learnt_tables(pits: int) -> ntuple.Tables:
    """The shipped n-tuple network's tables, which also serve other seeds and capture rules."""
    network = ntuple.pretrained_tables()
    shares, entries = network.tables
    return shares, entries if pits == network.rules.pits else entries[:0]


def narrow(
    test: Callable[[int], Bounds],
    bounds: Bounds,
    guess: int,
    nodes: Callable[[], int] | None = None,
) -> Iterator[Bounds]:
    """Ever tighter bounds on a margin, until they meet: MTD(f) (Plaat et al., 1996).

    Args:
        test: Gives bounds that say whether a margin can be reached.
        bounds: What is known at the start. They are yielded first.
        guess: The first margin to test. Each later one is next to the latest bound.
        nodes: Counts the work done. With it, the bounds close in from whichever end was cheaper
            to move. That suits a search that may be cut short, as far-off margins are easy.
    """
    lower, upper = bounds
    cost_below = cost_above = 0
    yield bounds
    while lower < upper:
        from_below, nodes_before = cost_below <= cost_above, nodes() if nodes else 0
        if nodes:
            guess = lower if from_below else upper
        proven = test(min(max(guess, lower + 1), upper))
        guess = proven.lower if proven.lower > lower else proven.upper
        lower, upper = max(lower, proven.lower), min(upper, proven.upper)
        cost = nodes() - nodes_before if nodes else 0
        cost_below, cost_above = (cost, cost_above) if from_below else (cost_below, cost)
        yield Bounds(lower, upper)


def in_play(board: Board) -> int:
    """The seeds that are still in pits."""
    return board.rules.total_seeds - sum(board.scores)


def obvious_bounds(board: Board) -> Bounds:
    """The mover's final margins with none and with all of the seeds in play."""
    seeds, lead = in_play(board), board.margin(board.player)
    return Bounds(lead - seeds, lead + seeds)


def seen_by(parent: Board, child: Board, bounds: Bounds) -> Bounds:
    """Bounds for the mover of `child`, as bounds for the mover of `parent`."""
    return bounds if child.player == parent.player else Bounds(-bounds.upper, -bounds.lower)

"""Exact margins of positions and moves."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from threading import RLock
from typing import Any

from kalah_agents.reporting.progress import progress_bar
from kalah_agents.search.minimax import MinimaxAgent
from kalah_agents.solver import storage
from kalah_agents.solver.children import FIRST_CHILD, NO_LIMIT, NODE_LIMIT, NODES, new_tables
from kalah_agents.solver.endgame import table_size
from kalah_agents.solver.proof import STOPPED, prove
from kalah_agents.solver.solution import Bounds, Solution
from kalah_agents.solver.transpositions import new_memory
from kalah_env import Board, GameRecord, Rules
from kalah_env.board import checked_board
from kalah_env.checks import positive_number, whole_number
from kalah_env.rules import rules_or_default

_NODES_BEFORE_THREAD = 300_000


class SearchStoppedError(ValueError):
    """A search ran out of time, or its line grew too long to follow."""


class Solver:
    """Perfect play for one set of rules.

    `memory_mb` bounds the endgame table and the transposition table together. `endgame_seeds`
    sets how many seeds the endgame table covers; it is built on first use and cached.
    """

    def __init__(
        self,
        rules: Rules | None = None,
        *,
        memory_mb: int = 600,
        endgame_seeds: int | None = None,
        progress: bool = True,
    ) -> None:
        self._rules = rules = rules_or_default(rules)
        budget = whole_number("memory_mb", memory_mb, 2, 1 << 17) << 20
        room = budget // 2 if endgame_seeds is None else budget - (1 << 20)
        self._endgame_seeds = seeds = storage.table_seeds(rules, endgame_seeds, room)
        shares = storage.load_table(rules, seeds, progress)
        positions = table_size(rules.pits, rules.total_seeds)
        memory = new_memory(min(budget - shares.nbytes, 32 * positions))
        self._tables = new_tables(rules, seeds, shares, memory)
        self._work = self._tables[3]
        self._progress = progress
        self._orderer = MinimaxAgent(6)
        self._lock = RLock()
        self._deadline = float("inf")
        self._bar: Any = None

    @property
    def rules(self) -> Rules:
        return self._rules

    @property
    def endgame_seeds(self) -> int:
        return self._endgame_seeds

    @property
    def nodes(self) -> int:
        """Positions searched so far."""
        return int(self._work[NODES])

    def value(self, board: Board) -> int:
        """The mover's final margin, stores included, under perfect play."""
        with self._budget():
            return self._finish(self._narrow(checked_board(board, self.rules)))

    def action_values(self, board: Board) -> tuple[int | None, ...]:
        """The mover's final margin after each action; None where it is illegal."""
        values: list[int | None] = [None] * checked_board(board, self.rules).rules.pits
        with self._budget():
            for action in board.legal_actions:
                values[action] = self._finish(self._narrow_action(board, action))
        return tuple(values)

    def reaches(self, board: Board, margin: int) -> bool:
        """Whether the mover can force a final margin of at least `margin`. Faster than `value`."""
        margin = whole_number("margin", margin, -1000, 1000)
        with self._budget():
            return self._test(checked_board(board, self.rules), margin).lower >= margin

    def best_action(self, board: Board) -> int:
        """A perfect move. Which one depends on the position alone, not on earlier searches."""
        with self._budget():
            return self._best_action(checked_board(board, self.rules, live=True))

    def line(self, board: Board) -> GameRecord:
        """A game from `board` in which both sides play perfectly."""
        start, actions = checked_board(board, self.rules), []
        with self._budget():
            while not board.is_over:
                actions.append(self._best_action(board))
                board = board.play(actions[-1])
        return GameRecord(actions, start)

    def solve(self, board: Board, seconds: float | None = None) -> Solution:
        """The value, each move's value and a line, or the bounds proven by `seconds` or Ctrl-C."""
        value = _obvious_bounds(checked_board(board, self.rules))
        moves = {
            action: _seen_by(board, board.play(action), _obvious_bounds(board.play(action)))
            for action in board.legal_actions
        }
        line, started, nodes_before = None, time.perf_counter(), self.nodes
        try:
            with self._budget(seconds):
                for value in self._narrow(board, widest_first=True):  # noqa: B007
                    pass
                for action in moves:
                    for moves[action] in self._narrow_action(board, action):  # noqa: B020
                        pass
                line = self.line(board)
        except (SearchStoppedError, KeyboardInterrupt):
            pass
        capped = {a: Bounds(low, min(high, value.upper)) for a, (low, high) in moves.items()}
        values = tuple(map(capped.get, range(self.rules.pits)))
        elapsed = time.perf_counter() - started
        return Solution(board, value, values, line, self.nodes - nodes_before, elapsed)

    def _best_action(self, board: Board) -> int:
        if len(board.legal_actions) == 1:
            return board.legal_actions[0]
        value = self._finish(self._narrow(board))
        guesses = self._orderer.action_values(board)
        *others, last = sorted(board.legal_actions, key=lambda a: (-(guesses[a] or 0), -a))
        for action in others:
            child = board.play(action)
            bounds = self._test(child, value if child.player == board.player else 1 - value)
            if _seen_by(board, child, bounds).lower >= value:
                return action
        return last

    def _narrow(self, board: Board, widest_first: bool = False) -> Iterator[Bounds]:
        """Ever tighter bounds, ending with the exact value.

        Tests far from the true value are cheap, so a search that may be cut short closes in
        from both ends. Otherwise it walks from a shallow guess, as MTD(f) does.
        """
        lower, upper = _obvious_bounds(board)
        yield Bounds(lower, upper)
        if lower == upper:
            return
        guess = max(value for value in self._orderer.action_values(board) if value is not None)
        cost_below = cost_above = 0
        while lower < upper:
            from_below = cost_below <= cost_above
            if widest_first:
                guess = lower + 1 if from_below else upper
            nodes_before = self.nodes
            proven = self._test(board, min(max(guess, lower + 1), upper))
            guess = proven.lower if proven.lower > lower else proven.upper
            lower, upper = max(lower, proven.lower), min(upper, proven.upper)
            cost = self.nodes - nodes_before
            cost_below, cost_above = (cost, cost_above) if from_below else (cost_below, cost)
            yield Bounds(lower, upper)

    def _narrow_action(self, board: Board, action: int) -> Iterator[Bounds]:
        child = board.play(action)
        return (_seen_by(board, child, bounds) for bounds in self._narrow(child))

    @staticmethod
    def _finish(narrowing: Iterator[Bounds]) -> int:
        return list(narrowing)[-1].lower

    def _test(self, board: Board, margin: int) -> Bounds:
        """Bounds that say whether the mover can reach `margin`."""
        lower, upper = _obvious_bounds(board)
        if not lower < margin <= upper:
            return Bounds(lower, upper)
        target = (margin - lower + 1) // 2
        own, other = board.packed[:2]
        share = self._run(own, other, (upper - lower) // 2, target, FIRST_CHILD)
        proven = lower + 2 * share
        return Bounds(proven, upper) if share >= target else Bounds(lower, proven)

    def _run(self, *question: int) -> int:
        """A long proof moves to a thread, so that this one can see the clock and Ctrl-C."""
        work, search = self._work, partial(prove, self.rules.packed, self._tables, *question)
        if time.perf_counter() > self._deadline:
            raise SearchStoppedError
        work[NODE_LIMIT] = self.nodes + _NODES_BEFORE_THREAD
        share = search()
        if share == STOPPED:
            work[NODE_LIMIT] = NO_LIMIT
            with ThreadPoolExecutor(1) as pool:
                try:
                    future = pool.submit(search)
                    while not future.done() and (left := self._deadline - time.perf_counter()) > 0:
                        wait([future], min(left, 0.2))
                        self._show_progress()
                finally:
                    work[NODE_LIMIT] = 0
            share = future.result()
        if share == STOPPED:
            raise SearchStoppedError("the search was stopped before it had a result")
        return share

    def _show_progress(self) -> None:
        if self._bar is None:
            self._bar = progress_bar(
                "Solving", None, self._progress, initial=self.nodes, unit=" nodes", unit_scale=True
            )
        self._bar.update(self.nodes - self._bar.n)

    @contextmanager
    def _budget(self, seconds: float | None = None) -> Iterator[None]:
        with self._lock:
            outer_deadline = self._deadline
            if seconds is not None:
                self._deadline = time.perf_counter() + positive_number("seconds", seconds)
            try:
                yield
            finally:
                self._deadline = outer_deadline
                if self._bar is not None:
                    self._bar.close()
                    self._bar = None


def _obvious_bounds(board: Board) -> Bounds:
    in_play, lead = board.rules.total_seeds - sum(board.scores), board.margin(board.player)
    return Bounds(lead - in_play, lead + in_play)


def _seen_by(parent: Board, child: Board, bounds: Bounds) -> Bounds:
    return bounds if child.player == parent.player else Bounds(-bounds.upper, -bounds.lower)

"""Exact margins of positions and moves."""

import contextlib
import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from threading import Lock
from typing import Any

import numpy as np

from kalah_agents.reporting.tables import Table, Tabular
from kalah_agents.solver.endgame import (
    SOLVER,
    load_table,
    look_up_margins,
    table_layout,
    table_seeds,
    table_size,
)
from kalah_agents.solver.prover import Bounds, Prover, narrow, obvious_bounds, seen_by
from kalah_agents.solver.shallow import ILLEGAL, first_guesses
from kalah_agents.solver.watch import Progress, SearchStoppedError
from kalah_env import Board, GameRecord, Positions, Rules
from kalah_env.board import checked_board
from kalah_env.checks import positive_number, whole_number
from kalah_env.engine.batch import Ints
from kalah_env.rules import SIDES, rules_or_default
from kalah_env.usage import count_oracle

_SLICE = 100_000  # Nodes between two looks at the clock, Ctrl-C and the watcher.
_BUSY = "Waiting for the solver, which is busy with another board"


@dataclass(frozen=True, repr=False)
class Solution(Tabular):
    """What is proven about a position.

    Attributes:
        board: The position.
        value: Bounds on the mover's final margin.
        action_values: Bounds on it after each action; None where that is illegal.
        line: A perfect game from the position; None unless `complete`.
        nodes: How many positions were searched.
        seconds: How long that took.
    """

    board: Board
    value: Bounds
    action_values: tuple[Bounds | None, ...]
    line: GameRecord | None
    nodes: int
    seconds: float

    @property
    def complete(self) -> bool:
        """Whether the search came to its end, so that all bounds are exact."""
        return self.line is not None

    def to_dict(self) -> dict[str, Any]:
        """What `kalah solve --json` prints."""
        return super().to_dict() | {
            "rules": asdict(self.board.rules),
            "complete": self.complete,
            "value": self.value.exact,
            "bounds": self.value,
            "action_values": [bounds and bounds.exact for bounds in self.action_values],
            "action_bounds": self.action_values,
            "line": self.line and " ".join(self.line.letters),
        }

    def sections(self) -> list[Table | str]:
        """The table and the lines of text that it prints as."""
        board = self.board
        rows = [
            (board.letter(action), bounds, "best" if bounds.lower == self.value.upper else "")
            for action, bounds in enumerate(self.action_values)
            if bounds is not None
        ]
        title = f"{board}: {SIDES[board.player]}'s margin with perfect play is {self.value}"
        ending = (
            f"Perfect line: {' '.join(self.line.letters)} ({self.line.final.status()})"
            if self.line
            else "The search was stopped; the ranges are proven bounds."
        )
        cost = f"{self.nodes:,} nodes in {self.seconds:.1f} s"
        return [Table(title, ("move", "margin", ""), rows), ending, cost]


class Solver:
    """Perfect play for one set of rules. A margin is the mover's final lead, stores included.

    Args:
        rules: The game; by default Kalah(6,4).
        memory_mb: Bounds the endgame table and the transposition table together.
        endgame_seeds: Positions with at most this many seeds in pits are looked up. The table is
            built on first use and cached.
        threads: How many work on a long search. Results do not depend on it.
        progress: Whether long work draws a progress bar.

    >>> rules = Rules(pits=4, seeds=3)
    >>> solver = Solver(rules)
    >>> solver.value(Board(rules)), solver.best_action(Board(rules))
    (8, 1)
    """

    def __init__(
        self,
        rules: Rules | None = None,
        *,
        memory_mb: int = 600,
        endgame_seeds: int | None = None,
        threads: int = 1,
        progress: bool = True,
    ) -> None:
        self._rules = rules = rules_or_default(rules)
        threads = whole_number("threads", threads, 1, 256)
        budget = whole_number("memory_mb", memory_mb, 2, 1 << 17) << 20
        room = budget // 2 if endgame_seeds is None else budget - (1 << 20)
        seeds = table_seeds(rules, endgame_seeds, room)
        self._shares = load_table(rules, seeds, progress)
        size = min(budget - self._shares.nbytes, 32 * table_size(rules.pits, rules.total_seeds))
        self._prover = Prover(rules, seeds, self._shares, size, threads)
        self._lock = Lock()
        self._deadline = math.inf
        self._show_progress = progress
        self._progress: Progress | None = None
        self._nodes_shown = 0

    @property
    def rules(self) -> Rules:
        """The game that it solves."""
        return self._rules

    @property
    def endgame_seeds(self) -> int:
        """The most seeds in pits of the positions that are looked up."""
        return self._prover.endgame_seeds

    @property
    def nodes(self) -> int:
        """Positions searched so far."""
        return self._prover.nodes

    def value(self, board: Board) -> int:
        """The mover's margin in `board` under perfect play."""
        with self._searching():
            return self._value(checked_board(board, self.rules))

    def bounds(self, board: Board, seconds: float) -> Bounds:
        """What can be proven of `value(board)` in this many seconds."""
        bounds = obvious_bounds(checked_board(board, self.rules))
        with contextlib.suppress(SearchStoppedError), self._searching(seconds):
            for proven in self._narrow(board, from_both_ends=True):
                bounds = proven
        return bounds

    def action_values(self, board: Board) -> tuple[int | None, ...]:
        """The mover's margin in `board` after each action; None where it is illegal.

        >>> Solver(Rules(3, 2)).action_values(Board.parse("1,0,2/3/0,2,1/3 S"))
        (4, None, -2)
        """
        margins = self.action_values_batch([checked_board(board, self.rules)])[0].tolist()
        return tuple(None if margin == ILLEGAL else margin for margin in margins)

    def action_values_batch(self, boards: Positions | Iterable[Board]) -> Ints:
        """The `action_values` of many boards, shape (n, pits), with -1000 for an illegal action.

        Moves that lead into the endgame table are answered in one compiled call.

        >>> Solver(Rules(3, 2)).action_values_batch([Board.parse("1,0,2/3/0,2,1/3 S")])
        array([[    4, -1000,    -2]])
        """
        boards = boards if isinstance(boards, Positions) else list(boards)
        margins = np.full((len(boards), self.rules.pits), ILLEGAL, np.int64)
        if not len(boards):
            return margins
        positions = boards if isinstance(boards, Positions) else Positions(boards)
        checked_board(positions[0], self.rules)
        table = table_layout(self.rules.pits, self.endgame_seeds), self._shares, self.endgame_seeds
        look_up_margins(self.rules.packed, *table, positions.packed, margins)
        with self._searching():
            for game, action in np.argwhere(positions.action_mask & (margins == ILLEGAL)).tolist():
                board = positions[game]
                child = board.play(action)
                sign = 1 if child.player == board.player else -1
                margins[game, action] = sign * self._value(child)
        return margins

    def reaches(self, board: Board, margin: int) -> bool:
        """Whether the mover in `board` can force at least `margin`. Faster than `value`."""
        checked_board(board, self.rules)
        margin = whole_number("margin", margin, -1000, 1000)
        with self._searching():
            return self._prover.test(board, self._allowance, margin).lower >= margin

    def best_action(self, board: Board) -> int:
        """A perfect move in `board`. Which one depends on the position alone."""
        with self._searching():
            return self._best_action(checked_board(board, self.rules, live=True))

    def line(self, board: Board) -> GameRecord:
        """A game from `board` in which both sides play their `best_action`."""
        with self._searching():
            return self._line(checked_board(board, self.rules), self._value(board))

    def solve(self, board: Board, seconds: float | None = None) -> Solution:
        """The value of `board`, each move's value and a line.

        After `seconds`, or at Ctrl-C, it returns the bounds that it has proven.

        >>> solution = Solver(Rules(3, 2)).solve(Board(Rules(3, 2)))
        >>> solution.value.exact, solution.complete
        (4, True)
        """
        value = obvious_bounds(checked_board(board, self.rules))
        children = {action: board.play(action) for action in board.legal_actions}
        moves = {a: seen_by(board, child, obvious_bounds(child)) for a, child in children.items()}
        line, started, nodes_before = None, time.perf_counter(), self.nodes
        with contextlib.suppress(SearchStoppedError, KeyboardInterrupt), self._searching(seconds):
            for bounds in self._narrow(board, from_both_ends=True):
                value = bounds
            for action, child in children.items():
                for bounds in self._narrow(child):
                    moves[action] = seen_by(board, child, bounds)
            line = self._line(board, value.lower)
        capped = {a: Bounds(low, min(high, value.upper)) for a, (low, high) in moves.items()}
        values = tuple(map(capped.get, range(self.rules.pits)))
        nodes, seconds = self.nodes - nodes_before, time.perf_counter() - started
        return Solution(board, value, values, line, nodes=nodes, seconds=seconds)

    def _line(self, start: Board, value: int) -> GameRecord:
        board, actions = start, []
        while not board.is_over:
            sign = 1 if board.player == start.player else -1
            actions.append(self._best_action(board, sign * value))
            board = board.play(actions[-1])
        return GameRecord(actions, start)

    def _best_action(self, board: Board, value: int | None = None) -> int:
        if len(board.legal_actions) == 1:
            return board.legal_actions[0]
        value = self._value(board) if value is None else value
        guesses = first_guesses(board)
        *others, last = sorted(board.legal_actions, key=lambda a: (-guesses[a], -a))
        for action in others:
            if self._prover.test_action(board, action, self._allowance, value).lower >= value:
                return action
        return last

    def _value(self, board: Board) -> int:
        *_, bounds = self._narrow(board)
        return bounds.lower

    def _narrow(self, board: Board, from_both_ends: bool = False) -> Iterator[Bounds]:
        test, bounds = partial(self._prover.test, board, self._allowance), obvious_bounds(board)
        if from_both_ends or board.is_over:
            return narrow(test, bounds, 0, lambda: self.nodes)
        return narrow(test, bounds, max(first_guesses(board)))

    def _allowance(self) -> int:
        if (new := self.nodes - self._nodes_shown) >= _SLICE:
            if self._progress is None:
                self._progress = Progress("Solving", None, self._show_progress, " nodes")
            self._nodes_shown += new
            self._progress.advance(new)
        return _SLICE if time.perf_counter() < self._deadline else 0

    @contextlib.contextmanager
    def _searching(self, seconds: float | None = None) -> Iterator[None]:
        """Sole use of the tables, until a deadline."""
        count_oracle(SOLVER)
        limit = math.inf if seconds is None else positive_number("seconds", seconds)
        waiting = None
        while not self._lock.acquire(timeout=0.1):
            waiting = waiting or Progress(_BUSY, 1, show=False, unit="")
            waiting.advance(0)
        try:
            if waiting is not None:
                waiting.advance(1)
            self._deadline = time.perf_counter() + limit
            yield
        finally:
            if self._progress is not None:
                self._progress.close()
                self._progress = None
            self._lock.release()

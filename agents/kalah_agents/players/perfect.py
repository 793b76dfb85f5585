"""The player that cannot be improved on, and its book of the slowest positions to solve."""

import functools
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from kalah_agents.players.agent import Agent
from kalah_agents.solver.endgame import SOLVER
from kalah_agents.solver.prover import Bounds
from kalah_agents.solver.solver import Solver
from kalah_env import Board, Positions, Rules
from kalah_env.engine.batch import Ints
from kalah_env.progress import progress_bar

BOOK_VERSION = 1
_SHIPPED = Path(__file__).parents[1] / "data"


def make_book(solver: Solver, sowings: int, progress: bool = True) -> str:
    """A book for the first `sowings` moves of a perfect player in either seat, as JSON."""
    moves: dict[Board, int] = {}
    frontier = {(Board(solver.rules), seat): None for seat in (0, 1)}
    with progress_bar("Opening book", None, progress, unit=" positions") as bar:
        for _ in range(sowings):
            reached: dict[tuple[Board, int], None] = {}
            for board, seat in frontier:
                if board.player == seat and board not in moves:
                    moves[board] = solver.best_action(board)
                    bar.update()
                for action in [moves[board]] if board.player == seat else board.legal_actions:
                    if not board.play(action).is_over:
                        reached[board.play(action), seat] = None
            frontier = reached
    entries = {str(board): action for board, action in moves.items()}
    book = {
        "format_version": BOOK_VERSION,
        "rules": asdict(solver.rules),
        "start_value": solver.value(Board(solver.rules)),
        "moves": entries,
    }
    return json.dumps(book, indent=0) + "\n"


@functools.cache
def shipped_book(rules: Rules) -> dict[str, Any]:
    """What `make_book` wrote, or nothing for rules that have no book."""
    book = json.loads((_SHIPPED / "book.json").read_text())
    return book if Rules(**book["rules"]) == rules else {}


@functools.lru_cache(maxsize=1)
def shared_solver(rules: Rules) -> Solver:
    """One solver for the whole process, so that its memory is paid for and warmed once."""
    return Solver(rules)


def value_bounds(board: Board, seconds: float) -> Bounds:
    """The mover's final margin in `board`: from the book, or what is proven in `seconds`."""
    if (book := shipped_book(board.rules)) and board == Board(board.rules):
        return Bounds(book["start_value"], book["start_value"])
    return shared_solver(board.rules).bounds(board, seconds)


class PerfectAgent(Agent):
    """Always a move with the best final margin."""

    name, _oracle = "perfect", SOLVER
    deterministic = _searches = _ours = True

    def choose(self, positions: Positions) -> Ints:
        """A perfect action for each position, shape (n,)."""
        return np.array([self._best(board) for board in positions], np.int64)

    def _best(self, board: Board) -> int:
        known = shipped_book(board.rules).get("moves", {}).get(str(board))
        return shared_solver(board.rules).best_action(board) if known is None else known

"""The player that cannot be improved on."""

import functools

import numpy as np

from kalah_agents.agent import Agent
from kalah_agents.solver.book import shipped_book, shipped_value
from kalah_agents.solver.solution import Bounds
from kalah_agents.solver.solver import Solver
from kalah_agents.solver.storage import SOLVER
from kalah_env import Board, Positions, Rules
from kalah_env.engine.batch import Ints


@functools.lru_cache(maxsize=1)
def shared_solver(rules: Rules) -> Solver:
    """One solver for the whole process, so that its memory is paid for and warmed once."""
    return Solver(rules)


def value_bounds(board: Board, seconds: float) -> Bounds:
    """The mover's final margin in `board`: from the book, or what is proven in `seconds`."""
    known = shipped_value(board)
    if known is None:
        return shared_solver(board.rules).bounds(board, seconds)
    return Bounds(known, known)


class PerfectAgent(Agent):
    """Always a move with the best final margin."""

    name, oracle = "perfect", SOLVER
    deterministic = searches = ours = True

    def choose(self, positions: Positions) -> Ints:
        """A perfect action for each position, shape (n,)."""
        return np.array([self._best(board) for board in positions], np.int64)

    def _best(self, board: Board) -> int:
        known = shipped_book(board.rules).get(str(board))
        return shared_solver(board.rules).best_action(board) if known is None else known

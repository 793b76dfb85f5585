"""The widget's table: each move's exact margin beside a policy's probability."""

from collections.abc import Sequence
from typing import Any

from kalah_agents.solver.perfect import shared_solver
from kalah_agents.solver.solution import Solution
from kalah_env import Board

MAX_SECONDS = 60


def solve(board: Board) -> Solution:
    """What can be proven of `board` before a stop or the time limit."""
    return shared_solver(board.rules).solve(board, MAX_SECONDS)


def value_rows(
    board: Board, probabilities: Sequence[float] | None, solution: Solution | None, solving: bool
) -> list[dict[str, Any]]:
    """A row for each legal move, with whatever is known so far."""
    rows = []
    for action in board.legal_actions:
        bounds = solution.action_values[action] if solution else None
        if bounds is None:
            margin = "solving…" if solving else "not solved"
        elif bounds.exact is None:
            margin = f"not solved: between {bounds.lower:+} and {bounds.upper:+}"
        else:
            margin = str(bounds)
        rows.append(
            {
                "letter": board.letter(action),
                "probability": None if probabilities is None else float(probabilities[action]),
                "margin": margin,
                "best": bool(solution and bounds and bounds.lower == solution.value.upper),
            }
        )
    return rows

"""Grading a network while it trains, on positions and openings that no report uses."""

import numpy as np

from kalah_agents.evaluation.grading import examine
from kalah_agents.evaluation.match import play_match
from kalah_agents.evaluation.sampling import margins_of, sample_boards
from kalah_agents.evaluation.suite import SolvedPositions, suite_for
from kalah_agents.models.network import Network
from kalah_agents.players.networks import NetworkAgent
from kalah_agents.solver.solver import Solver
from kalah_agents.solver.storage import table_seeds_within
from kalah_env import Positions, Rules

_RUNGS = (2, 4, 6)
_GAMES = 400
_OPENING_SOWINGS = 5
_SEED = 20_000_003
# Without a shipped suite, validation is limited to what solves in a few seconds.
_POSITIONS = 500
_TABLE_BYTES = 4 << 20
_SEEDS_BEYOND_TABLE = 12
_MOST_IN_PLAY = 40


class Monitor:
    def __init__(self, rules: Rules) -> None:
        suite = suite_for(rules, None)
        self._validation = suite.validation if suite else _quick_validation(rules)

    def measure(self, network: Network) -> dict[str, float]:
        agent = NetworkAgent(network)
        scores = {
            f"score_depth_{depth}": play_match(
                agent,
                f"minimax:depth={depth}",
                _GAMES,
                _SEED,
                openings=_OPENING_SOWINGS,
                progress=False,
            ).score
            for depth in _RUNGS
        }
        measures = {"ladder_score": sum(scores.values()) / len(scores), **scores}
        if self._validation is not None:
            grade = examine(agent, self._validation).grade()
            for name in ("regret", "blunder_rate", "optimal_rate"):
                if (estimate := getattr(grade, name)) is not None:
                    measures[name] = estimate.value
        return measures


def shortfall(measures: dict[str, float]) -> float:
    """What checkpoints are chosen by; lower is better."""
    return measures.get("regret", -measures["ladder_score"])


def _quick_validation(rules: Rules) -> SolvedPositions | None:
    table_seeds = table_seeds_within(rules, _TABLE_BYTES)
    most_in_play = min(table_seeds + _SEEDS_BEYOND_TABLE, _MOST_IN_PLAY)
    boards = sample_boards(rules, _POSITIONS, np.random.default_rng(_SEED), most_in_play)
    if not boards:
        return None
    solver = Solver(rules, memory_mb=64, endgame_seeds=table_seeds, progress=False)
    return SolvedPositions(Positions(boards), np.array(margins_of(boards, solver)))

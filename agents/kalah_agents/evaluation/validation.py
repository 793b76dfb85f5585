"""Measuring an agent while it trains, on positions and openings that no report uses."""

import functools
import sys

import numpy as np

from kalah_agents.agent import Agent
from kalah_agents.evaluation.grading import examine
from kalah_agents.evaluation.match import play_match
from kalah_agents.evaluation.sampling import margins_of, sample_boards
from kalah_agents.evaluation.suite import SolvedPositions, Suite, suite_for
from kalah_agents.reporting.progress import progress_bar
from kalah_agents.solver.solver import Solver
from kalah_agents.solver.storage import table_seeds_within
from kalah_env import Positions, Rules

LADDER_GAMES = 400
_RUNGS = (2, 4, 6)
_OPENING_SOWINGS = 5
_SEED = 20_000_003
# Without a suite, validation is limited to what solves in a few seconds.
_POSITIONS = 500
_TABLE_BYTES = 4 << 20
_SEEDS_BEYOND_TABLE = 12
_MOST_IN_PLAY = 40


class Validation:
    """The same positions and games each time, so that a curve shows the agent alone."""

    def __init__(
        self,
        rules: Rules,
        suite: Suite | None = None,
        games: int = LADDER_GAMES,
        progress: bool = True,
    ) -> None:
        self.rules, self._games = rules, games
        if suite := suite_for(rules, suite):
            self._solved: SolvedPositions | None = suite.validation
        else:
            if progress:
                print(f"Solving validation positions of {rules} ...", file=sys.stderr, flush=True)
            self._solved = _quick_validation(rules)

    def measure(self, agent: Agent) -> dict[str, float]:
        measures = {
            f"score_depth_{depth}": play_match(
                agent,
                f"minimax:depth={depth}",
                self._games,
                _SEED,
                rules=self.rules,
                openings=_OPENING_SOWINGS,
                progress=False,
            ).score
            for depth in (_RUNGS if self._games else ())
        }
        if measures:
            measures = {"ladder_score": sum(measures.values()) / len(measures), **measures}
        if self._solved is not None:
            agent.seed(_SEED)
            grade = examine(agent, self._solved).grade()
            for name in ("regret", "blunder_rate", "optimal_rate"):
                if (estimate := getattr(grade, name)) is not None:
                    measures[name] = estimate.value
        return measures


@functools.cache
def _quick_validation(rules: Rules) -> SolvedPositions | None:
    table_seeds = table_seeds_within(rules, _TABLE_BYTES)
    most_in_play = min(table_seeds + _SEEDS_BEYOND_TABLE, _MOST_IN_PLAY)
    boards = sample_boards(rules, _POSITIONS, np.random.default_rng(_SEED), most_in_play)
    if not boards:
        return None
    solver = Solver(rules, memory_mb=64, endgame_seeds=table_seeds, progress=False)
    with progress_bar("Solving", len(boards), unit=" positions") as bar:
        margins = []
        for board in boards:
            margins += margins_of([board], solver)
            bar.update()
    return SolvedPositions(Positions(boards), np.array(margins))

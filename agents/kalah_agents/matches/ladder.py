"""The minimax ladder, and the score that sums it up."""

from statistics import fmean
from typing import NamedTuple

from kalah_agents.agent import Agent
from kalah_agents.matches.match import play_match
from kalah_env import Rules

LADDER = ("random", "greedy", *(f"minimax:depth={depth}" for depth in (2, 4, 6, 8)))
"""The opponents of a report card."""
SCORED_RUNGS = LADDER[2:5]
"""The opponents whose mean score is the ladder score."""


def score_name(rung: str) -> str:
    """What the score against `rung` is called in a run's metrics."""
    return "score_" + rung.replace("minimax:depth=", "depth_")


class Ladder(NamedTuple):
    """Fixed games against fixed opponents. The defaults are for reported figures."""

    games: int
    opening_sowings: int = 4
    seed: int = 0
    rungs: tuple[str, ...] = SCORED_RUNGS

    def scores(self, agent: Agent, rules: Rules) -> dict[str, float]:
        """`ladder_score`, which is the mean, and a score such as `score_depth_4` for each rung."""
        scores = {}
        for rung in self.rungs:
            match = play_match(
                agent,
                rung,
                self.games,
                self.seed,
                rules=rules,
                openings=self.opening_sowings,
                progress=False,
            )
            scores[score_name(rung)] = match.score
        return {"ladder_score": fmean(scores.values()), **scores}

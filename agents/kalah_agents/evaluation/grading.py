"""An agent's moves against the exact value of every move."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kalah_agents.agent import Agent
from kalah_agents.evaluation.games import ask
from kalah_agents.evaluation.statistics import Estimate, positive_mean, rate
from kalah_agents.evaluation.suite import ILLEGAL, SolvedPositions
from kalah_agents.reporting.progress import progress_bar
from kalah_env import Board
from kalah_env.engine.batch import Bools, Ints

_POSITIONS_AT_ONCE = 100
_STAGES = ("opening", "middle game", "endgame")


class Grade(NamedTuple):
    """The three measures on some positions; None where there are too few to measure."""

    positions: int
    critical: int
    optimal_rate: Estimate | None
    regret: Estimate | None
    blunder_rate: Estimate | None

    def to_dict(self) -> dict[str, Any]:
        return {
            name: field._asdict() if isinstance(field, Estimate) else field
            for name, field in self._asdict().items()
        }


class Mistake(NamedTuple):
    """Margins are the mover's, under perfect play from there on."""

    board: Board
    played: int
    played_margin: int
    best: int
    best_margin: int


@dataclass(frozen=True, eq=False)
class Answers:
    """What an agent played in each solved position."""

    solved: SolvedPositions
    actions: Ints

    @property
    def best(self) -> Ints:
        return np.asarray(self.solved.margins.max(axis=1))

    @property
    def achieved(self) -> Ints:
        return self.solved.margins[np.arange(self.actions.size), self.actions]

    def grade(self, among: Bools | None = None) -> Grade:
        margins, best = self.solved.margins, self.best
        among = np.ones(best.size, np.bool_) if among is None else among
        worst = np.where(margins == ILLEGAL, best[:, None], margins).min(axis=1)
        critical = among & (np.sign(worst) < np.sign(best))
        regret = (best - self.achieved)[among]
        blunders = (np.sign(self.achieved) < np.sign(best))[critical]
        return Grade(
            regret.size, blunders.size, rate(regret == 0), positive_mean(regret), rate(blunders)
        )

    def by_stage(self) -> dict[str, Grade]:
        positions = self.solved.positions
        stores = positions.observation[:, positions.rules.pits :: positions.rules.pits + 1]
        banked = stores.sum(axis=1) / positions.rules.total_seeds
        stages = np.digitize(banked, (1 / 3, 2 / 3))
        return {name: self.grade(stages == index) for index, name in enumerate(_STAGES)}

    def by_kind(self) -> dict[str, Grade]:
        """By the best move. Where several are best, the first kind that applies counts."""
        is_best = self.solved.margins == self.best[:, None]
        kinds = np.array(list(map(_kind, self.solved.positions, is_best)))
        return {kind: self.grade(kinds == kind) for kind in ("extra turn", "capture", "quiet")}

    def worst_mistakes(self, count: int) -> tuple[Mistake, ...]:
        """Those that change the result first, and among them the costliest."""
        best, achieved = self.best, self.achieved
        order = np.lexsort((achieved - best, np.sign(achieved) == np.sign(best)))
        return tuple(
            Mistake(
                self.solved.positions[i],
                int(self.actions[i]),
                int(achieved[i]),
                int(self.solved.margins[i].argmax()),
                int(best[i]),
            )
            for i in order[:count].tolist()
            if achieved[i] < best[i]
        )


def examine(agent: Agent, solved: SolvedPositions, progress: bool = False) -> Answers:
    actions = []
    with progress_bar("Grading", len(solved), progress, unit=" positions") as bar:
        for first in range(0, len(solved), _POSITIONS_AT_ONCE):
            actions.append(ask(agent, solved.positions[first : first + _POSITIONS_AT_ONCE]))
            bar.update(actions[-1].size)
    return Answers(solved, np.concatenate(actions))


def _kind(board: Board, is_best: Bools) -> str:
    sowings = [board.explain(action) for action in np.flatnonzero(is_best)]
    if any(sowing.extra_turn for sowing in sowings):
        return "extra turn"
    return "capture" if any(sowing.captured for sowing in sowings) else "quiet"

"""An agent's moves against the exact value of every move."""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kalah_agents.players.agent import Agent
from kalah_agents.statistics import Estimate, positive_mean, rate
from kalah_agents.suites.suite import ILLEGAL, STAGES, SolvedPositions
from kalah_env import Board
from kalah_env.engine.batch import Bools, Ints
from kalah_env.progress import progress_bar

_POSITIONS_AT_ONCE = 100
_LEAST_MARGINS = {
    "lost": ILLEGAL,
    "drawn": 0,
    "won by 1–2": 1,
    "won by 3–6": 3,
    "won by 7 or more": 7,
}


class Grade(NamedTuple):
    """The three measures on some positions; None where there are too few to measure.

    Attributes:
        positions: How many were graded.
        critical: In how many of them some move turns a win into a draw or loss, or a draw into a
            loss.
        optimal_rate: The share of positions where the chosen move has the best margin.
        regret: The best margin minus the chosen move's, in seeds, averaged.
        blunder_rate: The share of critical positions where the chosen move spoils the result.
    """

    positions: int
    critical: int
    optimal_rate: Estimate | None
    regret: Estimate | None
    blunder_rate: Estimate | None

    def to_dict(self) -> dict[str, Any]:
        """The fields for JSON."""
        return {
            name: field._asdict() if isinstance(field, Estimate) else field
            for name, field in self._asdict().items()
        }


class Mistake(NamedTuple):
    """A move that cost seeds. Margins are the mover's, under perfect play from there on.

    Attributes:
        board: The position.
        played: The agent's action.
        played_margin: The final margin after it.
        best: A best action.
        best_margin: The final margin after that.
    """

    board: Board
    played: int
    played_margin: int
    best: int
    best_margin: int


@dataclass(frozen=True, eq=False)
class Answers:
    """The `actions`, shape (n,), that an agent played in n `solved` positions."""

    solved: SolvedPositions
    actions: Ints

    @property
    def best(self) -> Ints:
        """The margin of a best move in each position, shape (n,)."""
        return np.asarray(self.solved.margins.max(axis=1))

    @property
    def achieved(self) -> Ints:
        """The margin of the move played in each position, shape (n,)."""
        return self.solved.margins[np.arange(self.actions.size), self.actions]

    @property
    def critical(self) -> Bools:
        """Whether some move spoils the result in each position, shape (n,)."""
        margins, best = self.solved.margins, self.best
        worst = np.where(margins == ILLEGAL, best[:, None], margins).min(axis=1)
        return np.asarray(np.sign(worst) < np.sign(best))

    def samples(self, among: Bools | None = None) -> dict[str, NDArray[Any]]:
        """What each measure averages, over all positions or those `among`, shape (n,), marks."""
        best, achieved = self.best, self.achieved
        among = np.ones(best.size, np.bool_) if among is None else among
        return {
            "optimal_rate": (achieved == best)[among],
            "regret": (best - achieved)[among],
            "blunder_rate": (np.sign(achieved) < np.sign(best))[among & self.critical],
        }

    def grade(self, among: Bools | None = None) -> Grade:
        """The grade on all positions, or on those that `among`, shape (n,), marks."""
        optimal, regret, blunders = self.samples(among).values()
        return Grade(
            regret.size, blunders.size, rate(optimal), positive_mean(regret), rate(blunders)
        )

    def means(self) -> dict[str, float]:
        """The value of each measure that has enough positions, without its interval."""
        grade = self.grade()
        estimates = {n: getattr(grade, n) for n in ("regret", "blunder_rate", "optimal_rate")}
        return {name: estimate.value for name, estimate in estimates.items() if estimate}

    @functools.cached_property
    def stages(self) -> NDArray[np.str_]:
        """Each position's stage, by how many thirds of the seeds are in the stores."""
        positions = self.solved.positions
        stores = positions.observation[:, positions.rules.pits :: positions.rules.pits + 1]
        banked = stores.sum(axis=1) / positions.rules.total_seeds
        return np.asarray(np.array(STAGES)[np.digitize(banked, (1 / 3, 2 / 3))])

    @functools.cached_property
    def kinds(self) -> NDArray[np.str_]:
        """The kind of each best move. Where several are best, the first that applies counts."""
        is_best = self.solved.margins == self.best[:, None]
        return np.array(list(map(_kind, self.solved.positions, is_best)))

    def by_stage(self) -> dict[str, Grade]:
        return {stage: self.grade(self.stages == stage) for stage in STAGES}

    def by_kind(self) -> dict[str, Grade]:
        return {kind: self.grade(self.kinds == kind) for kind in ("extra turn", "capture", "quiet")}

    def by_closeness(self) -> dict[str, Grade]:
        """By the mover's margin under perfect play."""
        groups = np.digitize(self.best, list(_LEAST_MARGINS.values())) - 1
        return {name: self.grade(groups == index) for index, name in enumerate(_LEAST_MARGINS)}

    def columns(self) -> dict[str, Any]:
        """What is known of each position and its answer, as arrays of shape (n,)."""
        best, achieved = self.best, self.achieved
        return {
            "position": np.array(list(map(str, self.solved.positions))),
            "stage": self.stages,
            "kind": self.kinds,
            "played": self.actions,
            "played_margin": achieved,
            "best": np.where(achieved == best, self.actions, self.solved.margins.argmax(axis=1)),
            "best_margin": best,
            "regret": best - achieved,
            "critical": self.critical,
            "blunder": np.sign(achieved) < np.sign(best),
        }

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
    """Ask `agent` for a move in each `solved` position. To one that remembers, each is a game."""
    actions, at_once = [], 1 if agent._remembers else _POSITIONS_AT_ONCE
    with progress_bar("Grading", len(solved), progress, unit=" positions") as bar:
        for first in range(0, len(solved), at_once):
            agent._begin_game()
            actions.append(agent._answer(solved.positions[first : first + at_once]))
            bar.update(actions[-1].size)
    return Answers(solved, np.concatenate(actions))


def _kind(board: Board, is_best: Bools) -> str:
    sowings = [board.explain(action) for action in np.flatnonzero(is_best)]
    if any(sowing.extra_turn for sowing in sowings):
        return "extra turn"
    return "capture" if any(sowing.captured for sowing in sowings) else "quiet"


# Chance alone gets this far about once in 30,000 tries, and a paper grades hundreds of runs.
_STANDARD_ERRORS = 4.0
_MEASURES = {"blunder_rate": ("blunder rate", ".1%"), "regret": ("regret", ".2f")}


def leak_warning(test: Answers, validation: Answers) -> str | None:
    """A sentence if the `test` grades beat those on `validation` by more than chance allows.

    Both splits are drawn alike, so an agent that has seen neither does equally well on each. One
    that was fitted to both goes unnoticed.
    """
    for measure, (words, spec) in _MEASURES.items():
        ours, others = test.samples()[measure], validation.samples()[measure]
        if _lead(ours, others) > _STANDARD_ERRORS:
            return (
                f"its {words} is {ours.mean():{spec}} on the test positions and "
                f"{others.mean():{spec}} on validation, a gap that chance does not explain. "
                "It has probably learnt from the test positions"
            )
    return None


def _lead(lower: NDArray[Any], higher: NDArray[Any]) -> float:
    """The gap between two means, in standard errors of a random split of all the samples."""
    if not (lower.size and higher.size):
        return 0.0
    gap, count = float(higher.mean() - lower.mean()), lower.size + higher.size
    within = (lower.size * lower.var() + higher.size * higher.var()) / count
    variance = within + gap**2 * lower.size * higher.size / count**2
    return gap / math.sqrt(variance * (1 / lower.size + 1 / higher.size)) if gap else 0.0

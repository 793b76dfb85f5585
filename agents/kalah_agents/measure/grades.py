"""An agent's moves, and its model's values, against the exact ones."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kalah_agents.models.model import as_floats
from kalah_agents.models.network import Network
from kalah_agents.models.ntuple import NTupleNetwork
from kalah_agents.players.agent import Agent, Doubles
from kalah_agents.players.networks import ModelAgent, SamplingAgent
from kalah_agents.players.tree_search import TreeSearch
from kalah_agents.reporting.tables import plain
from kalah_agents.solver.shallow import ILLEGAL, seeds_in_play
from kalah_agents.statistics import Estimate, paired_difference, positive_mean, rate, shown
from kalah_agents.suites.suite import STAGES, SolvedPositions, stage_of
from kalah_env import Board, Positions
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
_UNITS = {"outcome": "outcomes from -1 to 1", "margin": "net seeds still to be gained"}
_VALUES_AT_ONCE = 1000
MEASURES = {
    "optimal_rate": ("optimal moves", ".1%"),
    "regret": ("regret, seeds", ".2f"),
    "blunder_rate": ("blunders", ".1%"),
}
"""Each measure's heading in a table, and its format."""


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


def cells(measures: Mapping[str, Any], sign: str = "") -> list[str]:
    """The estimates of the `MEASURES`, as a table shows them."""
    return [shown(measures[name], sign + spec) for name, (_, spec) in MEASURES.items()]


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
        return np.array([stage_of(count, positions.rules) for count in seeds_in_play(positions)])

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
        worst = order[(achieved < best)[order]][:count]
        columns = self.actions, achieved, self.solved.margins.argmax(axis=1), best
        moves = (column[worst].tolist() for column in columns)
        return tuple(map(Mistake, self.solved.positions[worst], *moves))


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
_LEAKS = {"blunder_rate": ("blunder rate", ".1%"), "regret": ("regret", ".2f")}


def leak_warning(test: Answers, validation: Answers) -> str | None:
    """A sentence if the `test` grades beat those on `validation` by more than chance allows.

    Both splits are drawn alike, so an agent that has seen neither does equally well on each. One
    that was fitted to both goes unnoticed.
    """
    for measure, (words, spec) in _LEAKS.items():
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
    gap, variance = float(higher.mean() - lower.mean()), np.concatenate([lower, higher]).var()
    return gap / math.sqrt(variance * (1 / lower.size + 1 / higher.size)) if gap else 0.0


@dataclass(frozen=True, eq=False)
class Calibration:
    """What a model expects for the mover in n positions, beside what perfect play gets."""

    kind: str
    """Either "outcome" (-1 to 1) or "margin" (net seeds still to be gained), as for a `Model`."""
    predicted: Doubles
    """The model's values, shape (n,)."""
    exact: Doubles
    """Those of perfect play, shape (n,)."""

    @property
    def error(self) -> Estimate | None:
        """The mean absolute error, with its 95% interval."""
        return positive_mean(np.abs(self.predicted - self.exact))

    @property
    def bias(self) -> Estimate | None:
        """The mean of predicted minus exact. Above 0, the model is too hopeful."""
        return paired_difference(self.predicted, self.exact)

    def to_dict(self) -> dict[str, Any]:
        """The kind and the two measures, for JSON."""
        return {"kind": self.kind, "error": plain(self.error), "bias": plain(self.bias)}

    def __repr__(self) -> str:
        return (
            f"Its values, read as {_UNITS[self.kind]}, are off by {shown(self.error, '.2f')} on "
            f"average. Their bias is {shown(self.bias, '+.2f')}."
        )


def calibration_of(agent: Agent, solved: SolvedPositions, kind: str | None) -> Calibration | None:
    """None unless the agent's model has values of a known kind. A bare model's is `kind`."""
    positions, parts = solved.positions, []
    for first in range(0, len(positions), _VALUES_AT_ONCE):
        values, stated = _values(agent, positions[first : first + _VALUES_AT_ONCE])
        if values is None or (kind := stated or kind) is None:
            return None
        parts.append(as_floats(values).ravel())
    predicted, best = np.concatenate(parts).astype(np.float64), solved.margins.max(axis=1)
    if predicted.size != best.size or not np.isfinite(predicted).all():
        return None  # Its second output is something else.
    exact = np.sign(best) if kind == "outcome" else best - positions.margin(positions.player)
    return Calibration(str(kind), predicted, exact.astype(np.float64))


def _values(agent: Agent, positions: Positions) -> tuple[Any, str | None]:
    """The values of the agent's model, or None; and their kind, if the agent states it."""
    agent = agent.greedy if isinstance(agent, SamplingAgent) else agent
    network = getattr(agent, "network", None)
    if isinstance(agent, TreeSearch):
        return agent.model(positions)[1], agent.value
    if isinstance(network, NTupleNetwork):
        return network.values(positions), "margin"
    if isinstance(network, Network) and network.has_values:
        return network.predict(positions)[1], "margin"
    if isinstance(agent, ModelAgent):
        outputs = agent.model(positions)
        if isinstance(outputs, tuple | list) and len(outputs) > 1 and hasattr(outputs[1], "shape"):
            return outputs[1], None
    return None, None

"""Any model under tree search, as an agent."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from kalah_agents.models import model as models
from kalah_agents.models.model import VALUE_KINDS, Model, Prediction, ValueKind
from kalah_agents.players import puct
from kalah_agents.players.agent import Agent, AgentError
from kalah_agents.players.puct import SEEDS_PER_OUTCOME, SearchResult, SearchSettings
from kalah_env import Board, Positions, Rules
from kalah_env.checks import one_of, positive_number, whole_number
from kalah_env.engine.batch import Floats, Ints
from kalah_env.positions import live_positions, positions_of
from kalah_env.rules import rules_or_default
from kalah_env.usage import count_search, count_simulated

TREE_SEARCH = "TreeSearch"

_NODES_AT_ONCE = 1 << 17
_SEEDS_PER_LOG_VISIT = 0.5
_SEEDS_FOR_ALL_VISITS = 1.5  # Under the two seeds by which exact margins differ.
_OVERSHOOT = 64  # Seeds by which a model that is still learning may exceed any real margin.


class TreeSearch(Agent):
    """Plays the best move after a PUCT search that a model guides.

    All positions of a batch are searched together, with one call of the model per simulation.
    Signs follow whoever moves next, so extra turns are right. The search adds no noise.

    Args:
        model: A `Model`: a torch module or a JAX function from observations, or a function from
            `Positions`, to `(logits, value for the mover)`.
        sims: Simulations a move. The first ones try each legal move once.
        value: What the model's values are: "outcome" (-1 to 1) or "margin" (seeds still to be
            gained, net).
        rules: The only rules that it plays. By default the model's `rules`, if it has any.
        settings: The search's constants.

    Raises:
        AgentError: When searching, if the model fails or gives a wrong shape, a NaN or a value
            out of range.

    >>> def knows_nothing(positions):
    ...     return np.zeros(positions.action_mask.shape), np.zeros(len(positions))
    >>> agent = TreeSearch(knows_nothing, sims=200, value="outcome")
    >>> board = Board.parse("0,0,0,1,2,0/21/0,2,1,0,0,0/21 S")
    >>> board.letter(agent.act(board))
    'e'
    >>> agent.search([board, board.swapped()]).visits.sum(axis=1).tolist()
    [200, 200]
    """

    deterministic = _searches = _ours = True
    _gives_probabilities: bool | None = None  # None until the model has been checked.

    def __init__(
        self,
        model: Model | Any,
        sims: int = 400,
        value: ValueKind = "outcome",
        *,
        rules: Rules | None = None,
        settings: SearchSettings | None = None,
    ) -> None:
        super().__init__()
        self.model = models.as_model(model)
        self.sims = whole_number("sims", sims, 1, puct.MAX_SIMULATIONS)
        self.value: Any = one_of("value", value, VALUE_KINDS)
        self.settings = _checked(settings or SearchSettings(), self.sims)
        self.rules = models.rules_of(model) if rules is None else rules_or_default(rules)
        self.name = f"{models.name_of(model)}:sims={sims}"

    def search(self, positions: Positions | Iterable[Board]) -> SearchResult:
        """The visits, values and chosen action of each unfinished position, for self-play."""
        if isinstance(positions, Positions) and not len(positions):
            none = np.empty((0, positions.rules.pits), np.float32)
            return SearchResult(none, none.astype(np.int32), np.empty(0, np.int64))
        roots = live_positions(positions, self.rules)
        count_simulated(len(roots) * self.sims)
        count_search(TREE_SEARCH, len(roots))
        if self._gives_probabilities is None:
            self._gives_probabilities = models.check_model(self._predict, roots.rules)
        firsts = range(0, len(roots), max(1, _NODES_AT_ONCE // (self.sims + 1)))
        parts = [self._grow(roots[first : first + firsts.step]) for first in firsts]
        values, visits = map(np.concatenate, zip(*parts, strict=True))
        if self.settings.backup == "mean":
            trust = _SEEDS_PER_LOG_VISIT * np.log(visits + 0.01)
        else:
            trust = _SEEDS_FOR_ALL_VISITS * visits / self.sims
        unit = SEEDS_PER_OUTCOME if self.value == "outcome" else 1
        return SearchResult(values / unit, visits, (values + trust).argmax(axis=1))

    def choose(self, positions: Positions) -> Ints:
        """The action that the search prefers in each position."""
        return self.search(positions).actions

    def probabilities(self, board: Board) -> tuple[float, ...]:
        """Each action's share of the visits."""
        return tuple((self.search([board]).visits[0] / self.sims).tolist())

    def fingerprint(self) -> str:
        """Text that changes with the model's weights and the search's settings."""
        return (
            f"{models.model_digest(self.model)}, sims={self.sims}, {self.value}, {self.settings[:]}"
        )

    def _grow(self, roots: Positions) -> tuple[Floats, Any]:
        """The roots' action values and visits."""
        trees, rules = puct.Trees.of(roots, self.sims), roots.rules
        arrays, by_mean = tuple(trees), self.settings.backup == "mean"
        exploration, _, power, greed = map(float, self.settings[:4])
        majority = (rules.total_seeds // 2 + 1) * (self.value == "outcome")
        self._expand(arrays, 0, roots)
        for new in range(1, self.sims + 1):
            leaves = np.empty_like(roots.packed)  # New each time, as a model may keep them.
            if puct.select(rules.packed, arrays, new, exploration, majority, leaves):
                self._expand(arrays, new, positions_of(rules, leaves))
            puct.back_up(arrays, new, by_mean, power, greed)
        return trees.value[:, 0].copy(), trees.visits[:, 0].copy()

    def _predict(self, positions: Positions) -> Prediction:
        try:
            return models.predict(self.model, positions)
        except Exception as error:
            raise AgentError.at(self.name, positions[0], error) from error

    def _expand(self, arrays: puct.Arrays, new: int, leaves: Positions) -> None:
        logits, value, action_values = self._predict(leaves)
        if self._gives_probabilities:
            logits = models.logarithm(logits)
        unit, limit = SEEDS_PER_OUTCOME, 1.01  # Half precision rounds an outcome of 1 up a little.
        if self.value == "margin":
            unit, limit = 1.0, float(leaves.rules.total_seeds + _OVERSHOOT)
        temperature = float(self.settings.prior_temperature)
        game = puct.expand(arrays, new, (logits, value, action_values), temperature, unit, limit)
        if game >= 0:
            values = np.append(value[game], action_values[game, leaves.action_mask[game]])
            fault = self._fault(logits[game], values[~(np.abs(values) <= limit)])
            raise AgentError(
                f"agent {self.name!r} failed in {leaves[game]}: the model gave {fault}"
            )

    def _fault(self, logits: Floats, bad_values: Floats) -> str:
        if not bad_values.size:
            return f"logits that are NaN or not finite: {logits.tolist()}"
        if np.isnan(bad_values).any():
            return "NaN as a value"
        if self.value == "outcome":
            return (
                f"the value {bad_values[0]:g}, out of an outcome's range of -1 to 1; "
                "for values in seeds, pass value='margin'"
            )
        return f"the value {bad_values[0]:g}, far out of the range of a margin in this game"


def _checked(settings: SearchSettings, sims: int) -> SearchSettings:
    positive_number("prior_temperature", settings.prior_temperature)
    for name in ("exploration", "visit_power", "greed"):
        if not 0 <= getattr(settings, name) < math.inf:
            raise ValueError(f"{name} must be a finite number, 0 or more")
    backup: Any = one_of("backup", settings.backup, ("max", "mean"))
    if backup == "mean" and settings.visit_power * math.log10(sims) > 300:
        raise ValueError(
            f"visit_power must be at most {int(300 / math.log10(sims))} with {sims} simulations, "
            "or the weights overflow; for the limit of a high power, use backup='max'"
        )
    return settings._replace(backup=backup)

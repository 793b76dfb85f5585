"""Any model under tree search, as an agent."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from kalah_agents.models.model import (
    VALUE_KINDS,
    Model,
    ValueKind,
    as_model,
    model_digest,
    name_of,
    rules_of,
)
from kalah_agents.players import puct
from kalah_agents.players.agent import Agent
from kalah_agents.players.puct import SearchResult, SearchSettings
from kalah_env import Board, Positions, Rules
from kalah_env.checks import one_of, positive_number, whole_number
from kalah_env.engine.batch import Ints
from kalah_env.positions import live_positions
from kalah_env.rules import rules_or_default
from kalah_env.usage import count_search, count_simulated

TREE_SEARCH = "TreeSearch"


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
    _is_new = True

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
        self.model = as_model(model)
        self.sims = whole_number("sims", sims, 1, puct.MAX_SIMULATIONS)
        self.value: Any = one_of("value", value, VALUE_KINDS)
        self.settings = _checked(settings or SearchSettings(), self.sims)
        self.rules = rules_of(model) if rules is None else rules_or_default(rules)
        self.name = f"{name_of(model)}:sims={sims}"

    def search(self, positions: Positions | Iterable[Board]) -> SearchResult:
        """The visits, values and chosen action of each unfinished position, for self-play."""
        if isinstance(positions, Positions) and not len(positions):
            none = np.empty((0, positions.rules.pits), np.float32)
            return SearchResult(none, none.astype(np.int32), np.empty(0, np.int64))
        roots = live_positions(positions, self.rules)
        count_simulated(len(roots) * self.sims)
        count_search(TREE_SEARCH, len(roots))
        is_first, self._is_new = self._is_new, False
        return puct.search(
            roots, self.model, self.sims, self.settings, self.value, self.name, is_first
        )

    def choose(self, positions: Positions) -> Ints:
        """The action that the search prefers in each position."""
        return self.search(positions).actions

    def probabilities(self, board: Board) -> tuple[float, ...]:
        """Each action's share of the visits."""
        return tuple((self.search([board]).visits[0] / self.sims).tolist())

    def fingerprint(self) -> str:
        """Text that changes with the model's weights and the search's settings."""
        return f"{model_digest(self.model)}, sims={self.sims}, {self.value}, {self.settings[:]}"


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

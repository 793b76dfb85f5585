"""Classes: how far an agent looks ahead when it plays, and its form for each class."""

import contextlib
import functools
import os
from typing import Any

import numpy as np

from kalah_agents import Agent, NTupleNetwork, TableAgent, TreeSearch, make_agent
from kalah_agents.loading.spec import AgentLike, path_spec
from kalah_agents.models.model import predict
from kalah_agents.players.networks import ModelAgent
from kalah_agents.players.table_agent import TimedTableAgent
from kalah_agents.players.tree_search import TREE_SEARCH
from kalah_env import Positions, Usage
from kalah_env.engine.batch import Ints
from kalah_train.benchmark.tasks import (
    BARE,
    LOOKAHEAD,
    POLICY,
    SEARCH,
    SEARCH_CONSTANTS,
    UNLIMITED,
    Task,
)


class OneLook(Agent):
    """Plays the move whose result the model of `search` values most."""

    deterministic = ours = True

    def __init__(self, search: TreeSearch) -> None:
        super().__init__()
        self.name, self.rules, self._oracle = search.name, search.rules, search._oracle
        self.model, self.value = search.model, search.value

    def choose(self, positions: Positions) -> Ints:
        games, actions = np.nonzero(positions.action_mask)
        movers, results = positions.player[games], positions[games].play(actions)
        worth, goes_on = results.margin(movers).astype(float), ~results.is_over
        if self.value == "outcome":
            worth = np.where(goes_on, 0, np.sign(worth))
        if goes_on.any():
            signs = np.where(results.player == movers, 1, -1)[goes_on]
            worth[goes_on] += signs * predict(self.model, results[goes_on]).value
        if np.isnan(worth).any():
            raise ValueError("the model gave NaN as a value")
        table = np.full(positions.action_mask.shape, -np.inf)
        table[games, actions] = worth
        return np.asarray(table.argmax(axis=1))


def entrants(spec: AgentLike, task: Task, allow_pickle: bool = False) -> dict[str, Agent]:
    """The agent for each class that its outputs allow. Looking ahead needs values."""
    rules, spec = task.rules, path_spec(spec) if isinstance(spec, os.PathLike) else spec
    agent, is_first = make_agent(spec, 0, rules, allow_pickle=allow_pickle), task.version == 1
    if isinstance(agent, TableAgent | TimedTableAgent):
        model = functools.partial(_table_model, agent.network)
        search = TreeSearch(
            model, task.simulations, "margin", rules=rules, settings=SEARCH_CONSTANTS
        )
        return {BARE if is_first else LOOKAHEAD: TableAgent(agent.network), SEARCH: search}
    if is_first and agent._searches and not isinstance(agent, TreeSearch):
        raise ValueError(f"{agent.name} is a search with no learnt model, so it fits neither class")
    if isinstance(spec, str) and not isinstance(agent, TreeSearch):
        with contextlib.suppress(ValueError):  # It has just opened, so it can only lack values.
            agent = make_agent(f"{spec}:sims=1", 0, rules, allow_pickle=allow_pickle)
    if not isinstance(agent, TreeSearch):
        return {task.classes[0]: agent}
    constants = agent.settings if is_first else SEARCH_CONSTANTS
    search = TreeSearch(agent.model, task.simulations, agent.value, rules=rules, settings=constants)
    search._oracle, logits = agent._oracle, ModelAgent(agent.model, agent.name, rules)
    if is_first:
        return {BARE: logits, SEARCH: search}
    return {POLICY: logits, LOOKAHEAD: OneLook(search), SEARCH: search}


def fitting_class(meant: str, used: Usage, positions: int, task: Task) -> tuple[str, str | None]:
    """The class of an agent that `used` this much in so many `positions`, and why it was moved."""
    moves = (used.simulated + used.played) / positions  # An environment can simulate too.
    searches = [name for name in used.searches if (meant, name) != (SEARCH, TREE_SEARCH)]
    if task.version == 1:
        if TREE_SEARCH in searches:
            raise ValueError("the agent searches by itself; hand in its TreeSearch instead")
        return meant, None
    allowed = {POLICY: 0, LOOKAHEAD: task.rules.pits, SEARCH: task.simulations}
    if searches:
        fits, cause = UNLIMITED, f"it runs {min(searches)} by itself"
    elif moves > allowed[meant]:
        fits, cause = LOOKAHEAD, "it looks at the results of its moves"
        if moves > allowed[LOOKAHEAD]:
            fits, cause = UNLIMITED, "it simulates more moves than that class allows"
    else:
        return meant, None
    return fits, f"Moved from the {meant} class to the {fits} class, as {cause}"


def _table_model(tables: NTupleNetwork, positions: Positions) -> tuple[Any, Any]:
    return np.zeros(positions.action_mask.shape, np.float32), tables.values(positions)

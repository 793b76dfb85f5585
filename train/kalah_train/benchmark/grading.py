"""One agent's grades on a task, bare and with the allowance of search."""

import contextlib
import functools
import os
from typing import Any

import numpy as np

from kalah_agents import (
    Agent,
    AgentError,
    NTupleNetwork,
    TableAgent,
    TreeSearch,
    make_agent,
)
from kalah_agents.grading.grades import examine
from kalah_agents.grading.leak import leak_warning
from kalah_agents.jobs.journal import Row
from kalah_agents.loading.logits import ModelAgent
from kalah_agents.loading.spec import AgentLike, path_spec
from kalah_agents.loading.tables import TimedTableAgent
from kalah_agents.matches.ladder import Ladder
from kalah_agents.search.tree_search import TREE_SEARCH
from kalah_env import Positions, counting
from kalah_train.benchmark.tasks import Task


def entrants(spec: AgentLike, task: Task, allow_pickle: bool = False) -> dict[str, Agent]:
    """The agent as it plays in each class. One with no values to search with is only bare."""
    rules, spec = task.rules, path_spec(spec) if isinstance(spec, os.PathLike) else spec
    agent = make_agent(spec, 0, rules, allow_pickle=allow_pickle)
    if agent.searches and not isinstance(agent, TreeSearch | TableAgent | TimedTableAgent):
        raise ValueError(f"{agent.name} is a search with no learnt model, so it fits neither class")
    if isinstance(agent, TableAgent | TimedTableAgent):
        model = functools.partial(_table_model, agent.network)
        search = TreeSearch(model, task.simulations, "margin", rules=rules)
        return {"bare": TableAgent(agent.network), "search": search}
    if isinstance(spec, str) and not isinstance(agent, TreeSearch):
        with contextlib.suppress(ValueError):  # It has just opened, so it can only lack values.
            agent = make_agent(f"{spec}:sims=1", 0, rules, allow_pickle=allow_pickle)
    if not isinstance(agent, TreeSearch):
        return {"bare": agent}
    return {
        "bare": ModelAgent(agent.model, agent.name, rules),
        "search": TreeSearch(
            agent.model, task.simulations, agent.value, rules=rules, settings=agent.settings
        ),
    }


def answers_of(agents: dict[str, Agent], task: Task) -> bytes:
    """Its moves in the validation positions, by which a copy is known; none if it fails there."""
    try:
        seeded = [make_agent(agent, seed=0) for agent in agents.values()]
        return b"".join(examine(each, task.suite.validation).actions.tobytes() for each in seeded)
    except AgentError:
        return b""


def grades(agents: dict[str, Agent], task: Task, split: str) -> Row:
    """Columns such as `validation_bare_regret` and, if `split` is "test", `test_bare_regret`."""
    row: Row = {}
    leaks = []
    for name, agent in agents.items():
        answers = {}
        for part in dict.fromkeys(("validation", split)):
            agent.reseed(0)
            with counting() as used:
                answers[part] = examine(agent, task.suite.split(part))  # type: ignore[arg-type]
            samples = answers[part].samples()
            for measure in ("blunder_rate", "regret"):
                row[f"{part}_{name}_{measure}"] = float(samples[measure].mean())
        if name == "bare" and TREE_SEARCH in used.searches:
            raise ValueError(f"{agent.name} searches by itself; hand in its TreeSearch instead")
        if split == "test":
            ladder = Ladder(task.games, task.opening_sowings, rungs=task.ladder)
            row[f"test_{name}_ladder_score"] = ladder.scores(agent, task.rules)["ladder_score"]
            leaks.append(leak_warning(answers["test"], answers["validation"]))
    return row | {"leak": next(filter(None, leaks), None)}


def _table_model(tables: NTupleNetwork, positions: Positions) -> tuple[Any, Any]:
    return np.zeros(positions.action_mask.shape, np.float32), tables.values(positions)

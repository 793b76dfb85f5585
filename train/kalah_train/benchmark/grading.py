"""One agent's grades on a task, in each class that it fits by how far it looks ahead."""

import contextlib
import functools
import os
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kalah_agents import Agent, NTupleNetwork, TableAgent, TreeSearch, exploitability, make_agent
from kalah_agents.jobs.folder import Row
from kalah_agents.loading.spec import AgentLike, path_spec
from kalah_agents.matches import play_match
from kalah_agents.measure.grades import Answers, examine, leak_warning
from kalah_agents.models.model import predict
from kalah_agents.players.agent import AgentError
from kalah_agents.players.networks import ModelAgent
from kalah_agents.players.table_agent import TimedTableAgent
from kalah_agents.players.tree_search import TREE_SEARCH
from kalah_env import Positions, Usage, counting
from kalah_env.engine.batch import Ints
from kalah_train.benchmark.tasks import LOOKAHEAD, POLICY, SEARCH, SEARCH_CONSTANTS, UNLIMITED, Task
from kalah_train.study.estimates import packed

_ASKED_ALONE = 100  # A deep search in a few positions would hide in the mean of them all.


class OneLook(Agent):
    """Plays the move whose result the model of `search` values most."""

    deterministic = _ours = True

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
    agent = make_agent(spec, 0, rules, allow_pickle=allow_pickle)
    searching = functools.partial(
        TreeSearch, sims=task.simulations, rules=rules, settings=SEARCH_CONSTANTS
    )
    if isinstance(agent, TableAgent | TimedTableAgent):
        model = functools.partial(_table_model, agent.network)
        return {LOOKAHEAD: TableAgent(agent.network), SEARCH: searching(model, value="margin")}
    if isinstance(spec, str) and not isinstance(agent, TreeSearch):
        with contextlib.suppress(ValueError):  # It has just opened, so it can only lack values.
            agent = make_agent(f"{spec}:sims=1", 0, rules, allow_pickle=allow_pickle)
    if not isinstance(agent, TreeSearch):
        return {POLICY: agent}
    search = searching(agent.model, value=agent.value)
    search._oracle, logits = agent._oracle, ModelAgent(agent.model, agent.name, rules)
    return {POLICY: logits, LOOKAHEAD: OneLook(search), SEARCH: search}


def _table_model(tables: NTupleNetwork, positions: Positions) -> tuple[Any, Any]:
    return np.zeros(positions.action_mask.shape, np.float32), tables.values(positions)


def answers_of(agents: dict[str, Agent], task: Task) -> bytes:
    """Its moves in the validation positions, by which a copy is known; none if it fails there."""
    try:
        seeded = [make_agent(agent, seed=0) for agent in agents.values()]
        return b"".join(examine(each, task.suite.validation).actions.tobytes() for each in seeded)
    except AgentError:
        return b""


def grades(agents: dict[str, Agent], task: Task, split: str, oracles: dict[str, int]) -> Row:
    """Columns such as `validation_policy_regret` and, if `split` is "test", `test_policy_regret`.

    The `oracles` that the agents were made with are stored along with any that they play with.
    """
    row: Row = {}
    samples: dict[str, NDArray[Any]] = {}
    leaks, moved, used = [], [], Usage(oracles=dict(oracles))
    for meant, agent in agents.items():
        answers, name, cause = _examined(meant, agent, task, split, used)
        if f"validation_{name}_regret" in samples:
            continue  # The agent has been moved to this class with a look-ahead of its own.
        moved.append(cause)
        for part, given in answers.items():
            for measure in ("blunder_rate", "regret"):
                samples[column := f"{part}_{name}_{measure}"] = given.samples()[measure]
                row[column] = float(samples[column].mean())
        if split == "test":
            column = f"test_{name}_ladder_score"
            row[column], samples[column] = _ladder(agent, task)
            leaks.append(leak_warning(answers["test"], answers["validation"]))
        if split == "test" and name in (POLICY, LOOKAHEAD) and not agent._remembers:
            row["exact"], gains = _worst_case(agent, task)
            column = f"test_{name}_exploitability"
            row[column], samples[column] = max(0.0, float(gains.mean())), gains
    row["leak"] = next(filter(None, leaks), None)
    row["oracles"], row["moved"] = used.oracles, next(filter(None, moved), None)
    row["samples"] = {column: packed(results) for column, results in samples.items()}
    return row


def _examined(
    meant: str, agent: Agent, task: Task, split: str, total: Usage
) -> tuple[dict[str, Answers], str, str | None]:
    """Its answers on each split, the class that it fits, and why that is not the one `meant`."""
    solved = {part: task.suite.split(part) for part in ("validation", split)}  # type: ignore[arg-type]
    alone = [solved[split][index : index + 1] for index in range(_ASKED_ALONE)]
    found, verdicts = [], []
    for positions in filter(len, [*alone, *solved.values()]):
        agent._reseed(0)
        with counting(total), counting() as used:
            found.append(examine(agent, positions))
        verdicts.append(_fitting(meant, used, len(positions), task))
    name, cause = max(verdicts, key=lambda verdict: task.classes.index(verdict[0]))
    return dict(zip(solved, found[-len(solved) :], strict=True)), name, cause


def _fitting(meant: str, used: Usage, positions: int, task: Task) -> tuple[str, str | None]:
    """The class of an agent that `used` this much in so many `positions`, and why it was moved."""
    moves = (used.simulated + used.played) / positions  # An environment can simulate too.
    searches = [name for name in used.searches if (meant, name) != (SEARCH, TREE_SEARCH)]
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


def _worst_case(agent: Agent, task: Task) -> tuple[bool, NDArray[Any]]:
    """Whether it is exact, and the figure itself or else the adversary's gain from each opening."""
    found = exploitability(
        agent,
        task.rules,
        task.opening_sowings,
        task.payoff,
        weaknesses=0,
        budget=task.adversary_budget,
        games=task.adversary_games,
        progress=False,
    )
    if found.match is None:
        return True, np.array([found.value])
    margins = found.match.margins.reshape(-1, 2)
    return False, -(np.sign(margins) if task.payoff == "outcome" else margins).mean(axis=1)


def _ladder(agent: Agent, task: Task) -> tuple[float, NDArray[Any]]:
    """The ladder score, and the mean score from each opening."""
    matches = [
        play_match(
            agent, rung, task.games, rules=task.rules, openings=task.opening_sowings, progress=False
        )
        for rung in task.ladder
    ]
    outcomes = np.sign([match.margins.reshape(-1, 2) for match in matches]).mean(axis=(0, 2))
    return fmean(match.score for match in matches), (outcomes + 1) / 2

"""One agent's grades on a task, in each class that it fits."""

from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kalah_agents import Agent, AgentError, exploitability, make_agent
from kalah_agents.jobs.folder import Row
from kalah_agents.matches import play_match
from kalah_agents.measure.grades import Answers, examine, leak_warning
from kalah_env import Usage, counting
from kalah_train.benchmark.classes import fitting_class
from kalah_train.benchmark.tasks import LOOKAHEAD, POLICY, Task
from kalah_train.study.summary import packed

_ASKED_ALONE = 100  # A deep search in a few positions would hide in the mean of them all.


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
    if task.version > 1:
        row["oracles"], row["moved"] = used.oracles, next(filter(None, moved), None)
        row["samples"] = {column: packed(results) for column, results in samples.items()}
    return row


def _examined(
    meant: str, agent: Agent, task: Task, split: str, total: Usage
) -> tuple[dict[str, Answers], str, str | None]:
    """Its answers on each split, the class that it fits, and why that is not the one `meant`."""
    solved = {part: task.suite.split(part) for part in ("validation", split)}  # type: ignore[arg-type]
    alone = [solved[split][index : index + 1] for index in range(_ASKED_ALONE)]
    if task.version == 1:
        alone = []
    found, verdicts = [], []
    for positions in filter(len, [*alone, *solved.values()]):
        agent._reseed(0)
        with counting(total), counting() as used:
            found.append(examine(agent, positions))
        verdicts.append(fitting_class(meant, used, len(positions), task))
    name, cause = max(verdicts, key=lambda verdict: task.classes.index(verdict[0]))
    return dict(zip(solved, found[-len(solved) :], strict=True)), name, cause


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

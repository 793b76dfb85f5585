"""When to measure the exact exploitability of an agent that is training."""

import time
import warnings

from kalah_agents.agent import Agent, AgentError
from kalah_agents.graph.exploitability import exploitability
from kalah_agents.graph.game import GameGraph, is_small, size_of
from kalah_agents.graph.policy import UnknownProbabilitiesError
from kalah_env import Rules
from kalah_env.checks import MAX_SEED, whole_number

_ALWAYS_MEASURED = 1_000_000  # Up to this `size_of`, exploitability costs less than the ladder.
_GRAPH_SECONDS_PER_SIZE = 3e-7
_SHARE_OF_TIME = 1 / 6


class Exploitabilities:
    """Exact exploitability at every so many gradings, or with None as often as time allows."""

    def __init__(self, rules: Rules, every: int | None) -> None:
        every = checked_spacing(every)
        if every and not is_small(rules):
            GameGraph(rules)  # It says what fits, before any training is lost.
        if every is None and size_of(rules) <= _ALWAYS_MEASURED:
            every = 1
        elif every is None and not is_small(rules):
            every = 0
        self._rules, self._every, self._gradings = rules, every, 0
        self._started, self._spent = time.process_time(), 0.0
        self._next_cost = _GRAPH_SECONDS_PER_SIZE * size_of(rules)

    def measure(self, agent: Agent) -> dict[str, float]:
        if not self._is_due(agent) or agent.remembers:
            return {}
        started = time.process_time()
        try:
            GameGraph(self._rules, progress=False)._perfect_play("outcome")
            listed = time.process_time()
            found = exploitability(agent, self._rules, exact=True, weaknesses=0, progress=False)
        except UnknownProbabilitiesError:
            return {}
        except AgentError as error:
            warnings.warn(f"exploitability is no longer measured: {error}", stacklevel=2)
            self._every = 0
            return {}
        self._next_cost = time.process_time() - listed
        self._spent += time.process_time() - started
        return {"exploitability": found.value}

    def _is_due(self, agent: Agent) -> bool:
        self._gradings += 1
        if self._every is not None:
            return self._every > 0 and (self._gradings - 1) % self._every == 0
        # The clock must not decide when a user's code draws random numbers, or runs would differ.
        if not (agent.ours or agent.deterministic):
            return False
        allowed = _SHARE_OF_TIME * (time.process_time() - self._started)
        return self._spent + self._next_cost <= allowed


def checked_spacing(every: int | None) -> int | None:
    return None if every is None else whole_number("exploitability_every", every, 0, MAX_SEED)

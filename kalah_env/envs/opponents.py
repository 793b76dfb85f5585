"""Who plays against the learner: a mix of opponents for each game."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from kalah_env.checks import positive_number
from kalah_env.engine.batch import PLAYER, Ints
from kalah_env.engine.versus import RANDOM
from kalah_env.positions import after_moves, positions_of
from kalah_env.rules import Rules
from kalah_env.usage import count_opponent


class Opponent(NamedTuple):
    """One member of a mix."""

    agent: Any
    """None for the random opponent, which the engine plays by itself."""
    compiled: bool
    """Whether the agent plays its turns in a kernel, from each game's own random stream."""
    share: int
    """The share of its mix up to and including it, out of 2**32."""
    setting: Any
    """The whole mix, as it was given."""

    def take_turns(self, rules: Rules, games: Ints, waiting: Ints) -> int:
        """Play its whole turn, in place, in the games `waiting`, and count the sowings."""
        if self.compiled:
            sowings = int(self.agent.compiled_turns(rules, games, waiting))
            count_opponent(self.agent.name, sowings)
            return sowings
        states, sowings = games[: PLAYER + 1], 0
        while waiting.size:
            before = positions_of(rules, states.take(waiting, axis=1))
            after = after_moves(before, self.agent._answer(before)).packed
            states[:, waiting] = after
            sowings += waiting.size
            waiting = waiting[after[PLAYER] == before.packed[PLAYER]]
        return sowings


def read_mix(opponent: Any, rules: Rules, allow_pickle: bool) -> list[Opponent]:
    """One opponent, a list of equally likely ones, or a mapping from opponents to weights."""
    if isinstance(opponent, Mapping):
        specs, weights = list(opponent), [positive_number("a weight", w) for w in opponent.values()]
    else:
        specs = list(opponent) if isinstance(opponent, list | tuple) else [opponent]
        weights = [1.0] * len(specs)
    if not specs:
        raise ValueError("the mix of opponents is empty")
    totals = np.cumsum(np.divide(weights, max(weights)))
    agents = [_agent(spec, rules, allow_pickle) for spec in specs]
    return [
        Opponent(agent, _is_compiled(agent), int(total / totals[-1] * 2**32), opponent)
        for agent, total in zip(agents, totals, strict=True)
    ]


def roster_of(opponents: list[Opponent]) -> Ints:
    """Mixes that lie end to end, in the engine's form: shape (2, opponents)."""
    entries = [RANDOM if each.agent is None else column for column, each in enumerate(opponents)]
    return np.array([[each.share for each in opponents], entries], np.int64)


def _agent(spec: Any, rules: Rules, allow_pickle: bool) -> Any:
    if isinstance(spec, str) and spec.strip().lower() == "random":
        return None
    from kalah_agents.loading.spec import make_agent  # The one import that runs upwards.

    agent = make_agent(spec, rules=rules, allow_pickle=allow_pickle)
    return None if type(agent) is type(make_agent("random")) else agent


def _is_compiled(agent: Any) -> bool:
    """Whether it has `compiled_turns`, and nothing has since changed how it chooses."""
    for layer in (agent, *type(agent).__mro__):
        names = getattr(layer, "__dict__", {}).keys()
        if "compiled_turns" in names or names & {"choose", "act", "act_batch", "_answer"}:
            return "compiled_turns" in names
    return False

"""Agents in a form that can travel to another process or machine."""

import hashlib
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from kalah_agents.agent import Agent
from kalah_agents.players.spec import AgentLike, is_built_in, make_agent
from kalah_env import Board, Rules

MAX_ENTRANTS = 200


class Entrant(NamedTuple):
    """`identity` tells whether a name still means the agent that played the stored games."""

    name: str
    identity: str
    rules: Rules | None
    payload: str | bytes  # A built-in's string, or the agent itself with its weights and code.

    def build(self, seed: int, sample: Board) -> Agent:
        if isinstance(self.payload, str):
            agent = make_agent(self.payload)
            agent.act(sample)  # Loads its kernels and tables, which must not count as thinking.
        else:
            agent = cloudpickle.loads(self.payload)
        agent.seed(seed)
        agent.name = self.name
        return agent


def enter(agents: Iterable[AgentLike] | Mapping[str, AgentLike]) -> list[Entrant]:
    if isinstance(agents, str | os.PathLike):
        raise TypeError("give the agents as a list, or as a mapping from names to agents")
    named: list[tuple[str | None, AgentLike]]
    named = list(agents.items()) if isinstance(agents, Mapping) else [(None, a) for a in agents]
    if len(named) > MAX_ENTRANTS:
        raise ValueError(f"a tournament takes at most {MAX_ENTRANTS} agents, not {len(named)}")
    entrants = [_entrant(name, spec) for name, spec in named]
    names = [entrant.name for entrant in entrants]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise ValueError(f"{repeated.pop()!r} is entered twice; every agent needs its own name")
    return entrants


def _entrant(name: str | None, spec: AgentLike) -> Entrant:
    agent = make_agent(spec)
    name = agent.name if name is None else str(name)
    if is_built_in(spec):
        # Shipped weights can change between releases.
        identity = _identity(agent) if hasattr(agent, "network") else agent.name
        return Entrant(name, identity, agent.rules, agent.name)
    return Entrant(name, _identity(agent), agent.rules, _pickled(agent))


def _identity(agent: Any) -> str:
    """Weights are hashed. Changes to a user's code cannot be seen."""
    if hasattr(agent, "network"):
        arrays = agent.network.tensors().values()
    elif hasattr(agent, "module"):
        arrays = [tensor.cpu().float().numpy() for tensor in agent.module.state_dict().values()]
    else:
        return "user code"
    digest = hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
    return f"weights {digest[:16]}, sims={getattr(agent, 'sims', 0)}"


def _pickled(agent: Agent) -> bytes:
    """Modules in the working folder go by value, as workers may not be able to import them."""
    here = Path.cwd()
    local = [
        module
        for name, module in list(sys.modules.items())
        if not name.startswith(("kalah_env", "kalah_agents", "kalah_train", "__"))
        and isinstance(file := vars(module).get("__file__") if module else None, str)
        and Path(file).is_relative_to(here / name.partition(".")[0]) | (Path(file).parent == here)
        and module.__name__ == name
    ]
    for module in local:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(agent))
    except Exception as error:
        raise ValueError(f"agent {agent.name!r} cannot be sent to a worker: {error}") from error
    finally:
        for module in local:
            cloudpickle.unregister_pickle_by_value(module)

"""Telling what kind of policy a user's object is."""

import inspect
from typing import Any

from kalah_agents.models.model import (
    as_model,
    is_instance,
    name_of,
    rules_of,
    takes_observations,
    unwrapped,
)
from kalah_agents.models.network import Network
from kalah_agents.players.agent import Agent, blamed_on
from kalah_agents.players.bots import CallableAgent
from kalah_agents.players.networks import ModelAgent, NetworkAgent
from kalah_env import Board, Rules

_OPENSPIEL_PLAYERS = (
    ("pyspiel", "Bot"),
    ("pyspiel", "Policy"),
    ("open_spiel.python.policy", "Policy"),
    ("open_spiel.python.rl_agent", "AbstractAgent"),
)


def is_sb3(candidate: Any) -> bool:
    """Whether it is a Stable-Baselines3 model, or the policy of one."""
    return is_instance(
        candidate, "stable_baselines3.common.base_class", "BaseAlgorithm"
    ) or is_instance(candidate, "stable_baselines3.common.policies", "BasePolicy")


def adapt(policy: Any, seed: int | None, rules: Rules | None = None) -> Agent:
    if inspect.isclass(policy):
        with blamed_on(policy.__name__, "__init__()"):
            policy = policy()
    if isinstance(policy, Agent):
        if seed is not None:
            policy._reseed(seed)
        return policy
    if isinstance(policy, Network):
        return NetworkAgent(policy)
    players = policy if isinstance(policy, list | tuple) else [policy]
    if players and all(map(_is_openspiel, players)):
        from kalah_agents.loading.openspiel import openspiel_agent

        return openspiel_agent(players, seed)
    inner = unwrapped(policy)
    if is_sb3(inner):
        from kalah_agents.loading.sb3 import sb3_agent

        return sb3_agent(inner, rules=rules)
    if takes_observations(policy) and not _acts_on_boards(inner, rules):
        return ModelAgent(as_model(policy), name_of(policy), rules_of(policy))
    if callable(policy) or hasattr(policy, "act") or hasattr(policy, "act_batch"):
        return CallableAgent(inner, seed)
    raise TypeError(
        "an agent is an agent string, a function of a Board, an object with act(board), "
        "an SB3 model, a torch module, a JAX function or one of OpenSpiel's players, "
        f"not {type(policy).__name__}"
    )


def _is_openspiel(candidate: Any) -> bool:
    return any(is_instance(candidate, *kind) for kind in _OPENSPIEL_PLAYERS)


def _acts_on_boards(module: Any, rules: Rules | None) -> bool:
    """A module's `act` is as often its activation, or a method for observations."""
    if inspect.ismethod(getattr(module, "act_batch", None)):
        method, wanted = module.act_batch, ("positions", "boards")
    elif inspect.ismethod(getattr(module, "act", None)):
        method, wanted = module.act, ("board", "position")
    else:
        return False
    first = str(next(iter(inspect.signature(method).parameters.values()), "")).lower()
    has_forward = any("forward" in vars(kind) for kind in type(module).__mro__[:-2])
    if first.startswith(wanted) or first.rstrip("'").endswith(wanted) or not has_forward:
        return True
    own_rules = getattr(module, "rules", None)
    board = Board(own_rules if isinstance(own_rules, Rules) else rules)
    try:  # Its signature does not say, so ask it.
        board.action(module.act(board))
    except Exception:
        return False
    return True

"""Weights of a user's own architecture, which only the user's code can make a policy again."""

from typing import Any

import numpy as np

from kalah_agents.jobs.generators import seeded_generators
from kalah_agents.loading.adapters import adapt, is_sb3
from kalah_agents.loading.imports import UntrustedFileError, import_named, is_import_name
from kalah_agents.models.jax_model import JaxModel, is_jax_function
from kalah_agents.models.model import is_instance
from kalah_agents.models.weights import USER, Weights
from kalah_agents.players.agent import Agent
from kalah_agents.players.networks import ModelAgent
from kalah_agents.players.puct import SearchSettings
from kalah_agents.players.tree_search import TreeSearch
from kalah_env import Positions, Rules

LOADED_BUILDERS: dict[str, Any] = {}
"""By import name, the classes in this process that have `blank_policy(settings)`: its trainers."""

_PROBES = 200
_PROBES_THAT_MAY_DIFFER = 10  # Another device can round a near tie the other way.


def _holder(policy: Any) -> Any:
    if is_jax_function(policy):
        return JaxModel(policy)
    holder = getattr(policy, "policy", policy) if is_sb3(policy) else policy
    if isinstance(policy, ModelAgent):  # As from make_agent(model, normalize=False).
        holder = getattr(policy.model, "module", policy)
    if not (hasattr(holder, "state_dict") and hasattr(holder, "load_state_dict")):
        raise TypeError(
            f"a run cannot store a {type(policy).__name__}: a policy must be a torch module, an "
            "SB3 model or a jax.tree_util.Partial, or have state_dict() and load_state_dict()"
        )
    return holder


def _as_array(name: str, stored: Any) -> Any:
    if is_instance(stored, "torch", "Tensor"):
        has_no_numpy_form = str(stored.dtype) == "torch.bfloat16"
        stored = (stored.float() if has_no_numpy_form else stored).detach().cpu().numpy()
    array = np.array(stored, order="C")
    if array.dtype.kind not in "biuf":
        raise TypeError(f"the policy's state {name!r} is not an array of numbers")
    return array


def probe_moves(agent: Agent, rules: Rules) -> str:
    """The agent's moves in some fixed positions; none unless it gives the same ones twice."""
    positions = Positions.openings(_PROBES, rules, (0, 30), seed=0)
    with seeded_generators(0):
        moves = agent.act_batch(positions)
        repeats = agent.deterministic or np.array_equal(agent.act_batch(positions), moves)
    return "".join(map(str, moves.tolist())) if repeats else ""


def refuse_other_moves(agent: Agent, rules: Rules, moves: str, label: object, cause: str) -> None:
    """Refuse the agent unless it makes the `moves` that `probe_moves` gave when it was saved."""
    changed = sum(map(str.__ne__, moves, probe_moves(agent, rules)))
    if changed > _PROBES_THAT_MAY_DIFFER:
        raise ValueError(
            f"{label} plays {changed} of {_PROBES} positions otherwise than when it was saved: "
            + cause
        )


def weights_of(policy: Any, rules: Rules, about: dict[str, Any]) -> Weights:
    """A copy of the policy's state, with some of its moves, by which it is known again."""
    tensors = {str(name): _as_array(name, s) for name, s in _holder(policy).state_dict().items()}
    moves = probe_moves(adapt(policy, None, rules), rules)
    return Weights(USER, rules, about | {"moves": moves}, tensors)


def user_agent(weights: Weights, label: str, allow_import: bool, sims: int = 0) -> Agent:
    """Build the policy anew, fill it, and check that it plays as it did."""
    about, rules = weights.about, weights.rules
    policy = _builder(str(about["builder"]), label, allow_import).blank_policy(about["settings"])
    state: dict[str, Any] = dict(weights.tensors)
    if is_instance(holder := _holder(policy), "torch.nn", "Module"):
        import torch

        state = {name: torch.tensor(array) for name, array in state.items()}
    try:
        holder.load_state_dict(state)
    except (RuntimeError, KeyError, ValueError) as error:
        raise ValueError(f"{label} no longer fits {about['builder']}: {error}") from error
    if isinstance(holder, JaxModel):  # Its arrays cannot be filled in place.
        policy = holder.func
    agent = adapt(policy, None, rules)
    agent.rules = rules
    cause = f"{about['builder']} has changed, or its policy's state_dict() leaves something out"
    refuse_other_moves(agent, rules, about["moves"], label, cause)
    if not sims:
        return agent
    if about["value"] is None:
        raise ValueError(f"{about['builder']} declares no kind of value; leave out sims")
    settings = SearchSettings(*about["search"])
    return TreeSearch(policy, sims, about["value"], rules=rules, settings=settings)


def _builder(name: str, label: str, allow_import: bool) -> Any:
    if name in LOADED_BUILDERS:
        return LOADED_BUILDERS[name]
    if name.startswith("__main__:") or not is_import_name(name):
        raise ValueError(f"{label} needs the trainer {name[:100]!r}; define that class again first")
    if not allow_import:
        raise UntrustedFileError(
            f"{label} is of a user's own architecture, and opening it would import {name}, which "
            "can run any code. If you trust it, pass --allow-pickle (in Python, import that "
            "module first, or pass allow_pickle=True)"
        )
    builder = import_named(name)
    if not hasattr(builder, "blank_policy"):
        raise ValueError(f"{label} names {name}, which is not a Trainer")
    return builder

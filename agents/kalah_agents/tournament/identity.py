"""Telling whether a name still means the agent that played a folder's games."""

import inspect
from typing import Any

import numpy as np

from kalah_agents.agent import Agent
from kalah_agents.jobs.origin import code_digest, digest
from kalah_agents.loading.bots import CallableAgent

_UNSEEN = "user code"


def identities(agent: Agent) -> tuple[str, ...]:
    """What to store for `agent`, then whatever version 1 folders may have stored for it.

    An agent's own `fingerprint()` decides. Without one, its source and the networks and arrays
    among its attributes do.
    """
    bot = agent.policy if isinstance(agent, CallableAgent) else agent
    held = (_arrays(getattr(agent, name, None)) for name in ("network", "module"))
    earlier = next(
        (f"weights {_digest(a)}, sims={getattr(agent, 'sims', 0)}" for a in held if a), _UNSEEN
    )
    is_ours = agent.ours
    if callable(fingerprint := getattr(bot, "fingerprint", None)):
        return (str(fingerprint()),) if is_ours else (str(fingerprint()), earlier)
    if is_ours:
        return f"object {agent.name}", earlier
    code = code_digest(bot if inspect.isfunction(bot) else type(bot))
    attributes = sorted(getattr(bot, "__dict__", {}).items())
    arrays = [array for _, value in attributes for array in _arrays(value) or ()]
    parts = [f"code {code}"] * bool(code) + [f"weights {_digest(arrays)}"] * bool(arrays)
    return ", ".join(parts) or _UNSEEN, earlier


def _arrays(value: Any) -> list[Any] | None:
    """The weights in an array, a torch tensor or module, an SB3 model or one of our networks."""
    if inspect.isclass(value):
        return None
    if isinstance(value, np.ndarray):
        return None if value.dtype.hasobject else [value]
    if callable(getattr(value, "tensors", None)):
        return list(value.tensors().values())
    module = getattr(value, "policy", value)
    tensors = module.state_dict().values() if hasattr(module, "named_parameters") else [value]
    return [t.detach().cpu().float().numpy() for t in tensors if hasattr(t, "detach")] or None


def _digest(arrays: list[Any]) -> str:
    return digest(*(array.tobytes() for array in arrays))

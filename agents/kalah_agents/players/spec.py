"""Agent strings."""

import importlib
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from kalah_agents.agent import Agent
from kalah_agents.models.network import WEIGHTS_FILE, Network
from kalah_agents.players.foreign import adapt, import_policy, load_sb3_zip
from kalah_env import Rules
from kalah_env.checks import one_of, optional_seed, suggestion

AgentLike = Any
"""An agent string or path, an Agent, a function, an object, an SB3 model or a torch module."""

MAX_SPEC_LENGTH = 1000


class _BuiltIn(NamedTuple):
    factory: str  # Named, not imported, so that only the agent in use is compiled.
    options: tuple[str, ...]
    example: str


_BUILT_INS = {
    "random": _BuiltIn("agent:RandomAgent", (), "random"),
    "greedy": _BuiltIn("search.minimax:GreedyAgent", (), "greedy"),
    "minimax": _BuiltIn("search.minimax:MinimaxAgent", ("depth",), "minimax:depth=6"),
    "mcts": _BuiltIn("search.mcts:MctsAgent", ("sims",), "mcts:sims=1000"),
    "search": _BuiltIn("solver.timed:SearchAgent", ("ms", "nodes"), "search:ms=100"),
    "perfect": _BuiltIn("solver.perfect:PerfectAgent", (), "perfect"),
    "pretrained": _BuiltIn("players.networks:pretrained", ("sims",), "pretrained:sims=400"),
    "pretrained-ppo": _BuiltIn("players.networks:pretrained_ppo", (), "pretrained-ppo"),
}
_CHOICES = (
    ", ".join(built_in.example for built_in in _BUILT_INS.values())
    + ", a run folder or weights file, or my_module:my_policy"
)


def make_agent(
    spec: AgentLike,
    seed: int | None = None,
    rules: Rules | None = None,
    *,
    allow_pickle: bool = False,
) -> Agent:
    """The agent for a string, a path or a policy of your own.

    With `rules`, an agent made for other rules is refused. `allow_pickle` permits loading a
    Stable-Baselines3 zip, which runs whatever code the file holds.
    """
    seed = optional_seed(seed)
    if isinstance(spec, os.PathLike):
        agent = _from_file(Path(spec), {}, seed, allow_pickle)
        agent.name = os.fspath(spec)
    elif isinstance(spec, str):
        agent = _from_text(spec.strip(), seed, allow_pickle)
    else:
        agent = adapt(spec, seed)
    if rules is not None and agent.rules not in (None, rules):
        raise ValueError(f"agent {agent.name!r} plays {agent.rules}, not {rules}")
    return agent


def is_built_in(spec: AgentLike) -> bool:
    return isinstance(spec, str) and spec.partition(":")[0].strip().lower() in _BUILT_INS


def _from_text(text: str, seed: int | None, allow_pickle: bool) -> Agent:
    if len(text) > MAX_SPEC_LENGTH:
        raise ValueError(f"an agent string may have at most {MAX_SPEC_LENGTH} characters")
    if is_built_in(text):
        name, _, options = text.partition(":")
        built_in = _BUILT_INS[name.strip().lower()]
        settings = _read_options(options, built_in.options, built_in.example)
        module, factory = built_in.factory.split(":")
        build = getattr(importlib.import_module(f"kalah_agents.{module}"), factory)
        agent: Agent = build(**settings, seed=seed)
        return agent
    head, _, tail = text.rpartition(":")
    if _exists(text):
        agent = _from_file(Path(text), {}, seed, allow_pickle)
    elif "=" in tail and _exists(head):
        settings = _read_options(tail, ("sims",), f"{head}:sims=400")
        agent = _from_file(Path(head), settings, seed, allow_pickle)
    elif tail.isidentifier() and all(part.isidentifier() for part in head.split(".")):
        agent = adapt(import_policy(head.removesuffix(".py"), tail), seed)
    else:
        raise ValueError(
            f"unknown agent {text[:200]!r}, and there is no such file or folder. "
            f"Choose from {_CHOICES}." + suggestion(re.split("[: ]", text)[0], _BUILT_INS)
        )
    agent.name = text
    return agent


def _exists(text: str) -> bool:
    return bool(text) and os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111


def _read_options(text: str, allowed: tuple[str, ...], example: str) -> dict[str, int]:
    settings: dict[str, int] = {}
    for option in filter(None, re.split(r"[\s,;]+", re.sub(r"\s*=\s*", "=", text))):
        found = re.fullmatch(r"(\w+)=(-?[0-9][0-9_]{0,17})", option)
        if found is None or not allowed:
            raise ValueError(f"cannot read the option {option[:50]!r}; write it like {example}")
        key = one_of("option", found[1], allowed)
        if key in settings:
            raise ValueError(f"the option {key} is given twice")
        settings[key] = int(found[2].replace("_", ""))
    return settings


def _from_file(path: Path, settings: dict[str, int], seed: int | None, allow_pickle: bool) -> Agent:
    from kalah_agents.players.networks import network_agent

    path = path.expanduser()
    if path.is_dir():
        if not (path / WEIGHTS_FILE).exists():
            raise ValueError(f"{path} is not a run folder: it has no {WEIGHTS_FILE}")
        path /= WEIGHTS_FILE
    if path.suffix.lower() != ".zip":
        return network_agent(Network.load(path), seed=seed, **settings)
    if not allow_pickle:
        raise ValueError(
            f"loading {path} would unpickle it, which can run any code. If you trust the file, "
            "pass --allow-pickle (allow_pickle=True in Python)"
        )
    if settings:
        raise ValueError("an SB3 model cannot search; leave out sims")
    return adapt(load_sb3_zip(path), seed)

"""Agent strings."""

import importlib
import os
import re
import warnings
from pathlib import Path
from typing import Any, NamedTuple

from kalah_agents.loading.adapters import adapt, is_sb3
from kalah_agents.loading.files import FILE_OPTIONS, agent_from_file
from kalah_agents.loading.imports import UntrustedFileError, import_named, is_import_name
from kalah_agents.models.weights import SHIPPED, SHIPPED_WEIGHTS, WEIGHTS_FILE
from kalah_agents.players.agent import Agent, also_plays
from kalah_agents.players.networks import at_temperature
from kalah_env import Rules
from kalah_env.checks import one_of, optional_seed, suggestion

AgentLike = Any
"""Anything that `make_agent` takes."""

MAX_SPEC_LENGTH = 1000
_WHOLE_NUMBER = r"-?[0-9][0-9_]{0,17}", lambda text: int(text.replace("_", ""))
_OPTION_FORMS: dict[str, tuple[str, Any]] = {
    "value": (".+", str),
    "normalize": (".+", str),
    "temperature": (r"-?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?", float),
}


class _BuiltIn(NamedTuple):
    factory: str | None  # Named, so that only the agent in use is compiled. None: shipped weights.
    options: tuple[str, ...]
    example: str


_BUILT_INS = {
    "random": _BuiltIn("players.agent:RandomAgent", (), "random"),
    "greedy": _BuiltIn("players.minimax:GreedyAgent", (), "greedy"),
    "minimax": _BuiltIn("players.minimax:MinimaxAgent", ("depth",), "minimax:depth=6"),
    "mcts": _BuiltIn("players.mcts:MctsAgent", ("sims",), "mcts:sims=1000"),
    "search": _BuiltIn("players.timed:SearchAgent", ("ms", "nodes"), "search:ms=100"),
    "perfect": _BuiltIn("players.perfect:PerfectAgent", (), "perfect"),
    "pretrained": _BuiltIn(None, ("sims", "temperature"), "pretrained:sims=400"),
    "pretrained-ppo": _BuiltIn(None, ("temperature",), "pretrained-ppo:temperature=1"),
    "pretrained-unbeaten": _BuiltIn(None, ("temperature",), "pretrained-unbeaten"),
    "pretrained-4x3": _BuiltIn(None, ("temperature",), "pretrained-4x3"),
    "pretrained-td": _BuiltIn(None, ("depth", "ms"), "pretrained-td:depth=8"),
}
_CHOICES = (
    ", ".join(built_in.example for built_in in _BUILT_INS.values())
    + ", a run folder, a weights or ONNX file, or my_module:my_policy"
)


def make_agent(
    spec: AgentLike,
    seed: int | None = None,
    rules: Rules | None = None,
    *,
    allow_pickle: bool = False,
    normalize: Any = None,
    temperature: float | None = None,
) -> Agent:
    """The agent for a string, a path or a policy of your own.

    Args:
        spec: An agent string such as "minimax:depth=6"; the path of a run folder, weights, ONNX or
            SB3 file; a function of a `Board`; an object with `act(board)` or
            `act_batch(positions)`; an SB3 model; a torch module or a JAX function from
            observations to logits; or one of OpenSpiel's bots, policies or RL agents, alone or as
            a pair for South and North.
        seed: Makes its random choices repeatable.
        rules: The rules that it is to play. An agent made for others is refused.
        allow_pickle: Permit a file to run code: an SB3 zip, which is unpickled, or a run of a
            user's own architecture, whose trainer is imported.
        normalize: For an SB3 model whose environment is gone: the `VecNormalize` that it was
            trained behind, the file that this saved, or False if that left observations alone.
        temperature: For a model with logits: sample each move from `softmax(logits / temperature)`.
            By default, and at 0, it plays its highest logit. In a string: "runs/a:temperature=1".

    >>> from kalah_env import Board
    >>> make_agent("minimax:depth=6", seed=0).act(Board())
    5
    >>> make_agent(lambda board: board.legal_actions[-1]).act(Board())
    5
    """
    seed = optional_seed(seed)
    options = {} if normalize is None else {"normalize": normalize}
    if isinstance(spec, os.PathLike):
        agent = agent_from_file(Path(spec), options, rules, allow_pickle)
        agent.name = path_spec(spec)
        adapt(agent, seed)
    elif isinstance(spec, str):
        agent = _from_text(spec.strip(), options, seed, rules, allow_pickle)
    else:
        agent = _from_object(spec, options, seed, rules, allow_pickle)
    if temperature is not None:
        agent = at_temperature(agent, temperature, seed)
    if rules is not None and agent.rules not in (None, rules):
        if not also_plays(agent, rules):
            raise ValueError(f"agent {agent.name!r} plays {agent.rules}, not {rules}")
        warnings.warn(
            f"{agent.name} is taken to be for {agent.rules}, but plays {rules}", stacklevel=2
        )
    return agent


def is_built_in(spec: AgentLike) -> bool:
    return isinstance(spec, str) and spec.partition(":")[0].strip().lower() in _BUILT_INS


def path_spec(path: os.PathLike[str]) -> str:
    """The agent string for a path, even if a built-in agent has its name."""
    text = os.fspath(path)
    return f".{os.sep}{text}" if is_built_in(text) and not Path(text).is_absolute() else text


def _from_object(
    policy: Any, options: dict[str, Any], seed: int | None, rules: Rules | None, allow_pickle: bool
) -> Agent:
    if not options:
        return adapt(policy, seed, rules)
    if not is_sb3(policy):
        raise ValueError("normalize is for Stable-Baselines3 models only")
    if isinstance(options["normalize"], str | os.PathLike) and not allow_pickle:
        raise UntrustedFileError(
            "reading the statistics would unpickle them; pass allow_pickle=True"
        )
    from kalah_agents.loading.sb3 import sb3_agent

    return sb3_agent(policy, options["normalize"], rules)


def _from_text(
    text: str, options: dict[str, Any], seed: int | None, rules: Rules | None, allow_pickle: bool
) -> Agent:
    if len(text) > MAX_SPEC_LENGTH:
        raise ValueError(f"an agent string may have at most {MAX_SPEC_LENGTH} characters")
    if is_built_in(text):
        return _from_object(_built_in(text), options, seed, rules, allow_pickle)
    with_options = re.fullmatch(r"(.+?):(\s*\w+\s*=.*)", text, re.S)
    if _exists(text):
        agent = adapt(agent_from_file(Path(text), options, rules, allow_pickle), seed)
    elif with_options and _exists(path := with_options[1]):
        options |= _read_options(with_options[2], FILE_OPTIONS, f"{path}:sims=400")
        agent = adapt(agent_from_file(Path(path), options, rules, allow_pickle), seed)
    elif is_import_name(text):
        agent = _from_object(import_named(text), options, seed, rules, allow_pickle)
    elif with_options and is_import_name(name := with_options[1]):
        read = _read_options(with_options[2], ("temperature",), f"{name}:temperature=1")
        agent = _from_text(name, options, seed, rules, allow_pickle)
        agent = at_temperature(agent, read["temperature"], seed)
    else:
        raise ValueError(
            f"unknown agent {text[:200]!r}, and there is no such file or folder. "
            f"Choose from {_CHOICES}." + suggestion(re.split("[: ]", text)[0], _BUILT_INS)
        )
    agent.name = text
    return agent


def _built_in(text: str) -> Agent:
    typed, _, typed_options = text.partition(":")
    name = typed.strip().lower()
    built_in = _BUILT_INS[name]
    options = _read_options(typed_options, built_in.options, built_in.example)
    if Path(typed, WEIGHTS_FILE).exists():
        warnings.warn(
            f"{typed!r} is the built-in agent; for the run folder, write {path_spec(Path(typed))}",
            stacklevel=4,
        )
    if built_in.factory is None:
        agent = agent_from_file(SHIPPED / f"{name}.safetensors", options, None, False)
        given = {key: str(value).removesuffix(".0") for key, value in options.items() if value}
        agent._oracle = SHIPPED_WEIGHTS
        agent.name = name + "".join(f":{key}={value}" for key, value in given.items())
        return agent
    module, factory = built_in.factory.split(":")
    built: Agent = getattr(importlib.import_module(f"kalah_agents.{module}"), factory)(**options)
    return built


def _exists(text: str) -> bool:
    return bool(text) and os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111


def _read_options(text: str, allowed: tuple[str, ...], example: str) -> dict[str, Any]:
    options: dict[str, Any] = {}
    separators = r"[\s,;]+(?=\w+=)|[\s,;]+$|^[\s,;]+"
    for option in filter(None, re.split(separators, re.sub(r"\s*=\s*", "=", text))):
        typed, _, value = option.partition("=")
        key = one_of("option", typed, allowed) if value and allowed else None
        pattern, kind = _OPTION_FORMS.get(key or "", _WHOLE_NUMBER)
        if key is None or not re.fullmatch(pattern, value, re.S):
            raise ValueError(f"cannot read the option {option[:50]!r}; write it like {example}")
        if key in options:
            raise ValueError(f"the option {key} is given twice")
        options[key] = kind(value)
    return options

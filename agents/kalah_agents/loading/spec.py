"""Agent strings, and the files that they name: our weights, ONNX graphs and SB3 archives."""

import os
import pkgutil
import re
from pathlib import Path
from typing import Any

from kalah_agents.loading.adapters import adapt
from kalah_agents.loading.imports import UntrustedFileError, import_named, is_import_name
from kalah_agents.loading.user_weights import user_agent
from kalah_agents.models.network import Network
from kalah_agents.models.onnx_model import OnnxModel
from kalah_agents.models.weights import (
    NETWORK,
    NTUPLE,
    SHIPPED,
    SHIPPED_WEIGHTS,
    USER,
    WEIGHTS_FILE,
    Weights,
)
from kalah_agents.players.agent import Agent
from kalah_agents.players.networks import ModelAgent, at_temperature, network_agent
from kalah_agents.players.tree_search import TreeSearch
from kalah_env import Rules
from kalah_env.checks import one_of, optional_seed, suggestion

AgentLike = Any
"""Anything that `make_agent` takes."""

MAX_SPEC_LENGTH = 1000
_WHOLE_NUMBER = r"-?[0-9][0-9_]{0,17}", lambda text: int(text.replace("_", ""))
_OPTION_FORMS: dict[str, tuple[str, Any]] = {
    **dict.fromkeys(("value", "normalize", "capture"), (".+", str)),
    "temperature": (r"-?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?", float),
}
_FILE_OPTIONS = ("sims", "depth", "ms", "pits", "seeds", *_OPTION_FORMS)

# Each name's class, options and example. A class is named, so that only the agent in use is
# compiled. With no class, the name is that of a file of shipped weights.
_BUILT_INS: dict[str, tuple[str | None, tuple[str, ...], str]] = {
    "random": ("agent:RandomAgent", (), "random"),
    "greedy": ("minimax:GreedyAgent", (), "greedy"),
    "minimax": ("minimax:MinimaxAgent", ("depth",), "minimax:depth=6"),
    "mcts": ("mcts:MctsAgent", ("sims",), "mcts:sims=1000"),
    "search": ("timed:SearchAgent", ("ms", "nodes"), "search:ms=100"),
    "perfect": ("perfect:PerfectAgent", (), "perfect"),
    "pretrained": (None, ("sims", "temperature"), "pretrained:sims=400"),
    "pretrained-ppo": (None, ("temperature",), "pretrained-ppo:temperature=1"),
    "pretrained-unbeaten": (None, ("temperature",), "pretrained-unbeaten"),
    "pretrained-4x3": (None, ("temperature",), "pretrained-4x3"),
    "pretrained-td": (None, ("depth", "ms"), "pretrained-td:depth=8"),
}


class BuiltIn(str):
    """An agent string of our own, which means the built-in agent whatever folders there are."""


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
        normalize: What an SB3 model observed in training, where we cannot tell: False for our
            plain observations, the `VecNormalize` that it was behind or the file that this saved,
            or a function from a batch of our observations to its own.
        temperature: For a model with logits: sample each move from `softmax(logits / temperature)`.
            By default, and at 0, it plays its highest logit. In a string: "runs/a:temperature=1".

    >>> from kalah_env import Board
    >>> make_agent("minimax:depth=6", seed=0).act(Board())
    5
    >>> make_agent(lambda board: board.legal_actions[-1]).act(Board())
    5
    """
    seed = optional_seed(seed)
    source, name, options = spec, None, dict[str, Any]()
    if isinstance(spec, os.PathLike):
        source, name = Path(spec).expanduser(), path_spec(spec)
    elif isinstance(spec, str):
        source, name, options = _read(spec)
    stated_temperature = options.pop("temperature", None)
    if isinstance(source, Path):
        options |= {} if normalize is None else {"normalize": normalize}
        agent = adapt(_from_file(source, options, rules, allow_pickle), seed)
    elif isinstance(normalize, str | os.PathLike) and not allow_pickle:
        raise UntrustedFileError("the statistics would be unpickled; pass allow_pickle=True")
    else:
        agent = adapt(source, seed, rules, normalize)
    if isinstance(source, Path) and source.parent == SHIPPED:
        agent._oracle = SHIPPED_WEIGHTS
    if stated_temperature is not None:
        agent = at_temperature(agent, stated_temperature, seed)
    if name is not None:
        agent.name = name
    if temperature is not None:
        agent = at_temperature(agent, temperature, seed)
    if rules is not None and agent.rules not in (None, rules):
        raise ValueError(f"agent {agent.name!r} plays {agent.rules}, not {rules}")
    return agent


def is_built_in(spec: AgentLike) -> bool:
    """Whether it is the string of an agent that comes with the package."""
    return isinstance(spec, str) and spec.partition(":")[0].strip().lower() in _BUILT_INS


def path_spec(path: os.PathLike[str]) -> str:
    """The agent string for a path, even if a built-in agent has its name."""
    text = os.fspath(path)
    return f".{os.sep}{text}" if is_built_in(text) and not Path(text).is_absolute() else text


def source_of(spec: AgentLike) -> tuple[Path | str | None, str]:
    """The path or the `my_module:name` in an agent string, if any, and what follows that."""
    if not isinstance(spec, str) or is_built_in(text := spec.strip()):
        return None, ""
    parts = None if _exists(text) else re.fullmatch(r"(.+?)(:\s*\w+\s*=.*)", text, re.S)
    source, options = parts.groups() if parts else (text, "")
    if _exists(source):
        return Path(source).expanduser(), options
    return source if is_import_name(source) else None, options


def _read(spec: str) -> tuple[Any, str | None, dict[str, Any]]:
    """The path or object that a string names, the name that it gives the agent, and its options."""
    if len(text := spec.strip()) > MAX_SPEC_LENGTH:
        raise ValueError(f"an agent string may have at most {MAX_SPEC_LENGTH} characters")
    if is_built_in(text):
        return _read_built_in(text, may_be_a_run=not isinstance(spec, BuiltIn))
    source, typed = source_of(text)
    if isinstance(source, Path):
        return source, text, _read_options(typed[1:], _FILE_OPTIONS, f"{source}:sims=400")
    if source:
        options = _read_options(typed[1:], ("temperature",), f"{source}:temperature=1")
        return import_named(source), text, options
    raise ValueError(
        f"unknown agent {text[:200]!r}, and there is no such file or folder. Choose from "
        + ", ".join(example for _, _, example in _BUILT_INS.values())
        + ", a run folder, a weights or ONNX file, or my_module:my_policy."
        + suggestion(re.split("[: ]", text)[0], _BUILT_INS)
    )


def _read_built_in(text: str, may_be_a_run: bool) -> tuple[Any, str | None, dict[str, Any]]:
    typed, _, typed_options = text.partition(":")
    name = typed.strip().lower()
    factory, allowed, example = _BUILT_INS[name]
    options = _read_options(typed_options, allowed, example)
    if may_be_a_run and (run := Path(typed.strip(), WEIGHTS_FILE)).exists():
        its_options = (
            {"depth", "ms"} if Weights.load(run).kind == NTUPLE else {"sims", "temperature"}
        )
        if options.keys() <= its_options:
            raise ValueError(
                f"{text!r} is ambiguous, as a run folder has a built-in agent's name. For the run, "
                f"write .{os.sep}{text}; for the built-in agent, rename the folder"
            )
    if factory is None:
        given = (
            f":{key}={str(value).removesuffix('.0')}" for key, value in options.items() if value
        )
        return SHIPPED / f"{name}.safetensors", name + "".join(given), options
    return pkgutil.resolve_name(f"kalah_agents.players.{factory}")(**options), None, {}


def _from_file(path: Path, options: dict[str, Any], rules: Rules | None, is_trusted: bool) -> Agent:
    if path.is_dir():
        if not (path / WEIGHTS_FILE).exists():
            raise ValueError(f"{path} is not a run folder: it has no {WEIGHTS_FILE}")
        path /= WEIGHTS_FILE
    if path.suffix.lower() == ".zip":
        if not is_trusted:
            raise UntrustedFileError(
                f"loading {path} would unpickle it, which can run any code. If you trust the file, "
                "pass --allow-pickle (allow_pickle=True in Python)"
            )
        from kalah_agents.loading.sb3 import load_sb3_zip

        stated = _only(options, "an SB3 model", "normalize", "pits", "seeds", "capture")
        normalize = stated.pop("normalize", None)
        return load_sb3_zip(path, Rules(**stated) if stated else rules, normalize)
    if path.suffix.lower() == ".onnx":
        return _from_onnx(path, **_only(options, "an ONNX model", "sims", "value"))
    weights = Weights.load(path)
    agent = _from_weights(weights, path, options, is_trusted)
    agent._steps = None if path.parent == SHIPPED else weights.about.get("steps")
    return agent


def _from_weights(weights: Weights, path: Path, options: dict[str, Any], is_trusted: bool) -> Agent:
    if weights.kind == NETWORK:
        return network_agent(Network.from_weights(weights), **_only(options, "a network", "sims"))
    if weights.kind == NTUPLE:
        from kalah_agents.players.table_agent import table_agent  # This compiles the search.

        return table_agent(weights, **_only(options, "an n-tuple network", "depth", "ms"))
    if weights.kind == USER and {"builder", "settings", "moves", "value"} <= weights.about.keys():
        return user_agent(weights, str(path), is_trusted, **_only(options, "this run", "sims"))
    raise ValueError(f"{path} holds weights of a kind that this release does not know")


def _from_onnx(path: Path, sims: int = 0, value: Any = None) -> Agent:
    if bool(sims) != bool(value):
        raise ValueError(
            f"to search, say what the model's second output is: {path}:sims=400,value=outcome "
            "(-1 to 1) or value=margin (seeds)"
        )
    model = OnnxModel(path)
    return TreeSearch(model, sims, value) if sims else ModelAgent(model, str(path))


def _only(options: dict[str, Any], what: str, *allowed: str) -> dict[str, Any]:
    if others := options.keys() - allowed:
        raise ValueError(f"{what} takes only {' and '.join(allowed)}; leave out {min(others)}")
    return options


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

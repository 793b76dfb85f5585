"""Agents from files: our weights, ONNX graphs and Stable-Baselines3 archives."""

from pathlib import Path
from typing import Any

from kalah_agents.loading.imports import UntrustedFileError
from kalah_agents.loading.user_weights import user_agent
from kalah_agents.models.network import Network
from kalah_agents.models.onnx_model import OnnxModel
from kalah_agents.models.weights import NETWORK, NTUPLE, USER, WEIGHTS_FILE, Weights
from kalah_agents.players.agent import Agent
from kalah_agents.players.networks import ModelAgent, at_temperature, network_agent
from kalah_agents.players.tree_search import TreeSearch
from kalah_env import Rules

FILE_OPTIONS = ("sims", "depth", "ms", "value", "normalize", "temperature")


def agent_from_file(
    path: Path, options: dict[str, Any], rules: Rules | None, allow_pickle: bool
) -> Agent:
    if "temperature" in options:
        others = {key: value for key, value in options.items() if key != "temperature"}
        agent = agent_from_file(path, others, rules, allow_pickle)
        return at_temperature(agent, options["temperature"], None)
    path = path.expanduser()
    if path.is_dir():
        if not (path / WEIGHTS_FILE).exists():
            raise ValueError(f"{path} is not a run folder: it has no {WEIGHTS_FILE}")
        path /= WEIGHTS_FILE
    if path.suffix.lower() == ".zip":
        return _from_zip(path, options, rules, allow_pickle)
    if path.suffix.lower() == ".onnx":
        return _from_onnx(path, **_only(options, "an ONNX model", "sims", "value"))
    weights = Weights.load(path)
    if weights.kind == NETWORK:
        return network_agent(Network.from_weights(weights), **_only(options, "a network", "sims"))
    if weights.kind == NTUPLE:
        from kalah_agents.players.table_agent import (
            table_agent,  # Importing it compiles the search.
        )

        return table_agent(weights, **_only(options, "an n-tuple network", "depth", "ms"))
    if weights.kind == USER and {"builder", "settings", "moves", "value"} <= weights.about.keys():
        return user_agent(weights, str(path), allow_pickle, **_only(options, "this run", "sims"))
    raise ValueError(f"{path} holds weights of a kind that this release does not know")


def _only(options: dict[str, Any], what: str, *allowed: str) -> dict[str, Any]:
    if others := options.keys() - allowed:
        raise ValueError(f"{what} takes only {' and '.join(allowed)}; leave out {min(others)}")
    return options


def _from_onnx(path: Path, sims: int = 0, value: Any = None) -> Agent:
    if bool(sims) != bool(value):
        raise ValueError(
            f"to search, say what the model's second output is: {path}:sims=400,value=outcome "
            "(-1 to 1) or value=margin (seeds)"
        )
    model = OnnxModel(path)
    return TreeSearch(model, sims, value) if sims else ModelAgent(model, str(path))


def _from_zip(path: Path, options: dict[str, Any], rules: Rules | None, allowed: bool) -> Agent:
    if not allowed:
        raise UntrustedFileError(
            f"loading {path} would unpickle it, which can run any code. If you trust the file, "
            "pass --allow-pickle (allow_pickle=True in Python)"
        )
    normalize = _only(options, "an SB3 model", "normalize").get("normalize")
    from kalah_agents.loading.sb3 import load_sb3_zip

    return load_sb3_zip(path, normalize, rules)

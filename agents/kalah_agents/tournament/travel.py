"""Agents as bytes, for another process or machine."""

import io
import pickle
import sys
from pathlib import Path
from typing import Any

import cloudpickle

from kalah_agents.agent import Agent


def packed(agent: Agent) -> bytes:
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
    finally:
        for module in local:
            cloudpickle.unregister_pickle_by_value(module)


def unpacked(payload: bytes) -> Agent:
    """The agent that `packed` gave `payload` for. Where there is no GPU, it is a CPU copy."""
    agent: Agent = _Unpickler(io.BytesIO(payload)).load()
    return agent


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if module in ("torch", "torch.storage") and name in ("device", "_load_from_bytes"):
            import torch

            if not torch.cuda.is_available():
                if name == "device":
                    return lambda kind, *index: (
                        found("cpu") if kind == "cuda" else found(kind, *index)
                    )
                return lambda stored: torch.load(io.BytesIO(stored), "cpu", weights_only=False)
        return found

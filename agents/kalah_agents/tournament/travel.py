"""Agents that arrive from another process or machine."""

import io
import pickle
from typing import Any

from kalah_agents.agent import Agent


def unpacked(payload: bytes) -> Agent:
    """The agent that was pickled as `payload`. Where there is no GPU, it is a CPU copy."""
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

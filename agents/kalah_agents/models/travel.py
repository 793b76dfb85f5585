"""Agents and models that arrive from another process or machine, which may lack their GPU."""

import io
import pickle
import re
from typing import Any

_GPU_NAME = re.compile(r"(cuda|mps|xpu)(?::(\d+))?")


def unpacked(payload: bytes) -> Any:
    """What was pickled as `payload`. Whatever lay on a GPU that is not here is on the CPU.

    That goes for tensors, for `torch.device` objects, and for attributes like `device = "cuda"`.
    """
    unpickler = _Unpickler(io.BytesIO(payload))
    content = unpickler.load()
    for part in unpickler.memo.copy().values() if unpickler.has_moved else ():
        attributes = getattr(part, "__dict__", None)
        if isinstance(attributes, dict):
            for name, value in attributes.items():
                if "device" in name and isinstance(value, str) and _is_missing(value):
                    attributes[name] = "cpu"
    return content


def _is_missing(device: str) -> bool:
    import torch

    gpu = _GPU_NAME.fullmatch(device)
    return gpu is not None and int(gpu[2] or 0) >= getattr(torch, gpu[1]).device_count()


class _Unpickler(pickle.Unpickler):
    has_moved = False

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("torch", "device"):
            return self._device
        if (module, name) == ("torch.storage", "_load_from_bytes"):
            return self._storage
        return super().find_class(module, name)

    def _device(self, *parts: Any) -> Any:
        import torch

        device = torch.device(*parts)
        return torch.device("cpu") if self._moves(str(device)) else device

    def _storage(self, stored: bytes) -> Any:
        import torch

        def place(on_cpu: Any, device: str) -> Any:
            return on_cpu if self._moves(device) else None

        return torch.load(io.BytesIO(stored), place, weights_only=False)

    def _moves(self, device: str) -> bool:
        is_missing = _is_missing(device)
        self.has_moved |= is_missing
        return is_missing

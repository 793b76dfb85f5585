"""A torch module as a `Model`, here or on a machine without its GPU. Torch loads only on use."""

import copy
import io
import itertools
import pickle
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cloudpickle

from kalah_env import Positions
from kalah_env.engine.batch import Floats

_GPU_NAME = re.compile(r"(cuda|mps|xpu)(?::(\d+))?")


def frozen_copy(module: Any) -> Any:
    # An SB3 policy also holds its optimizer, and its last distribution, which cannot be copied.
    last = getattr(getattr(module, "action_dist", None), "distribution", None)
    left_out = {id(part): None for part in (getattr(module, "optimizer", None), last)}
    return copy.deepcopy(module, left_out).requires_grad_(False)


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    """Evaluation mode without gradients. Afterwards each submodule has the mode that it had.

    Exported and frozen modules refuse `eval()`, so only a class's own `train` method is called.
    """
    import torch

    modes = [(part, getattr(part, "training", False)) for part in module.modules()]
    training = [part for part, mode in modes if mode]
    special = [part for part in training if type(part).train is not torch.nn.Module.train]
    try:
        for part in special:
            type(part).train(part, False)
        for part in training:
            part.training = False
        with torch.no_grad():
            yield
    finally:
        for part in special:
            type(part).train(part, True)
        for part, mode in modes:
            if getattr(part, "training", False) != mode:
                part.training = mode


class TorchModel:
    """Calls `module` with observations on its own device, in its own precision."""

    _was_asked = False

    def __init__(self, module: Any) -> None:
        self.module = module

    def __call__(self, positions: Positions) -> Any:
        with _evaluating(self.module):
            return self.run(positions) if self._was_asked else self._first_run(positions)

    def run(self, positions: Positions) -> Any:
        return self.module(self.as_tensor(positions.observation))

    def _first_run(self, positions: Positions) -> Any:
        """Refuse a module that asking changes, and leave it as it was."""
        before = {name: tensor.clone() for name, tensor in self._state().items()}
        answer, after = self.run(positions), self._state()
        for name, tensor in before.items():
            if not tensor.nan_to_num().equal(after[name].nan_to_num()):
                self.module.load_state_dict(before, strict=False)
                raise ValueError(
                    f"asking the model changes its {name}; update that under `if self.training:`"
                )
        self._was_asked = True
        return answer

    def as_tensor(self, array: Floats) -> Any:
        import torch

        like = next((each for each in self._held() if each.is_floating_point()), torch.empty(0))
        return torch.from_numpy(array).to(like)

    def tensors(self) -> dict[str, Floats]:
        return {name: each.float().cpu().numpy() for name, each in self._state().items()}

    def _state(self) -> dict[str, Any]:
        """Its plain tensors, which leaves out those of layers that are lazy or quantized."""
        import torch

        state = self.module.state_dict().items()
        return {
            n: each for n, each in state if type(each) is torch.Tensor and not each.is_quantized
        }

    def _held(self) -> Iterator[Any]:
        return itertools.chain(self.module.parameters(), self.module.buffers())

    def __getstate__(self) -> dict[str, Any] | bytes:
        """The process that receives it may lack its GPU, which `unpacked` allows for."""
        on_cpu = all(tensor.is_cpu for tensor in self._held())
        return vars(self) if on_cpu else cloudpickle.dumps(vars(self))

    def __setstate__(self, state: dict[str, Any] | bytes) -> None:
        vars(self).update(unpacked(state) if isinstance(state, bytes) else state)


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

"""A torch module as a `Model`. Importing this module loads torch."""

import copy
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cloudpickle
import torch
from torch import Tensor, nn

from kalah_agents.models.model import as_floats, in_batches_of
from kalah_agents.models.travel import unpacked
from kalah_env import Positions
from kalah_env.engine.batch import Floats


def frozen_copy(module: nn.Module) -> nn.Module:
    # An SB3 policy also holds its optimizer, and its last distribution, which cannot be copied.
    last = getattr(getattr(module, "action_dist", None), "distribution", None)
    left_out = {id(part): None for part in (getattr(module, "optimizer", None), last)}
    return copy.deepcopy(module, left_out).requires_grad_(False)


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients. Afterwards each submodule has the mode that it had.

    Exported and frozen modules refuse `eval()`, so only a class's own `train` method is called.
    """
    modes = [(part, getattr(part, "training", False)) for part in module.modules()]
    training = [part for part, mode in modes if mode]
    special = [part for part in training if type(part).train is not nn.Module.train]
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

    def __init__(self, module: nn.Module) -> None:
        self.module = module

    def __call__(self, positions: Positions) -> Any:
        with evaluating(self.module):
            return in_batches_of(_exported_batch(self.module), self._run, positions)

    def _run(self, positions: Positions) -> Any:
        return self.module(self.as_tensor(positions.observation))

    def as_tensor(self, array: Floats) -> Tensor:
        like = next((each for each in self._held() if each.is_floating_point()), torch.empty(0))
        return torch.from_numpy(array).to(like)

    def tensors(self) -> dict[str, Floats]:
        state = self.module.state_dict()
        return {name: as_floats(each) for name, each in state.items() if isinstance(each, Tensor)}

    def _held(self) -> Iterator[Tensor]:
        return itertools.chain(self.module.parameters(), self.module.buffers())

    def __getstate__(self) -> dict[str, Any] | bytes:
        """The process that receives it may lack its GPU, which `unpacked` allows for."""
        on_cpu = all(tensor.is_cpu for tensor in self._held())
        return vars(self) if on_cpu else cloudpickle.dumps(vars(self))

    def __setstate__(self, state: dict[str, Any] | bytes) -> None:
        vars(self).update(unpacked(state) if isinstance(state, bytes) else state)


def _exported_batch(module: nn.Module) -> object:
    """The batch size that `torch.export` recorded, which is a plain number if it is fixed."""
    if not isinstance(module, torch.fx.GraphModule):
        return None
    inputs = module.graph.find_nodes(op="placeholder")
    return inputs[0].meta["val"].shape[0] if inputs and "val" in inputs[0].meta else None

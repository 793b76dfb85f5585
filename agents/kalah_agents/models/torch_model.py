"""A torch module as a `Model`. Importing this module loads torch."""

import copy
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from kalah_agents.models.model import as_floats
from kalah_env import Positions
from kalah_env.engine.batch import Floats


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients. Afterwards each submodule has the mode that it had."""
    training = [part for part in module.modules() if part.training]
    try:
        if training:
            module.eval()
        with torch.no_grad():
            yield
    finally:
        for part in training:
            part.training = True


class TorchModel:
    """Calls `module` with observations on its own device, in its own precision."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module

    def __call__(self, positions: Positions) -> Any:
        with evaluating(self.module):
            return self.module(self.as_tensor(positions.observation))

    def as_tensor(self, array: Floats) -> Tensor:
        held = itertools.chain(self.module.parameters(), self.module.buffers())
        like = next((tensor for tensor in held if tensor.is_floating_point()), torch.empty(0))
        return torch.from_numpy(array).to(like)

    def tensors(self) -> dict[str, Floats]:
        state = self.module.state_dict()
        return {name: as_floats(each) for name, each in state.items() if isinstance(each, Tensor)}

    def __getstate__(self) -> dict[str, Any]:
        """A CPU copy travels, as the process that receives it may have no GPU."""
        held = itertools.chain(self.module.parameters(), self.module.buffers())
        if all(tensor.is_cpu for tensor in held):
            return vars(self)
        return vars(self) | {"module": copy.deepcopy(self.module).cpu()}

"""Torch layers, and their conversion to the torch-free `Network` that agents play with."""

from itertools import pairwise

from torch import Tensor, nn

from kalah_agents.models.architectures import GATED, PLAIN, VARIANCE_FLOOR
from kalah_agents.models.network import Network
from kalah_env import Rules

_FIRST_LAYER_SPREAD = 0.2  # About one over the root of how many features are set at once.


def normalised(state: Tensor) -> Tensor:
    """Without this, blocks multiply each other's outliers and long runs diverge."""
    return nn.functional.layer_norm(state, state.shape[1:], eps=VARIANCE_FLOOR)


class GatedBlock(nn.Module):
    """Products of features suit Kalah, where what one pit is worth depends on the others."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate, self.signal, self.back = (nn.Linear(width, width) for _ in range(3))

    def forward(self, state: Tensor) -> Tensor:
        seen = normalised(state)
        change: Tensor = self.back(self.gate(seen).relu_() * self.signal(seen))
        return change.add_(state)


def hidden_layers(architecture: str, inputs: int, width: int, depth: int) -> list[nn.Module]:
    """All that comes before the output layer: `depth` ReLU layers or gated blocks."""
    if architecture == GATED:
        first = nn.Linear(inputs, width)
        nn.init.normal_(first.weight, std=_FIRST_LAYER_SPREAD)
        return [first, *(GatedBlock(width) for _ in range(depth))]
    linear = [nn.Linear(*shape) for shape in pairwise([inputs, *[width] * depth])]
    for layer in linear:  # Torch's default lets the signal die out in a deep stack.
        nn.init.kaiming_normal_(layer.weight)
    return [part for layer in linear for part in (layer, nn.ReLU(inplace=True))]


def export_network(rules: Rules, encoding: str, model: nn.Module) -> Network:
    parts = list(model.modules())
    layers = tuple(
        (layer.weight.detach().cpu().numpy().T.copy(), layer.bias.detach().cpu().numpy().copy())
        for layer in parts
        if isinstance(layer, nn.Linear)
    )
    is_gated = any(isinstance(part, GatedBlock) for part in parts)
    return Network(rules, encoding, layers, GATED if is_gated else PLAIN)

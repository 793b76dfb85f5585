"""Torch layers, and their conversion to the torch-free `Network` that agents play with."""

import re
from itertools import pairwise

import torch
from torch import Tensor, nn

from kalah_agents.models.encoding import Encoding
from kalah_agents.models.network import GATED, PLAIN, VARIANCE_FLOOR, Network, gated_block
from kalah_agents.models.torch_encoding import Encoder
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
        layers = self.gate, self.signal, self.back
        result: Tensor = gated_block(layers, state, normalised, torch.relu_)
        return result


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


def _in_order(model: nn.Module) -> list[nn.Module]:
    if type(model) in (nn.Sequential, nn.ModuleList):
        return [
            part
            for child in model._modules.values()
            if child is not None
            for part in _in_order(child)
        ]
    return [] if isinstance(model, Encoder) else [model]


def export_network(rules: Rules, encoding: Encoding, model: nn.Module) -> Network:
    """A sequence of layers, as `hidden_layers` makes them. Any other would be another policy."""
    parts = _in_order(model)
    letters = {nn.Linear: "L", nn.ReLU: "r", GatedBlock: "g"}
    wiring = "".join(letters.get(type(part), "?") for part in parts)
    linear = [layer for part in parts for layer in part.modules() if isinstance(layer, nn.Linear)]
    if not re.fullmatch("(Lr)*L|Lg+L", wiring) or any(layer.bias is None for layer in linear):
        raise ValueError(
            f"{', '.join(type(part).__name__ for part in parts)} is neither a plain nor a gated "
            "network. A Trainer stores any torch module that its policy() returns"
        )
    layers = tuple(
        (layer.weight.detach().cpu().numpy().T.copy(), layer.bias.detach().cpu().numpy().copy())
        for layer in linear
    )
    return Network(rules, encoding, layers, GATED if "g" in wiring else PLAIN)

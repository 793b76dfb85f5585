"""Torch layers, and their conversion to the torch-free `Network` that agents play with."""

import re
from itertools import pairwise

import torch
from torch import Tensor, nn

from kalah_agents.models.encoding import PITS_ONLY, Encoding
from kalah_agents.models.model import outputs_of
from kalah_agents.models.network import (
    GATED,
    PLAIN,
    VARIANCE_FLOOR,
    Network,
    gated_block,
    split_heads,
)
from kalah_agents.models.torch_encoding import Encoder
from kalah_env import Rules
from kalah_env.checks import one_of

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
    """All that comes before the output layer of our networks, to go into an `nn.Sequential`.

    Args:
        architecture: "gated", for residual blocks, or "plain", for ReLU layers.
        inputs: The number of features.
        width: Units in each layer.
        depth: How many blocks or layers.
    """
    if one_of("architecture", architecture, (PLAIN, GATED)) == GATED:
        first = nn.Linear(inputs, width)
        nn.init.normal_(first.weight, std=_FIRST_LAYER_SPREAD)
        return [first, *(GatedBlock(width) for _ in range(depth))]
    linear = [nn.Linear(*shape) for shape in pairwise([inputs, *[width] * depth])]
    for layer in linear:  # Torch's default lets the signal die out in a deep stack.
        nn.init.kaiming_normal_(layer.weight)
    return [part for layer in linear for part in (layer, nn.ReLU(inplace=True))]


class KalahNetwork(nn.Module):
    """The network of `selfplay` and `alphazero`: observations to (logits, value, action values).

    The values are margins in seeds. The arguments are those of `hidden_layers`.

    >>> network = KalahNetwork(Rules(), width=16, depth=1)
    >>> [tuple(head.shape) for head in network(torch.tensor([[4.0] * 6 + [0.0]] * 2).view(1, 14))]
    [(1, 6), (1,), (1, 6)]
    """

    def __init__(
        self, rules: Rules, width: int = 128, depth: int = 3, architecture: str = GATED
    ) -> None:
        super().__init__()
        self.encoder = Encoder(rules, PITS_ONLY)
        hidden = hidden_layers(architecture, self.encoder.features, width, depth)
        self.layers = nn.Sequential(*hidden, nn.Linear(width, 2 * rules.pits + 1))

    def forward(self, observation: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """`[n, 2 * pits + 2]` to `[n, pits]`, `[n]` and `[n, pits]`."""
        return split_heads(self.layers(self.encoder(observation)), self.encoder.rules.pits)


def model_outputs(module: nn.Module, observation: Tensor) -> list[Tensor]:
    """A torch `Model`'s logits `[n, pits]`, value `[n]` and any action values, in whichever form.

    They keep their gradients and their device. A wrong shape is a `ValueError`.
    """
    outputs, count = outputs_of(module(observation)), len(observation)
    shapes, by_pit = [tuple(each.shape) for each in outputs], (count, observation.shape[1] // 2 - 1)
    if shapes[1:2] not in ([(count,)], [(count, 1)]) or {*shapes[:1], *shapes[2:]} != {by_pit}:
        raise ValueError(
            f"a model returns (logits, value) in shapes {by_pit} and {(count,)}, not {shapes}"
        )
    return [outputs[0], outputs[1].reshape(count), *outputs[2:]]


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
    """`hidden_layers` and a linear output layer, as a `Network`, which plays without torch.

    Args:
        rules: The game.
        encoding: That of the features which the first layer takes.
        model: An `nn.Sequential` of those layers. Any other wiring is a `ValueError`.
    """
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

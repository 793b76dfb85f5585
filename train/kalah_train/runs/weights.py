"""Between torch layers and the torch-free `Network` that agents play with."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from kalah_agents.networks.network import Network
from kalah_env import Rules


def export_network(rules: Rules, encoding: str, modules: Iterable[nn.Module]) -> Network:
    layers = tuple(
        (layer.weight.detach().cpu().numpy().T.copy(), layer.bias.detach().cpu().numpy().copy())
        for layer in modules
        if isinstance(layer, nn.Linear)
    )
    return Network(rules, encoding, layers)


def network_state(network: Network) -> dict[str, Tensor]:
    return {name: torch.tensor(array) for name, array in network.tensors().items()}


def network_from_state(rules: Rules, encoding: str, state: dict[str, Tensor]) -> Network:
    return Network.from_tensors(rules, encoding, {name: t.numpy() for name, t in state.items()})

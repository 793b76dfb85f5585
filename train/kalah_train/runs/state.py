"""A network's weights in a checkpoint."""

import torch
from torch import Tensor

from kalah_agents.models.network import Network


def network_state(network: Network) -> dict[str, Tensor]:
    return {name: torch.tensor(array) for name, array in network.tensors().items()}


def network_from_state(like: Network, state: dict[str, Tensor]) -> Network:
    tensors = {name: tensor.numpy() for name, tensor in state.items()}
    return Network.from_tensors(like.rules, like.encoding, tensors, like.architecture)

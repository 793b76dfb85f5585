"""What AlphaZero and `selfplay` share: a network with values, ours or the user's."""

from typing import Any

import torch
from torch import nn

from kalah_agents import Network
from kalah_train import KalahNetwork, Soap, Trainer, export_network


class ValuedTrainer(Trainer):
    value = "margin"
    module: nn.Module
    """The network that `build_network` gave."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(int(self.rng.integers(2**63)))
            self.module = self.build_network().to(self.device)
        # Checkpoints name our own network's weights from its layers.
        self.model = self.module.layers if type(self.module) is KalahNetwork else self.module
        self.optimizer = self.build_optimizer()
        self.updates = 0

    def build_network(self) -> nn.Module:
        """A torch `Model`: observations to `(logits, value)`, and optionally action values."""
        config = self.config
        return KalahNetwork(config.rules, config.width, config.layers, config.architecture)

    def build_optimizer(self) -> torch.optim.Optimizer:
        """The optimizer of `self.model`: SOAP. Its rate is set before each update."""
        return Soap(self.model.parameters(), self.config.learning_rate, self.config.weight_decay)

    def network(self) -> Network:
        """Our own architecture in the form that plays without torch."""
        return export_network(self.config.rules, "pits-v1", self.model)

    def policy(self) -> Any:
        """The network, with no search."""
        return self.module if self.model is self.module else self.network()

    def _schedule(self, fraction: float, warm_up_updates: int) -> None:
        """Set the rate of the next update, which rises at first and then falls to 0."""
        self.updates += 1
        warm_up = min(1.0, self.updates / warm_up_updates)
        for group in self.optimizer.param_groups:
            group["lr"] = self.config.learning_rate * warm_up * (1 - fraction)

"""What AlphaZero and self-play PPO share: a network with values, ours or the user's."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from kalah_agents.models.encoding import PITS_ONLY
from kalah_agents.models.model import ValueKind
from kalah_agents.models.network import Network, split_heads
from kalah_agents.models.torch_encoding import Encoder
from kalah_agents.models.weights import Weights
from kalah_env.positions import draw_key
from kalah_train.algorithms.soap import Soap
from kalah_train.pieces.layers import export_network, hidden_layers
from kalah_train.runs.trainer import Trainer


class OurNetwork(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.encoder = Encoder(config.rules, PITS_ONLY)
        hidden = hidden_layers(
            config.architecture, self.encoder.features, config.width, config.layers
        )
        self.layers = nn.Sequential(*hidden, nn.Linear(config.width, 2 * config.pits + 1))

    def forward(self, observation: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return split_heads(self.layers(self.encoder(observation)), self.encoder.rules.pits)


class ValuedTrainer(Trainer):
    value: ClassVar[ValueKind] = "margin"

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(draw_key(self.rng))
            self._module = self.build_network().to(self.device)
        # Checkpoints name our own network's weights from its layers.
        self.model = self._module.layers if type(self._module) is OurNetwork else self._module
        self.optimizer = self.build_optimizer()
        self.updates = 0

    def build_network(self) -> nn.Module:
        """A torch `Model`: observations to `(logits, value)`, and optionally action values."""
        return OurNetwork(self.config)

    def build_optimizer(self) -> torch.optim.Optimizer:
        """The optimizer of `self.model`: SOAP. Its rate is set before each update."""
        return Soap(self.model.parameters(), self.config.learning_rate, self.config.weight_decay)

    def network(self) -> Network:
        """Our own architecture in the form that plays without torch."""
        return export_network(self.config.rules, PITS_ONLY, self.model)

    def policy(self) -> Any:
        """The network, with no search."""
        return self._module if self.model is self._module else self.network()

    def weights(self) -> Weights:
        """Our own architecture is stored in a form that opens with no trainer."""
        return super().weights() if self.model is self._module else self.network().weights()

    def _schedule(self, fraction: float, warm_up_updates: int) -> None:
        """Set the rate of the next update, which rises at first and then falls to 0."""
        self.updates += 1
        warm_up = min(1.0, self.updates / warm_up_updates)
        for group in self.optimizer.param_groups:
            group["lr"] = self.config.learning_rate * warm_up * (1 - fraction)

    def _descend(self, loss: Tensor) -> None:
        if not loss.isfinite():
            raise ValueError("training diverged; lower learning_rate")
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()

"""A small transformer over the pits, trained by our AlphaZero. From this folder:

kalah train transformer:TransformerZero --out runs/transformer --minutes 5
kalah eval runs/transformer:sims=100 --allow-pickle --games 100
"""

from dataclasses import dataclass

import torch
from torch import nn

from kalah_agents import Encoder
from kalah_env import Rules
from kalah_train import AlphaZero, AlphaZeroConfig, setting


class PitTransformer(nn.Module):
    """A token for each pit. Each of the mover's gives a logit, and their mean gives the value."""

    def __init__(self, rules: Rules, width: int, layers: int) -> None:
        super().__init__()
        self.pits, self.encoder = rules.pits, Encoder(rules, "pits-v1")
        self.embed = nn.Linear(self.encoder.features // (2 * rules.pits), width)
        self.places = nn.Parameter(torch.randn(2 * rules.pits, width) / 4)
        options = {"dropout": 0.0, "batch_first": True, "norm_first": True}
        blocks = (nn.TransformerEncoderLayer(width, 2, 2 * width, **options) for _ in range(layers))
        self.blocks = nn.Sequential(*blocks)
        self.logit, self.margin = nn.Linear(width, 1), nn.Linear(width, 1)

    def forward(self, observation: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        tokens = self.encoder(observation).unflatten(1, (2 * self.pits, -1))
        tokens = self.blocks(self.embed(tokens) + self.places)
        return self.logit(tokens[:, : self.pits])[..., 0], 8 * self.margin(tokens.mean(1))


@dataclass(frozen=True, kw_only=True)
class TransformerConfig(AlphaZeroConfig):
    width: int = setting(32, "Size of a token; an even number.", 2, 1024)
    layers: int = setting(2, "Transformer blocks.", 1, 16)
    games: int = setting(128, "Self-play games under way at once.", 1, 1 << 18)
    batch_size: int = setting(256, "Positions per update.", 1, 1 << 18)


class TransformerZero(AlphaZero):
    Config = TransformerConfig
    value = "margin"

    def build_network(self) -> nn.Module:
        return PitTransformer(self.config.rules, self.config.width, self.config.layers)

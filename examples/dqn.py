"""A masked double DQN that learns by self-play, as a `Trainer`. From this folder:

kalah train dqn:DQN --out runs/dqn
kalah eval runs/dqn --allow-pickle
"""

import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from kalah_agents import Encoder
from kalah_env import BatchEnv
from kalah_train import RunConfig, Trainer, setting


@dataclass(frozen=True, kw_only=True)
class DQNConfig(RunConfig):
    width: int = setting(128, "Units in each hidden layer.", 1, 4096)
    games: int = setting(256, "Games under way at once.", 1, 65_536)
    replay: int = setting(50_000, "Transitions kept.", 1, 10_000_000)
    batch_size: int = setting(512, "Transitions per update.", 1, 65_536)
    learning_rate: float = setting(3e-3, "First rate; it falls to 0.", 0, 1)
    epsilon: float = setting(0.2, "Share of moves played at random.", 0, 1)


class Model(nn.Sequential):
    """Action values as `(logits, value, action values)` in seeds, which a search can use."""

    def forward(self, observation: torch.Tensor) -> tuple[torch.Tensor, ...]:
        values = 8 * super().forward(observation)
        is_empty = observation[:, : values.shape[1]] == 0
        return values, values.masked_fill(is_empty, -torch.inf).amax(1), values


class DQN(Trainer):
    Config, value, revision = DQNConfig, "margin", 2
    saved = ("network", "target", "optimizer", "replay", "added")

    def __init__(self, config: DQNConfig) -> None:
        super().__init__(config)
        encoder, width = Encoder(config.rules, "pits-v1"), config.width
        self.network = nn.Sequential(
            *(encoder, nn.Linear(encoder.features, width), nn.ReLU()),
            *(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, config.pits)),
        ).to(self.device)
        self.target = copy.deepcopy(self.network).requires_grad_(False)
        self.optimizer = torch.optim.Adam(self.network.parameters())
        # A row: the observation, the next one, the action, its reward, and the next value's sign.
        self.replay, self.added = np.zeros((config.replay, 4 * config.pits + 7), np.float32), 0
        self.env = BatchEnv(config.games, config.rules, reward="seeds")
        self.step = self.env.reset(seed=config.seed)

    def best_actions(self, observation: torch.Tensor) -> torch.Tensor:
        is_empty = observation[:, : self.config.pits] == 0
        return self.network(observation).detach().masked_fill(is_empty, -torch.inf).argmax(1)

    def iterate(self, fraction: float) -> tuple[int, dict[str, float]]:
        config, before = self.config, self.step
        best = self.best_actions(torch.tensor(before.observation, device=self.device)).cpu()
        explores = self.rng.random(config.games) < config.epsilon
        actions = np.where(explores, self.env.sample_actions(), best)
        self.step = after = self.env.step(actions)
        # The next value is the next mover's: it keeps its sign only after an extra turn.
        sign = np.where(after.player == before.player, 1, -1) * ~after.terminated
        rows = np.column_stack([before.observation, after.observation, actions, after.reward, sign])
        self.replay[(self.added + np.arange(len(rows))) % config.replay] = rows
        self.added += len(rows)

        drawn = self.rng.integers(min(self.added, config.replay), size=config.batch_size)
        batch = torch.tensor(self.replay[drawn], device=self.device)
        (seen, following), (action, reward, sign) = batch[:, :-3].chunk(2, 1), batch[:, -3:].T
        later = self.target(following).gather(1, self.best_actions(following)[:, None])[:, 0]
        value = self.network(seen).gather(1, action.long()[:, None])[:, 0]
        loss = nn.functional.smooth_l1_loss(value, reward / 8 + sign * later)
        self.optimizer.param_groups[0]["lr"] = config.learning_rate * (1 - fraction)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        for slow, fast in zip(self.target.parameters(), self.network.parameters(), strict=True):
            slow.lerp_(fast.detach(), 0.05)
        return config.games, {"loss": loss.item()}

    def policy(self) -> nn.Module:
        return Model(self.network)

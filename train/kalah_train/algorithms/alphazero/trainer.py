"""AlphaZero for Kalah: search improves on the network, and the network learns the search."""

from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.functional import huber_loss

from kalah_agents.jobs.workers import Workers
from kalah_agents.models.encoding import PITS_ONLY, encode, feature_count
from kalah_agents.models.network import Network, split_heads
from kalah_env import Board, Positions
from kalah_env.files import PathLike
from kalah_env.positions import draw_key
from kalah_train.algorithms.alphazero import selfplay
from kalah_train.algorithms.alphazero.config import AlphaZeroConfig
from kalah_train.algorithms.alphazero.replay import Replay
from kalah_train.algorithms.alphazero.soap import Soap
from kalah_train.algorithms.layers import export_network, hidden_layers
from kalah_train.runs.folder import settle_config
from kalah_train.runs.loop import Metrics, Run, run_training, torch_device

_WARM_UP_UPDATES = 30
_HUBER_SEEDS = 2.0


def train_alphazero(
    out: PathLike,
    config: AlphaZeroConfig | None = None,
    *,
    resume: bool = False,
    ray: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Train into the folder `out`. Keyword settings override `config`.

    With `ray`, the cluster at that address plays the games, one task per actor.
    """
    settled = settle_config(AlphaZeroConfig, out, config, settings, resume)
    with Workers(1, ray) as workers:
        cluster = workers if ray else None
        return run_training(lambda: AlphaZero(settled, cluster), settled, out, resume, progress)


class AlphaZero:
    def __init__(self, config: AlphaZeroConfig, cluster: Workers | None = None) -> None:
        self.config, self.cluster = config, cluster
        self.device = torch_device(config.device)
        self.rng = np.random.default_rng(config.seed)
        self.model = _new_model(config, draw_key(self.rng)).to(self.device)
        self.optimizer = Soap(self.model.parameters(), config.learning_rate, config.weight_decay)
        self.replay = Replay(config.rules, config.replay)
        shares = np.array_split(np.arange(config.games), config.actors)
        self.games = [selfplay.new_games(share.size, config, self.rng) for share in shares]
        self.updates = 0

    def iterate(self, fraction: float) -> tuple[int, Metrics]:
        config = self.config
        self._play()
        positions = config.games * config.rollout
        losses: Metrics = {}
        for _ in range(max(1, round(positions * config.reuse / config.batch_size))):
            self.updates += 1
            warm_up = min(1.0, self.updates / _WARM_UP_UPDATES)
            self.optimizer.param_groups[0]["lr"] = config.learning_rate * warm_up * (1 - fraction)
            losses = self._learn() if len(self.replay) else {}
        return positions, losses

    def _play(self) -> None:
        network, device = self.network(), "cpu" if self.cluster else str(self.device)
        assignments = [
            selfplay.Assignment(self.config, network, games, draw_key(self.rng), device)
            for games in self.games
        ]
        if self.cluster:
            rollouts = dict(self.cluster.run(selfplay.play, assignments))
        else:
            rollouts = dict(enumerate(map(selfplay.play, assignments)))
        for actor in sorted(rollouts):
            rows, targets, self.games[actor] = rollouts[actor]
            self.replay.add(rows, targets)

    def _learn(self) -> Metrics:
        config = self.config
        positions, searched = self.replay.sample(config.batch_size, self.rng)
        features = torch.from_numpy(encode(positions, PITS_ONLY)).to(self.device)
        targets = torch.from_numpy(searched).to(self.device)
        legal = targets.isfinite()

        logits, action_values, value = split_heads(self.model(features), config.pits)
        wanted = (targets / config.policy_temperature).softmax(1)
        policy_loss = -(wanted * logits.masked_fill(~legal, -1e9).log_softmax(1)).sum(1).mean()
        value_loss = huber_loss(value, targets.amax(1), delta=_HUBER_SEEDS)
        action_loss = huber_loss(action_values[legal], targets[legal], delta=_HUBER_SEEDS)

        loss = policy_loss + config.value_weight * (value_loss + action_loss)
        if not loss.isfinite():
            raise ValueError("training diverged; lower learning_rate")
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return {
            "policy_loss": policy_loss.item(),
            "value_loss": value_loss.item(),
            "action_value_loss": action_loss.item(),
        }

    def network(self) -> Network:
        return export_network(self.config.rules, PITS_ONLY, self.model)

    def state_dict(self) -> dict[str, Any]:
        return {
            "model": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "replay": self.replay.state_dict(),
            "games": [list(map(str, games)) for games in self.games],
            "rng": self.rng.bit_generator.state,
            "updates": self.updates,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.replay.load_state_dict(state["replay"])
        rules = self.config.rules
        self.games = [
            Positions(Board.parse(text, rules) for text in part) for part in state["games"]
        ]
        self.rng.bit_generator.state = state["rng"]
        self.updates = state["updates"]


def _new_model(config: AlphaZeroConfig, seed: int) -> nn.Sequential:
    inputs = feature_count(config.rules, PITS_ONLY)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        hidden = hidden_layers(config.architecture, inputs, config.width, config.layers)
        return nn.Sequential(*hidden, nn.Linear(config.width, 2 * config.pits + 1))

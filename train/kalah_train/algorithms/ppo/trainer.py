"""MaskablePPO in one seat of many games. The environment plays the other seat.

A trajectory holds only the learner's own sowings, so its returns need no change of sign, however
extra turns fall.
"""

import dataclasses
import time
from functools import partial
from typing import Any

from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import CallbackList
from stable_baselines3.common.logger import Logger
from torch import nn

from kalah_agents.models.encoding import WITH_STORES
from kalah_agents.models.network import Network
from kalah_agents.models.weights import Weights
from kalah_train.algorithms.configs import PPOConfig
from kalah_train.algorithms.ppo.pool import Opponents
from kalah_train.algorithms.ppo.recipe import RewardedGames, ppo_settings
from kalah_train.pieces.layers import export_network
from kalah_train.runs.state import as_arrays, as_tensors
from kalah_train.runs.trainer import Trainer

_LOSSES = ("policy_gradient_loss", "value_loss", "entropy_loss", "approx_kl")


class PPO(Trainer):
    """MaskablePPO with `ppo_settings`, against fixed opponents or a pool of its own snapshots."""

    Config = PPOConfig
    name = "ppo"
    config: PPOConfig

    def __init__(self, config: PPOConfig) -> None:
        super().__init__(config)
        self.pool = Opponents(config)
        self.env = RewardedGames(config)
        self.rollouts = 0
        # SB3's default callback is new for each `learn`, and keeps its arrays in a reference cycle.
        self._callback = CallbackList([])
        self.model = MaskablePPO(
            "MlpPolicy",
            self.env,
            seed=config.seed % 2**32,
            device=self.device,
            **ppo_settings(config),
        )
        self.model.set_logger(Logger(None, []))
        self._refresh_opponents()

    def iterate(self, fraction: float) -> tuple[int, dict[str, float]]:
        """One rollout, and the updates on it."""
        config, steps = self.config, self.config.games * self.config.rollout
        self.model.lr_schedule = partial(_constant, config.learning_rate * (1 - fraction))
        started, self.env.busy_seconds = time.perf_counter(), 0.0
        self.model.learn(steps, self._callback, reset_num_timesteps=False, log_interval=steps + 1)
        self.rollouts += 1
        if self.pool.self_share and self.rollouts % config.snapshot_every == 0:
            self._refresh_opponents()
        logged = self.model.logger.name_to_value
        losses = {name: float(logged[f"train/{name}"]) for name in _LOSSES}
        share = self.env.busy_seconds / (time.perf_counter() - started)
        return steps, losses | {"environment_time_share": share}

    def _refresh_opponents(self) -> None:
        if self.pool.self_share:
            self.pool.snapshots.append(self.network())
        self.env.set_opponent(self.pool.mix())

    def network(self) -> Network:
        """The actor in the form that plays without torch."""
        policy = self.model.policy
        actor: list[Any] = [policy.features_extractor.body, policy.mlp_extractor.policy_net]
        layers = nn.Sequential(*actor, policy.action_net)
        return export_network(self.config.rules, WITH_STORES, layers)

    def policy(self) -> Network:
        """The actor."""
        return self.network()

    def weights(self) -> Weights:
        """The actor, in a form that opens with no trainer."""
        return self.network().weights()

    def state_dict(self) -> dict[str, Any]:
        """The policy, its optimizer and the pool."""
        return {
            "policy": self.model.policy.state_dict(),
            "optimizer": self.model.policy.optimizer.state_dict(),
            "pool": [as_tensors(snapshot.tensors()) for snapshot in self.pool.snapshots],
            "rollouts": self.rollouts,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Games under way are not kept: new ones start, from a seed that depends on the rollout."""
        self.model.policy.load_state_dict(state["policy"])
        self.model.policy.optimizer.load_state_dict(state["optimizer"])
        self.pool.snapshots.clear()
        for snapshot in state["pool"]:
            weights = dataclasses.replace(self.weights(), tensors=as_arrays(snapshot))
            self.pool.snapshots.append(Network.from_weights(weights))
        self.rollouts = state["rollouts"]
        self.env.set_opponent(self.pool.mix())
        self.model.set_random_seed((self.config.seed + 1_000_003 * self.rollouts) % 2**32)


def _constant(rate: float, _remaining: float) -> float:
    """Not a lambda, which a saved zip would hold as bytecode that crashes another Python."""
    return rate

"""MaskablePPO in one seat of many games. The environment plays the other seat.

A trajectory holds only the learner's own sowings, so its returns need no change of sign, however
extra turns fall.
"""

import dataclasses
from collections import deque
from functools import partial
from typing import Any

import numpy as np
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import CallbackList
from stable_baselines3.common.logger import Logger
from torch import nn

from kalah_agents import Agent, Network, UntrustedFileError, make_agent
from kalah_env import Positions, Rules
from kalah_train import PPOConfig, Trainer, export_network
from kalah_train.algorithms.configs import SELF
from kalah_train.algorithms.ppo.recipe import RewardedGames, ppo_settings

_LOSSES = ("policy_gradient_loss", "value_loss", "entropy_loss", "approx_kl")


class PPO(Trainer):
    """MaskablePPO with `ppo_settings`, against fixed opponents or a pool of its own snapshots."""

    Config, name, auto_device = PPOConfig, "ppo", "cpu"
    config: PPOConfig

    def __init__(self, config: PPOConfig) -> None:
        super().__init__(config)
        fixed = [spec for spec in config.opponents if spec.strip().lower() != SELF]
        self._fixed = [_fixed_opponent(spec, config.rules) for spec in fixed]
        self._self_share = len(config.opponents) - len(fixed)
        self.snapshots: deque[Network] = deque(maxlen=config.pool_size)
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
        self.model.learn(steps, self._callback, reset_num_timesteps=False, log_interval=steps + 1)
        self.rollouts += 1
        if self._self_share and self.rollouts % config.snapshot_every == 0:
            self._refresh_opponents()
        logged = self.model.logger.name_to_value
        return steps, {name: float(logged[f"train/{name}"]) for name in _LOSSES}

    def opponents(self) -> dict[Agent, float]:
        """The fixed opponents and the latest snapshots, each with its weight in the draw."""
        frozen = {Snapshot(net): self._self_share / len(self.snapshots) for net in self.snapshots}
        return dict.fromkeys(self._fixed, 1.0) | frozen

    def _refresh_opponents(self) -> None:
        if self._self_share:
            self.snapshots.append(self.policy())
        self.env.set_opponent(self.opponents())

    def policy(self) -> Network:
        """The actor in the form that plays without torch."""
        policy = self.model.policy
        actor: list[Any] = [policy.features_extractor.body, policy.mlp_extractor.policy_net]
        layers = nn.Sequential(*actor, policy.action_net)
        return export_network(self.config.rules, "pits-stores-v1", layers)

    def state_dict(self) -> dict[str, Any]:
        """The policy, its optimizer, the pool and the games, so that a run continues exactly."""
        seen, starts = self.model._last_obs, self.model._last_episode_starts
        return {
            "policy": self.model.policy.state_dict(),
            "optimizer": self.model.policy.optimizer.state_dict(),
            "pool": [snapshot.tensors() for snapshot in self.snapshots],
            "rollouts": self.rollouts,
            "games": None if seen is None else (self.env.state_dict(), seen, starts),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Continue from a checkpoint."""
        self.model.policy.load_state_dict(state["policy"])
        self.model.policy.optimizer.load_state_dict(state["optimizer"])
        self.snapshots.clear()
        for snapshot in state["pool"]:
            arrays = {name: np.asarray(array) for name, array in snapshot.items()}
            weights = dataclasses.replace(self.weights(), tensors=arrays)
            self.snapshots.append(Network.from_weights(weights))
        self.rollouts = state["rollouts"]
        self.env.set_opponent(self.opponents())
        if "games" not in state:  # Before version 4 they were not kept, so new ones start.
            self.model.set_random_seed((self.config.seed + 1_000_003 * self.rollouts) % 2**32)
        elif state["games"] is not None:
            games, self.model._last_obs, self.model._last_episode_starts = state["games"]
            self.env.load_state_dict(games)


class Snapshot(Agent):
    """Samples from the policy, as the learner did, so that its games vary.

    An `OpponentPool` would draw other moves from the same seed, and so change published runs.
    """

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network, self.rules = network, network.rules

    def choose(self, positions: Positions) -> Any:
        logits = np.where(positions.action_mask, self.network(positions), -np.inf)
        return (logits + np.random.default_rng(self._key()).gumbel(size=logits.shape)).argmax(1)


def _fixed_opponent(spec: str, rules: Rules) -> Agent:
    try:
        return make_agent(spec, rules=rules)
    except UntrustedFileError:
        raise ValueError(
            f"opening {spec} would run code, which a run's settings cannot permit. If you trust "
            f"it, put `old = make_agent({spec!r}, allow_pickle=True)` in my_module.py, and name "
            "the opponent my_module:old"
        ) from None


def _constant(rate: float, _remaining: float) -> float:
    """Not a lambda, which a saved zip would hold as bytecode that crashes another Python."""
    return rate

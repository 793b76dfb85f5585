"""MaskablePPO in one seat of many games. The environment plays the other seat.

A trajectory holds only the learner's own sowings, so its returns need no change of sign, however
extra turns fall.
"""

import time
from typing import Any

import numpy as np
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import CallbackList
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn
from torch import Tensor, nn

from kalah_agents.models.architectures import GATED
from kalah_agents.models.encoding import WITH_STORES, encode, feature_count
from kalah_agents.models.network import Network
from kalah_env import KalahVecEnv
from kalah_env.engine.batch import Floats
from kalah_env.files import PathLike
from kalah_train.algorithms.layers import export_network, hidden_layers
from kalah_train.algorithms.ppo.config import PPOConfig
from kalah_train.algorithms.ppo.pool import OpponentPool
from kalah_train.runs.folder import settle_config
from kalah_train.runs.loop import Metrics, Run, run_training, torch_device
from kalah_train.runs.state import network_from_state, network_state

_LOSSES = ("policy_gradient_loss", "value_loss", "entropy_loss", "approx_kl")


def train_ppo(
    out: PathLike,
    config: PPOConfig | None = None,
    *,
    resume: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Train into the folder `out`. Keyword settings override `config`."""
    settled = settle_config(PPOConfig, out, config, settings, resume)
    return run_training(lambda: PPO(settled), settled, out, resume, progress)


class EncodedGames(KalahVecEnv):
    """Shows the network's input in place of seed counts, and pays for both seeds and wins."""

    def __init__(self, config: PPOConfig) -> None:
        super().__init__(
            config.games,
            opening_sowings=(0, config.opening_sowings),
            pits=config.pits,
            seeds=config.seeds,
            capture=config.capture,
            reward="seeds",
            illegal_move="raise",
        )
        shape = (feature_count(self.rules, WITH_STORES),)
        self.observation_space = spaces.Box(0, np.inf, shape, np.float32)
        self._config = config
        self._margins = np.zeros(config.games, np.float32)
        self.busy_seconds = 0.0

    def reset(self) -> Floats:
        super().reset()
        self._margins[:] = 0
        return encode(self.positions, WITH_STORES)

    def step_wait(self) -> VecEnvStepReturn:
        started = time.perf_counter()
        _, seeds, terminated, infos = super().step_wait()
        self._margins += seeds
        outcome = np.sign(self._margins) * terminated
        self._margins[terminated] = 0
        reward = self._config.seed_reward * seeds + self._config.win_reward * outcome
        features = encode(self.positions, WITH_STORES)
        self.busy_seconds += time.perf_counter() - started
        return features, reward, terminated, infos


class SharedBlocks(BaseFeaturesExtractor):
    """Gated blocks under both the policy and the critic."""

    def __init__(self, observation_space: spaces.Box, width: int, depth: int) -> None:
        super().__init__(observation_space, width)
        self.body = nn.Sequential(*hidden_layers(GATED, observation_space.shape[0], width, depth))

    def forward(self, features: Tensor) -> Any:
        return self.body(features)


def _policy_layout(config: PPOConfig) -> dict[str, Any]:
    if config.architecture != GATED:
        return {"net_arch": [config.width] * config.layers, "activation_fn": nn.ReLU}
    return {
        "features_extractor_class": SharedBlocks,
        "features_extractor_kwargs": {"width": config.width, "depth": config.layers},
        "net_arch": [],
        "ortho_init": False,
        "optimizer_kwargs": {"eps": 1e-5, "fused": True},
    }


class PPO:
    def __init__(self, config: PPOConfig) -> None:
        self.config = config
        self.pool = OpponentPool(config)
        self.env = EncodedGames(config)
        self.rollouts = 0
        # SB3's default callback is new for each `learn`, and keeps its arrays in a reference cycle.
        self._callback = CallbackList([])
        self.model = MaskablePPO(
            "MlpPolicy",
            self.env,
            n_steps=config.rollout,
            batch_size=min(config.batch_size, config.games * config.rollout),
            n_epochs=config.epochs,
            gamma=config.gamma,
            gae_lambda=config.gae_lambda,
            clip_range=config.clip_range,
            ent_coef=config.entropy,
            policy_kwargs=_policy_layout(config),
            seed=config.seed % 2**32,
            device=torch_device(config.device),
        )
        self.model.set_logger(Logger(None, []))
        self._refresh_opponents()

    def iterate(self, fraction: float) -> tuple[int, Metrics]:
        config, steps = self.config, self.config.games * self.config.rollout
        self.model.learning_rate = config.learning_rate * (1 - fraction)
        self.model._setup_lr_schedule()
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
        policy = self.model.policy
        actor = [policy.features_extractor, policy.mlp_extractor.policy_net, policy.action_net]
        return export_network(self.config.rules, WITH_STORES, nn.ModuleList(actor))

    def state_dict(self) -> dict[str, Any]:
        return {
            "policy": self.model.policy.state_dict(),
            "optimizer": self.model.policy.optimizer.state_dict(),
            "pool": list(map(network_state, self.pool.snapshots)),
            "rollouts": self.rollouts,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Games under way are not kept: new ones start, from a seed that depends on the rollout."""
        self.model.policy.load_state_dict(state["policy"])
        self.model.policy.optimizer.load_state_dict(state["optimizer"])
        self.pool.snapshots.clear()
        for snapshot in state["pool"]:
            self.pool.snapshots.append(network_from_state(self.network(), snapshot))
        self.rollouts = state["rollouts"]
        self.env.set_opponent(self.pool.mix())
        self.model.set_random_seed((self.config.seed + 1_000_003 * self.rollouts) % 2**32)

"""Our PPO recipe in the pieces that plain Stable-Baselines3 takes."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn
from torch import Tensor, nn

from kalah_agents import Encoder, feature_count
from kalah_env import KalahVecEnv, Rules
from kalah_train import PPOConfig, Soap, hidden_layers
from kalah_train.algorithms.configs import SELF


class KalahExtractor(BaseFeaturesExtractor):
    """`Encoder`, and gated blocks above it, as any SB3 policy's `features_extractor_class`.

    Args:
        observation_space: That of `Kalah-v0`, not normalised.
        rules: The game's rules. By default those that the space was made for.
        width: Units in each block.
        blocks: How many. With 0, the features are the encoding itself.
    """

    def __init__(
        self,
        observation_space: spaces.Box,
        rules: Rules | None = None,
        width: int = 128,
        blocks: int = 1,
    ) -> None:
        rules = rules or Rules(**getattr(observation_space, "kalah_rules", {}))
        inputs = feature_count(rules)
        super().__init__(observation_space, width if blocks else inputs)
        self.encoder = Encoder(rules)
        layers = hidden_layers("gated", inputs, width, blocks) if blocks else []
        self.body = nn.Sequential(*layers)

    def forward(self, observation: Tensor) -> Any:
        """`[n, 2 * pits + 2]` to `[n, features_dim]`."""
        return self.body(self.encoder(observation))


@dataclass(frozen=True)
class FallingRate:
    """SB3 zips name this class. A lambda is stored as bytecode, which crashes another Python."""

    first: float

    def __call__(self, remaining: float) -> float:
        return self.first * max(remaining, 0.0)


class RewardedGames(KalahVecEnv):
    """Pays for both seeds and wins."""

    def __init__(self, config: PPOConfig, opponent: Any = "random") -> None:
        super().__init__(
            config.games,
            opponent=opponent,
            opening_sowings=(0, config.opening_sowings),
            pits=config.pits,
            seeds=config.seeds,
            capture=config.capture,
            reward="seeds",
            illegal_move="raise",
        )
        self._config = config
        self._margins = np.zeros(config.games, np.float32)

    def seed(self, seed: Any = None) -> Any:
        """Game i gets `seed + i`, so neighbouring seeds are spread, lest their runs share games."""
        return super().seed(seed * self.num_envs if isinstance(seed, int) else seed)

    def reset(self) -> Any:
        self._margins[:] = 0
        return super().reset()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"margins": self._margins.copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._margins[:] = state["margins"]

    def step_wait(self) -> VecEnvStepReturn:
        observation, seeds, terminated, infos = super().step_wait()
        self._margins += seeds
        outcome = np.sign(self._margins) * terminated
        self._margins[terminated] = 0
        reward = self._config.seed_reward * seeds + self._config.win_reward * outcome
        return observation, reward, terminated, infos


def ppo_env(config: PPOConfig | None = None) -> KalahVecEnv:
    """The games that `kalah train ppo` learns in: its opponents, openings and rewards.

    Args:
        config: By default the recipe's own settings.
    """
    config = config or PPOConfig()
    if any(spec.strip().lower() == SELF for spec in config.opponents):
        raise ValueError(f"only the PPO trainer keeps the pool of snapshots called {SELF!r}")
    return RewardedGames(config, dict(Counter(config.opponents)))


def ppo_settings(config: PPOConfig | None = None) -> dict[str, Any]:
    """The keyword arguments that `kalah train ppo` gives MaskablePPO, `policy_kwargs` among them.

    The model sees plain observations, so it is an agent as it stands.

    Args:
        config: By default the recipe's own settings.

    >>> from sb3_contrib import MaskablePPO
    >>> model = MaskablePPO("MlpPolicy", ppo_env(), **ppo_settings())
    >>> model.policy.features_dim
    128
    """
    config = config or PPOConfig()
    is_gated = config.architecture == "gated"
    policy: dict[str, Any] = {
        "features_extractor_class": KalahExtractor,
        "features_extractor_kwargs": {
            "rules": config.rules,
            "width": config.width,
            "blocks": config.layers if is_gated else 0,
        },
    }
    if is_gated:
        policy |= {"net_arch": [], "ortho_init": False}
        policy |= {"optimizer_kwargs": {"eps": 1e-5, "fused": True}}
    else:
        policy |= {"net_arch": [config.width] * config.layers, "activation_fn": nn.ReLU}
    if config.optimizer == "soap":
        policy |= {"optimizer_class": Soap, "optimizer_kwargs": {"weight_decay": 0.0}}
    return {
        "learning_rate": FallingRate(config.learning_rate),
        "n_steps": config.rollout,
        "batch_size": min(config.batch_size, config.games * config.rollout),
        "n_epochs": config.epochs,
        "gamma": config.gamma,
        "gae_lambda": config.gae_lambda,
        "clip_range": config.clip_range,
        "ent_coef": config.entropy,
        "policy_kwargs": policy,
    }

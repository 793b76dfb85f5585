"""The settings of `kalah train ppo`."""

from dataclasses import dataclass
from typing import Any, ClassVar

from kalah_agents.loading.imports import is_import_name
from kalah_env.checks import one_of
from kalah_train.algorithms.config import NetworkConfig
from kalah_train.runs.config import setting

SELF = "self"
MAX_ROLLOUT_STEPS = 1 << 21


@dataclass(frozen=True, kw_only=True)
class PPOConfig(NetworkConfig):
    """The settings that `kalah train ppo --help` lists. A step is a sowing of the learner's."""

    trainer: ClassVar[str] = "ppo"
    default_budget: ClassVar[dict[str, float]] = {"steps": 4_500_000}
    former_defaults: ClassVar[dict[str, Any]] = NetworkConfig.former_defaults | {
        "optimizer": "adam"
    }

    opponents: tuple[str, ...] = setting(
        ("random", *(f"minimax:depth={depth}" for depth in (2, 4, 4, 4, 4, 4, 4, 4, 6))),
        "Agent strings, one drawn for each game. 'self' is the pool of frozen snapshots.",
    )
    pool_size: int = setting(6, "Snapshots in the pool.", 1, 100)
    snapshot_every: int = setting(8, "Rollouts between snapshots.", 1, 100_000)
    seed_reward: float = setting(0.125, "Reward for each seed of store difference.", 0, 100)
    win_reward: float = setting(0.5, "Reward for a win, and penalty for a loss.", 0, 100)
    opening_sowings: int = setting(8, "Games start after up to this many random moves.", 0, 200)

    width: int = setting(128, "Units in each hidden layer.", 1, 4096)
    layers: int = setting(1, "Gated blocks, which the critic shares, or plain layers.", 1, 16)

    games: int = setting(2048, "Games under way at once.", 2, 1 << 16)
    rollout: int = setting(16, "Steps per game between updates.", 1, 256)
    batch_size: int = setting(2048, "Steps per update.", 2, 1 << 18)
    epochs: int = setting(1, "Passes over each rollout.", 1, 100)
    optimizer: str = setting("soap", "soap, which learns more from each step, or adam.")
    learning_rate: float = setting(6e-3, "First rate; it falls to 0 over the budget.", 0, 1)
    gamma: float = setting(1.0, "Discount per step.", 0, 1)
    gae_lambda: float = setting(0.7, "Lambda of the advantage estimate.", 0, 1)
    clip_range: float = setting(0.4, "PPO's clipping range.", 0, 1)
    entropy: float = setting(0.25, "Weight of the entropy bonus.", 0, 10)

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["optimizer"] = one_of("optimizer", self.optimizer, ("soap", "adam"))
        if not self.opponents:
            raise ValueError(f"opponents is empty; name some agents, or '{SELF}'")
        if self.games * self.rollout > MAX_ROLLOUT_STEPS:
            raise ValueError(
                f"to fit in memory, games × rollout is limited to {MAX_ROLLOUT_STEPS:,}"
            )

    def naming_code(self) -> tuple[str, ...]:
        """`opponents`, if one of them is a `my_module:my_policy`."""
        imports = any(is_import_name(spec.strip()) for spec in self.opponents)
        return ("opponents",) if imports else ()

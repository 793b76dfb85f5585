"""The settings of `kalah train selfplay`."""

from dataclasses import dataclass
from typing import ClassVar

from kalah_env.checks import one_of
from kalah_train.algorithms.config import NetworkConfig
from kalah_train.runs.config import setting

MAX_ROLLOUT_STEPS = 1 << 21


@dataclass(frozen=True, kw_only=True)
class SelfPlayConfig(NetworkConfig):
    """The settings that `kalah train selfplay --help` lists. A step is a sowing of either seat."""

    trainer: ClassVar[str] = "selfplay"
    default_budget: ClassVar[dict[str, float]] = {"steps": 2_500_000}

    evaluations: int = setting(5, "How often in the run the policy is graded.", 1, 10_000)
    width: int = setting(128, "Units in each hidden layer.", 1, 4096)
    layers: int = setting(3, "Gated blocks, or plain hidden layers.", 1, 16)

    games: int = setting(2048, "Games under way at once.", 1, 1 << 18)
    actors: int = setting(1, "Parts the games are split into; --ray runs them apart.", 1, 1024)
    rollout: int = setting(4, "Moves per game between updates.", 1, 256)
    opening_sowings: int = setting(10, "Games start after up to this many random moves.", 0, 200)

    opponent: str = setting("latest", "latest (the policy itself) or pool (its snapshots).")
    pool_share: float = setting(0.5, "With a pool, the share of games played against it.", 0, 1)
    pool_size: int = setting(8, "Snapshots in the pool.", 1, 100)
    pool_draw: str = setting("uniform", "uniform, or hard: more often those that score well.")
    snapshot_every: int = setting(16, "Rollouts between snapshots, and new magnets.", 1, 100_000)
    magnet: float = setting(0.0, "Pull towards a recent copy of the policy, in seeds.", 0, 1000)

    entropy: float = setting(2.0, "First weight of the entropy bonus, in seeds.", 0, 1000)
    final_entropy: float = setting(1.0, "Its weight at the end of the budget.", 0, 1000)
    value_temperature: float = setting(0.15, "Values are for play at this temperature.", 1e-3, 1)
    gae_lambda: float = setting(0.3, "Lambda of the advantage estimate.", 0, 1)
    clip_range: float = setting(0.3, "PPO's clipping range.", 0, 1)
    batch_size: int = setting(2048, "Steps per update.", 1, 1 << 18)
    epochs: int = setting(1, "Passes over each rollout.", 1, 100)
    learning_rate: float = setting(8e-3, "Peak rate; it falls to 0 over the budget.", 0, 1)
    weight_decay: float = setting(0.05, "Decoupled weight decay.", 0, 1)
    value_weight: float = setting(1.0, "Weight of the value losses against the policy's.", 0, 100)

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["opponent"] = one_of("opponent", self.opponent, ("latest", "pool"))
        vars(self)["pool_draw"] = one_of("pool_draw", self.pool_draw, ("uniform", "hard"))
        if self.opponent != "pool" and self.pool_draw == "hard":
            raise ValueError("pool_draw is for games against a pool; set opponent to pool too")
        if self.actors > self.games:
            raise ValueError(f"{self.actors} actors cannot share {self.games} games")
        if self.games * self.rollout > MAX_ROLLOUT_STEPS:
            raise ValueError(
                f"to fit in memory, games × rollout is limited to {MAX_ROLLOUT_STEPS:,}"
            )

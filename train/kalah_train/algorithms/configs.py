"""The settings of our trainers. They stand apart so that `--help` need not load torch."""

from dataclasses import dataclass
from typing import Any, ClassVar

from kalah_train import RunConfig, setting

MAX_ROLLOUT_STEPS = 1 << 21


@dataclass(frozen=True, kw_only=True)
class NetworkConfig(RunConfig):
    former_defaults: ClassVar[dict[str, Any]] = {"architecture": "plain"}

    architecture: str = setting(
        "gated", "The network: gated (residual blocks) or plain (ReLU).", choices=("plain", "gated")
    )
    width: int = setting(128, "Units in each hidden layer.", 1, 4096)


@dataclass(frozen=True, kw_only=True)
class SelfPlayConfig(NetworkConfig):
    """The settings that `kalah train selfplay --help` lists. A step is a sowing of either seat."""

    trainer: ClassVar[str] = "selfplay"
    default_budget: ClassVar[dict[str, float]] = {"steps": 2_400_000}
    shares_out: ClassVar[bool] = False

    evaluations: int = setting(5, "How often in the run the policy is graded.", 1, 10_000)
    width: int = setting(96, "Units in each hidden layer.", 1, 4096)
    layers: int = setting(3, "Gated blocks, or plain hidden layers.", 1, 16)

    games: int = setting(1024, "Games under way at once.", 1, 1 << 18)
    rollout: int = setting(4, "Moves per game between updates.", 1, 256)
    opening_sowings: int = setting(4, "Openings have up to this many random moves.", 0, 200)
    restart_share: float = setting(0.2, "Share of games cut short at each update.", 0, 1)
    archive_share: float = setting(0.6, "Share of restarts from positions met earlier.", 0, 1)
    archive: int = setting(1 << 17, "Positions kept to restart from.", 1, 1 << 24)
    close_margin: float = setting(4.0, "A game this far from a draw restarts half as often.", 0.1)
    best_response: float = setting(0.0, "Share of restarts from a best response's wins.", 0, 1)

    opponent: str = setting(
        "latest", "latest (the policy itself) or pool (its snapshots).", choices=("latest", "pool")
    )
    pool_share: float = setting(0.5, "With a pool, the share of games played against it.", 0, 1)
    pool_size: int = setting(8, "Snapshots in the pool.", 1, 100)
    pool_draw: str = setting(
        "uniform",
        "uniform, or hard: more often those that score well.",
        choices=("uniform", "hard"),
    )
    snapshot_every: int = setting(16, "Updates to a new rival, magnet or best response.", 1, 10**5)
    magnet: float = setting(0.0, "Pull towards a recent copy of the policy, in seeds.", 0, 1000)

    entropy: float = setting(3.0, "First weight of the entropy bonus, in seeds.", 0, 1000)
    final_entropy: float = setting(1.5, "Its weight at the end of the budget.", 0, 1000)
    value_temperature: float = setting(0.1, "Values are for play at this temperature.", 1e-3, 1)
    gae_lambda: float = setting(0.45, "Lambda: how much of a later move's error counts.", 0, 1)
    greedy_trace: float = setting(0.3, "Added to lambda for a move that was its best.", 0, 1)
    learning_rate: float = setting(6e-3, "Peak rate; it falls to 0 over the budget.", 0, 1)
    weight_decay: float = setting(0.1, "Decoupled weight decay.", 0, 1)
    value_weight: float = setting(0.3, "Weight of the value losses against the policy's.", 0, 100)
    bfloat16: bool = setting(True, "Run the network in bfloat16, if the device has it.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.opponent != "pool" and self.pool_draw == "hard":
            raise ValueError("pool_draw is for games against a pool; set opponent to pool too")
        if self.games * self.rollout > MAX_ROLLOUT_STEPS:
            raise ValueError(
                f"to fit in memory, games × rollout is limited to {MAX_ROLLOUT_STEPS:,}"
            )


SELF = "self"


@dataclass(frozen=True, kw_only=True)
class PPOConfig(NetworkConfig):
    """The settings that `kalah train ppo --help` lists. A step is a sowing of the learner's."""

    trainer: ClassVar[str] = "ppo"
    default_budget: ClassVar[dict[str, float]] = {"steps": 4_500_000}
    former_defaults: ClassVar[dict[str, Any]] = NetworkConfig.former_defaults | {
        "optimizer": "adam"
    }
    naming_agents: ClassVar[tuple[str, ...]] = ("opponents",)
    shares_out: ClassVar[bool] = False

    opponents: tuple[str, ...] = setting(
        ("random", *(f"minimax:depth={depth}" for depth in (2, 4, 4, 4, 4, 4, 4, 4, 6))),
        "Agent strings, one drawn for each game. 'self' is the pool of frozen snapshots.",
    )
    pool_size: int = setting(6, "Snapshots in the pool.", 1, 100)
    snapshot_every: int = setting(8, "Rollouts between snapshots.", 1, 100_000)
    seed_reward: float = setting(0.125, "Reward for each seed of store difference.", 0, 100)
    win_reward: float = setting(0.5, "Reward for a win, and penalty for a loss.", 0, 100)
    opening_sowings: int = setting(8, "Games start after up to this many random moves.", 0, 200)

    layers: int = setting(1, "Gated blocks, which the critic shares, or plain layers.", 1, 16)

    games: int = setting(2048, "Games under way at once.", 2, 1 << 16)
    rollout: int = setting(16, "Steps per game between updates.", 1, 256)
    batch_size: int = setting(2048, "Steps per update.", 2, 1 << 18)
    epochs: int = setting(1, "Passes over each rollout.", 1, 100)
    optimizer: str = setting(
        "soap", "soap, which learns more from each step, or adam.", choices=("soap", "adam")
    )
    learning_rate: float = setting(6e-3, "First rate; it falls to 0 over the budget.", 0, 1)
    gamma: float = setting(1.0, "Discount per step.", 0, 1)
    gae_lambda: float = setting(0.7, "Lambda of the advantage estimate.", 0, 1)
    clip_range: float = setting(0.4, "PPO's clipping range.", 0, 1)
    entropy: float = setting(0.25, "Weight of the entropy bonus.", 0, 10)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.opponents:
            raise ValueError(f"opponents is empty; name some agents, or '{SELF}'")


@dataclass(frozen=True, kw_only=True)
class AlphaZeroConfig(NetworkConfig):
    """The settings that `kalah train alphazero --help` lists. A step is a searched position."""

    trainer: ClassVar[str] = "alphazero"
    default_budget: ClassVar[dict[str, float]] = {"minutes": 15.0}

    layers: int = setting(4, "Gated blocks, or plain hidden layers.", 1, 16)

    games: int = setting(512, "Self-play games under way at once.", 1, 1 << 18)
    actors: int = setting(1, "Parts the games are split into; --ray runs them apart.", 1, 1024)
    rollout: int = setting(8, "Moves per game between updates.", 1, 256)
    simulations: int = setting(8, "Tree-search simulations per move.", 8, 10_000)
    exploration: float = setting(3.0, "PUCT's constant, in seeds.", 0, 1000)
    opening_sowings: int = setting(8, "Games start after up to this many random moves.", 0, 200)
    move_temperature: float = setting(1.5, "Softmax scale of move choice, in seeds.", 1e-3, 1000)
    random_moves: float = setting(0.15, "Share of moves played at random.", 0, 1)

    trace: float = setting(0.8, "Lambda: how far later searches correct a value target.", 0, 1)
    policy_temperature: float = setting(0.5, "Softmax scale of the policy target.", 1e-3, 1000)
    replay: int = setting(100_000, "Positions in the replay buffer.", 1, 50_000_000)
    reuse: float = setting(2.0, "Times each position is learnt from, on average.", 0.01, 100)
    batch_size: int = setting(2048, "Positions per update.", 1, 1 << 18)
    learning_rate: float = setting(4e-3, "Peak rate; it falls to 0 over the budget.", 0, 1)
    weight_decay: float = setting(0.05, "Decoupled weight decay.", 0, 1)
    value_weight: float = setting(0.25, "Weight of the value losses against the policy's.", 0, 100)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.actors > self.games:
            raise ValueError(f"{self.actors} actors cannot share {self.games} games")


@dataclass(frozen=True, kw_only=True)
class TDConfig(RunConfig):
    """The settings of `TDTrainer`. `kalah train td --help` explains each.

    >>> TDConfig(groups=96).steps
    12000000
    """

    trainer: ClassVar[str] = "td"
    default_budget: ClassVar[dict[str, float]] = {"steps": 12_000_000}
    shares_out: ClassVar[bool] = False

    device: str = setting("auto", "Look-up tables are always trained on the CPU.")
    evaluations: int = setting(10, "How often in the run the policy is graded.", 1, 10_000)
    groups: int = setting(112, "Look-up tables, a multiple of 16.", 16, 512)
    learning_rate: float = setting(1.5, "Shared out among the tables. It falls to 0.", 1e-4, 4)
    trace: float = setting(0.6, "The lambda of TD(lambda).", 0, 1)
    exploration: float = setting(0.15, "The share of moves that are random.", 0, 1)
    noise: float = setting(6.0, "Up to this many seeds are added to a move's value.", 0, 100)
    opening_sowings: int = setting(16, "Most random sowings before a game.", 0, 200)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.groups % 16:
            raise ValueError(f"groups must be a multiple of 16, not {self.groups}")
        if self.device not in ("auto", "cpu"):
            raise ValueError(f"td trains on the CPU only, not on {self.device}; leave out device")


CONFIGS = {kind.trainer: kind for kind in (SelfPlayConfig, PPOConfig, AlphaZeroConfig, TDConfig)}

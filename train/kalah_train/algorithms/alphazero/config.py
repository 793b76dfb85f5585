"""The settings of `kalah train alphazero`."""

from dataclasses import dataclass
from typing import ClassVar

from kalah_train.algorithms.config import NetworkConfig
from kalah_train.runs.config import setting


@dataclass(frozen=True, kw_only=True)
class AlphaZeroConfig(NetworkConfig):
    """The settings that `kalah train alphazero --help` lists. A step is a searched position."""

    trainer: ClassVar[str] = "alphazero"
    default_budget: ClassVar[dict[str, float]] = {"minutes": 15.0}

    width: int = setting(128, "Units in each hidden layer.", 1, 4096)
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

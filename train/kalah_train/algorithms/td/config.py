"""The settings of n-tuple TD learning."""

from dataclasses import dataclass
from typing import ClassVar

from kalah_env.positions import MAX_OPENING_SOWINGS
from kalah_train.runs.config import RunConfig, setting


@dataclass(frozen=True, kw_only=True)
class TDConfig(RunConfig):
    """The settings of `TDTrainer`. `kalah train td --help` explains each.

    >>> TDConfig(groups=96).steps
    12000000
    """

    trainer: ClassVar[str] = "td"
    default_budget: ClassVar[dict[str, float]] = {"steps": 12_000_000}

    device: str = setting("auto", "Look-up tables are always trained on the CPU.")
    evaluations: int = setting(10, "How often in the run the policy is graded.", 1, 10_000)
    groups: int = setting(112, "Look-up tables, a multiple of 16.", 16, 512)
    learning_rate: float = setting(1.5, "Shared out among the tables. It falls to 0.", 1e-4, 4)
    trace: float = setting(0.6, "The lambda of TD(lambda).", 0, 1)
    exploration: float = setting(0.15, "The share of moves that are random.", 0, 1)
    noise: float = setting(6.0, "Up to this many seeds are added to a move's value.", 0, 100)
    opening_sowings: int = setting(16, "Most random sowings before a game.", 0, MAX_OPENING_SOWINGS)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.groups % 16:
            raise ValueError(f"groups must be a multiple of 16, not {self.groups}")
        if self.device not in ("auto", "cpu"):
            raise ValueError(f"td trains on the CPU only, not on {self.device}; leave out device")

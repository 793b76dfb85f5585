"""The settings that our neural trainers share."""

from dataclasses import dataclass
from typing import Any, ClassVar

from kalah_agents.models.architectures import ARCHITECTURES, GATED, PLAIN
from kalah_env.checks import one_of
from kalah_train.runs.config import RunConfig, setting


@dataclass(frozen=True, kw_only=True)
class NetworkConfig(RunConfig):
    former_defaults: ClassVar[dict[str, Any]] = {"architecture": PLAIN}

    architecture: str = setting(GATED, "The network: gated (residual blocks) or plain (ReLU).")

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["architecture"] = one_of("architecture", self.architecture, ARCHITECTURES)

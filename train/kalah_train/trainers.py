"""The trainers by name. Torch is loaded only once one is asked for."""

from collections.abc import Callable
from typing import Any

import kalah_train
from kalah_env.checks import one_of
from kalah_train.algorithms.alphazero.config import AlphaZeroConfig
from kalah_train.algorithms.ppo.config import PPOConfig
from kalah_train.runs.config import RunConfig

CONFIGS: dict[str, type[RunConfig]] = {"ppo": PPOConfig, "alphazero": AlphaZeroConfig}


def config_class(trainer: str) -> type[RunConfig]:
    return CONFIGS[one_of("trainer", trainer, CONFIGS)]


def trainer_function(trainer: str) -> Callable[..., Any]:
    return kalah_train.train_ppo if trainer == "ppo" else kalah_train.train_alphazero

from .alphazero.config import AlphaZeroConfig
from .alphazero.trainer import train_alphazero
from .ppo.config import PPOConfig
from .ppo.trainer import train_ppo
from .runs.loop import Run
from .sweep.jobs import run_sweep
from .sweep.summary import SweepSummary

__all__ = [
    "AlphaZeroConfig",
    "PPOConfig",
    "Run",
    "SweepSummary",
    "run_sweep",
    "train_alphazero",
    "train_ppo",
]

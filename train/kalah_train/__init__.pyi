from .algorithms.alphazero.config import AlphaZeroConfig
from .algorithms.alphazero.trainer import train_alphazero
from .algorithms.ppo.config import PPOConfig
from .algorithms.ppo.trainer import train_ppo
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

from .algorithms.alphazero.trainer import AlphaZero
from .algorithms.configs import AlphaZeroConfig, PPOConfig, SelfPlayConfig, TDConfig
from .algorithms.ppo.recipe import KalahExtractor, ppo_env, ppo_settings
from .algorithms.ppo.trainer import PPO
from .algorithms.selfplay.trainer import SelfPlay
from .algorithms.td.trainer import TDTrainer
from .benchmark.baselines import load_baselines
from .benchmark.entry import Entry
from .benchmark.jobs import run_all_tasks, run_benchmark
from .benchmark.overall import OverallResult
from .benchmark.result import BenchmarkResult
from .benchmark.tasks import TASKS, Task
from .pieces.callbacks import GraderCallback, SelfPlayCallback
from .pieces.pool import OpponentPool
from .pieces.returns import advantages
from .runs.checkpoints import kept_checkpoints, play_checkpoints
from .runs.config import RunConfig, setting
from .runs.loop import Run
from .runs.trainer import Trainer
from .sweep.jobs import run_sweep
from .sweep.summary import SweepSummary
from .trainers import train, train_alphazero, train_ppo

__all__ = [
    "PPO",
    "TASKS",
    "AlphaZero",
    "AlphaZeroConfig",
    "BenchmarkResult",
    "Entry",
    "GraderCallback",
    "KalahExtractor",
    "OpponentPool",
    "OverallResult",
    "PPOConfig",
    "Run",
    "RunConfig",
    "SelfPlay",
    "SelfPlayCallback",
    "SelfPlayConfig",
    "SweepSummary",
    "TDConfig",
    "TDTrainer",
    "Task",
    "Trainer",
    "advantages",
    "kept_checkpoints",
    "load_baselines",
    "play_checkpoints",
    "ppo_env",
    "ppo_settings",
    "run_all_tasks",
    "run_benchmark",
    "run_sweep",
    "setting",
    "train",
    "train_alphazero",
    "train_ppo",
]

from .algorithms.alphazero import AlphaZero
from .algorithms.configs import AlphaZeroConfig, PPOConfig, SelfPlayConfig, TDConfig
from .algorithms.ppo.recipe import KalahExtractor, ppo_env, ppo_settings
from .algorithms.ppo.trainer import PPO
from .algorithms.rollout import Rollout
from .algorithms.selfplay import SelfPlay
from .algorithms.soap import Soap
from .algorithms.td import TDTrainer
from .benchmark.baselines import load_baselines
from .benchmark.benchmarking import load_benchmark, run_all_tasks, run_benchmark
from .benchmark.entry import Entry
from .benchmark.overall import OverallResult
from .benchmark.result import BenchmarkResult
from .benchmark.tasks import TASKS, Task
from .pieces.archive import Archive
from .pieces.callbacks import GraderCallback, SelfPlayCallback
from .pieces.layers import KalahNetwork, export_network, hidden_layers, model_outputs
from .pieces.pool import OpponentPool
from .pieces.returns import advantages
from .pieces.tables import TableLearner
from .runs.config import RunConfig, setting
from .runs.folder import kept_checkpoints, play_checkpoints
from .runs.loop import Run, train
from .runs.trainer import Trainer
from .sweep.summary import SweepSummary
from .sweep.sweeping import run_sweep

__all__ = [
    "PPO",
    "TASKS",
    "AlphaZero",
    "AlphaZeroConfig",
    "Archive",
    "BenchmarkResult",
    "Entry",
    "GraderCallback",
    "KalahExtractor",
    "KalahNetwork",
    "OpponentPool",
    "OverallResult",
    "PPOConfig",
    "Rollout",
    "Run",
    "RunConfig",
    "SelfPlay",
    "SelfPlayCallback",
    "SelfPlayConfig",
    "Soap",
    "SweepSummary",
    "TDConfig",
    "TDTrainer",
    "TableLearner",
    "Task",
    "Trainer",
    "advantages",
    "export_network",
    "hidden_layers",
    "kept_checkpoints",
    "load_baselines",
    "load_benchmark",
    "model_outputs",
    "play_checkpoints",
    "ppo_env",
    "ppo_settings",
    "run_all_tasks",
    "run_benchmark",
    "run_sweep",
    "setting",
    "train",
]

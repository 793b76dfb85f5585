from . import kalah_v0
from .board import Board, Sowing
from .checks import IllegalMoveError
from .envs.batch import BatchEnv, Step
from .envs.sb3 import KalahVecEnv
from .envs.torch_batch import TorchBatchEnv
from .positions import Positions
from .record import GameRecord
from .rules import Rules
from .usage import Usage, counting, sowings_played

__all__ = [
    "BatchEnv",
    "Board",
    "GameRecord",
    "IllegalMoveError",
    "KalahVecEnv",
    "Positions",
    "Rules",
    "Sowing",
    "Step",
    "TorchBatchEnv",
    "Usage",
    "counting",
    "kalah_v0",
    "sowings_played",
]

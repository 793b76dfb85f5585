"""The PettingZoo environment, under the names PettingZoo's users expect.

`env` needs no wrappers: the environment checks its own input.
"""

from kalah_env.envs.aec import KalahAECEnv
from kalah_env.envs.parallel import KalahParallelEnv

__all__ = ["env", "parallel_env", "raw_env"]

env = raw_env = KalahAECEnv
parallel_env = KalahParallelEnv

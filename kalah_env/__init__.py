"""Kalah's rules and environments. The public names are listed in `__init__.pyi`."""

import gymnasium
import lazy_loader
import pettingzoo

from kalah_env.version import __version__ as __version__

# Lazy, so that torch loads only for the two classes that need it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

gymnasium.register(
    "Kalah-v0",
    entry_point="kalah_env.envs.single:KalahGymEnv",
    vector_entry_point="kalah_env.envs.vector:KalahVectorEnv",
    # It checks its own input, and a wrapper would take `env.opponent = ...` without a word.
    order_enforce=False,
    disable_env_checker=True,
)
if hasattr(pettingzoo, "register"):  # Older releases have no registry.
    pettingzoo.register("aec", "kalah-v0", "kalah_env.kalah_v0:env")
    pettingzoo.register("parallel", "kalah-v0", "kalah_env.kalah_v0:parallel_env")

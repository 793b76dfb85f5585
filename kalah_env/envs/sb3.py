"""The native Stable-Baselines3 `VecEnv`. Importing this module loads torch."""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from kalah_env.engine.batch import Bools, Floats
from kalah_env.envs import common
from kalah_env.envs.versus import Versus
from kalah_env.positions import Positions, generator


class KalahVecEnv(VecEnv):
    """Many `Kalah-v0` games for `MaskablePPO`. It takes the settings of `Kalah-v0`."""

    def __init__(self, num_envs: int, **settings: Any) -> None:
        self._versus = Versus(num_envs, **settings)
        self.rules = self._versus.rules
        self.render_mode = None
        self._rng = generator(None)
        self._actions: Any = None
        super().__init__(num_envs, common.cells_space(self.rules), Discrete(self.rules.pits))

    @property
    def positions(self) -> Positions:
        return self._versus.positions

    def set_opponent(self, opponent: Any) -> None:
        """Change the opponents. Games under way go on against one of the new ones."""
        self._versus.set_opponent(opponent)

    def reset(self) -> Floats:
        if self._seeds[0] is not None:
            self._rng = generator(self._seeds[0])
        self._versus.reset(self._rng, common.requested_board(self._options[0], self.rules))
        self._reset_seeds()
        self._reset_options()
        return self._versus.observe()[0]

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        reward, terminated, illegal = self._versus.step(self._actions)
        ended = np.flatnonzero(terminated)
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]  # SB3 wants a dict each.
        final = zip(ended.tolist(), self._versus.observe(ended)[0], strict=True)
        for game, cells in final:
            infos[game] = {"terminal_observation": cells, "illegal_move": bool(illegal[game])}
        self._versus.restart(ended)
        return self._versus.observe()[0], reward, terminated, infos

    def action_masks(self) -> Bools:
        return self._versus.observe()[1]

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> Any:
        result = getattr(self, method_name)(*args, **kwargs)
        if method_name == "action_masks":
            return result if indices is None else result[list(self._get_indices(indices))]
        return [result for _ in self._get_indices(indices)]

    def has_attr(self, attr_name: str) -> bool:
        return hasattr(self, attr_name)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if indices is not None:
            raise ValueError("the games share their attributes; leave out indices")
        setattr(self, attr_name, value)

    def env_is_wrapped(self, wrapper_class: Any, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def close(self) -> None:
        """There is nothing to release."""

"""The native Gymnasium vector environment behind `gymnasium.make_vec`."""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from kalah_env.engine.batch import Bools, Floats
from kalah_env.envs import common
from kalah_env.envs.versus import Versus
from kalah_env.positions import Positions


class KalahVectorEnv(VectorEnv[Floats, Any, NDArray[Any]]):
    """Many `Kalah-v0` games. One that ends restarts in the same step, so no mask is ever empty."""

    metadata = {  # noqa: RUF012
        "autoreset_mode": AutoresetMode.SAME_STEP,
        "render_modes": common.RENDER_MODES,
        "render_fps": 2,
    }

    def __init__(self, num_envs: int = 1, render_mode: str | None = None, **settings: Any) -> None:
        self.render_mode = common.checked_render_mode(render_mode)
        self._versus = Versus(num_envs, **settings)
        self.rules, self.num_envs = self._versus.rules, num_envs
        self.single_observation_space = common.cells_space(self.rules)
        self.single_action_space = Discrete(self.rules.pits)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    @property
    def positions(self) -> Positions:
        return self._versus.positions

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        board = common.requested_board(options, self.rules)
        super().reset(seed=seed)
        self._versus.reset(self.np_random, board)
        return self._report(np.zeros(self.num_envs, np.bool_))

    def step(self, actions: Any) -> tuple[Floats, Floats, Bools, Bools, dict[str, Any]]:
        reward, terminated, illegal = self._versus.step(actions)
        ended = np.flatnonzero(terminated)
        final: dict[str, Any] = {}
        if ended.size:
            cells = np.zeros((self.num_envs, 2 * self.rules.pits + 2), np.float32)
            cells[ended] = self._versus.observe(ended)[0]
            about = {"seat": self._versus.seats.copy(), "illegal_move": illegal.copy()}
            final = _flagged(
                {"final_obs": cells, "final_info": _flagged(about, terminated)}, terminated
            )
            self._versus.restart(ended)
        observation, info = self._report(illegal)
        return observation, reward, terminated, np.zeros_like(terminated), info | final

    def action_masks(self) -> Bools:
        return self._versus.observe()[1]

    def render(self) -> Any:
        return tuple(common.render(board, self.render_mode) for board in self.positions)

    def _report(self, illegal: Bools) -> tuple[Floats, dict[str, Any]]:
        cells, mask = self._versus.observe()
        seats = self._versus.seats.copy()
        info = {"action_mask": mask.view(np.int8), "seat": seats, "illegal_move": illegal}
        return cells, _flagged(info, np.ones(self.num_envs, np.bool_))


def _flagged(info: dict[str, Any], present: Bools) -> dict[str, Any]:
    """Gymnasium pairs each key with `_key`, which says what games it applies to."""
    return info | {f"_{key}": present.copy() for key in info}

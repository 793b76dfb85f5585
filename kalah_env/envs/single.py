"""`Kalah-v0`: one learner in one game, for Gymnasium."""

from typing import Any

import gymnasium
import numpy as np

from kalah_env.board import Board, pit_number
from kalah_env.engine.batch import Bools, Floats
from kalah_env.envs import common
from kalah_env.envs.versus import Versus


class KalahGymEnv(gymnasium.Env[Floats, Any]):
    """A step is the learner's sowing and, unless it earned another, the opponent's whole turn.

    Settings: `opponent`, `seat`, `opening_sowings`, `pits`, `seeds`, `capture`, `reward` and
    `illegal_move`.
    """

    metadata = {"render_modes": common.RENDER_MODES, "render_fps": 2}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, **settings: Any) -> None:
        self.render_mode = common.checked_render_mode(render_mode)
        self._versus = Versus(1, **settings)
        self.rules = self._versus.rules
        self.observation_space = common.cells_space(self.rules)
        self.action_space = gymnasium.spaces.Discrete(self.rules.pits)
        self._over = False

    @property
    def board(self) -> Board:
        return self._versus.positions[0]

    @property
    def seat(self) -> int:
        """The learner's seat in this game: 0 is South, 1 is North."""
        return int(self._versus.seats[0])

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        board = common.requested_board(options, self.rules)
        super().reset(seed=seed)
        self._versus.reset(self.np_random, board)
        self._over = False
        return self._report(illegal=False)

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        if self._over:
            raise ValueError("the game is over; call reset()")
        outcome = self._versus.step([pit_number(action, self.rules.pits)])
        self._over = bool(outcome.terminated[0])
        observation, info = self._report(bool(outcome.illegal[0]))
        return observation, float(outcome.reward[0]), self._over, False, info

    def action_masks(self) -> Bools:
        return np.asarray(self._versus.positions.action_mask[0] & (not self._over))

    def render(self) -> Any:
        return common.render(self.board, self.render_mode)

    def _report(self, illegal: bool) -> tuple[Floats, dict[str, Any]]:
        if self.render_mode == "human":
            self.render()
        cells, masks = self._versus.observe()
        mask = (masks[0] & (not self._over)).astype(np.int8)
        return cells[0], {"action_mask": mask, "seat": self.seat, "illegal_move": illegal}

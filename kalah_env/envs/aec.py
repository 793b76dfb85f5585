"""The PettingZoo turn-based environment."""

from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import AECEnv

from kalah_env.board import Board, pit_number, view_of
from kalah_env.envs import common
from kalah_env.rules import Rules

AGENTS = ("player_0", "player_1")
_SEATS = {agent: seat for seat, agent in enumerate(AGENTS)}
_IS_OCCUPIED = bytes([0] + [1] * 255)


class KalahAECEnv(AECEnv):  # type: ignore[misc]
    """Kalah for "player_0" (South) and "player_1" (North).

    An agent that earns an extra turn is selected again. Each observes from its own side.
    """

    metadata: ClassVar[dict[str, Any]] = {
        "name": common.ENV_VERSION,
        "render_modes": common.RENDER_MODES,
        "render_fps": 2,
        "is_parallelizable": False,
    }

    def __init__(
        self,
        pits: int = 6,
        seeds: int = 4,
        capture: str = "empty",
        reward: str = "outcome",
        render_mode: str | None = None,
        illegal_move: str = "forfeit",
    ) -> None:
        super().__init__()
        self.rules = Rules(pits, seeds, capture)
        self._scoring = common.Scoring(reward, illegal_move)
        self.render_mode = common.checked_render_mode(render_mode)
        self.possible_agents = list(AGENTS)
        self.action_spaces: dict[str, Any] = {agent: spaces.Discrete(pits) for agent in AGENTS}
        self.observation_spaces = {
            agent: spaces.Dict(
                observation=common.cells_space(self.rules),
                action_mask=spaces.Box(0, 1, (pits,), np.int8),
            )
            for agent in AGENTS
        }
        high = np.append(common.cells_space(self.rules).high, np.float32(1))
        self.state_space = spaces.Box(np.zeros_like(high), high)
        self._begin(Board(self.rules))

    def observation_space(self, agent: str) -> spaces.Dict:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    @property
    def board(self) -> Board:
        return self._board

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Start a game, from `options["board"]` if given. The game has no chance to seed."""
        self._begin(common.requested_board(options, self.rules) or Board(self.rules))
        if self.render_mode == "human":
            self.render()

    def _begin(self, board: Board) -> None:
        self._board = board
        self._over = False
        self._paid_to_south = 0
        self.agents = list(AGENTS)
        self.agent_selection = AGENTS[board.player]
        self.rewards = dict.fromkeys(AGENTS, 0.0)
        self._cumulative_rewards = dict.fromkeys(AGENTS, 0.0)
        self.terminations = dict.fromkeys(AGENTS, False)
        self.truncations = dict.fromkeys(AGENTS, False)
        self.infos = {agent: {"illegal_move": False} for agent in AGENTS}

    def observe(self, agent: str) -> dict[str, NDArray[Any]]:
        seat, pits = _SEATS[agent], self.rules.pits
        cells = view_of(self._board, seat)
        may_move = seat == self._board.player and not self._over
        mask = bytearray(cells[:pits].translate(_IS_OCCUPIED) if may_move else pits)
        return {
            "observation": np.frombuffer(cells, np.uint8).astype(np.float32),
            "action_mask": np.frombuffer(mask, np.int8),
        }

    def state(self) -> NDArray[np.float32]:
        """`board.cells`, followed by the player to move."""
        return np.array([*self._board.cells, self._board.player], np.float32)

    def step(self, action: Any) -> None:
        if not self.agents:
            raise ValueError("the game is over; call reset()")
        mover = self.agent_selection
        if self._over or self.truncations[mover]:
            self._was_dead_step(action)
            return
        pit = pit_number(action, self.rules.pits)
        board = self._board
        if board.packed[0] >> 8 * pit & 255 or not self._scoring.forfeits:
            self._board = board = board.play(pit)
            self._over = board.is_over
            margin = board.margin(0)
        else:
            self._scoring.warn_of_forfeit(mover)
            self._over = True
            self.infos = {agent: {"illegal_move": agent == mover} for agent in AGENTS}
            margin = self.rules.total_seeds * (1 if board.player else -1)

        earned = margin if self._scoring.dense else self._over * ((margin > 0) - (margin < 0))
        due, self._paid_to_south = earned - self._paid_to_south, earned
        self.rewards = {"player_0": float(due), "player_1": float(-due)}
        self._cumulative_rewards[mover] = 0.0
        if due:
            self._accumulate_rewards()
        if self._over:
            self.terminations = dict.fromkeys(AGENTS, True)
        self.agent_selection = AGENTS[board.player]
        if self.render_mode == "human":
            self.render()

    def render(self) -> str | NDArray[np.uint8] | None:
        return common.render(self._board, self.render_mode)

    def close(self) -> None:
        """There is nothing to release."""

"""The PettingZoo turn-based environment."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import AECEnv

from kalah_env.board import Board, board_of, pit_number, view_of
from kalah_env.engine.batch import step_one
from kalah_env.envs import common
from kalah_env.rules import Rules

AGENTS = ("player_0", "player_1")
_SEATS = {agent: seat for seat, agent in enumerate(AGENTS)}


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
        self._packed_rules = np.array(self.rules.packed)
        self._start = Board(self.rules)
        self._begin(self._start)

    def observation_space(self, agent: str) -> spaces.Dict:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    @property
    def board(self) -> Board:
        return board_of(self.rules, tuple(self._state.tolist()))

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Start a game, from `options["board"]` if given. The game has no chance to seed."""
        self._begin(common.requested_board(options, self.rules) or self._start)
        if self.render_mode == "human":
            self.render()

    def _begin(self, board: Board) -> None:
        self._state = np.array(board.packed)
        # The mover's view, which each step rewrites in place and `observe` copies.
        self._mover = AGENTS[board.player]
        self._cells = np.frombuffer(view_of(board, board.player), np.uint8).astype(np.float32)
        self._mask = (self._cells[: self.rules.pits] > 0).astype(np.int8)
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
        if agent == self._mover:
            return {"observation": self._cells.copy(), "action_mask": self._mask.copy()}
        cells = np.frombuffer(view_of(self.board, _SEATS[agent]), np.uint8).astype(np.float32)
        return {"observation": cells, "action_mask": np.zeros(self.rules.pits, np.int8)}

    def agent_iter(self, max_iter: int = 2**63) -> Iterator[str]:
        while self.agents and max_iter > 0:
            max_iter -= 1
            yield self.agent_selection

    def state(self) -> NDArray[np.float32]:
        """`board.cells`, followed by the player to move."""
        return np.array([*self.board.cells, self.board.player], np.float32)

    def step(self, action: Any) -> None:
        mover = self._mover
        if self._over or self.truncations.get(mover, True):
            if not self.agents:
                raise ValueError("the game is over; call reset()")
            self._was_dead_step(action)
            return
        if type(action) is not int or not 0 <= action < self.rules.pits:
            action = pit_number(action, self.rules.pits)
        if self._mask[action]:
            report = step_one(self._packed_rules, self._state, self._cells, self._mask, action)
            margin, over = report >> 2, report & 2
            self.agent_selection = self._mover = AGENTS[report & 1]
        else:
            margin, over = self._forfeit(action), True

        self._cumulative_rewards[mover] = 0.0
        if self._scoring.dense:
            self._pay(margin)
        elif over:
            self._pay((margin > 0) - (margin < 0))
        if over:
            self._over = True
            self.terminations = dict.fromkeys(AGENTS, True)
        if self.render_mode == "human":
            self.render()

    def _forfeit(self, pit: int) -> int:
        """End the game against the mover, and return South's margin."""
        if not self._scoring.forfeits:
            self.board.action(pit)  # Raises, naming the legal moves.
        self._scoring.warn_of_forfeit(self._mover)
        self._mask[:] = 0
        self.infos = {agent: {"illegal_move": agent == self._mover} for agent in AGENTS}
        return self.rules.total_seeds * (1 if _SEATS[self._mover] else -1)

    def _pay(self, earned_by_south: int) -> None:
        due, self._paid_to_south = earned_by_south - self._paid_to_south, earned_by_south
        self.rewards = {"player_0": float(due), "player_1": float(-due)}
        self._accumulate_rewards()

    def render(self) -> str | NDArray[np.uint8] | None:
        return common.render(self.board, self.render_mode)

    def close(self) -> None:
        """There is nothing to release."""

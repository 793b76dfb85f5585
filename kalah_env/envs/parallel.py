"""A PettingZoo parallel view, for libraries that step all agents at once."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from kalah_env.board import Board
from kalah_env.checks import suggesting_settings
from kalah_env.envs.aec import KalahAECEnv
from kalah_env.envs.common import IllegalMove, RenderMode, Reward
from kalah_env.envs.settings import OF_THE_GAME, fixed_settings, keep_settings

ByAgent = dict[str, Any]


@fixed_settings(*OF_THE_GAME)
class KalahParallelEnv(ParallelEnv):  # type: ignore[misc]
    """One sowing per step. The waiting agent's action is ignored and may be left out.

    `info["to_move"]` says whose action counts. The waiting agent's mask allows only action 0, so
    that a masked policy always has something to sample.

    Args:
        pits, seeds, capture, reward, render_mode, illegal_move, opening_sowings:
            As in `kalah_v0.env`.

    >>> env = KalahParallelEnv()
    >>> _ = env.reset()
    >>> env.step({"player_0": 0})[-1]["player_1"]["to_move"]
    True
    """

    metadata = KalahAECEnv.metadata

    @suggesting_settings
    def __init__(
        self,
        pits: int = 6,
        seeds: int = 4,
        capture: str = "empty",
        reward: Reward = "outcome",
        render_mode: RenderMode | None = None,
        illegal_move: IllegalMove = "forfeit",
        opening_sowings: int | tuple[int, int] = 0,
    ) -> None:
        self._game = game = KalahAECEnv(
            pits, seeds, capture, reward, render_mode, illegal_move, opening_sowings
        )
        keep_settings(self, **{name: getattr(game, name) for name in OF_THE_GAME})
        self.rules, self.render_mode = game.rules, game.render_mode
        self.possible_agents, self.agents = game.possible_agents, list(game.agents)
        self.observation_spaces, self.action_spaces = game.observation_spaces, game.action_spaces
        self.state_space = game.state_space

    def observation_space(self, agent: str) -> spaces.Dict:
        """The space of "observation", shape (2 * pits + 2,), and "action_mask", (pits,)."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        """The agent's pits, counted from 0."""
        return self.action_spaces[agent]

    @property
    def board(self) -> Board:
        """The position."""
        return self._game.board

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        """Start a game, from `options["board"]` if given: (observations, infos)."""
        self._game.reset(seed, options)
        self.agents = list(self.possible_agents)
        return self._observe()

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        """Sow the mover's pit: (observations, rewards, terminations, truncations, infos)."""
        game = self._game
        if not self.agents:
            raise ValueError("the game is over; call reset()")
        if game.agent_selection not in actions:
            raise ValueError(f"{game.agent_selection} is to move, but was given no action")
        game.step(actions[game.agent_selection])
        if all(game.terminations.values()):
            self.agents = []
        observations, infos = self._observe()
        ends = dict(game.terminations), dict(game.truncations)
        return observations, dict(game.rewards), *ends, infos

    def _observe(self) -> tuple[ByAgent, ByAgent]:
        observations, infos = {}, {}
        for agent in self.possible_agents:
            observations[agent] = self._game.observe(agent)
            mask = observations[agent]["action_mask"]
            infos[agent] = {**self._game.infos[agent], "to_move": bool(mask.any())}
            mask[0] |= not mask.any()
        return observations, infos

    def state(self) -> NDArray[np.float32]:
        """`board.cells`, followed by the player to move: shape (2 * pits + 3,)."""
        return self._game.state()

    def render(self) -> str | NDArray[np.uint8] | None:
        """The board as text or as an image of shape (height, width, 3), by `render_mode`."""
        return self._game.render()

"""A PettingZoo parallel view, for libraries that step all agents at once."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from kalah_env.board import Board
from kalah_env.envs.aec import KalahAECEnv

ByAgent = dict[str, Any]


class KalahParallelEnv(ParallelEnv):  # type: ignore[misc]
    """One sowing per step. The waiting agent's action is ignored and may be left out.

    `info["to_move"]` says whose action counts. The waiting agent's mask allows only action 0, so
    that a masked policy always has something to sample.
    """

    metadata = KalahAECEnv.metadata

    def __init__(self, *args: Any, **settings: Any) -> None:
        self._game = game = KalahAECEnv(*args, **settings)
        self.rules, self.render_mode = game.rules, game.render_mode
        self.possible_agents, self.agents = game.possible_agents, list(game.agents)
        self.observation_spaces, self.action_spaces = game.observation_spaces, game.action_spaces
        self.state_space = game.state_space

    def observation_space(self, agent: str) -> spaces.Dict:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    @property
    def board(self) -> Board:
        return self._game.board

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        self._game.reset(seed, options)
        self.agents = list(self.possible_agents)
        return self._observe()

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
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
        return self._game.state()

    def render(self) -> str | NDArray[np.uint8] | None:
        return self._game.render()

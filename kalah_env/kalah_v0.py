"""The PettingZoo environments, under the names that PettingZoo's users expect.

`env` needs no wrappers: the environment checks its own input.
"""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import AECEnv, ParallelEnv

from kalah_env.board import Board, board_of, pit_number, view_of
from kalah_env.engine.batch import step_one
from kalah_env.envs import common
from kalah_env.envs.common import IllegalMove, RenderMode, Reward
from kalah_env.positions import Positions, generator, sowing_range
from kalah_env.rules import Rules
from kalah_env.usage import TOTAL

__all__ = ["env", "parallel_env", "raw_env"]

ByAgent = dict[str, Any]

AGENTS = ("player_0", "player_1")
_SEATS = {agent: seat for seat, agent in enumerate(AGENTS)}


class _Game:
    """What the two environments share: the settings, the spaces and the game itself."""

    metadata: ClassVar[dict[str, Any]] = {
        "name": common.ENV_VERSION,
        "render_modes": common.RENDER_MODES,
        "render_fps": 2,
        "is_parallelizable": False,
    }
    opponent = property(fset=common.refuse_opponent)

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
        self.rules = Rules(pits, seeds, capture)
        self._scoring = common.Scoring(reward, illegal_move)
        self._opening, self._rng = sowing_range(opening_sowings), generator(None)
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
        self._setup = self._scoring.setup(self.rules)
        self._start, self._pits = Board(self.rules), self.rules.pits
        self._begin(self._start)

    def observation_space(self, agent: str) -> spaces.Dict:
        """The space of what `observe` returns."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        """The agent's pits, counted from 0."""
        return self.action_spaces[agent]

    @property
    def board(self) -> Board:
        """The position."""
        return board_of(self.rules, tuple(self._state[:, 0].tolist()))

    def _reset(self, seed: int | None, options: dict[str, Any] | None) -> None:
        board = common.requested_board(options, self.rules)
        if self._opening[1]:
            if seed is not None:
                self._rng = generator(seed)
            board = board or Positions.openings(1, self.rules, self._opening, self._rng)[0]
        self._begin(board or self._start)
        if self.render_mode == "human":
            self.render()

    def _begin(self, board: Board) -> None:
        self._state = np.array(board.packed, np.int64).reshape(-1, 1)
        # The mover's view, which each step rewrites in place and `observe` copies.
        self.agent_selection = self._mover = AGENTS[board.player]
        self._cells = np.frombuffer(view_of(board, board.player), np.uint8).astype(np.float32)
        self._mask = (self._cells[: self.rules.pits] > 0).astype(np.int8)
        self._over = False
        self._paid_to_south = 0
        self.agents = list(AGENTS)
        self.rewards = dict.fromkeys(AGENTS, 0.0)
        self._cumulative_rewards = dict.fromkeys(AGENTS, 0.0)
        self.terminations = dict.fromkeys(AGENTS, False)
        self.truncations = dict.fromkeys(AGENTS, False)
        self.infos = {agent: {"illegal_move": False} for agent in AGENTS}

    def observe(self, agent: str) -> dict[str, NDArray[Any]]:
        """The agent's view: "observation", shape (2 * pits + 2,), and "action_mask", (pits,)."""
        if agent == self._mover:
            return {"observation": self._cells.copy(), "action_mask": self._mask.copy()}
        cells = np.frombuffer(view_of(self.board, _SEATS[agent]), np.uint8).astype(np.float32)
        return {"observation": cells, "action_mask": np.zeros(self.rules.pits, np.int8)}

    def state(self) -> NDArray[np.float32]:
        """`board.cells`, followed by the player to move: shape (2 * pits + 3,)."""
        return np.array([*self.board.cells, self.board.player], np.float32)

    def render(self) -> str | NDArray[np.uint8] | None:
        """The board as text or as an image of shape (height, width, 3), by `render_mode`."""
        return common.render(self.board, self.render_mode)

    def close(self) -> None:
        """There is nothing to release."""

    def _sow(self, action: Any) -> None:
        mover = self._mover
        if type(action) is not int or not 0 <= action < self._pits:
            action = pit_number(action, self._pits)
        if not self._mask[action]:
            if not self._scoring.forfeits:
                self.board.action(action)  # Raises, naming the legal moves.
            self._scoring.warn_of_forfeit(mover)
            self.infos = {agent: {"illegal_move": agent == mover} for agent in AGENTS}
        report = step_one(self._setup, self._state, self._cells, self._mask, action)
        TOTAL.played += 1  # Not through `count_sowings`, as a call would show in the step's time.
        over = report & 2
        self.agent_selection = self._mover = AGENTS[report & 1]

        self._cumulative_rewards[mover] = 0.0
        if over or self._scoring.dense:
            due, self._paid_to_south = (report >> 2) - self._paid_to_south, report >> 2
            self.rewards = {"player_0": float(due), "player_1": float(-due)}
            AECEnv._accumulate_rewards(self)
        if over:
            self._over = True
            self.terminations = dict.fromkeys(AGENTS, True)
        if self.render_mode == "human":
            self.render()


class KalahAECEnv(_Game, AECEnv):  # type: ignore[misc]
    """Kalah for "player_0" (South) and "player_1" (North).

    An agent that earns an extra turn is selected again. Each observes from its own side.

    Args:
        pits: Pits on each side.
        seeds: Seeds in each pit at the start.
        capture: "empty" captures a last seed even if the facing pit is empty; "standard" does not.
        reward: "outcome" pays +1, 0 or -1 at the end; "seeds" pays each change in store difference.
        render_mode: What `render` gives: text, a picture, or with "human" a print at each step.
        illegal_move: Whether lifting an empty pit forfeits the game or raises `IllegalMoveError`.
        opening_sowings: Random moves before each game: a number, or a range with both ends.
            With reward="seeds", a lead that they give is paid with the game's first move.

    >>> env = KalahAECEnv()
    >>> env.reset()
    >>> env.step(2)  # It earns an extra turn.
    >>> env.agent_selection, env.observe("player_0")["action_mask"].tolist()
    ('player_0', [1, 1, 0, 1, 1, 1])
    """

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Start a game, from `options["board"]` if given. `seed` is for the random openings."""
        self._reset(seed, options)

    def agent_iter(self, max_iter: int = 2**63) -> Iterator[str]:
        """Whose turn it is, until both agents have left or `max_iter` turns have passed."""
        while self.agents and max_iter > 0:
            max_iter -= 1
            yield self.agent_selection

    def step(self, action: Any) -> None:
        """Sow the selected agent's pit `action`. Once the game has ended, pass None."""
        if not (self._over or self.truncations.get(self._mover, True)):
            self._sow(action)
        elif self.agents:
            self._was_dead_step(action)
        else:
            raise ValueError("the game is over; call reset()")


class KalahParallelEnv(_Game, ParallelEnv):  # type: ignore[misc]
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

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        """Start a game, from `options["board"]` if given: (observations, infos)."""
        self._reset(seed, options)
        return self._observe()

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        """Sow the mover's pit: (observations, rewards, terminations, truncations, infos)."""
        if self._over:
            raise ValueError("the game is over; call reset()")
        if self._mover not in actions:
            raise ValueError(f"{self._mover} is to move, but was given no action")
        self._sow(actions[self._mover])
        self.agents = [] if self._over else self.agents
        observations, infos = self._observe()
        ends = dict(self.terminations), dict(self.truncations)
        return observations, dict(self.rewards), *ends, infos

    def _observe(self) -> tuple[ByAgent, ByAgent]:
        observations, infos = {agent: self.observe(agent) for agent in AGENTS}, {}
        for agent, seen in observations.items():
            mask = seen["action_mask"]
            infos[agent] = {**self.infos[agent], "to_move": bool(mask.any())}
            mask[0] |= not mask.any()
        return observations, infos


env = raw_env = KalahAECEnv
parallel_env = KalahParallelEnv

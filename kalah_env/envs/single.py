"""`Kalah-v0`: one learner in one game, for Gymnasium; and what its vector forms share."""

import inspect
from typing import Any

import gymnasium
import numpy as np

from kalah_env.board import Board, pit_number
from kalah_env.engine.batch import Bools, Bytes, Floats, Ints
from kalah_env.envs import common
from kalah_env.envs.common import IllegalMove, RenderMode, Reward, Seat
from kalah_env.envs.versus import Versus
from kalah_env.positions import Positions, draw_key
from kalah_env.rules import Rules


class OneLearner:
    """What `Kalah-v0` and its vector forms share. `KalahGymEnv` explains the settings."""

    metadata: dict[str, Any] = {"render_modes": common.RENDER_MODES, "render_fps": 2}  # noqa: RUF012
    _count, _game = 1, 0
    _seeded_by: np.random.Generator | None = None

    opponent = property(lambda env: env._versus.opponent(env._game), common.refuse_opponent)
    """The `opponent` setting; in a vector form, that of the first game."""

    def __init__(
        self,
        render_mode: RenderMode | None = None,
        *,
        opponent: Any = "random",
        seat: Seat = "random",
        opening_sowings: int | tuple[int, int] = 0,
        pits: int = 6,
        seeds: int = 4,
        capture: str = "empty",
        reward: Reward = "outcome",
        illegal_move: IllegalMove = "forfeit",
        allow_pickle: bool = False,
    ) -> None:
        self.render_mode = common.checked_render_mode(render_mode)
        self.rules, scoring = Rules(pits, seeds, capture), common.Scoring(reward, illegal_move)
        self._versus = Versus(
            self._count, self.rules, scoring, opponent, seat, opening_sowings, allow_pickle
        )
        self.observation_space = common.cells_space(self.rules)
        self.action_space: Any = gymnasium.spaces.Discrete(self.rules.pits)


class KalahGymEnv(OneLearner, gymnasium.Env[Floats, Any]):
    """A step is the learner's sowing and, unless it earned another, the opponent's whole turn.

    An observation has shape (2 * pits + 2,): the learner's pits and store, then the opponent's.

    Args:
        render_mode: What `render` gives: text, a picture, or with "human" a print at each step.
        opponent: An agent or agent string, a list of equally likely ones, or a mapping from them
            to weights. One is drawn for each game.
        seat: The learner's side. "random" draws it for each game.
        opening_sowings: Random moves before each game: a number, or a range with both ends.
        pits: Pits on each side.
        seeds: Seeds in each pit at the start.
        capture: "empty" captures a last seed even if the facing pit is empty; "standard" does not.
        reward: "outcome" pays +1, 0 or -1 at the end; "seeds" pays each change in store difference.
        illegal_move: Whether lifting an empty pit forfeits the game or raises `IllegalMoveError`.
        allow_pickle: Permit an opponent's file to run code, as an SB3 zip does.

    >>> env = gymnasium.make("kalah_env:Kalah-v0", seat="south", reward="seeds")
    >>> _ = env.reset(seed=0)
    >>> observation, reward, terminated, truncated, info = env.step(2)  # It earns an extra turn.
    >>> reward, info["action_mask"].tolist()
    (1.0, [1, 1, 0, 1, 1, 1])
    """

    @property
    def board(self) -> Board:
        """The position."""
        return self._versus.board(self._game)

    @property
    def seat(self) -> int:
        """The learner's seat in this game: 0 is South, 1 is North."""
        return self._versus.seat_and_forfeit(self._game)[0]

    def set_opponent(self, opponent: Any, *, allow_pickle: bool = False) -> None:
        """Change the `opponent` setting. A game under way goes on against a new one."""
        self._versus.set_opponent(opponent, np.array([self._game], np.int64), allow_pickle)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        """Start a game, from `options["board"]` if given, and play up to the learner's turn."""
        board, which = common.requested_board(options, self.rules), np.array([self._game], np.int64)
        super().reset(seed=seed)
        if self._np_random is not self._seeded_by:  # By `seed`, or by assigning to `np_random`.
            self._seeded_by = self.np_random
            seed = draw_key(self.np_random) if seed is None else seed
            self._versus.seed(which, seed - self._game)
        self._versus.reset(which, [board])
        cells, mask = self._versus.observe_one(self._game)
        return cells, self._report(mask)

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        """Sow the pit `action`. The info holds `action_mask`, `seat` and `illegal_move`."""
        pit = pit_number(action, self._versus.rules.pits)
        cells, mask, reward, ended = self._versus.step_one(self._game, pit)
        return cells, float(reward), ended, False, self._report(mask)

    def action_masks(self) -> Bools:
        """The learner's non-empty pits, shape (pits,). All false once the game has ended."""
        return self._versus.observe_one(self._game)[1].view(np.bool_)

    def render(self) -> Any:
        """The board as text or as an image of shape (height, width, 3), by `render_mode`."""
        return common.render(self.board, self.render_mode)

    def _report(self, mask: Bytes) -> dict[str, Any]:
        if self.render_mode == "human":
            self.render()
        seat, forfeited = self._versus.seat_and_forfeit(self._game)
        return {"action_mask": mask, "seat": seat, "illegal_move": forfeited}


class ManyGames(OneLearner):
    """What the vector forms of `Kalah-v0` have in common."""

    @property
    def positions(self) -> Positions:
        """A copy of the games as they stand, for `agent.act_batch`."""
        return self._versus.positions

    def action_masks(self) -> Bools:
        """Each learner's non-empty pits, shape (num_envs, pits). All false in an ended game."""
        return self._versus.observe(self._versus.ended())[1]

    def sample_actions(self) -> Ints:
        """A uniformly random legal action for each game, from the environment's seed."""
        return self._versus.sample_actions()

    def _one_game(self, game: int) -> KalahGymEnv:
        """One game, with the methods of a single environment. It has no spaces."""
        env = object.__new__(KalahGymEnv)
        env.rules, env.render_mode = self.rules, self.render_mode
        env._versus, env._game = self._versus, game
        return env

    def _set(self, name: str, value: Any, for_all: bool) -> None:
        """`set_attr`. The games share their attributes, and read their settings only once."""
        is_setting = name == "rules" or name in inspect.signature(KalahGymEnv).parameters
        if name not in ("opponent", "render_mode") and is_setting:
            raise AttributeError(f"{name} cannot be changed; make a new environment")
        if name != "opponent" and not for_all:
            raise ValueError(f"{name} can only be set to one value for all games")
        setattr(self, name, value)

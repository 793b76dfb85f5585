"""The native Gymnasium vector environment behind `gymnasium.make_vec`."""

import warnings
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from kalah_env.checks import MAX_SEED, one_of, suggesting_settings, whole_number
from kalah_env.engine.batch import Bools, Bytes, Floats, Ints
from kalah_env.envs import common
from kalah_env.envs.common import IllegalMove, RenderMode, Reward, Seat
from kalah_env.envs.settings import OF_THE_GAME, FixedSetting, fixed_settings, keep_settings
from kalah_env.envs.single import one_game
from kalah_env.envs.versus import NO_GAMES, Versus, numbers_of
from kalah_env.positions import Positions, draw_key
from kalah_env.rules import Rules

_MODES = {mode.name.lower().replace("_", "-"): mode for mode in AutoresetMode}


@fixed_settings(*OF_THE_GAME, "seat", "max_episode_steps")
class KalahVectorEnv(VectorEnv[Floats, Any, NDArray[Any]]):
    """Many `Kalah-v0` games. Observations have shape (num_envs, 2 * pits + 2).

    Args:
        num_envs: The number of games.
        autoreset_mode: An `AutoresetMode`, or its name. "same-step", the default, restarts a game
            in the step that ends it, so no mask is ever empty. "next-step", which Gymnasium's
            observation wrappers need, restarts it in the following step and ignores that action.
            "disabled" leaves it to `reset(options={"reset_mask": ...})`.
        max_episode_steps: Truncate a game after this many steps, as Gymnasium's `TimeLimit` does.
        render_mode, opponent, seat, opening_sowings, pits, seeds, capture, reward, illegal_move,
        allow_pickle: As in `kalah_env.envs.single.KalahGymEnv`.

    >>> envs = gymnasium.make_vec("kalah_env:Kalah-v0", 8, autoreset_mode="next-step")
    >>> _ = envs.reset(seed=0)
    >>> envs.step(envs.sample_actions())[0].shape
    (8, 14)
    """

    metadata = {  # noqa: RUF012
        "autoreset_mode": AutoresetMode.SAME_STEP,
        "render_modes": common.RENDER_MODES,
        "render_fps": 2,
    }

    @suggesting_settings
    def __init__(
        self,
        num_envs: int = 1,
        render_mode: RenderMode | None = None,
        *,
        autoreset_mode: AutoresetMode | str | None = None,
        max_episode_steps: int | None = None,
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
        self.autoreset_mode = _autoreset_mode(autoreset_mode)
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        self.rules, scoring = Rules(pits, seeds, capture), common.Scoring(reward, illegal_move)
        self._versus = Versus(
            num_envs, self.rules, scoring, opponent, seat, opening_sowings, allow_pickle
        )
        keep_settings(self, self.rules, seat=seat, **self._versus.settings)
        self.num_envs = self._versus.count
        self.single_observation_space = common.cells_space(self.rules)
        self.single_action_space = Discrete(self.rules.pits)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._everyone = np.ones(self.num_envs, np.bool_)
        if max_episode_steps is not None:
            whole_number("max_episode_steps", max_episode_steps, 1, MAX_SEED)
        self.max_episode_steps = max_episode_steps
        self._elapsed = np.zeros(self.num_envs, np.int64)
        self._set_by_game: dict[str, tuple[Any, ...]] = {}
        self._seeded_by: np.random.Generator | None = None

    @property
    def positions(self) -> Positions:
        """A copy of the games as they stand, for `agent.act_batch`."""
        return self._versus.positions

    @property
    def opponent(self) -> Any:
        """The first game's `opponent` setting. Assigning to it changes every game's."""
        return self._versus.opponent(0)

    @opponent.setter
    def opponent(self, opponent: Any) -> None:
        self._versus.set_opponent(opponent, self._versus.everyone)

    def set_opponent(self, opponent: Any, *, allow_pickle: bool = False) -> None:
        """Change the `opponent` setting. Games under way go on against a new one."""
        self._versus.set_opponent(opponent, self._versus.everyone, allow_pickle)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Floats, dict[str, Any]]:
        """Start new games.

        Args:
            seed: Game i gets `seed + i`; or a list, with a seed or None for each game.
            options: "board" is the position to start from. "reset_mask", a bool for each game,
                says which to restart.
        """
        board, chosen = common.requested_board(options, self.rules), self._chosen(options)
        which, seeds = numbers_of(chosen), self._seeds(seed)
        if seeds is not None:
            self._versus.seed(which, seeds)
        self._versus.reset(which, [board])
        self._elapsed[which] = 0
        cells, masks, seats = self._observe(self._versus.ended())
        masks[~chosen] = seats[~chosen] = 0
        return cells, _info(masks, seats, np.zeros(self.num_envs, np.bool_), chosen)

    def step(self, actions: Any) -> tuple[Floats, Floats, Bools, Bools, dict[str, Any]]:
        """Sow one pit in each game: `actions` has shape (num_envs,).

        The info holds `action_mask`, `seat` and `illegal_move`. With same-step autoreset,
        `final_obs` and `final_info` show the games that have just ended.
        """
        versus, same_step = self._versus, self.autoreset_mode is AutoresetMode.SAME_STEP
        idle = NO_GAMES if same_step else self._awaiting_restart()
        if idle.size and self.autoreset_mode is AutoresetMode.DISABLED:
            raise ValueError(
                f"game {idle[0]} is over; "
                "call reset(options={'reset_mask': terminated | truncated})"
            )
        reward, terminated, illegal, ended = versus.step(actions, idle)
        if idle.size:
            versus.restart(idle)
        truncated, stopped = np.zeros(self.num_envs, np.bool_), ended
        if self.max_episode_steps:
            self._elapsed += 1
            self._elapsed[idle] = 0
            truncated = self._elapsed >= self.max_episode_steps
            stopped = numbers_of(terminated | truncated)
        final = {}
        if same_step and stopped.size:
            final = self._final_info(stopped, ended, terminated | truncated, illegal)
            versus.restart(stopped)
            self._elapsed[stopped] = 0
        cells, masks, seats = self._observe(NO_GAMES if same_step else ended)
        info = _info(masks, seats, illegal, self._everyone) | final
        return cells, reward, terminated, truncated, info

    def action_masks(self) -> Bools:
        """Each learner's non-empty pits, shape (num_envs, pits). All false in an ended game."""
        return self._versus.observe(self._versus.ended())[1]

    def sample_actions(self) -> Ints:
        """A uniformly random legal action for each game, from the seed given to `reset`."""
        return self._versus.sample_actions()

    def render(self) -> Any:
        """A tuple of each game's board, as text or as an image, by `render_mode`."""
        return tuple(common.render(board, self.render_mode) for board in self.positions)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Each game's attribute `name` of `Kalah-v0`, called with the arguments if a method."""
        if name == "set_opponent":  # Once, so that the games share their agents.
            self.set_opponent(*args, **kwargs)
            return (None,) * self.num_envs
        games = (one_game(self._versus, game, self.render_mode) for game in range(self.num_envs))
        found = self._set_by_game.get(name) or (getattr(game, name) for game in games)
        return tuple(each(*args, **kwargs) if callable(each) else each for each in found)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Each game's attribute `name` of `Kalah-v0`, such as "board" or "seat"."""
        if name == "opponent":  # It may be a function, which `call` would call.
            return tuple(map(self._versus.opponent, range(self.num_envs)))
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set each game's attribute `name`: to `values`, or to its entry in a list or tuple.

        "opponent" takes effect as in `set_opponent`. The other settings cannot be changed.
        """
        is_one_each = isinstance(values, list | tuple)
        each = tuple(values) if is_one_each else (values,) * self.num_envs
        if len(each) != self.num_envs:
            raise ValueError(f"expected {self.num_envs} values, one a game, not {len(each)}")
        if name == "opponent" and is_one_each:
            for game, opponent in enumerate(each):
                self._versus.set_opponent(opponent, np.array([game], np.int64))
        elif name == "opponent":
            self.opponent = values
        elif isinstance(getattr(type(self), name, None), FixedSetting):
            for value in each:
                setattr(self, name, value)
        elif name == "render_mode" and not is_one_each:
            self.render_mode = common.checked_render_mode(values)
        else:
            self._set_by_game[name] = each

    def _awaiting_restart(self) -> Ints:
        ended = self._versus.ended()
        if not self.max_episode_steps:
            return ended
        return np.union1d(ended, numbers_of(self._elapsed >= self.max_episode_steps))

    def _final_info(
        self, stopped: Ints, ended: Ints, has_stopped: Bools, illegal: Bools
    ) -> dict[str, Any]:
        """What shows the games `stopped`. Those that have not `ended` were cut short."""
        versus = self._versus
        masks = np.zeros((self.num_envs, self.rules.pits), np.int8)
        if stopped.size > ended.size:
            masks[stopped] = versus.observe(ended)[1][stopped]
        seats = np.zeros(self.num_envs, np.int64)
        seats[stopped] = versus.seats[stopped]
        return {
            "final_obs": versus.observe_ended(stopped, in_place=True),
            "_final_obs": has_stopped,
            "final_info": _info(masks, seats, illegal.copy(), has_stopped),
            "_final_info": has_stopped.copy(),
        }

    def _chosen(self, options: dict[str, Any] | None) -> Bools:
        chosen = np.asarray((options or {}).get("reset_mask", self._everyone))
        if chosen.dtype != np.bool_ or chosen.shape != (self.num_envs,):
            raise ValueError(
                f"reset_mask must have {self.num_envs} bools, one a game, "
                f"not shape {chosen.shape} of {chosen.dtype}"
            )
        return chosen

    def _seeds(self, seed: Any) -> int | list[int | None] | None:
        if np.ndim(seed) == 1:
            return common.seed_list(seed, self.num_envs)
        (first,) = common.seed_list([seed], 1)
        super().reset(seed=first)
        if self._np_random is self._seeded_by:
            return None
        self._seeded_by = self.np_random  # Changed by `seed`, or by assigning to `np_random`.
        return draw_key(self.np_random) if first is None else first

    def _observe(self, ended: Ints) -> tuple[Floats, Bytes, Ints]:
        if self.render_mode == "human":
            self.render()
        cells, masks = self._versus.observe(ended)
        return cells, masks.view(np.int8), self._versus.seats.copy()


def _autoreset_mode(mode: AutoresetMode | str | None) -> AutoresetMode:
    if mode is None:
        if tuple(map(int, gymnasium.__version__.split(".")[:2])) < (1, 3):
            warnings.warn(
                "Before Gymnasium 1.3, the vector RecordEpisodeStatistics leaves out an episode's "
                "first step under same-step autoreset, the default here. Upgrade Gymnasium, or "
                "pass autoreset_mode='next-step' (or 'same-step', if you do not use that wrapper).",
                stacklevel=5,
            )
        return AutoresetMode.SAME_STEP
    if isinstance(mode, AutoresetMode):
        return mode
    name = str(mode).lower().replace("_", "").replace("-", "").replace("step", "-step")
    return _MODES[one_of("autoreset_mode", name, _MODES)]


def _info(masks: Bytes, seats: Ints, illegal: Bools, present: Bools) -> dict[str, Any]:
    """Gymnasium pairs each key with `_key`, which says what games it applies to."""
    return {
        "action_mask": masks,
        "_action_mask": present.copy(),
        "seat": seats,
        "_seat": present.copy(),
        "illegal_move": illegal,
        "_illegal_move": present.copy(),
    }

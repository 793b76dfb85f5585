"""The native Gymnasium vector environment behind `gymnasium.make_vec`."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from kalah_env.checks import one_of
from kalah_env.engine.batch import Bools, Bytes, Floats, Ints
from kalah_env.envs import common
from kalah_env.envs.batch import game_flags
from kalah_env.envs.single import ManyGames
from kalah_env.envs.versus import NO_GAMES, numbers_of
from kalah_env.positions import draw_key

_MODES = {mode.name.lower().replace("_", "-"): mode for mode in AutoresetMode}


class KalahVectorEnv(ManyGames, VectorEnv[Floats, Any, NDArray[Any]]):
    """Many `Kalah-v0` games. Observations have shape (num_envs, 2 * pits + 2).

    Args:
        num_envs: The number of games.
        autoreset_mode: An `AutoresetMode`, or its name. "same-step", the default, restarts a game
            in the step that ends it, so no mask is ever empty. "next-step", which Gymnasium's
            observation wrappers need, restarts it in the following step and ignores that action.
            "disabled" leaves it to `reset(options={"reset_mask": ...})`.
        settings: As in `kalah_env.envs.single.KalahGymEnv`.

    >>> import gymnasium
    >>> envs = gymnasium.make_vec("kalah_env:Kalah-v0", 8, autoreset_mode="next-step")
    >>> _ = envs.reset(seed=0)
    >>> envs.step(envs.sample_actions())[0].shape
    (8, 14)
    """

    metadata = ManyGames.metadata | {"autoreset_mode": AutoresetMode.SAME_STEP}

    def __init__(
        self, num_envs: int = 1, *, autoreset_mode: Any = "same-step", **settings: Any
    ) -> None:
        self._count, self.autoreset_mode = num_envs, _autoreset_mode(autoreset_mode)
        super().__init__(**settings)
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        self.num_envs = self._versus.count
        self.single_observation_space = self.observation_space
        self.single_action_space = self.action_space
        self.observation_space = batch_space(self.observation_space, self.num_envs)
        self.action_space = batch_space(self.action_space, self.num_envs)
        self._everyone = np.ones(self.num_envs, np.bool_)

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
        board = common.requested_board(options, self.rules)
        chosen = game_flags((options or {}).get("reset_mask", self._everyone), self.num_envs)
        which, seeds = numbers_of(chosen), self._seeds(seed)
        if seeds is not None:
            self._versus.seed(which, seeds)
        self._versus.reset(which, [board])
        cells, masks, seats = self._observe(self._versus.ended())
        masks[~chosen] = seats[~chosen] = 0
        return cells, _info(masks, seats, np.zeros(self.num_envs, np.bool_), chosen)

    def step(self, actions: Any) -> tuple[Floats, Floats, Bools, Bools, dict[str, Any]]:
        """Sow one pit in each game: `actions` has shape (num_envs,).

        The info holds `action_mask`, `seat` and `illegal_move`. With same-step autoreset,
        `final_obs` and `final_info` show the games that have just ended.
        """
        versus, same_step = self._versus, self.autoreset_mode is AutoresetMode.SAME_STEP
        idle = NO_GAMES if same_step else versus.ended()
        if idle.size and self.autoreset_mode is AutoresetMode.DISABLED:
            raise ValueError(f"game {idle[0]} is over; reset it with the option 'reset_mask'")
        reward, terminated, illegal, ended = versus.step(actions, idle)
        if idle.size:
            versus.restart(idle)
        final = {}
        if same_step and ended.size:
            final = self._final_info(ended, terminated, illegal)
            versus.restart(ended)
        cells, masks, seats = self._observe(NO_GAMES if same_step else ended)
        info = _info(masks, seats, illegal, self._everyone) | final
        return cells, reward, terminated, np.zeros(self.num_envs, np.bool_), info

    def render(self) -> Any:
        """A tuple of each game's board, as text or as an image, by `render_mode`."""
        return tuple(common.render(board, self.render_mode) for board in self.positions)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Each game's attribute `name` of `Kalah-v0`, called with the arguments if a method."""
        if name == "set_opponent":  # Once, so that the games share their agents.
            self.set_opponent(*args, **kwargs)
            return (None,) * self.num_envs
        found = self.get_attr(name)
        return tuple(each(*args, **kwargs) if callable(each) else each for each in found)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Each game's attribute `name` of `Kalah-v0`, such as "board" or "seat"."""
        games = map(self._one_game, range(self.num_envs))
        return tuple(getattr(game if hasattr(game, name) else self, name) for game in games)

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute for all games. Settings cannot be changed, but see `set_opponent`."""
        self._set(name, values, for_all=not isinstance(values, list | tuple))

    def _final_info(self, ended: Ints, terminated: Bools, illegal: Bools) -> dict[str, Any]:
        masks = np.zeros((self.num_envs, self.rules.pits), np.int8)
        seats = np.zeros(self.num_envs, np.int64)
        seats[ended] = self._versus.seats[ended]
        return {
            "final_obs": self._versus.observe_ended(ended, in_place=True),
            "_final_obs": terminated.copy(),
            "final_info": _info(masks, seats, illegal.copy(), terminated),
            "_final_info": terminated.copy(),
        }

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


def _autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    name = re.sub("[-_]?step", "-step", str(getattr(mode, "name", mode)).lower())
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

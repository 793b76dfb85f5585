"""The native Stable-Baselines3 `VecEnv`. Importing this module loads torch."""

from collections.abc import Sequence
from types import MappingProxyType
from typing import Any, Literal

import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from kalah_env.checks import one_of
from kalah_env.engine.batch import Floats, Ints
from kalah_env.envs import common
from kalah_env.envs.single import ManyGames
from kalah_env.envs.versus import NO_GAMES

_NOTHING: Any = MappingProxyType({})
_OF_ONE_GAME = ("board", "seat", "opponent", "reset", "step", "render")


class KalahVecEnv(ManyGames, VecEnv):
    """Many `Kalah-v0` games for `MaskablePPO`. Observations have shape (num_envs, 2 * pits + 2).

    A game restarts in the step that ends it. Its info then holds `terminal_observation` and
    `illegal_move`.

    Args:
        num_envs: The number of games.
        infos: What a game that goes on reports. "empty" is a new empty dict. "shared" is one
            read-only empty mapping for all, which is fastest but fails with wrappers that write
            to it. "full" is all that `DummyVecEnv` reports, in `reset_infos` too.
        settings: Those of `Kalah-v0`: `opponent`, `seat`, `opening_sowings`, `pits`, `seeds`,
            `capture`, `reward`, `illegal_move`, `allow_pickle` and `render_mode`.

    >>> envs = KalahVecEnv(8, opponent="random", opening_sowings=(0, 8))
    >>> envs.reset().shape, envs.action_masks().shape
    ((8, 14), (8, 6))
    """

    def __init__(
        self, num_envs: int, *, infos: Literal["empty", "shared", "full"] = "empty", **settings: Any
    ) -> None:
        self._count, self._infos = num_envs, one_of("infos", infos, ("empty", "shared", "full"))
        ManyGames.__init__(self, **settings)
        VecEnv.__init__(self, self._versus.count, self.observation_space, self.action_space)
        self.metadata = ManyGames.metadata.copy()  # SB3 has put in its own.

    def set_opponent(
        self, opponent: Any, indices: VecEnvIndices = None, *, allow_pickle: bool = False
    ) -> None:
        """Change the `opponent` of all games, or of `indices`. They go on against a new one."""
        self._versus.set_opponent(opponent, self._which(indices), allow_pickle)

    def seed(self, seed: int | Sequence[int | None] | None = None) -> Sequence[int | None]:
        """At the next reset, give game i `seed + i`, or its entry in a list of seeds."""
        given: Any = seed
        if np.ndim(given) != 1:
            return super().seed(given)
        self._seeds = common.seed_list(given, self.num_envs)
        return self._seeds

    def reset(self) -> Floats:
        """Start new games, each with what `seed` and `set_options` gave it."""
        if len(self._options) != self.num_envs:
            raise ValueError(f"expected {self.num_envs} options, not {len(self._options)}")
        versus = self._versus
        boards = [common.requested_board(options, self.rules) for options in self._options]
        versus.seed(versus.everyone, common.seed_list(self._seeds, self.num_envs))
        versus.reset(versus.everyone, boards)
        self._reset_seeds()
        self._reset_options()
        return self._observe(versus.everyone)

    def step_async(self, actions: Any) -> None:
        """Take a pit for each game, shape (num_envs,)."""
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        """Play those pits: (observations, rewards, dones, infos)."""
        versus, count = self._versus, self.num_envs
        rewards, dones, illegal, ended = versus.step(self._actions)
        final = versus.observe_ended(ended, in_place=False)
        endings = zip(ended.tolist(), final, illegal[ended].tolist(), strict=True)
        if self._infos == "full":
            infos = self._full_infos(versus.everyone, ended, **{"TimeLimit.truncated": False})
            for game, cells, forfeited in endings:
                infos[game].update(terminal_observation=cells, illegal_move=forfeited)
        else:
            infos = [_NOTHING] * count if self._infos == "shared" else [{} for _ in range(count)]
            for game, cells, forfeited in endings:
                infos[game] = {"terminal_observation": cells, "illegal_move": forfeited}
        versus.restart(ended)
        return self._observe(ended), rewards, dones, infos

    def state_dict(self) -> dict[str, Any]:
        """The games under way and the random numbers of their opponents, for a checkpoint."""
        return self._versus.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on with the games in `state`. Set the same opponents first."""
        self._versus.load_state_dict(state)
        self._reset_seeds()

    def get_images(self) -> list[Any]:
        """Each game's board as an image, if `render_mode` is "rgb_array"."""
        drawn = self.render_mode == "rgb_array"
        return [common.render(board, "rgb_array" if drawn else None) for board in self.positions]

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> Any:
        """Call a method of `Kalah-v0` in all games, or in `indices`; a result for each.

        Any other method, such as a subclass's, is called once for all games.
        """
        which = self._which(indices)
        if method_name == "action_masks":
            return self.action_masks()[which]
        if method_name in _OF_ONE_GAME:
            return [method(*args, **kwargs) for method in self.get_attr(method_name, indices)]
        method = getattr(self, method_name)
        if np.unique(which).size < self.num_envs:
            if method_name != "set_opponent":
                raise ValueError(f"{method_name} applies to all games; leave out indices")
            kwargs["indices"] = which
        return [method(*args, **kwargs)] * which.size

    def has_attr(self, attr_name: str) -> bool:
        """Whether `get_attr` finds this attribute for every game."""
        return attr_name in _OF_ONE_GAME or hasattr(self, attr_name)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """An attribute, such as "board" or "seat", of all games or of `indices`."""
        which, is_own = self._which(indices).tolist(), attr_name in _OF_ONE_GAME
        return [getattr(self._one_game(game) if is_own else self, attr_name) for game in which]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Set an attribute for all games. Settings cannot be changed, but see `set_opponent`."""
        self._set(attr_name, value, for_all=indices is None)

    def env_is_wrapped(self, wrapper_class: Any, indices: VecEnvIndices = None) -> list[bool]:
        """False for each game, as none has a wrapper of its own."""
        return [False] * self._which(indices).size

    def close(self) -> None:
        """There is nothing to release."""

    def _which(self, indices: VecEnvIndices) -> Ints:
        everyone = self._versus.everyone
        if indices is None:
            return everyone
        return everyone[[indices] if isinstance(indices, int | np.integer) else list(indices)]

    def _full_infos(
        self, which: Ints, ended: Ints = NO_GAMES, **more: bool
    ) -> list[dict[str, Any]]:
        masks = self._versus.observe(ended)[1][which].view(np.int8)
        return [
            {"action_mask": mask, "seat": seat, "illegal_move": False, **more}
            for mask, seat in zip(masks, self._versus.seats[which].tolist(), strict=True)
        ]

    def _observe(self, restarted: Ints) -> Floats:
        if self._infos == "full":
            for game, info in zip(restarted.tolist(), self._full_infos(restarted), strict=True):
                self.reset_infos[game] = info
        if self.render_mode == "human":
            self.render()
        return self._versus.observe(NO_GAMES)[0]

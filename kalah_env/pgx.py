"""Kalah as a Pgx environment, and what mctx needs to search it. Importing this loads JAX."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from kalah_env.board import Board
from kalah_env.checks import needing_extra
from kalah_env.engine.elementwise import ArrayRules
from kalah_env.envs.common import Reward, Scoring, refuse_opponent
from kalah_env.files import PathLike, write_atomically
from kalah_env.pictures import draw_grid
from kalah_env.positions import sowing_range
from kalah_env.rules import Rules
from kalah_env.usage import count_search, count_simulated, count_sowings

with needing_extra("jax"):
    import jax
    import jax.numpy as jnp
    import mctx
    import pgx
    from jax import Array
    from jax.experimental.xla_metadata import set_xla_metadata
    from pgx._src.struct import dataclass, field

__all__ = ["Kalah", "State"]

Apply = Callable[[Any, Array], tuple[Array, Array]]
"""A model: from parameters and observations `[n, 2 * pits + 2]` to logits and values."""

_MOST_PICTURES = 16


@dataclass
class State(pgx.State):  # type: ignore[misc]
    """One game, or under `vmap` many. The public fields are those of every Pgx state.

    `observation` is float32: the mover's pits and store, then the opponent's. `rewards` is indexed
    by player, like `current_player`. Which player is South is drawn at random, as always in Pgx.
    """

    _cells: tuple[Array, ...]
    _south: Array
    _rules: Rules = field(pytree_node=False)

    @property
    def env_id(self) -> str:
        """The game's name, which is not in Pgx's own list."""
        return "kalah"

    def boards(self) -> list[Board]:
        """Each game as a `Board`. It reads the arrays, so it does not work under `jit`."""
        half = self._rules.pits + 1
        views = np.stack(self._cells, axis=-1).reshape(-1, 2 * half)
        seats = np.ravel(self.current_player ^ self._south).tolist()
        return [
            Board.from_cells(np.roll(view, seat * half), seat, self._rules)
            for view, seat in zip(views, seats, strict=True)
        ]

    def to_svg(self, *, color_theme: object = None, scale: float | None = None) -> str:
        """A picture of the game, or of a batch's first 16. It suits either `color_theme`."""
        boards = self.boards()[:_MOST_PICTURES]
        return draw_grid([(board.cells, board.status()) for board in boards], scale or 1)

    def save_svg(self, filename: PathLike, **options: Any) -> None:
        """Write `to_svg(**options)` to a file."""
        write_atomically(Path(filename), self.to_svg(**options))


class Kalah(pgx.Env):  # type: ignore[misc]
    """Kalah for `jit`, `vmap`, `scan` and Pgx's `auto_reset`.

    After an extra turn `current_player` stays the same. An empty pit, or a number that is no pit,
    forfeits the game.

    Args:
        pits: Pits on each side.
        seeds: Seeds in each pit at the start.
        capture: "empty" captures a last seed even if the facing pit is empty; "standard" does not.
        reward: "outcome" pays +1, 0 or -1 at the end; "seeds" pays each change in store difference.
        opening_sowings: Random moves before each game: a number, or a range with both ends.
            With reward="seeds", a lead that they give is paid with the game's first move.
        counted: Whether `kalah_env.counting`, and so the benchmark, sees the moves: those of
            `step` as played, and those of `recurrent_fn` as simulated. It costs a call back to
            Python for each step of a batch.

    >>> env = Kalah()
    >>> first = env.init(jax.random.key(0))
    >>> second = env.step(first, 2)  # It earns an extra turn.
    >>> bool(second.current_player == first.current_player), second.boards()[0].player
    (True, 0)
    """

    id, version, num_players = "kalah", "v0", 2
    opponent = property(fset=refuse_opponent)

    def __init__(
        self,
        pits: int = 6,
        seeds: int = 4,
        capture: str = "empty",
        reward: Reward = "outcome",
        *,
        opening_sowings: int | tuple[int, int] = 0,
        counted: bool = False,
    ) -> None:
        self.rules = Rules(pits, seeds, capture)
        self._array_rules = ArrayRules.of(self.rules, jnp.where, _once)
        self._dense = Scoring(reward).dense
        self._opening, self._counted = sowing_range(opening_sowings), counted

    def state_of(self, observation: Array, player: Array | int = 0) -> State:
        """The game in which `player` (0 is South) sees `observation`, as if it had just begun.

        For `Positions`, write `jax.vmap(env.state_of)(positions.observation, positions.player)`.
        """
        cells = jnp.asarray(observation).astype(jnp.uint8)
        if cells.shape != (2 * self.rules.pits + 2,):
            raise ValueError(f"shape {cells.shape} is not that of one observation of {self.rules}")
        over = ~cells[: self.rules.pits].any()
        return State(
            **_showing(tuple(cells), over),
            current_player=jnp.int32(player),
            rewards=jnp.zeros(2, jnp.float32),
            truncated=jnp.bool_(False),
            _step_count=jnp.int32(0),
            _south=jnp.int32(0),
            _rules=self.rules,
        )

    def init(self, key: Array) -> State:
        """A new game. The key decides which player is South, and any opening."""
        cells, seat = tuple(jnp.uint8(Board(self.rules).cells)), jnp.int32(0)
        fewest, most = self._opening
        if most:
            bits = jax.random.bits(key, (most + 1,), jnp.uint32)
            wanted = jnp.arange(most) < fewest + bits[-1] % (most + 1 - fewest)
            (cells, seat), _ = jax.lax.scan(self._open, (cells, seat), (bits[:-1], wanted))
        # One bit of the key will do for a coin. Hashing it would cost as much as half a move.
        south = jnp.int32(jax.random.key_data(key)[-1] & 1)
        first: State = self.state_of(jnp.stack(cells), south ^ seat).replace(_south=south)
        return first

    def _open(self, game: Any, sowing: tuple[Array, Array]) -> tuple[Any, None]:
        """One random sowing, if it is wanted and does not end the game."""
        (cells, seat), (bits, wanted) = game, sowing
        filled_so_far = list(accumulate(jnp.uint32(pit > 0) for pit in cells[: self.rules.pits]))
        choice = (bits >> 3) * filled_so_far[-1] >> 29
        (pit,) = _once([sum(jnp.uint8(filled <= choice) for filled in filled_so_far)])
        move = self._array_rules.play(cells, pit)
        after = tuple(self._array_rules.seen_next(move)), seat ^ ~move.again
        return jax.tree.map(partial(jnp.where, wanted & ~move.over), after, game), None

    def step(self, state: State, action: Array | int, key: Array | None = None) -> State:
        """The state after one sowing. A finished game stays as it is, and pays nothing."""
        if self._counted:
            state = _counted(count_sowings, state)
        return self._step(state, action, key)

    def _step(self, state: State, action: Array | int, key: Array | None) -> State:
        rules, pits = self._array_rules, self.rules.pits
        if not jnp.issubdtype(jnp.result_type(action), jnp.integer):
            raise TypeError(f"an action is a whole pit number, not {jnp.result_type(action)}")
        if jnp.shape(action) or state.terminated.shape:
            raise ValueError("step takes one game and one action; for a batch, use jax.vmap")
        live = ~(state.terminated | state.truncated)
        pit = jnp.where(live & (action >= 0) & (action < pits), action, pits).astype(jnp.uint8)
        move = rules.play(state._cells, *_once([pit]))
        reward = rules.earned(self._dense, _margin(move.cells), move)
        if self._dense:
            reward -= jnp.where(state._step_count > 0, _margin(state._cells), 0)
        first_gets = jnp.where(state.current_player == 0, reward, -reward) * live
        move = move._replace(again=move.again | ~live)
        over = jnp.where(live, move.over, state.terminated)
        cells, over, first_gets = _once((tuple(rules.seen_next(move)), over, first_gets))
        after: State = state.replace(
            **_showing(cells, over),
            current_player=state.current_player ^ ~move.again,
            rewards=(first_gets * jnp.int32([1, -1])).astype(jnp.float32),
            _step_count=state._step_count + live,
        )
        return after

    _init = init

    def _observe(self, state: State, player_id: Array) -> Array:
        turned = jnp.roll(state.observation, self.rules.pits + 1, axis=-1)
        is_mover = jnp.asarray(player_id == state.current_player)[..., None]
        return jnp.where(is_mover, state.observation, turned)

    def root(self, apply: Apply, params: Any, states: State) -> Any:
        """The `root` for mctx's policies, in a batch of `states`. `apply` is as below."""
        logits, value = _judged(apply, params, _for_search(states))
        return mctx.RootFnOutput(prior_logits=logits, value=value, embedding=states)

    def recurrent_fn(self, apply: Apply) -> Callable[..., Any]:
        """The `recurrent_fn` for mctx's policies.

        Its discount is +1 after an extra turn, -1 when the turn passes and 0 at the end.

        Args:
            apply: `apply(params, observations)` gives logits `[n, pits]` and the mover's values
                `[n]`. With reward="seeds", a value is the seeds still to be gained, net.
        """

        def expand(params: Any, key: Array, actions: Array, states: State) -> tuple[Any, State]:
            states = _for_search(states)
            if self._counted:
                states = _counted(count_simulated, states)
            else:  # This runs only while JAX traces, but it shows that a model was used.
                count_search("mctx", len(actions))
            after = jax.vmap(self._step, (0, 0, None))(states, actions, None)
            logits, value = _judged(apply, params, after)
            sign = jnp.where(after.current_player == states.current_player, 1.0, -1.0)
            output = mctx.RecurrentFnOutput(
                reward=jnp.where(states.current_player == 0, *after.rewards.T),
                discount=jnp.where(after.terminated, 0.0, sign),
                prior_logits=logits,
                value=value,
            )
            return output, after

        return expand


def _margin(cells: Any) -> Array:
    return jnp.subtract(jnp.int32(cells[len(cells) // 2 - 1]), cells[-1])


def _showing(cells: tuple[Array, ...], over: Array) -> dict[str, Any]:
    """The fields of a `State` that show its position."""
    seen = jnp.stack(cells)
    return {
        "_cells": cells,
        "observation": seen.astype(jnp.float32),
        "legal_action_mask": (seen[: len(cells) // 2 - 1] > 0) | over,
        "terminated": over,
    }


def _once(arrays: Any) -> Any:
    """`arrays`, kept from being computed again for each of their uses.

    On a CPU, XLA gives each output a loop of its own, and copies into it all the arithmetic that
    leads to it. It looks through `optimization_barrier`, but not through a call.
    """
    return jax.lax.platform_dependent(arrays, cpu=_through_a_call, default=_same)


def _through_a_call(arrays: Any) -> Any:
    with set_xla_metadata(inlineable="false"):  # type: ignore[no-untyped-call]
        return jax.jit(_same)(arrays)


def _same(arrays: Any) -> Any:
    return arrays


def _for_search(states: State) -> State:
    """The games as ones under way, so that a search's rewards leave out the stores so far.

    `auto_reset` leaves `terminated` set in a game that it has just restarted. That is undone.
    """
    own_row = jnp.stack(states._cells[: len(states._cells) // 2 - 1])
    is_new = (states._step_count == 0) & own_row.any(0)
    under_way: State = states.replace(
        terminated=states.terminated & ~is_new,
        truncated=states.truncated & ~is_new,
        _step_count=jnp.maximum(states._step_count, 1),
    )
    return under_way


def _judged(apply: Apply, params: Any, states: State) -> tuple[Array, Array]:
    """The model's answer, with no chance for empty pits and no value in finished games."""
    logits, value = map(jnp.float32, apply(params, states.observation)[:2])
    logits = logits - logits.max(axis=-1, keepdims=True)
    logits = jnp.where(states.legal_action_mask, logits, np.finfo(np.float32).min)
    return logits, jnp.where(states.terminated, 0.0, value.reshape(states.terminated.shape))


def _counted(counter: Callable[[int], None], state: State) -> State:
    """`state`, once its unfinished games are added to a counter: in one call, even under `vmap`."""

    @jax.custom_batching.custom_vmap
    def report(over: Array) -> Array:
        jax.debug.callback(lambda games: counter(int(np.sum(games))), ~over)
        return over

    report.def_vmap(lambda size, is_batched, over: (report(over), True))
    # Older JAX drops the call unless its result is used.
    same: State = state.replace(terminated=report(state.terminated))
    return same

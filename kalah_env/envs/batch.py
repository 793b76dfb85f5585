"""Many self-play games, stepped by one compiled call."""

import functools
import math
import os
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import starmap
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kalah_env.board import Board
from kalah_env.checks import whole_number
from kalah_env.engine import batch
from kalah_env.engine.batch import Ints
from kalah_env.envs.common import IllegalMove, Reward, Scoring, refuse_opponent, requested_board
from kalah_env.positions import (
    MAX_GAMES,
    Positions,
    checked_actions,
    draw_key,
    generator,
    live_positions,
    positions_of,
    sowing_range,
    used_starts,
)
from kalah_env.rules import Rules, rules_or_default
from kalah_env.usage import count_sowings

Array = TypeVar("Array")

_FLOAT, _BOOL, _BYTE, _INT = map(np.dtype, ("float32", "bool", "int8", "int64"))
_MIN_GAMES_TO_RECYCLE = 100_000  # Below this, the allocator reuses memory by itself.
_MIN_GAMES_PER_THREAD = 16_384  # Below this, waking a thread costs more than it saves.


class Step(NamedTuple, Generic[Array]):
    """One row per game. No later step changes these arrays."""

    observation: Array
    """float32, (num_envs, 2 * pits + 2): the next mover's pits and store, then the opponent's."""
    action_mask: Array
    """bool, (num_envs, pits): the next mover's non-empty pits."""
    player: Array
    """int8, (num_envs,): who moves next."""
    reward: Array
    """float32, (num_envs,): for whoever just moved. The opponent gets the negative."""
    terminated: Array
    """bool, (num_envs,): the game ended, and the first three fields show its successor."""
    illegal: Array
    """bool, (num_envs,): the game ended because the mover lifted an empty pit."""


class Batch(Generic[Array]):
    """What the batches of arrays and of tensors share."""

    opponent = property(fset=refuse_opponent)

    def __init__(
        self, num_envs: int, rules: Rules | None, opening_sowings: int | tuple[int, int]
    ) -> None:
        self._count = whole_number("num_envs", num_envs, 1, MAX_GAMES)
        self._rules = rules_or_default(rules)
        self._opening, self._rng = sowing_range(opening_sowings), generator(None)

    @property
    def num_envs(self) -> int:
        """The number of games."""
        return self._count

    @property
    def rules(self) -> Rules:
        """The rules of every game."""
        return self._rules

    def reset(
        self,
        seed: int | None = None,
        options: dict[str, Any] | None = None,
        *,
        boards: Positions | Iterable[Board] | None = None,
    ) -> Step[Array]:
        """Restart every game: from `boards` (one each), `options["board"]` or a new opening.

        `seed` is for the random openings, those of later games too, and for `sample_actions`.
        """
        count, rules = self._count, self._rules
        rng = self._rng if seed is None else generator(seed)
        if boards is not None:
            starts = live_positions(boards, rules)
            if len(starts) != count:
                raise ValueError(f"expected {count} boards, one a game, not {len(starts)}")
        elif board := requested_board(options, rules):
            starts = Positions([board])[np.zeros(count, np.int64)]
        else:
            starts = Positions.openings(count, rules, self._opening, rng)
        self._rng = rng
        return self._begin(starts, seed)

    def _begin(self, starts: Positions, seed: int | None) -> Step[Array]:
        raise NotImplementedError


class BatchEnv(Batch[NDArray[Any]]):
    """`num_envs` games in which the caller plays both seats. A finished game restarts at once.

    Args:
        num_envs: The number of games.
        rules: By default, Kalah(6,4).
        reward: "outcome" pays +1, 0 or -1 at the end; "seeds" pays each change in store difference.
        illegal_move: Whether lifting an empty pit forfeits the game or raises `IllegalMoveError`.
        threads: The most threads to use. Each needs 16,384 games, and none changes a result.
        opening_sowings: Random moves before each game: a number, or a range with both ends.
            With reward="seeds", a lead that they give is paid with the game's first move.

    >>> batch = BatchEnv(2, reward="seeds")
    >>> step = batch.step([2, 0])  # The first game earns an extra turn.
    >>> step.reward.tolist(), step.player.tolist()
    ([1.0, 0.0], [0, 1])
    """

    def __init__(
        self,
        num_envs: int,
        rules: Rules | None = None,
        *,
        reward: Reward = "outcome",
        illegal_move: IllegalMove = "forfeit",
        threads: int = 1,
        opening_sowings: int | tuple[int, int] = 0,
    ) -> None:
        super().__init__(num_envs, rules, opening_sowings)
        self._scoring = Scoring(reward, illegal_move)
        wanted = whole_number("threads", threads, 1, 256)
        self._threads = max(1, min(wanted, self._count // _MIN_GAMES_PER_THREAD))
        self._empty: Any = _Recycler() if self._count >= _MIN_GAMES_TO_RECYCLE else np.empty
        self._games = batch.new_games(5, self._count)
        self._setup = self._scoring.setup(self._rules, *self._opening)
        count, pits = self._count, self._rules.pits
        shapes = (count, 2 * pits + 2), (count, pits), count, count, count, count
        self._layout = list(zip(shapes, (_FLOAT, _BOOL, _BYTE, _FLOAT, _BOOL, _BOOL), strict=True))
        self._unpaid_lead: Ints | None = None
        self.reset()

    @property
    def positions(self) -> Positions:
        """A copy of the games as they stand, for `agent.act_batch`."""
        return positions_of(self.rules, self._games[:, : self._count].copy())

    def restart(self, which: ArrayLike, starts: Positions | ArrayLike) -> Step[NDArray[Any]]:
        """Begin some games anew, and return all games as they now stand, as `reset` does.

        Args:
            which: bool, (num_envs,): the games to restart, such as `step.terminated`.
            starts: One row a game, of which only those of `which` are read: `Positions`, or
                observations of shape (num_envs, 2 * pits + 2), whose mover is then South.

        >>> step = BatchEnv(2, Rules(2, 2)).restart([False, True], [[1, 0, 2, 2, 1, 2]] * 2)
        >>> step.action_mask.tolist()
        [[True, True], [True, False]]
        """
        which = game_flags(which, self._count)
        return self._put(np.flatnonzero(which), used_starts(starts, which, self._rules))

    def _begin(self, starts: Positions, seed: int | None) -> Step[NDArray[Any]]:
        return self._put(slice(self._count), starts)

    def _put(self, games: Any, starts: Positions) -> Step[NDArray[Any]]:
        count = self._count
        self._games[:, games] = starts.packed
        # Seed rewards sum to the final margin, so a lead at the start is paid with the first move.
        if self._scoring.dense:
            if self._unpaid_lead is None:
                self._unpaid_lead = np.zeros(count, np.int64)
            self._unpaid_lead[games] = starts.margin(starts.player)
        step: Step[NDArray[Any]] = Step(*starmap(np.zeros, self._layout))
        batch.observe(self._rules.pits, self._games, step[0], step[1], 0, count, count)
        step.player[:] = self._games[batch.PLAYER, :count]
        return step

    def sample_actions(self) -> Ints:
        """A uniformly random legal action for each game, from the seed given to `reset`."""
        actions: Ints = self._empty(self._count, _INT)
        self._share(batch.sample, self._games, draw_key(self._rng), actions)
        return actions

    def step(self, actions: ArrayLike) -> Step[NDArray[Any]]:
        """Play one sowing in every game: `actions` has shape (num_envs,)."""
        rules, count, scoring = self._rules, self._count, self._scoring
        share = self._share if self._threads > 1 else None
        pits, forfeits = checked_actions(
            rules, self._games, actions, allow_empty=scoring.forfeits, count=count, share=share
        )
        step: Step[NDArray[Any]] = tuple.__new__(Step, starmap(self._empty, self._layout))
        self._share(batch.step, self._setup, self._games, pits, *step)
        count_sowings(count)
        if self._unpaid_lead is not None:
            step.reward[:] += self._unpaid_lead
            self._unpaid_lead = None
        if self._opening[1]:
            self._open_restarted(step)
        if forfeits:
            scoring.warn_of_forfeit(f"The mover in game {step.illegal.argmax()}")
        return step

    def _open_restarted(self, step: Step[NDArray[Any]]) -> None:
        leads, key = np.zeros(self._count, np.int64), draw_key(self._rng)
        shown = step.observation, step.action_mask, step.player, step.terminated
        self._share(batch.open_restarted, self._setup, self._games, key, leads, *shown)
        if self._scoring.dense:
            self._unpaid_lead = leads

    def _share(self, work: Callable[..., Any], *args: Any) -> list[Any]:
        """Call `work(*args, first, stop)` over all games, a share of them in each thread."""
        if self._threads == 1:
            return [work(*args, 0, self._count)]
        edges = [self._count * share // self._threads for share in range(self._threads + 1)]
        pool = _thread_pool(os.getpid())
        helpers = [pool.submit(work, *args, *edges[i : i + 2]) for i in range(1, self._threads)]
        return [work(*args, *edges[:2]), *(helper.result() for helper in helpers)]


class _Recycler:
    """Like `np.empty`, but reuses the memory of earlier arrays once nothing refers to them.

    The page faults of fresh memory would make a step of a million games twice as slow.
    """

    def __init__(self) -> None:
        self._spare: dict[int, deque[memoryview]] = defaultdict(lambda: deque(maxlen=6))

    def __call__(self, shape: int | tuple[int, ...], dtype: "np.dtype[Any]") -> NDArray[Any]:
        size = dtype.itemsize * (shape if isinstance(shape, int) else math.prod(shape))
        spare = self._spare[size]
        memory = spare.pop() if spare else np.empty(size, np.uint8).data
        # Every view of the result keeps `owner` alive, so its death means that all are gone.
        owner = np.frombuffer(memory, dtype)
        weakref.finalize(owner, spare.append, memory)
        return owner.reshape(shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Recycler, ()


def game_flags(which: ArrayLike, count: int) -> NDArray[np.bool_]:
    """Check that `which` is True or False for each of `count` games."""
    flags = np.asarray(which)
    if flags.dtype != _BOOL or flags.shape != (count,):
        raise ValueError(
            f"expected {count} booleans, one a game, not {flags.dtype} of shape {flags.shape}"
        )
    return flags


@functools.cache
def _thread_pool(process_id: int) -> ThreadPoolExecutor:
    """One pool per process, because a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(256, "kalah-batch")

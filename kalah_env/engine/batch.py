"""Kernels over many games. `games` is an int64 array of shape (5, n): one `State` per column."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kalah_env.engine.chance import mix, random_pit
from kalah_env.engine.intrinsics import store_word
from kalah_env.engine.jit import inline, kernel
from kalah_env.engine.sowing import PackedRules, State, occupied, play, seeds_in

Ints = NDArray[np.int64]
Floats = NDArray[np.float32]
Bools = NDArray[np.bool_]

OWN, OTHER, OWN_STORE, OTHER_STORE, PLAYER = range(5)

# Games are handled in blocks small enough to stay in the first-level cache between passes.
BLOCK = 256
SCRATCH_BYTES = BLOCK * 18 + 8


@inline
def _unsigned(index: int) -> Any:
    """An index that Numba need not test for being negative, which lets loops vectorise."""
    return np.uint64(index)


@inline
def _read(games: Ints, game: int) -> State:
    return games[0, game], games[1, game], games[2, game], games[3, game], games[4, game]


@inline
def _write(games: Ints, game: int, state: State) -> None:
    games[0, game], games[1, game], games[2, game], games[3, game], games[4, game] = state


@kernel
def count_refused(pits: int, games: Ints, actions: Ints) -> tuple[int, int]:
    """How many actions are no pit number at all, and how many lift an empty pit."""
    outside = empty = 0
    for game in range(actions.size):
        outside += (actions[game] < 0) | (actions[game] >= pits)
        empty += seeds_in(games[OWN, game], actions[game] & 7) == 0
    return outside, empty


@kernel
def play_all(rules: PackedRules, games: Ints, actions: Ints, result: Ints) -> None:
    for game in range(actions.size):
        _write(result, game, play(rules, _read(games, game), actions[game]))


@kernel
def sample(games: Ints, key: int, actions: Ints, first: int, stop: int) -> None:
    for index in range(first, stop):
        game = _unsigned(index)
        actions[game] = random_pit(games[OWN, game], mix(key, index))


@kernel
def open_randomly(rules: PackedRules, games: Ints, sowings: Ints, key: int) -> None:
    """Play random sowings in place. One that would end the game is left out."""
    for game in range(sowings.size):
        state = _read(games, game)
        stream = mix(key, game)
        for sowing in range(sowings[game]):
            after = play(rules, state, random_pit(state[OWN], mix(stream, sowing)))
            if after[OWN] != 0:
                state = after
        _write(games, game, state)


@kernel
def observe(
    pits: int,
    games: Ints,
    observation: Floats,
    mask: NDArray[np.uint8],
    scratch: NDArray[np.uint8],
    first: int,
    stop: int,
) -> None:
    """Fill the flat outputs. Whole rows go to `scratch` as words, then widen in one vector loop."""
    width = 2 * pits + 2
    for block in range(first, stop, BLOCK):
        count = min(BLOCK, stop - block)
        for index in range(count):
            own, other, own_store, other_store, _ = _read(games, _unsigned(block + index))
            cell = index * width
            store_word(scratch, cell, own)
            scratch[_unsigned(cell + pits)] = own_store
            store_word(scratch, cell + pits + 1, other)
            scratch[_unsigned(cell + width - 1)] = other_store
        for cell in range(count * width):
            observation[_unsigned(block * width + cell)] = scratch[cell]
        for index in range(count):
            store_word(scratch, index * pits, occupied(games[OWN, _unsigned(block + index)]))
        for cell in range(count * pits):
            mask[_unsigned(block * pits + cell)] = scratch[cell]


@kernel
def _advance(
    rules: PackedRules,
    start: State,
    dense: bool,
    games: Ints,
    actions: Ints,
    player: NDArray[np.int8],
    reward: Floats,
    terminated: Bools,
    illegal: Bools,
    first: int,
    stop: int,
) -> None:
    for index in range(first, stop):
        game = _unsigned(index)
        before = _read(games, game)
        pit = actions[game] & 7
        after = play(rules, before, pit)
        margin = after[OWN_STORE] - after[OTHER_STORE]
        margin = margin if after[PLAYER] == before[PLAYER] else -margin
        forfeits = seeds_in(before[OWN], pit) == 0
        over = forfeits | (after[OWN] == 0)
        margin = -2 * rules[0] * (start[OWN] & 255) if forfeits else margin
        swing = margin - before[OWN_STORE] + before[OTHER_STORE]
        outcome = max(-1, min(margin, 1)) if over else 0
        after = start if over else after
        _write(games, game, after)
        player[game] = after[PLAYER]
        reward[game] = np.int32(swing if dense else outcome)
        terminated[game] = over
        illegal[game] = forfeits


@kernel
def step(
    rules: PackedRules,
    start: State,
    dense: bool,
    games: Ints,
    actions: Ints,
    observation: Floats,
    mask: NDArray[np.uint8],
    player: NDArray[np.int8],
    reward: Floats,
    terminated: Bools,
    illegal: Bools,
    scratch: NDArray[np.uint8],
    first: int,
    stop: int,
) -> None:
    """Move in games `first` to `stop` in place, restart those that end, and observe them all."""
    for block in range(first, stop, BLOCK):
        end = min(block + BLOCK, stop)
        _advance(
            rules, start, dense, games, actions, player, reward, terminated, illegal, block, end
        )
        observe(rules[0], games, observation, mask, scratch, block, end)

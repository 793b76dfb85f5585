"""Kernels over many games. `games` is an int64 array of shape (5, n): one `State` per column."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kalah_env.engine.chance import mix, mix32, random_pit
from kalah_env.engine.intrinsics import store_floats, store_word
from kalah_env.engine.jit import inline, kernel
from kalah_env.engine.sowing import PackedRules, State, occupied, pick, play, seeds_in

Ints = NDArray[np.int64]
Floats = NDArray[np.float32]
Bools = NDArray[np.bool_]

OWN, OTHER, OWN_STORE, OTHER_STORE, PLAYER = range(5)

# Games are handled in blocks small enough to stay in the first-level cache between passes.
_BLOCK = 256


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
def count_refused(pits: int, games: Ints, actions: Ints, first: int, stop: int) -> tuple[int, int]:
    """How many actions are no pit number at all, and how many lift an empty pit."""
    outside = empty = 0
    for index in range(first, stop):
        game = _unsigned(index)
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
        actions[game] = random_pit(games[OWN, game], mix32(key, index))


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
    pits: int, games: Ints, observation: Floats, mask: Bools, first: int, stop: int, limit: int
) -> None:
    """Fill the outputs of games `first` to `stop`, touching none from `limit` on.

    A side is written as eight numbers at once. What spills over is overwritten by the next game,
    so the last few games go cell by cell.
    """
    half = pits + 1
    cells, legal = observation.reshape(-1), mask.reshape(-1).view(np.uint8)
    spill_stop = max(first, min(stop, limit - 8)) if pits < 8 else first
    for game in range(first, spill_stop):
        own, other, own_store, other_store, _ = _read(games, _unsigned(game))
        store_floats(cells, 2 * game * half, own | own_store << 8 * pits)
        store_floats(cells, (2 * game + 1) * half, other | other_store << 8 * pits)
        store_word(legal, game * pits, occupied(own))
    for game in range(spill_stop, stop):
        own, other, own_store, other_store, _ = _read(games, game)
        for pit in range(pits):
            observation[game, pit] = seeds_in(own, pit)
            observation[game, half + pit] = seeds_in(other, pit)
            mask[game, pit] = seeds_in(own, pit) > 0
        observation[game, pits], observation[game, half + pits] = own_store, other_store


@kernel
def _advance(
    rules: PackedRules,
    start: int,
    dense: bool,
    rows: tuple[Ints, Ints, Ints, Ints, Ints],
    actions: Ints,
    player: NDArray[np.int8],
    reward: Floats,
    terminated: Bools,
    illegal: Bools,
    first: int,
    stop: int,
) -> None:
    """The rows come as separate arrays, and nothing branches, so that the loop vectorises."""
    for index in range(first, stop):
        game = _unsigned(index)
        before = rows[0][game], rows[1][game], rows[2][game], rows[3][game], rows[4][game]
        pit = actions[game] & 7
        own, other, own_store, other_store, mover = play(rules, before, pit)
        forfeits = seeds_in(before[OWN], pit) == 0
        over = forfeits | (own == 0)
        margin = pick(mover == before[PLAYER], own_store - other_store, other_store - own_store)
        margin = pick(forfeits, -2 * rules[0] * seeds_in(start, 0), margin)
        swing = margin - before[OWN_STORE] + before[OTHER_STORE]
        reward[game] = np.int32(pick(dense, swing, max(-1, min(margin, 1)) * over))
        rows[OWN][game], rows[OTHER][game] = pick(over, start, own), pick(over, start, other)
        rows[OWN_STORE][game] = pick(over, 0, own_store)
        rows[OTHER_STORE][game] = pick(over, 0, other_store)
        rows[PLAYER][game] = player[game] = pick(over, 0, mover)
        terminated[game] = over
        illegal[game] = forfeits


@kernel
def step(
    rules: PackedRules,
    start: int,
    dense: bool,
    games: Ints,
    actions: Ints,
    observation: Floats,
    mask: Bools,
    player: NDArray[np.int8],
    reward: Floats,
    terminated: Bools,
    illegal: Bools,
    first: int,
    stop: int,
) -> None:
    """Move in games `first` to `stop` in place, restart those that end, and observe them all.

    `start` is a row as a game begins.
    """
    rows = games[0], games[1], games[2], games[3], games[4]
    for block in range(first, stop, _BLOCK):
        end = min(block + _BLOCK, stop)
        _advance(
            rules, start, dense, rows, actions, player, reward, terminated, illegal, block, end
        )
        observe(rules[0], games, observation, mask, block, end, stop)


@kernel
def step_one(rules: Ints, state: Ints, cells: Floats, mask: NDArray[np.int8], pit: int) -> int:
    """Move in a lone game, and observe it for the next mover.

    Returns `4 * South's margin + 2 * game over + next player`: one number, to keep the call cheap.
    """
    before = state[0], state[1], state[2], state[3], state[4]
    after = play((rules[0], rules[1], rules[2], rules[3]), before, pit)
    state[0], state[1], state[2], state[3], state[4] = after
    own, other, own_store, other_store, player = after
    pits = mask.size
    for cell in range(pits):
        cells[cell], cells[pits + 1 + cell] = seeds_in(own, cell), seeds_in(other, cell)
        mask[cell] = seeds_in(own, cell) > 0
    cells[pits], cells[2 * pits + 1] = own_store, other_store
    return 4 * (own_store - other_store) * (1 - 2 * player) + 2 * (own == 0) + player

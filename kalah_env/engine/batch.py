"""Kernels over many games. `games` is an int64 array of shape (5, n): one `State` per column.

Kernels with `first` and `stop` handle that range of games, so `games` may be wider than n.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kalah_env.engine.chance import below, mix, mix32, random_pit
from kalah_env.engine.intrinsics import lowest_bit, store_flags, store_floats
from kalah_env.engine.jit import inline, kernel
from kalah_env.engine.sowing import OTHER as OTHER
from kalah_env.engine.sowing import OTHER_STORE as OTHER_STORE
from kalah_env.engine.sowing import OWN as OWN
from kalah_env.engine.sowing import OWN_STORE as OWN_STORE
from kalah_env.engine.sowing import (
    PITS,
    PackedRules,
    State,
    lead,
    pick,
    play,
    play_if_ordinary,
    seeds_in,
)
from kalah_env.engine.sowing import PLAYER as PLAYER

Ints = NDArray[np.int64]
Floats = NDArray[np.float32]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.int8]

# Games are handled in blocks small enough to stay in the processor's cache between passes.
_BLOCK = 512

# An environment's `setup` is an array, which Python hands over faster than a tuple. It holds the
# packed rules, then these.
TOTAL_SEEDS, DENSE, START_ROW = range(4, 7)


def new_games(rows: int, count: int) -> Ints:
    """Zeros of shape (rows, count or a little more), so that no two rows share cache sets."""
    return np.zeros((rows, count + 40 if count >= 256 else count), np.int64)


@inline
def unsigned(index: int) -> Any:
    """An index that Numba need not test for being negative, which lets loops vectorise."""
    return np.uint64(index)


@inline
def read(games: Ints, game: int) -> State:
    """The state of one game."""
    return games[0, game], games[1, game], games[2, game], games[3, game], games[4, game]


@inline
def write(games: Ints, game: int, state: State) -> None:
    """Replace the state of one game."""
    games[0, game], games[1, game], games[2, game], games[3, game], games[4, game] = state


@inline
def unpacked_rules(setup: Ints) -> PackedRules:
    """The rules at the head of a `setup`."""
    return setup[0], setup[1], setup[2], setup[3]


@kernel
def count_refused(pits: int, own: Ints, actions: Ints, first: int, stop: int) -> tuple[int, int]:
    """How many actions are no pit number at all, and how many lift an empty pit of `own` rows."""
    outside = empty = 0
    for index in range(first, stop):
        game = unsigned(index)
        outside += (actions[game] < 0) | (actions[game] >= pits)
        empty += seeds_in(own[game], actions[game] & 7) == 0
    return outside, empty


@kernel
def play_all(rules: PackedRules, games: Ints, actions: Ints, result: Ints) -> None:
    """Write to `result` the states after one legal action each."""
    for game in range(actions.size):
        write(result, game, play(rules, read(games, game), actions[game]))


@kernel
def sample(games: Ints, key: int, actions: Ints, first: int, stop: int) -> None:
    """Fill `actions` with uniformly random legal ones."""
    for index in range(first, stop):
        game = unsigned(index)
        actions[game] = random_pit(games[OWN, game], mix32(key, index))


@inline
def opened(rules: PackedRules, state: State, sowings: int, key: int) -> State:
    """The state after random sowings. One that would end the game is left out."""
    for sowing in range(sowings):
        state = play_if_ordinary(rules, state, random_pit(state[OWN], mix(key, sowing)), True)[0]
    return state


@kernel
def open_randomly(rules: PackedRules, games: Ints, sowings: Ints, key: int) -> None:
    """Play `sowings[game]` random sowings in each game, in place."""
    for game in range(sowings.size):
        write(games, game, opened(rules, read(games, game), sowings[game], mix(key, game)))


@inline
def observe_one(state: State, cells: Floats, mask: NDArray[Any]) -> None:
    """Fill one observation and one mask, from the mover's side."""
    pits = mask.size
    for pit in range(pits):
        cells[pit], cells[pits + 1 + pit] = seeds_in(state[OWN], pit), seeds_in(state[OTHER], pit)
        mask[pit] = seeds_in(state[OWN], pit) > 0
    cells[pits], cells[2 * pits + 1] = state[OWN_STORE], state[OTHER_STORE]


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
        own, other, own_store, other_store, _ = read(games, unsigned(game))
        store_floats(cells, 2 * game * half, own | own_store << 8 * pits)
        store_floats(cells, (2 * game + 1) * half, other | other_store << 8 * pits)
    for game in range(first, spill_stop):
        store_flags(legal, game * pits, games[OWN, unsigned(game)])
    for game in range(spill_stop, stop):
        observe_one(read(games, game), observation[game], mask[game])


@inline
def earned(dense: bool, total_seeds: int, margin: int, over: bool, forfeited: bool) -> int:
    """All that a player has earned so far in a game. A reward is the change in this.

    It is the player's `margin` if `dense`, and otherwise its sign once the game is `over`.
    Forfeiting ends the game, and counts as losing every seed.
    """
    margin = pick(forfeited, -total_seeds, margin)
    return pick(dense, margin, pick(over | forfeited, max(-1, min(margin, 1)), 0))


@inline
def _reward(dense: bool, total: int, before: State, after: State, forfeits: bool) -> int:
    mover = before[PLAYER]
    so_far = earned(dense, total, lead(before, mover), False, False)
    return earned(dense, total, lead(after, mover), after[OWN] == 0, forfeits) - so_far


@kernel
def step(
    setup: Ints,
    games: Ints,
    actions: Ints,
    observation: Floats,
    mask: Bools,
    player: Bytes,
    reward: Floats,
    terminated: Bools,
    illegal: Bools,
    first: int,
    stop: int,
) -> None:
    """Move in games `first` to `stop` in place, restart those that end, and observe them all.

    The arrays after `actions` are the fields of a `Step`.
    """
    rules, dense, start = unpacked_rules(setup), setup[DENSE] != 0, setup[START_ROW]
    for block in range(first, stop, _BLOCK):
        end = min(block + _BLOCK, stop)
        for index in range(block, end):  # Nothing branches, so this loop vectorises.
            game = unsigned(index)
            before = read(games, game)
            after, played = play_if_ordinary(rules, before, actions[game], True)
            write(games, game, after)
            reward[game] = np.int32(_reward(True, 0, before, after, False) if dense else 0)
            player[game], terminated[game], illegal[game] = after[PLAYER], not played, False
        for chunk in range(block, end, 64):  # A test for each game would cost as much as the ends.
            ending = 0
            for place in range(min(64, end - chunk)):
                ending |= terminated[unsigned(chunk + place)] << place
            while ending:
                game = unsigned(chunk + lowest_bit(ending))
                ending &= ending - 1  # Clears the lowest bit (Hacker's Delight, 2-1).
                before, pit = read(games, game), actions[game]
                forfeits = seeds_in(before[OWN], pit) == 0
                after = play(rules, before, pit)
                reward[game] = _reward(dense, setup[TOTAL_SEEDS], before, after, forfeits)
                player[game], illegal[game] = 0, forfeits
                write(games, game, (start, start, 0, 0, 0))
        observe(rules[PITS], games, observation, mask, block, end, stop)


@kernel
def open_restarted(
    setup: Ints,
    games: Ints,
    key: int,
    unpaid: Ints,
    observation: Floats,
    mask: Bools,
    player: Bytes,
    terminated: Bools,
    first: int,
    stop: int,
) -> None:
    """Play a random opening in each game that `step` has just restarted, and observe it again.

    `setup` ends with the fewest and most sowings. `unpaid` gets the new mover's lead.
    """
    rules, fewest, most = unpacked_rules(setup), setup[-2], setup[-1]
    for game in range(first, stop):
        if terminated[game]:
            own_key = mix(key, game)
            length = fewest + below(most + 1 - fewest, mix(own_key, -1))
            state = opened(rules, read(games, game), length, own_key)
            write(games, game, state)
            observe_one(state, observation[game], mask[game])
            player[game], unpaid[game] = state[PLAYER], lead(state, state[PLAYER])


@kernel
def step_one(setup: Ints, game: Ints, cells: Floats, mask: Bytes, pit: int) -> int:
    """Move in a lone game of shape (5, 1), and observe it for the next mover.

    A forfeit changes only the mask. Returns `4 * South's earnings + 2 * game over + next player`:
    one number, to keep the call cheap.
    """
    state = read(game, 0)
    mover, forfeits = state[PLAYER], seeds_in(state[OWN], pit) == 0
    if forfeits:
        for cell in range(mask.size):
            mask[cell] = 0
    else:
        state = play(unpacked_rules(setup), state, pit)
        write(game, 0, state)
        observe_one(state, cells, mask)
    over = forfeits | (state[OWN] == 0)
    earnings = earned(setup[DENSE] != 0, setup[TOTAL_SEEDS], lead(state, mover), over, forfeits)
    return 4 * earnings * (1 - 2 * mover) + 2 * over + state[PLAYER]

"""Compiled self-play, and the updates that follow it.

The tables stand still while a batch of games is played, and each game has its own random numbers.
So threads can share out the games, and the result does not depend on how many there are.
"""

import numpy as np
from numpy.typing import NDArray

from kalah_agents.models.ntuple import LANES, UNIT, Tables, block_indices, lane_index
from kalah_agents.players.alphabeta import INFINITY, best_move_value, move_value
from kalah_env.engine.batch import OTHER, OWN, Bools, Ints
from kalah_env.engine.chance import mix
from kalah_env.engine.jit import inline, kernel
from kalah_env.engine.sowing import PITS, PackedRules, move, seeds_in

MAX_GAME_LENGTH = 256
"""Moves learnt from in one game. A longer game is cut there, and its end is estimated."""
FILTER_SIZE = 1 << 20

# What is noted of each move: the position, the best and the chosen move's value, and its outcome.
_OWN, _OTHER, _TARGET, _CHOSEN, _GAINED, _SIGN = range(6)
FIELDS = 6
ENTRY, STEP_SIZE = range(2)


@inline
def _filter_slot(own: int, other: int) -> int:
    return mix(own, other) >> 32 & FILTER_SIZE - 1


@kernel
def mark(held_out: Bools, own: Ints, other: Ints) -> None:
    """Enter positions, given by their rows, in the hash filter that `learn` skips."""
    for index in range(own.size):
        held_out[_filter_slot(own[index], other[index])] = True


@inline
def _turn_value(rules: PackedRules, tables: Tables, own: int, other: int, pit: int) -> int:
    """A move's value. The tables judge a pending extra turn badly, so that is played too."""
    next_own, next_other, gain, _, again = move(rules, own, other, pit)
    if again:
        return UNIT * gain + best_move_value(rules, tables, next_own, next_other, INFINITY)
    return move_value(rules, tables, own, other, pit)


@kernel
def play_games(
    rules: PackedRules,
    tables: Tables,
    starts: Ints,
    key: int,
    exploration: float,
    noise: int,
    trace: float,
    games: Ints,
    lengths: Ints,
    first: int,
    stop: int,
) -> None:
    """Play games `first` to `stop`, and note each position with its lambda-return.

    `games` has shape (n, `MAX_GAME_LENGTH`, `FIELDS`), and `starts` holds packed positions.
    """
    for game in range(first, stop):
        own, other, notes = starts[OWN, game], starts[OTHER, game], games[game]
        stream, length = mix(key, game), 0
        while own and length < MAX_GAME_LENGTH:
            bits = mix(stream, length)
            explores = (bits >> 32 & 0xFFFF) < exploration * 0x10000
            best = best_bid = -INFINITY
            choice = chosen = 0
            for pit in range(rules[PITS]):
                if seeds_in(own, pit):
                    value = _turn_value(rules, tables, own, other, pit)
                    luck = mix(bits, pit) & 0xFFFF
                    bid = luck if explores else value + (luck * noise >> 16)
                    best = max(best, value)
                    if bid > best_bid:
                        best_bid, choice, chosen = bid, pit, value
            note = notes[length]
            note[_OWN], note[_OTHER], note[_TARGET], note[_CHOSEN] = own, other, best, chosen
            own, other, gain, loss, again = move(rules, own, other, choice)
            note[_GAINED], note[_SIGN] = UNIT * (gain - loss), 1 if again else -1
            length += 1
        lengths[game] = length
        # The best move's value, corrected by how much better the chosen move went than expected.
        for step in range(length - 2, -1, -1):
            note = notes[step]
            surprise = note[_GAINED] + note[_SIGN] * notes[step + 1, _TARGET] - note[_CHOSEN]
            note[_TARGET] += np.rint(trace * surprise)


@kernel
def learn(
    tables: Tables,
    weights: NDArray[np.float32],
    held_out: Bools,
    games: Ints,
    lengths: Ints,
    rate: float,
) -> tuple[int, float]:
    """Move each noted position's value towards its target: (updates, summed squared error).

    `weights` has shape (groups, size, 2): each entry before rounding, and its own step size, which
    falls as the fourth root of its number of updates. `tables` gets the rounded entries.
    """
    shares, entries = tables
    updates, squared_error = 0, 0.0
    for game in range(lengths.size):
        for step in range(lengths[game] - 1, -1, -1):
            own, other = games[game, step, _OWN], games[game, step, _OTHER]
            if held_out[_filter_slot(own, other)]:
                continue
            error = np.float32(games[game, step, _TARGET])
            for block in range(len(entries) // LANES):
                indices = block_indices(shares, own, other, block)
                for lane in range(LANES):
                    error -= weights[
                        np.uint64(block * LANES + lane), lane_index(indices, lane), ENTRY
                    ]
            change = np.float32(error * rate / len(entries))
            for block in range(len(entries) // LANES):
                indices = block_indices(shares, own, other, block)
                for lane in range(LANES):
                    group, index = np.uint64(block * LANES + lane), lane_index(indices, lane)
                    size = weights[group, index, STEP_SIZE]
                    weight = weights[group, index, ENTRY] + change * size
                    weight = max(np.float32(-127), min(weight, np.float32(127)))
                    weights[group, index, ENTRY] = weight
                    weights[group, index, STEP_SIZE] = size - np.float32(0.25) * size**5
                    entries[group, index] = np.rint(weight)
            updates += 1
            squared_error += float(error / UNIT) ** 2
    return updates, squared_error

"""The rules of Kalah.

A row is one integer with a byte per pit, first pit lowest. `own` is the mover's row. A board holds
at most 255 seeds, so adding to all pits at once never carries from one byte into the next.
"""

from typing import Any

import numpy as np

from kalah_env.engine.jit import inline

# (pits, 1 if a lone seed is captured, a row of ones, 2**16 / the length of a lap rounded up)
PackedRules = tuple[int, int, int, int]
# (own row, other row, own store, other store, player)
State = tuple[int, int, int, int, int]

_EVERY_BYTE = 0x0101010101010101


def pack_rules(pits: int, captures_lone_seed: bool) -> PackedRules:
    ones = _EVERY_BYTE >> 8 * (8 - pits)
    return pits, int(captures_lone_seed), ones, (1 << 16) // (2 * pits + 1) + 1


@inline
def pick(condition: bool, if_true: int, if_false: int) -> int:
    """A choice without a branch: branches keep loops over games from being vectorised."""
    return if_false ^ ((if_true ^ if_false) & (0 - condition))


@inline
def _shifted_down(row: int, bits: int) -> int:
    # Unsigned, as AVX2 needs four instructions for a signed shift.
    shifted: Any = np.int64(np.uint64(row) >> np.uint64(bits))
    return shifted  # type: ignore[no-any-return]


@inline
def seeds_in(row: int, pit: int) -> int:
    return _shifted_down(row, 8 * pit) & 255


@inline
def running_totals(row: int) -> int:
    """A row whose every pit holds the seeds of `row` up to and including that pit."""
    totals: Any = np.int64(np.uint64(row) * np.uint64(_EVERY_BYTE))
    return totals  # type: ignore[no-any-return]


@inline
def row_total(row: int) -> int:
    return seeds_in(running_totals(row), 7)


@inline
def occupied(row: int) -> int:
    """A row with 1 in every pit of `row` that holds seeds."""
    low_bits = 0x7F * _EVERY_BYTE
    return ((_add(row & low_bits, low_bits) | row) >> 7) & _EVERY_BYTE


@inline
def _add(row: int, seeds: int) -> int:
    # Unsigned, because an eighth pit reaches the sign bit.
    total: Any = np.int64(np.uint64(row) + np.uint64(seeds))
    return total  # type: ignore[no-any-return]


@inline
def sow(rules: PackedRules, own: int, other: int, pit: int) -> tuple[int, int, int, int, bool]:
    """Sow and capture: (own, other, seeds sown into the store, seeds captured, ended in store)."""
    _, lone_capture, ones, _ = rules
    # The masks change nothing, but let the compiler use narrow multiplications.
    pits, lap_reciprocal, pit = rules[0] & 15, rules[3] & 0xFFFF, pit & 7
    # Cover the mover's track from its first cell to the last seed, then take back the cells up
    # to the lifted pit. On this track the store is cell `pits`, and the other row follows it.
    reach = pit + seeds_in(own, pit)
    laps = (reach * lap_reciprocal) >> 16
    last = reach - laps * (2 * pits + 1)
    landing = min(last, pits - 1)
    facing = pits - 1 - landing
    # A row of ones, shifted down by n pits, leaves out its last n. A shift by 64 is undefined.
    own_share = _shifted_down(ones, 8 * facing) - _shifted_down(ones, 8 * (pits - 1 - pit))
    other_share = _shifted_down(ones, min(8 * (2 * pits - last), 63))
    own = _add(own & ~(255 << 8 * pit), laps * ones + own_share)
    other = _add(other, laps * ones + other_share)
    stored = laps + (last >= pits)

    prize = seeds_in(other, facing)
    captures = (last < pits) & (seeds_in(own, landing) == 1) & (prize + lone_capture > 0)
    lifted = 255 * captures
    own &= ~(lifted << 8 * landing)
    other &= ~(lifted << 8 * facing)
    return own, other, stored, (prize + 1) & lifted, last == pits


@inline
def move(rules: PackedRules, own: int, other: int, pit: int) -> tuple[int, int, int, int, bool]:
    """A whole move: (next mover's row, the other row, mover's gain, opponent's gain, again).

    Both rows are 0 once the game is over.
    """
    own, other, stored, captured, again = sow(rules, own, other, pit)
    over = (own == 0) | (other == 0)
    swept = row_total(own | other) * over
    loss = swept * (own == 0)
    again &= not over
    own, other = own * (not over), other * (not over)
    return (
        pick(again, own, other),
        pick(again, other, own),
        stored + captured + swept - loss,
        loss,
        again,
    )


@inline
def play(rules: PackedRules, state: State, pit: int) -> State:
    """The state after a move, seen by whoever moves next."""
    own, other, gain, loss, again = move(rules, state[0], state[1], pit)
    mover_store, opponent_store = state[2] + gain, state[3] + loss
    own_store = pick(again, mover_store, opponent_store)
    other_store = pick(again, opponent_store, mover_store)
    return own, other, own_store, other_store, state[4] ^ (not again)

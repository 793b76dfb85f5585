"""The rules of Kalah.

A row is one integer with a byte per pit, first pit lowest. `own` is the mover's row. A board holds
at most 255 seeds, so adding to all pits at once never carries from one byte into the next.
Such arithmetic on the bytes of a word is explained in Warren, Hacker's Delight (2nd edition).
"""

from typing import Any

import numpy as np

from kalah_env.engine.jit import inline

Row = int

# Plain tuples with named indices, as Numba takes named tuples from Python more slowly.
State = tuple[Row, Row, int, int, int]
OWN, OTHER, OWN_STORE, OTHER_STORE, PLAYER = range(5)
PackedRules = tuple[int, int, Row, int]
PITS, LONE_CAPTURE, ONES, LAP_RECIPROCAL = range(4)

_EVERY_BYTE = 0x0101010101010101


def pack_rules(pits: int, captures_lone_seed: bool) -> PackedRules:
    """The pits, 1 if a lone seed is captured, a row of ones, and 2**16 / a lap, rounded up."""
    ones = _EVERY_BYTE >> 8 * (8 - pits)
    return pits, int(captures_lone_seed), ones, (1 << 16) // (2 * pits + 1) + 1


@inline
def pick(condition: bool, if_true: int, if_false: int) -> int:
    """A choice without a branch: branches keep loops over games from being vectorised."""
    # Anderson, Bit Twiddling Hacks: "Merge bits from two values according to a mask".
    return if_false ^ ((if_true ^ if_false) & (0 - condition))


@inline
def _shifted_down(row: Row, bits: int) -> Row:
    # Unsigned, as AVX2 needs four instructions for a signed shift.
    shifted: Any = np.int64(np.uint64(row) >> np.uint64(bits))
    return shifted  # type: ignore[no-any-return]


@inline
def seeds_in(row: Row, pit: int) -> int:
    """The seeds in one pit of a row."""
    return _shifted_down(row, 8 * pit) & 255


@inline
def running_totals(row: Row) -> Row:
    """A row whose every pit holds the seeds of `row` up to and including that pit."""
    # The product adds up copies of the row, shifted by 0 to 7 pits (Hacker's Delight, 5-1).
    totals: Any = np.int64(np.uint64(row) * np.uint64(_EVERY_BYTE))
    return totals  # type: ignore[no-any-return]


@inline
def row_total(row: Row) -> int:
    """The seeds in all pits of a row."""
    return seeds_in(running_totals(row), 7)


@inline
def occupied(row: Row) -> Row:
    """A row with 1 in every pit of `row` that holds seeds."""
    # Adding 127 carries into the top bit of a byte unless it is 0 (Hacker's Delight, 6-1).
    low_bits = 0x7F * _EVERY_BYTE
    return ((_add(row & low_bits, low_bits) | row) >> 7) & _EVERY_BYTE


@inline
def _add(row: Row, seeds: Row) -> Row:
    # Unsigned, because an eighth pit reaches the sign bit.
    total: Any = np.int64(np.uint64(row) + np.uint64(seeds))
    return total  # type: ignore[no-any-return]


@inline
def sow(rules: PackedRules, own: Row, other: Row, pit: int) -> tuple[Row, Row, int, int, bool]:
    """Sow and capture: (own, other, seeds sown into the store, seeds captured, ended in store).

    The mover's track is their own row, their store, then the other row. No seed is sown singly:
    the track is covered from its first cell to the last seed, and the cells up to the lifted pit
    are taken back. Here pit 2 holds 7 seeds, so `laps` is 0 and `last` is cell 9:

        cell          0  1  2  3  4  5 |  6 |  7  8  9 10 11 12
        lifted        4  4  0  4  4  4 |  0 |  4  4  4  4  4  4
        covered      +1 +1 +1 +1 +1 +1 | +1 | +1 +1 +1
        taken back   -1 -1 -1          |    |
        after         4  4  0  5  5  5 |  1 |  5  5  5  4  4  4
    """
    lone_capture, ones = rules[LONE_CAPTURE], rules[ONES]
    # The masks change nothing, but let the compiler use narrow multiplications.
    pits, lap_reciprocal, pit = rules[PITS] & 15, rules[LAP_RECIPROCAL] & 0xFFFF, pit & 7
    reach = pit + seeds_in(own, pit)
    laps = (reach * lap_reciprocal) >> 16  # Division by a product (Hacker's Delight, 10).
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
def move(rules: PackedRules, own: Row, other: Row, pit: int) -> tuple[Row, Row, int, int, bool]:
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
    own, other, gain, loss, again = move(rules, state[OWN], state[OTHER], pit)
    mover_store, opponent_store = state[OWN_STORE] + gain, state[OTHER_STORE] + loss
    own_store = pick(again, mover_store, opponent_store)
    other_store = pick(again, opponent_store, mover_store)
    return own, other, own_store, other_store, state[PLAYER] ^ (not again)


@inline
def play_if_ordinary(
    rules: PackedRules, state: State, pit: int, wanted: bool
) -> tuple[State, bool]:
    """`play`, and True, if it is wanted, the pit holds seeds and the game goes on.

    Otherwise the state as it was, and False. Loops over many games take this first, and `play`
    for the few that are left, as the end of a game is a third of a move's instructions.
    """
    own, other, stored, captured, again = sow(rules, state[OWN], state[OTHER], pit)
    played = wanted & (seeds_in(state[OWN], pit & 7) != 0) & (own != 0) & (other != 0)
    own, other = pick(played, own, state[OWN]), pick(played, other, state[OTHER])
    store = state[OWN_STORE] + pick(played, stored + captured, 0)
    passes = played & (not again)
    after = (
        pick(passes, other, own),
        pick(passes, own, other),
        pick(passes, state[OTHER_STORE], store),
        pick(passes, store, state[OTHER_STORE]),
        state[PLAYER] ^ passes,
    )
    return after, played


@inline
def lead(state: State, player: int) -> int:
    """The store of `player` minus the opponent's."""
    difference = state[OWN_STORE] - state[OTHER_STORE]
    return pick(state[PLAYER] == player, difference, -difference)

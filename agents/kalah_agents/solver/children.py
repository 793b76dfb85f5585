"""Listing and ordering the children of a node of the exact search."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from kalah_agents.solver.endgame import Shares, table_index, table_layout
from kalah_agents.solver.transpositions import bucket_of
from kalah_env import Rules
from kalah_env.engine.batch import Ints
from kalah_env.engine.intrinsics import lowest_bit, prefetch
from kalah_env.engine.jit import inline
from kalah_env.engine.sowing import PackedRules, move, occupied, pick, seeds_in
from kalah_env.rules import MAX_PITS

UNIT = 64


class Weights(NamedTuple):
    """What each feature of a row is worth to its owner, in `UNIT`s."""

    seeds: int
    moves: int
    extra_turns: int
    best_capture: int
    spill: int  # Seeds that would be sown into the other row.
    steps: int  # That seeds can take without leaving the row.

    def by_pit(self, pits: int) -> Ints:
        """The terms of all features but the best capture, by pit and the seeds in it."""
        pit, seeds = np.ogrid[:MAX_PITS, :_COUNTS]
        last = pit + seeds
        return np.asarray(
            self.seeds * seeds
            + self.moves * (seeds > 0)
            + self.extra_turns * (last == pits) * (seeds > 0)
            + self.spill * np.maximum(last - pits, 0) * (seeds > 0)
            + self.steps * seeds * (pits - 1 - pit) * (last < pits)
        )


# For the mover's row, then the other.
# Tuned for the fewest nodes in solving Kalah(6,4) positions after random openings.
_ORDER = Weights(15, 69, 24, 0, -1, 0), Weights(-22, 12, 31, 16, 6, 4)

_COUNTS = 256
_NO_CAPTURE = 63


@functools.cache
def _pit_scores(pits: int) -> Ints:
    """The terms of `_ORDER` by (row, pit, seeds in it), flat.

    A term holds its score above 16 bits, and below them the bit where its last seed lands.
    """
    pit, seeds = np.ogrid[:MAX_PITS, :_COUNTS]
    landing = (pit + seeds) % (2 * pits + 1)
    may_capture = (seeds > 0) & (seeds <= 2 * pits + 1) & (landing < pits)
    scores = np.array([weights.by_pit(pits) for weights in _ORDER], np.int64)
    return np.ravel(scores << 16 | np.where(may_capture, 8 * landing, _NO_CAPTURE))


def _reversed_bytes(typing_context: Any, word: Any) -> Any:
    """The eight bytes of `word` in the opposite order."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bswap(args[0])

    return types.int64(types.int64), generate


reversed_bytes: Callable[[int], int] = intrinsic(_reversed_bytes)


@inline
def _row_score(
    rules: PackedRules, scores: Ints, side: int, capture_weight: int, own: int, other: int
) -> int:
    pits, _, ones, _ = rules
    facing = reversed_bytes(other) >> 8 * (MAX_PITS - pits)
    prizes = (facing + ones) & 255 * (ones ^ occupied(own))
    total = best_capture = 0
    for pit in range(MAX_PITS):
        if pit < 6 or pits > 6:  # Empty pits add nothing, and this bound lets the loop unroll.
            term = scores[np.uint64((side * MAX_PITS + pit) * _COUNTS + seeds_in(own, pit))]
            total += term
            best_capture = max(best_capture, (prizes >> (term & 63)) & 255)
    return (total >> 16) + capture_weight * best_capture


class Tables(NamedTuple):
    """What a search reads and writes. Threads share all but `work`."""

    endgame_layout: Ints
    endgame_shares: Shares
    transpositions: Ints
    work: Ints
    scores: Ints
    endgame_seeds: int


# `work` starts with these counters. Another thread stops a search by setting its limit to 0.
NODES, NODE_LIMIT = range(2)
NO_LIMIT = 1 << 62
# Then comes a stack of frames, one a ply. A frame holds each field for all pits in turn, so that
# the moves are made in vector registers, and a child is its frame plus its pit. PLACE is in the
# endgame table or, with more seeds, in the transposition table. NODE is about the parent.
FIRST_CHILD = FRAME = 8 * MAX_PITS
ROW, OTHER_ROW, GAIN, SEEDS_LEFT, AGAIN, PLACE, ORDER, NODE = range(0, FRAME, MAX_PITS)
_FRAMES = 4000

_EXTRA_TURN, _EXTRA_TURN_PER_PIT, _PER_PIT = 371, 90, 12


def new_tables(rules: Rules, endgame_seeds: int, shares: Shares, transpositions: Ints) -> Tables:
    """Put an endgame table and a transposition table together with an empty stack."""
    layout, work = table_layout(rules.pits, endgame_seeds), np.zeros(_FRAMES * FRAME, np.int64)
    return Tables(layout, shares, transpositions, work, _pit_scores(rules.pits), endgame_seeds)


@inline
def at(child: int, field: int) -> Any:
    """An index that Numba need not test for being negative."""
    return np.uint64(child + field)


@inline
def list_children(
    rules: PackedRules, tables: Tables, own: int, other: int, seeds: int, frame: int
) -> tuple[int, int]:
    """Fill a frame, and start to fetch the children's entries.

    Returns a bit for each pit that leads into the endgame table, and one for each other move.
    """
    work, legal, few_seeds = tables.work, 0, 0
    for pit in range(MAX_PITS):
        row, other_row, gain, loss, again = move(rules, own, other, pit)
        child, left = frame + pit, seeds - gain - loss
        work[at(child, ROW)], work[at(child, OTHER_ROW)] = row, other_row
        work[at(child, GAIN)], work[at(child, SEEDS_LEFT)] = gain, left
        work[at(child, AGAIN)], work[at(child, ORDER)] = again, 0
        legal |= (seeds_in(own, pit) > 0) << pit
        few_seeds |= (left <= tables.endgame_seeds) << pit
    pits = legal & few_seeds
    while pits:
        child, pits = next_child(frame, pits)
        row, other_row = work[at(child, ROW)], work[at(child, OTHER_ROW)]
        work[at(child, PLACE)] = place = table_index(tables.endgame_layout, row, other_row)
        prefetch(tables.endgame_shares, place)
    pits = legal & ~few_seeds
    while pits:
        child, pits = next_child(frame, pits)
        row, other_row = work[at(child, ROW)], work[at(child, OTHER_ROW)]
        work[at(child, PLACE)] = place = bucket_of(tables.transpositions, row, other_row)
        prefetch(tables.transpositions, place)
    return legal & few_seeds, legal & ~few_seeds


@inline
def next_child(frame: int, pits: int) -> tuple[int, int]:
    """The child of the lowest bit in `pits`, and the other bits."""
    return frame + lowest_bit(pits), pits & (pits - 1)


@inline
def pit_of(child: int) -> int:
    """The move that leads to a child."""
    return child & (MAX_PITS - 1)


@inline
def endgame_share(tables: Tables, child: int) -> int:
    """The parent's share through a child that is in the endgame table."""
    work = tables.work
    share: Any = np.int64(tables.endgame_shares[np.uint64(work[at(child, PLACE)])])
    rest = pick(work[at(child, AGAIN)], share, work[at(child, SEEDS_LEFT)] - share)
    return int(work[at(child, GAIN)] + rest)


@inline
def priority(rules: PackedRules, tables: Tables, child: int) -> int:
    """How early to try a child. Always positive, so that 0 can mark one as done."""
    work, pit = tables.work, pit_of(child)
    row, other_row = work[at(child, ROW)], work[at(child, OTHER_ROW)]
    score = _row_score(rules, tables.scores, 0, _ORDER[0].best_capture, row, other_row)
    score -= _row_score(rules, tables.scores, 1, _ORDER[1].best_capture, other_row, row)
    with_extra_turn = score + _EXTRA_TURN + _EXTRA_TURN_PER_PIT * pit
    outlook = pick(work[at(child, AGAIN)], with_extra_turn, _PER_PIT * pit - score)
    return int((1 << 20) + UNIT * work[at(child, GAIN)] + outlook)


@inline
def take_best_child(work: Ints, frame: int) -> tuple[int, int]:
    """The waiting child with the highest order, now marked as done, and that order; 0 if none."""
    best = 0
    for pit in range(MAX_PITS):
        best = max(best, work[at(frame + pit, ORDER)] * MAX_PITS + pit)
    child = frame + pit_of(best)
    work[at(child, ORDER)] = 0
    return child, best // MAX_PITS

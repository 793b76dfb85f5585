"""Listing and ordering a node's children: the part that exact and timed search share."""

from typing import Any, NamedTuple

import numpy as np

from kalah_agents.solver.endgame import Shares, table_index, table_layout
from kalah_agents.solver.estimate import UNIT, order_score, pit_scores
from kalah_agents.solver.intrinsics import lowest_bit
from kalah_agents.solver.transpositions import bucket_of
from kalah_env import Rules
from kalah_env.engine.batch import Ints
from kalah_env.engine.intrinsics import prefetch
from kalah_env.engine.jit import inline
from kalah_env.engine.sowing import PackedRules, move, pick, seeds_in
from kalah_env.rules import MAX_PITS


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
    return Tables(layout, shares, transpositions, work, pit_scores(rules.pits), endgame_seeds)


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
    score = order_score(rules, tables.scores, work[at(child, ROW)], work[at(child, OTHER_ROW)])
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

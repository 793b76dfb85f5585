"""Listing and ordering a node's children: the part that exact and timed search share."""

from typing import Any

import numpy as np

from kalah_agents.solver.endgame import Shares, table_index, table_layout
from kalah_agents.solver.estimate import SEED, estimate
from kalah_agents.solver.transpositions import bucket_of
from kalah_env import Rules
from kalah_env.engine.batch import Ints
from kalah_env.engine.intrinsics import prefetch
from kalah_env.engine.jit import inline
from kalah_env.engine.sowing import PackedRules, move, seeds_in

# (endgame layout, endgame shares, transposition memory, work)
Tables = tuple[Ints, Shares, Ints, Ints]
TABLES_TYPE = "Tuple((int64[::1], Array(uint8, 1, 'C', True), int64[::1], int64[::1]))"

# `work` starts with these counters. Another thread stops a search by setting its limit to 0.
NODES, NODE_LIMIT, TABLE_SEEDS = range(3)
# Then comes a stack of children. PLACE is in the endgame table or, with more seeds, in memory.
FIRST_CHILD = CHILD = 8
ROW, OTHER_ROW, GAIN, SEEDS_LEFT, AGAIN, PLACE, PIT, ORDER = range(CHILD)
NO_LIMIT = 1 << 62
_MAX_PLIES = 1000

# Tuned for the fewest nodes in solving Kalah(6,4) positions after random openings.
_ORDER_WEIGHTS = ((15, 69, 24, -4, -1, 0), (-22, 12, 31, 16, 6, 4))
_EXTRA_TURN, _EXTRA_TURN_PER_PIT, _PER_PIT = 371, 90, 12


def new_tables(rules: Rules, table_seeds: int, shares: Shares, memory: Ints) -> Tables:
    work = np.zeros(_MAX_PLIES * 8 * CHILD, np.int64)
    work[TABLE_SEEDS] = table_seeds
    return table_layout(rules.pits, table_seeds), shares, memory, work


@inline
def at(child: int, field: int) -> Any:
    """An index that Numba need not test for being negative."""
    return np.uint64(child + field)


@inline
def must_stop(work: Ints, first: int) -> bool:
    """Count a node, and say whether the budget or the stack is used up."""
    work[NODES] += 1
    stop: bool = work[NODES] > work[NODE_LIMIT] or first + 8 * CHILD > work.size
    return stop


@inline
def list_children(
    rules: PackedRules, tables: Tables, own: int, other: int, seeds: int, first: int
) -> int:
    """Push the children from `first` on, start fetching their entries, and return the stack top."""
    layout, shares, memory, work = tables
    child = first
    for pit in range(rules[0] - 1, -1, -1):
        if seeds_in(own, pit):
            row, other_row, gain, loss, again = move(rules, own, other, pit)
            left = seeds - gain - loss
            if left <= work[TABLE_SEEDS]:
                place = table_index(layout, row, other_row)
                prefetch(shares, place)
            else:
                place = bucket_of(memory, row, other_row)
                prefetch(memory, place)
            work[at(child, ROW)], work[at(child, OTHER_ROW)] = row, other_row
            work[at(child, GAIN)], work[at(child, SEEDS_LEFT)] = gain, left
            work[at(child, AGAIN)], work[at(child, PLACE)] = again, place
            work[at(child, PIT)] = pit
            child += CHILD
    return child


@inline
def promise(rules: PackedRules, work: Ints, child: int) -> int:
    """How early to try a child. Always positive, so that 0 can mark one as done."""
    outlook = estimate(rules, _ORDER_WEIGHTS, work[at(child, ROW)], work[at(child, OTHER_ROW)])
    if work[at(child, AGAIN)]:
        outlook += _EXTRA_TURN + _EXTRA_TURN_PER_PIT * work[at(child, PIT)]
    else:
        outlook = _PER_PIT * work[at(child, PIT)] - outlook
    return int((1 << 20) + SEED * work[at(child, GAIN)] + outlook)


@inline
def take_most_promising(work: Ints, first: int, top: int) -> int:
    """The waiting child with the highest order, now marked as done; 0 if none waits."""
    best, chosen = 0, 0
    for child in range(first, top, CHILD):
        if work[at(child, ORDER)] > best:
            best, chosen = work[at(child, ORDER)], child
    if chosen:
        work[at(chosen, ORDER)] = 0
    return chosen

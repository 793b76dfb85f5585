"""The exact search: can the mover collect at least `target` of the seeds in play?"""

from kalah_agents.solver.children import (
    AGAIN,
    CHILD,
    GAIN,
    NODES,
    ORDER,
    OTHER_ROW,
    PLACE,
    ROW,
    SEEDS_LEFT,
    TABLE_SEEDS,
    TABLES_TYPE,
    Tables,
    at,
    list_children,
    must_stop,
    promise,
    take_most_promising,
)
from kalah_agents.solver.transpositions import recall, remember
from kalah_env.engine.jit import inline, recursive
from kalah_env.engine.sowing import PackedRules

STOPPED = -1
_KNOWN_BOUND_BONUS = 35


@inline
def _known_bounds(tables: Tables, child: int) -> tuple[int, int]:
    """What the tables say of the parent's share through this child.

    A note holds the seeds the child's mover is sure of, then those the opponent is sure of.
    """
    _, shares, memory, work = tables
    gain, left, place = (
        work[at(child, GAIN)],
        work[at(child, SEEDS_LEFT)],
        work[at(child, PLACE)],
    )
    if left <= work[TABLE_SEEDS]:
        mover = int(shares[at(place, 0)])
        opponent = left - mover
    else:
        note = recall(memory, place, work[at(child, ROW)], work[at(child, OTHER_ROW)])
        mover, opponent = note & 255, (note >> 8) & 255
    if work[at(child, AGAIN)]:
        return gain + mover, gain + left - opponent
    return gain + opponent, gain + left - mover


@recursive(f"int64(UniTuple(int64, 4), {TABLES_TYPE}, int64, int64, int64, int64, int64)")
def prove(
    rules: PackedRules, tables: Tables, own: int, other: int, seeds: int, target: int, first: int
) -> int:
    """A lower bound on the mover's share of at least `target`, or an upper bound below it."""
    memory, work = tables[2], tables[3]
    if must_stop(work, first):
        return STOPPED
    top = list_children(rules, tables, own, other, seeds, first)
    # Ordering comes before the look-ups, as it fills the wait for their cache lines.
    for child in range(first, top, CHILD):
        if work[at(child, GAIN)] >= target:
            return int(work[at(child, GAIN)])
        if work[at(child, SEEDS_LEFT)] > work[TABLE_SEEDS]:
            work[at(child, ORDER)] = promise(rules, work, child)

    best = 0
    for child in range(first, top, CHILD):
        lowest, highest = _known_bounds(tables, child)
        if lowest >= target:
            return lowest
        if highest < target:
            best = max(best, highest)
            work[at(child, ORDER)] = 0
        else:
            bounds_known = (lowest > work[at(child, GAIN)]) + (highest < seeds)
            work[at(child, ORDER)] += _KNOWN_BOUND_BONUS * bounds_known

    while best < target:
        child = take_most_promising(work, first, top)
        if child == 0:
            break
        row, other_row = work[at(child, ROW)], work[at(child, OTHER_ROW)]
        gain, left = work[at(child, GAIN)], work[at(child, SEEDS_LEFT)]
        again, place = work[at(child, AGAIN)], work[at(child, PLACE)]
        needed = target - gain if again else seeds - target + 1
        nodes_before = work[NODES]
        share = prove(rules, tables, row, other_row, left, needed, top)
        if share == STOPPED:
            return STOPPED
        note = recall(memory, place, row, other_row)
        note = note & 0xFF00 | share if share >= needed else note & 0xFF | (left - share) << 8
        effort = min(work[NODES] - nodes_before, 255)
        remember(memory, place, row, other_row, note | effort << 24)
        best = max(best, gain + share if again else seeds - share)
    return best

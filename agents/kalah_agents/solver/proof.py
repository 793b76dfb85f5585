"""The exact search: can the mover collect at least `target` of the seeds in play?

A node spends much of its time waiting for its children's entries to come from memory. So a thread
follows two paths through the tree, and works on one while the other waits. All paths, of all
threads, spread out as in ABDADA (Weill, 1996): they enter a node's first child together, and put
off any later child that another path is in. The stacks are explicit, so a proof can be paused.
"""

from typing import Any

import numpy as np

from kalah_agents.models import ntuple
from kalah_agents.solver.children import (
    AGAIN,
    FIRST_CHILD,
    FRAME,
    GAIN,
    NODE,
    NODE_LIMIT,
    NODES,
    ORDER,
    OTHER_ROW,
    PLACE,
    ROW,
    SEEDS_LEFT,
    UNIT,
    Tables,
    at,
    endgame_share,
    list_children,
    next_child,
    priority,
    take_best_child,
)
from kalah_agents.solver.transpositions import probe, store
from kalah_env.engine.batch import Ints
from kalah_env.engine.jit import inline, kernel
from kalah_env.engine.sowing import PackedRules, pick

PAUSED, TOO_DEEP = -1, -2

# After the counters, `work` holds the top frame of the path whose turn it is, and of the other.
_THIS_PATH, _OTHER_PATH = 2, 3
# A frame's own fields. The entered child is the latest that was searched, or 0.
_SEEDS, _TARGET, _BEST, _ENDGAME_PITS, _OPEN_PITS, _ENTERED, _NODES_BEFORE = range(NODE, NODE + 7)
# The paths' frames alternate in `work`.
_PLY = 2 * FRAME

BUSY_SLOTS = 1 << 12
_SPLIT_SEEDS = 2  # Paths spread only this far above the endgame table, where subtrees are larger.
_NOT_PUT_OFF = 1 << 24
_KNOWN_BOUND_BONUS = 35
# Learnt values join the move order this far above the endgame table, where they repay their time.
# Beyond a safe surplus over the target, a better move is no easier to prove.
_LEARNT_SEEDS, _LEARNT_WEIGHT, _SAFE_SURPLUS = 11, 3 * UNIT // 4, 12
_CHECK_EVERY = 127  # Odd, so that it falls on both paths.


@inline
def _expand(
    rules: PackedRules, tables: Tables, frame: int, own: int, other: int, seeds: int, target: int
) -> None:
    work = tables.work
    work[NODES] += 1
    work[at(frame, _SEEDS)], work[at(frame, _TARGET)], work[at(frame, _ENTERED)] = seeds, target, 0
    pits = list_children(rules, tables, own, other, seeds, frame)
    work[at(frame, _ENDGAME_PITS)], work[at(frame, _OPEN_PITS)] = pits


@inline
def _entry(tables: Tables, child: int) -> int:
    """An entry holds the seeds that the child's mover is sure of, then those its opponent is."""
    work = tables.work
    row, other_row = work[at(child, ROW)], work[at(child, OTHER_ROW)]
    return probe(tables.transpositions, work[at(child, PLACE)], row, other_row)


@inline
def _known_share(tables: Tables, child: int, target: int) -> tuple[int, bool, int]:
    """(a bound on the parent's share by this child, whether it decides, how many are known)."""
    work, entry = tables.work, _entry(tables, child)
    mover, opponent, again = entry & 255, (entry >> 8) & 255, work[at(child, AGAIN)]
    lowest = work[at(child, GAIN)] + pick(again, mover, opponent)
    highest = work[at(child, GAIN)] + work[at(child, SEEDS_LEFT)] - pick(again, opponent, mover)
    fails = highest < target
    return pick(fails, highest, lowest), fails | (lowest >= target), (mover > 0) + (opponent > 0)


@inline
def _consult_tables(rules: PackedRules, tables: Tables, learnt: ntuple.Tables, frame: int) -> None:
    """Settle the children that the tables decide, and order the others."""
    work = tables.work
    best, target, pits = 0, work[at(frame, _TARGET)], work[at(frame, _ENDGAME_PITS)]
    while pits:
        child, pits = next_child(frame, pits)
        best = max(best, endgame_share(tables, child))
    pits, undecided = work[at(frame, _OPEN_PITS)] * (best < target), 0
    while pits:
        child, pits = next_child(frame, pits)
        bound, decides, known = _known_share(tables, child, target)
        best = max(best, bound * decides)
        undecided |= (not decides) << (child - frame)
        work[at(child, ORDER)] = (_NOT_PUT_OFF + _KNOWN_BOUND_BONUS * known) * (not decides)
    work[at(frame, _BEST)] = best
    pits = undecided * (best < target) * (undecided & (undecided - 1) != 0)
    while pits:
        child, pits = next_child(frame, pits)
        work[at(child, ORDER)] += priority(rules, tables, child)
        if work[at(frame, _SEEDS)] >= tables.endgame_seeds + _LEARNT_SEEDS and len(learnt[1]):
            work[at(child, ORDER)] += _learnt_priority(work, learnt, frame, child)


@inline
def _learnt_priority(work: Ints, learnt: ntuple.Tables, frame: int, child: int) -> int:
    value = ntuple.table_value(learnt, work[at(child, ROW)], work[at(child, OTHER_ROW)])
    needed = 2 * work[at(frame, _TARGET)] - work[at(frame, _SEEDS)] - work[at(child, GAIN)]
    surplus = pick(work[at(child, AGAIN)], value, -value) - ntuple.UNIT * needed
    return int(min(surplus, ntuple.UNIT * _SAFE_SURPLUS) * _LEARNT_WEIGHT // ntuple.UNIT)


@inline
def _busy_slot(work: Ints, child: int) -> Any:
    return np.uint64((work[at(child, PLACE)] >> 3) & (BUSY_SLOTS - 1))


@inline
def _is_shared(tables: Tables, child: int) -> bool:
    return bool(tables.work[at(child, SEEDS_LEFT)] > tables.endgame_seeds + _SPLIT_SEEDS)


@inline
def _choose_child(tables: Tables, busy: Ints, frame: int) -> int:
    """The child to enter next, or 0 once the node is decided."""
    work = tables.work
    while work[at(frame, _BEST)] < work[at(frame, _TARGET)]:
        child, order = take_best_child(work, frame)
        if order == 0:
            break
        if not _is_shared(tables, child):
            return child
        mark = 3 * work[at(child, ROW)] + work[at(child, OTHER_ROW)]
        if work[at(frame, _ENTERED)]:
            bound, decides, _ = _known_share(tables, child, work[at(frame, _TARGET)])
            if decides:
                work[at(frame, _BEST)] = max(work[at(frame, _BEST)], bound)
                continue
            if order > _NOT_PUT_OFF and busy[_busy_slot(work, child)] == mark:
                work[at(child, ORDER)] = order - _NOT_PUT_OFF
                continue
        busy[_busy_slot(work, child)] = mark
        return child
    return 0


@inline
def _report_to_parent(tables: Tables, busy: Ints, frame: int) -> None:
    work, parent = tables.work, frame - _PLY
    child, share, left = work[at(parent, _ENTERED)], work[at(frame, _BEST)], work[at(frame, _SEEDS)]
    entry, reached = _entry(tables, child), share >= work[at(frame, _TARGET)]
    entry = pick(reached, entry & 0xFF00 | share, entry & 0xFF | (left - share) << 8)
    effort = min(work[NODES] - work[at(parent, _NODES_BEFORE)], 255)
    row, other_row = work[at(child, ROW)], work[at(child, OTHER_ROW)]
    store(tables.transpositions, work[at(child, PLACE)], row, other_row, entry | effort << 24)
    if _is_shared(tables, child):
        busy[_busy_slot(work, child)] = 0
    through = work[at(child, GAIN)] + pick(work[at(child, AGAIN)], share, left - share)
    work[at(parent, _BEST)] = max(work[at(parent, _BEST)], through)


@inline
def _highest_unfinished(tables: Tables, busy: Ints, top: int) -> int:
    """The frame to go on from: `top`, unless another path has decided one of its ancestors."""
    work = tables.work
    for frame in range(FIRST_CHILD + (top - FIRST_CHILD) % _PLY, top, _PLY):
        child = work[at(frame, _ENTERED)]
        bound, decides, _ = _known_share(tables, child, work[at(frame, _TARGET)])
        if decides:
            work[at(frame, _BEST)] = max(work[at(frame, _BEST)], bound)
            for abandoned in range(frame, top, _PLY):
                busy[_busy_slot(work, work[at(abandoned, _ENTERED)])] = 0
            return frame
    return top


@kernel
def start_proof(
    rules: PackedRules, tables: Tables, own: int, other: int, seeds: int, target: int
) -> None:
    """Ask whether the mover of the rows `own` and `other` can get `target` of their `seeds`."""
    work = tables.work
    _expand(rules, tables, FIRST_CHILD, own, other, seeds, target)
    for word in range(FIRST_CHILD, FIRST_CHILD + FRAME):
        work[word + FRAME] = work[word]
    work[_THIS_PATH], work[_OTHER_PATH] = FIRST_CHILD, FIRST_CHILD + FRAME


@kernel
def continue_proof(rules: PackedRules, tables: Tables, learnt: ntuple.Tables, busy: Ints) -> int:
    """A lower bound on the share of at least the target, or an upper bound below it.

    At the node limit it returns `PAUSED`, and can be called again. `busy` has `BUSY_SLOTS` words,
    for the threads on one proof to share. `learnt` only orders the moves, and may have no groups.
    """
    work = tables.work
    frame, waiting = work[_THIS_PATH], work[_OTHER_PATH]
    while work[NODES] < work[NODE_LIMIT]:
        _consult_tables(rules, tables, learnt, frame)
        if work[NODES] % _CHECK_EVERY == 0:
            frame = _highest_unfinished(tables, busy, frame)
        while True:
            child = _choose_child(tables, busy, frame)
            if child:
                break
            if frame < FIRST_CHILD + _PLY:
                return int(work[at(frame, _BEST)])
            _report_to_parent(tables, busy, frame)
            frame -= _PLY
        if frame + _PLY + FRAME > work.size:
            return TOO_DEEP
        work[at(frame, _ENTERED)], work[at(frame, _NODES_BEFORE)] = child, work[NODES]
        target, gain = work[at(frame, _TARGET)], work[at(child, GAIN)]
        needed = pick(work[at(child, AGAIN)], target - gain, work[at(frame, _SEEDS)] - target + 1)
        row, other_row = work[at(child, ROW)], work[at(child, OTHER_ROW)]
        _expand(rules, tables, frame + _PLY, row, other_row, work[at(child, SEEDS_LEFT)], needed)
        frame, waiting = waiting, frame + _PLY
    work[_THIS_PATH], work[_OTHER_PATH] = frame, waiting
    return PAUSED

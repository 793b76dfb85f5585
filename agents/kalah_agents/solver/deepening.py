"""Depth-limited principal variation search. Values are future margins in 64ths of a seed."""

import functools
from collections.abc import Iterator

import numpy as np

from kalah_agents.solver.children import (
    AGAIN,
    FIRST_CHILD,
    FRAME,
    GAIN,
    NODE_LIMIT,
    NODES,
    ORDER,
    OTHER_ROW,
    ROW,
    SEEDS_LEFT,
    UNIT,
    Tables,
    at,
    endgame_share,
    estimated_value,
    list_children,
    new_tables,
    next_child,
    pit_of,
    priority,
    take_best_child,
)
from kalah_agents.solver.prover import Allowance, in_play
from kalah_agents.solver.transpositions import bucket_of, new_transpositions, probe, store
from kalah_agents.solver.watch import stop_if_asked
from kalah_env import Board, Rules
from kalah_env.engine.jit import kernel
from kalah_env.engine.sowing import PackedRules

INFINITE = 30_000
OUT_OF_BUDGET = -1 << 30
_MAX_DEPTH = 60

# An entry holds, from the top: depth, best pit, kind of bound and value.
_AT_LEAST, _AT_MOST = 1 << 16, 1 << 17


@kernel
def look_ahead(
    rules: PackedRules,
    tables: Tables,
    own: int,
    other: int,
    seeds: int,
    depth: int,
    alpha: int,
    beta: int,
    frame: int,
) -> tuple[int, int]:
    """(value, best pit) looking `depth` turns ahead. Extra moves cost no depth."""
    transpositions, work = tables.transpositions, tables.work
    work[NODES] += 1
    if work[NODES] > work[NODE_LIMIT] or frame + FRAME > work.size:
        return OUT_OF_BUDGET, 0
    bucket = bucket_of(transpositions, own, other)
    entry = probe(transpositions, bucket, own, other)
    stored_pit, stored = (entry >> 18) & 7, (entry & 0xFFFF) - INFINITE
    if entry >> 24 >= depth and (
        (entry & _AT_LEAST and (stored >= beta or entry & _AT_MOST))
        or (entry & _AT_MOST and stored <= alpha)
    ):
        return stored, stored_pit

    endgame_pits, pits = list_children(rules, tables, own, other, seeds, frame)
    while pits:
        child, pits = next_child(frame, pits)
        was_best = entry != 0 and pit_of(child) == stored_pit
        work[at(child, ORDER)] = 1 << 30 if was_best else priority(rules, tables, child)
    best, best_pit = -INFINITE, 0
    while endgame_pits:
        child, endgame_pits = next_child(frame, endgame_pits)
        value = UNIT * (2 * endgame_share(tables, child) - seeds)
        if value > best:
            best, best_pit = value, pit_of(child)

    while best < beta:
        child, order = take_best_child(work, frame)
        if order == 0:
            break
        row, other_row = work[at(child, ROW)], work[at(child, OTHER_ROW)]
        left, again = work[at(child, SEEDS_LEFT)], work[at(child, AGAIN)]
        swing = UNIT * work[at(child, GAIN)]
        sign, remaining = (1, depth) if again else (-1, depth - 1)
        if remaining == 0:
            reply = estimated_value(rules, tables.scores, row, other_row)
            value = swing + sign * max(-UNIT * left, min(reply, UNIT * left))
        else:
            low, above = max(alpha, best), frame + FRAME
            high = beta if best == -INFINITE else low + 1  # Later moves only have to be refuted.
            while True:
                ends = sign * (low - swing), sign * (high - swing)
                reply = look_ahead(
                    rules, tables, row, other_row, left, remaining, min(ends), max(ends), above
                )[0]
                if reply == OUT_OF_BUDGET:
                    return OUT_OF_BUDGET, 0
                value = swing + sign * reply
                if high == beta or not low < value < beta:
                    break
                high = beta
        if value > best:
            best, best_pit = value, pit_of(child)

    kind = _AT_LEAST * (best > alpha) + _AT_MOST * (best < beta)
    store(transpositions, bucket, own, other, depth << 24 | best_pit << 18 | kind | best + INFINITE)
    return best, best_pit


@functools.cache
def load_search() -> None:
    """Compile or load `look_ahead` now, so that this is not charged to a timed move."""
    rules, no_shares = Rules(), np.frombuffer(b"", np.uint8)
    tables = new_tables(rules, 0, no_shares, new_transpositions(0))  # Its node limit is 0.
    look_ahead(rules.packed, tables, 0, 0, 0, 0, 0, 0, FIRST_CHILD)


def deepen(board: Board, tables: Tables, allowance: Allowance) -> Iterator[tuple[int, int]]:
    """(the mover's estimated final margin, best action) at each depth, while the allowance lasts.

    A depth that outlasts a slice of nodes starts again, and finds its work in the table.
    """
    position = (board.rules.packed, tables, board.packed[0], board.packed[1], in_play(board))
    depth = 1
    while depth < _MAX_DEPTH and (nodes := allowance()):
        stop_if_asked()
        tables.work[NODE_LIMIT] = tables.work[NODES] + nodes
        value, action = look_ahead(*position, depth, -INFINITE, INFINITE, FIRST_CHILD)
        if value != OUT_OF_BUDGET:
            depth += 1
            yield board.margin(board.player) + value // UNIT, action

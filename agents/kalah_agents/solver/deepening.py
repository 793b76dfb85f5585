"""Depth-limited principal variation search. Values are future margins in 64ths of a seed."""

from kalah_agents.solver.children import (
    AGAIN,
    CHILD,
    GAIN,
    ORDER,
    OTHER_ROW,
    PIT,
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
from kalah_agents.solver.estimate import SEED, estimate
from kalah_agents.solver.transpositions import bucket_of, recall, remember
from kalah_env.engine.jit import inline, recursive
from kalah_env.engine.sowing import PackedRules

INFINITE = 30_000
OUT_OF_BUDGET = -1 << 30

# A least-squares fit to the exact values that follow the moves of the validation set.
_WEIGHTS = ((6, 85, 257, 56, 8, 24), (-13, 76, 121, 28, 22, 25))
_TEMPO = -176
# A note holds, from the top: depth, best pit, kind of bound and value.
_AT_LEAST, _AT_MOST = 1 << 16, 1 << 17


@inline
def _static_value(rules: PackedRules, tables: Tables, child: int) -> int:
    """The child's value for its own mover: exact from the endgame table, or else an estimate."""
    shares, work = tables[1], tables[3]
    left: int = work[at(child, SEEDS_LEFT)]
    if left <= work[TABLE_SEEDS]:
        return SEED * (2 * int(shares[work[at(child, PLACE)]]) - left)
    guess = estimate(rules, _WEIGHTS, work[at(child, ROW)], work[at(child, OTHER_ROW)]) + _TEMPO
    return max(-SEED * left, min(guess, SEED * left))


@recursive(f"UniTuple(int64, 2)(UniTuple(int64, 4), {TABLES_TYPE}{', int64' * 7})")
def look_ahead(
    rules: PackedRules,
    tables: Tables,
    own: int,
    other: int,
    seeds: int,
    depth: int,
    alpha: int,
    beta: int,
    first: int,
) -> tuple[int, int]:
    """(value, best pit) looking `depth` turns ahead. Extra moves cost no depth."""
    memory, work = tables[2], tables[3]
    if must_stop(work, first):
        return OUT_OF_BUDGET, 0
    bucket = bucket_of(memory, own, other)
    note = recall(memory, bucket, own, other)
    noted_pit, noted = (note >> 18) & 7, (note & 0xFFFF) - INFINITE
    if note >> 24 >= depth and (
        (note & _AT_LEAST and (noted >= beta or note & _AT_MOST))
        or (note & _AT_MOST and noted <= alpha)
    ):
        return noted, noted_pit

    top = list_children(rules, tables, own, other, seeds, first)
    for child in range(first, top, CHILD):
        is_noted = note != 0 and work[at(child, PIT)] == noted_pit
        work[at(child, ORDER)] = 1 << 30 if is_noted else promise(rules, work, child)

    best, best_pit = -INFINITE, 0
    while best < beta:
        child = take_most_promising(work, first, top)
        if child == 0:
            break
        left, again = work[at(child, SEEDS_LEFT)], work[at(child, AGAIN)]
        swing = SEED * (2 * work[at(child, GAIN)] + left - seeds)
        sign, remaining = (1, depth) if again else (-1, depth - 1)
        if remaining == 0 or left <= work[TABLE_SEEDS]:
            value = swing + sign * _static_value(rules, tables, child)
        else:
            row, other_row = work[at(child, ROW)], work[at(child, OTHER_ROW)]
            low = max(alpha, best)
            high = beta if best == -INFINITE else low + 1  # Later moves only have to be refuted.
            while True:
                ends = sign * (low - swing), sign * (high - swing)
                reply = look_ahead(
                    rules, tables, row, other_row, left, remaining, min(ends), max(ends), top
                )[0]
                if reply == OUT_OF_BUDGET:
                    return OUT_OF_BUDGET, 0
                value = swing + sign * reply
                if high == beta or not low < value < beta:
                    break
                high = beta
        if value > best:
            best, best_pit = value, work[at(child, PIT)]

    kind = _AT_LEAST * (best > alpha) + _AT_MOST * (best < beta)
    remember(memory, bucket, own, other, depth << 24 | best_pit << 18 | kind | best + INFINITE)
    return best, best_pit

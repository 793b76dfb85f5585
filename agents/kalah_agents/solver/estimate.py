"""Quick linear estimates for the mover, in 64ths of a seed: a value, and one for move order."""

import functools
from typing import NamedTuple

import numpy as np

from kalah_agents.solver.intrinsics import reversed_bytes
from kalah_env.engine.batch import Ints
from kalah_env.engine.jit import inline
from kalah_env.engine.sowing import PackedRules, occupied, seeds_in
from kalah_env.rules import MAX_PITS

UNIT = 64


class _Weights(NamedTuple):
    """What each feature of a row is worth to its owner."""

    seeds: int
    moves: int
    extra_turns: int
    best_capture: int
    spill: int  # Seeds that would be sown into the other row.
    steps: int  # That seeds can take without leaving the row.


# For the mover's row, then the other. A least-squares fit to the exact values that follow the moves
# of the validation set.
_VALUE = _Weights(6, 85, 257, 56, 8, 24), _Weights(-13, 76, 121, 28, 22, 25)
_TEMPO = -176
# Tuned for the fewest nodes in solving Kalah(6,4) positions after random openings.
_ORDER = _Weights(15, 69, 24, 0, -1, 0), _Weights(-22, 12, 31, 16, 6, 4)

_COUNTS = 256
_NO_CAPTURE = 63


@functools.cache
def pit_scores(pits: int) -> Ints:
    """The estimates' terms by (row of weights, pit, seeds in it), flat.

    A term holds its score above 16 bits, and below them the bit where its last seed lands.
    """
    pit, seeds = np.ogrid[:MAX_PITS, :_COUNTS]
    last = pit + seeds
    landing = last % (2 * pits + 1)
    may_capture = (seeds > 0) & (seeds <= 2 * pits + 1) & (landing < pits)
    scores = [
        weights.seeds * seeds
        + weights.moves * (seeds > 0)
        + weights.extra_turns * (last == pits) * (seeds > 0)
        + weights.spill * np.maximum(last - pits, 0) * (seeds > 0)
        + weights.steps * seeds * (pits - 1 - pit) * (last < pits)
        for weights in _VALUE + _ORDER
    ]
    terms = np.array(scores, np.int64) << 16 | np.where(may_capture, 8 * landing, _NO_CAPTURE)
    return np.ravel(terms)


@inline
def _row_score(
    rules: PackedRules, scores: Ints, kind: int, capture_weight: int, own: int, other: int
) -> int:
    pits, _, ones, _ = rules
    facing = reversed_bytes(other) >> 8 * (MAX_PITS - pits)
    prizes = (facing + ones) & 255 * (ones ^ occupied(own))
    total = best_capture = 0
    for pit in range(MAX_PITS):
        if pit < 6 or pits > 6:  # Empty pits add nothing, and this bound lets the loop unroll.
            term = scores[np.uint64((kind * MAX_PITS + pit) * _COUNTS + seeds_in(own, pit))]
            total += term
            best_capture = max(best_capture, (prizes >> (term & 63)) & 255)
    return (total >> 16) + capture_weight * best_capture


@inline
def estimated_value(rules: PackedRules, scores: Ints, own: int, other: int) -> int:
    """The net seeds that the mover has still to gain."""
    mover = _row_score(rules, scores, 0, _VALUE[0].best_capture, own, other)
    return mover + _TEMPO - _row_score(rules, scores, 1, _VALUE[1].best_capture, other, own)


@inline
def order_score(rules: PackedRules, scores: Ints, own: int, other: int) -> int:
    """How cheaply a good result for the mover is likely to be proven."""
    mover = _row_score(rules, scores, 2, _ORDER[0].best_capture, own, other)
    return mover - _row_score(rules, scores, 3, _ORDER[1].best_capture, other, own)

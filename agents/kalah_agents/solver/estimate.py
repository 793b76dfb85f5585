"""A quick linear guess at how good a position is for its mover, in 64ths of a seed."""

from kalah_env.engine.jit import inline
from kalah_env.engine.sowing import PackedRules, occupied, row_total, seeds_in

SEED = 64

# Per side: seeds in the row, moves to choose from, extra turns on offer, the best capture,
# seeds that would spill into the other row, and steps that seeds can take without leaving it.
SideWeights = tuple[int, int, int, int, int, int]
Weights = tuple[SideWeights, SideWeights]


@inline
def _side(rules: PackedRules, weights: SideWeights, own: int, other: int) -> int:
    pits = rules[0]
    lap = 2 * pits + 1
    prize = spill = steps = 0
    for pit in range(pits):
        seeds = seeds_in(own, pit)
        last = pit + seeds
        landing = last - lap if last >= lap else last
        is_empty = (seeds_in(own, landing & 7) == 0) | (seeds == lap)
        captures = (seeds > 0) & (landing < pits) & is_empty
        prize = max(prize, (seeds_in(other, (pits - 1 - landing) & 7) + 1) * captures)
        spill += max(last - pits, 0)
        steps += seeds * (pits - 1 - pit) * (last < pits)
    distances_to_store = 0x0102030405060708 >> 8 * (8 - pits)
    extra_turns = pits - row_total(occupied(own ^ distances_to_store))
    return (
        weights[0] * row_total(own)
        + weights[1] * row_total(occupied(own))
        + weights[2] * extra_turns
        + weights[3] * prize
        + weights[4] * spill
        + weights[5] * steps
    )


@inline
def estimate(rules: PackedRules, weights: Weights, own: int, other: int) -> int:
    return _side(rules, weights[0], own, other) - _side(rules, weights[1], other, own)

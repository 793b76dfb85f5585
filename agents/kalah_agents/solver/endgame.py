"""The share of every position with few seeds left: how it is indexed and computed.

Positions are grouped in blocks by the totals of their two rows. Within a block, a row's rank
comes from its running totals, so moving seeds towards the store always lowers the rank.
"""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray

from kalah_env.engine.batch import OTHER, OTHER_STORE, OWN, OWN_STORE, Ints
from kalah_env.engine.jit import inline, kernel
from kalah_env.engine.sowing import PackedRules, move, row_total, running_totals, seeds_in

Shares = NDArray[np.uint8]

MAX_TABLE_SEEDS = 63
# The layout array holds 64 numbers for each of seven pits' rank terms, then the number of rows
# with each total, then the start of each block.
_SPAN = MAX_TABLE_SEEDS + 1
_ROW_COUNTS = 7 * _SPAN
_BLOCK_STARTS = 8 * _SPAN


def table_size(pits: int, seeds: int) -> int:
    """How many positions have at most `seeds` seeds in pits."""
    return math.comb(seeds + 2 * pits, seeds)


@functools.cache
def table_layout(pits: int, seeds: int) -> Ints:
    """The numbers that `table_index` adds up."""
    layout = np.zeros((8 + _SPAN, _SPAN), np.int64)
    for pit in range(pits - 1):
        layout[pit] = [math.comb(total + pit, pit + 1) for total in range(_SPAN)]
    counts = [math.comb(total + pits - 1, total) for total in range(_SPAN)]
    layout[7] = counts
    start = 0
    for total in range(seeds + 1):
        for own in range(total + 1):
            layout[8 + own, total - own] = start
            start += counts[own] * counts[total - own]
    return layout.ravel()


@inline
def table_index(layout: Ints, own: int, other: int) -> int:
    """A position's place in the table, by the combinatorial number system."""
    own, other = running_totals(own), running_totals(other)
    own_rank = other_rank = 0
    for pit in range(7):
        own_rank += layout[pit * _SPAN + seeds_in(own, pit)]
        other_rank += layout[pit * _SPAN + seeds_in(other, pit)]
    own_total, other_total = seeds_in(own, 7), seeds_in(other, 7)
    block: int = layout[_BLOCK_STARTS + own_total * _SPAN + other_total]
    width: int = layout[_ROW_COUNTS + other_total]
    return block + own_rank * width + other_rank


@kernel
def look_up_margins(
    rules: PackedRules, layout: Ints, shares: Shares, table_seeds: int, games: Ints, margins: Ints
) -> None:
    """Set `margins[game, pit]` to the mover's final margin, for each move into the table."""
    for game in range(len(margins)):
        own, other = games[OWN, game], games[OTHER, game]
        seeds = row_total(own) + row_total(other)
        lead = games[OWN_STORE, game] - games[OTHER_STORE, game]
        for pit in range(rules[0]):
            next_own, next_other, gain, loss, again = move(rules, own, other, pit)
            left = seeds - gain - loss
            if seeds_in(own, pit) and left <= table_seeds:
                rest = np.int64(shares[table_index(layout, next_own, next_other)])
                margins[game, pit] = lead - seeds + 2 * (gain + (rest if again else left - rest))


@kernel
def _settle(
    rules: PackedRules, layout: Ints, shares: Shares, seeds: int, own: int, other: int
) -> None:
    best = 0
    for pit in range(rules[0]):
        if seeds_in(own, pit):
            next_own, next_other, gain, _, again = move(rules, own, other, pit)
            rest = shares[np.uint64(table_index(layout, next_own, next_other))]
            best = max(best, gain + rest if again or next_own == 0 else seeds - rest)
    shares[table_index(layout, own, other)] = best


@kernel
def _fill_blocks(
    rules: PackedRules, layout: Ints, shares: Shares, seeds: int, rows: Ints, partners: Ints
) -> None:
    """Fill the two blocks that pair `rows` with `partners`, which are in order of rank.

    A move either banks seeds, reaching a finished smaller block, or lowers the rank of the
    mover's row and hands the turn over. This order visits such a successor first.
    """
    for row in rows:
        for partner in partners:
            _settle(rules, layout, shares, seeds, row, partner)
        for partner in partners:
            _settle(rules, layout, shares, seeds, partner, row)


def _rows_by_rank(pits: int, total: int) -> Ints:
    cuts = itertools.combinations_with_replacement(range(total + 1), pits - 1)
    totals = np.array([(*each, total) for each in cuts], np.int64)
    counts = np.diff(totals[np.lexsort(totals.T)], axis=1, prepend=0)
    return np.asarray((counts << 8 * np.arange(pits)).sum(axis=1))


def build_table(rules: PackedRules, seeds: int, advance: Callable[[int], object]) -> Shares:
    """Compute the table on all cores, calling `advance` with each number of entries done."""
    pits = rules[0]
    layout = table_layout(pits, seeds)
    shares = np.zeros(table_size(pits, seeds), np.uint8)
    rows = [_rows_by_rank(pits, total) for total in range(seeds)]

    def fill(total: int, fewer: int) -> int:
        _fill_blocks(rules, layout, shares, total, rows[total - fewer], rows[fewer])
        return rows[total - fewer].size * rows[fewer].size * (1 if 2 * fewer == total else 2)

    advance(2 * math.comb(seeds + pits, pits) - 1)  # Games that are over need no work.
    with ThreadPoolExecutor(cpu_count()) as pool:
        for total in range(2, seeds + 1):
            blocks: Any = pool.map(functools.partial(fill, total), range(total // 2, 0, -1))
            with contextlib.closing(blocks):  # So that a stop cancels those not yet begun.
                for done in blocks:
                    advance(done)
    return shares

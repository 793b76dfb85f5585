"""An n-tuple network: a position's value as a sum of table entries (Lucas, 2008).

Each table belongs to a group of cells, and has an entry for every way to fill them. The cells are
the mover's pits, the other pits, and the two rows' totals. A group counts each of its cells only
up to a cap, so a cap of 1 asks whether a pit is empty. Entries are whole numbers: a value is the
same on every machine, alone or in a batch.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from kalah_agents.models.weights import NTUPLE, SHIPPED, Weights
from kalah_env import Positions, Rules
from kalah_env.engine.batch import OTHER, OWN, Floats, Ints
from kalah_env.engine.jit import inline, kernel
from kalah_env.engine.sowing import row_total, seeds_in
from kalah_env.positions import live_positions
from kalah_env.rules import MAX_PITS

UNIT = 16
"""Entries, and the values of the search, count sixteenths of a seed."""
LANES = 16
"""Groups are indexed this many at a time, so their number is a multiple of it."""
MAX_GROUPS = 512
MAX_TABLE_SIZE = 1 << 16

Tables = tuple[NDArray[np.uint16], NDArray[np.int8]]
"""The kernels' form: each cell's share of each index, flat, and the entries (groups, size)."""

_COUNTS = 256
_BLOCK = (2 * MAX_PITS + 2) * _COUNTS * LANES
_TOTALS_TOLD_APART = 48


def _sum_rows_code(typing_context: Any, array: Any, start: Any, rows: Any) -> Any:
    """Add up the runs of `LANES` 16-bit numbers at `start + row`. Numba has no vector type."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        numbers = context.make_array(signature.args[0])(context, builder, args[0])
        vector, words = ir.VectorType(ir.IntType(16), LANES), ir.VectorType(ir.IntType(64), 4)
        total, base = vector(None), builder.gep(numbers.data, [args[1]])
        for row in cgutils.unpack_tuple(builder, args[2]):
            if context.enable_boundscheck:
                cgutils.do_boundscheck(context, builder, builder.add(args[1], row), numbers.nitems)
            address = builder.bitcast(builder.gep(base, [row]), vector.as_pointer())
            total = builder.add(total, builder.load(address, align=2))
        total = builder.bitcast(total, words)
        parts = [builder.extract_element(total, ir.IntType(32)(word)) for word in range(4)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(types.int64, 4)(array, types.int64, rows), generate


_sum_rows: Callable[[Any, int, tuple[int, ...]], tuple[int, ...]] = intrinsic(_sum_rows_code)


@inline
def _pit_rows(row: int, first: int) -> tuple[int, ...]:
    return (
        (seeds_in(row, 0) + first * _COUNTS) * LANES,
        (seeds_in(row, 1) + (first + 1) * _COUNTS) * LANES,
        (seeds_in(row, 2) + (first + 2) * _COUNTS) * LANES,
        (seeds_in(row, 3) + (first + 3) * _COUNTS) * LANES,
        (seeds_in(row, 4) + (first + 4) * _COUNTS) * LANES,
        (seeds_in(row, 5) + (first + 5) * _COUNTS) * LANES,
        (seeds_in(row, 6) + (first + 6) * _COUNTS) * LANES,
        (seeds_in(row, 7) + (first + 7) * _COUNTS) * LANES,
        (row_total(row) + (first + 8) * _COUNTS) * LANES,
    )


@inline
def block_indices(shares: NDArray[np.uint16], own: int, other: int, block: int) -> tuple[int, ...]:
    """The table indices of `LANES` groups, four to a word. `lane_index` reads one."""
    return _sum_rows(shares, block * _BLOCK, _pit_rows(own, 0) + _pit_rows(other, MAX_PITS + 1))


@inline
def lane_index(indices: tuple[int, ...], lane: int) -> int:
    """One of the indices that `block_indices` packed."""
    return indices[lane >> 2] >> 16 * (lane & 3) & 0xFFFF


@kernel
def table_value(tables: Tables, own: int, other: int) -> int:
    """The net seeds that the mover has still to gain, in `UNIT`s; at most those in play."""
    shares, entries = tables
    total = 0
    for block in range(len(entries) // LANES):
        indices = block_indices(shares, own, other, block)
        for lane in range(LANES):
            total += entries[np.uint64(block * LANES + lane), lane_index(indices, lane)]
    at_stake = UNIT * (row_total(own) + row_total(other))
    return max(-at_stake, min(total, at_stake))


@kernel
def _fill_values(tables: Tables, games: Ints, values: Floats) -> None:
    for game in range(values.size):
        values[game] = table_value(tables, games[OWN, game], games[OTHER, game]) / UNIT


class NTupleNetwork:
    """Look-up tables whose sum is the net number of seeds that the mover has still to gain.

    Args:
        rules: The game that the tables are for.
        caps: Shape (groups, 2 * pits + 2), in the order of an observation, with each row's total
            in the place of its store. 0 leaves a cell out of a group.
        entries: int8 of shape (groups, table size), in sixteenths of a seed. The first cell of a
            group is the lowest digit of its index.

    >>> caps, entries = np.ones((16, 4), np.uint8), np.ones((16, 16), np.int8)
    >>> NTupleNetwork(Rules(1, 3), caps, entries).values(Positions.openings(1, Rules(1, 3)))
    array([1.], dtype=float32)
    """

    def __init__(self, rules: Rules, caps: NDArray[np.uint8], entries: NDArray[np.int8]) -> None:
        if not (
            (caps.dtype.name, entries.dtype.name, entries.ndim) == ("uint8", "int8", 2)
            and caps.shape == (len(entries), 2 * rules.pits + 2)
            and len(entries) in range(LANES, MAX_GROUPS + 1, LANES)
            and (caps + 1.0).prod(axis=1).max() <= entries.shape[1] <= MAX_TABLE_SIZE
        ):
            raise ValueError(f"these groups and tables do not fit each other, or not {rules}")
        self.rules, self.caps = rules, caps
        self.entries = np.require(entries, requirements=["C", "W"])
        self.tables: Tables = (_index_shares(rules, caps), self.entries)

    def values(self, positions: Positions) -> Floats:
        """The value of each unfinished position in seeds, shape (n,). Stores are not counted."""
        values = np.empty(len(positions), np.float32)
        _fill_values(self.tables, live_positions(positions, self.rules).packed, values)
        return values

    def weights(self) -> Weights:
        """A copy of the tables, as a weights file holds them."""
        return Weights(NTUPLE, self.rules, {}, {"caps": self.caps, "entries": self.entries.copy()})

    @classmethod
    def from_weights(cls, weights: Weights) -> NTupleNetwork:
        """The network that `weights` came from."""
        if weights.kind != NTUPLE or weights.tensors.keys() != {"caps", "entries"}:
            raise ValueError("these weights are not an n-tuple network's caps and entries")
        return cls(weights.rules, **weights.tensors)

    def __reduce__(self) -> tuple[Any, ...]:
        return NTupleNetwork, (self.rules, self.caps, self.entries)


def pretrained_tables() -> NTupleNetwork:
    """The tables of `pretrained-td`, which are for Kalah(6,4) with empty capture."""
    return NTupleNetwork.from_weights(Weights.load(SHIPPED / "pretrained-td.safetensors"))


def _index_shares(rules: Rules, caps: NDArray[np.uint8]) -> NDArray[np.uint16]:
    """What each count in each cell adds to each index, as (block, cell, count, lane), flat."""
    radices = caps.astype(np.int64) + 1
    strides = radices.cumprod(axis=1) // radices
    shares = np.zeros((len(caps), 2, MAX_PITS + 1, _COUNTS), np.uint16)
    seeds_per_step = -(-rules.total_seeds // _TOTALS_TOLD_APART)
    for cell in range(caps.shape[1]):
        side, pit = divmod(cell, rules.pits + 1)
        slot, step = (MAX_PITS, seeds_per_step) if pit == rules.pits else (pit, 1)
        digits = np.minimum(np.arange(_COUNTS) // step, caps[:, cell, None])
        shares[:, side, slot] = digits * strides[:, cell, None]
    return shares.reshape(-1, LANES, _BLOCK // LANES).transpose(0, 2, 1).ravel()

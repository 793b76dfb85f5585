"""Listing the positions that can follow some starts, each once, and before all its successors.

The stores do not affect play, so only arrangements of the pits go in a hash table. Each of them
then gets a block of slots: one for each mover and each way to share the banked seeds.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kalah_env import Board, Positions, Rules
from kalah_env.engine.batch import OTHER, OTHER_STORE, OWN, OWN_STORE, PLAYER, Bools, Ints, write
from kalah_env.engine.chance import mix
from kalah_env.engine.jit import inline, kernel
from kalah_env.engine.sowing import PackedRules, move, row_total, seeds_in
from kalah_env.positions import positions_of

Indices = NDArray[np.int32]
Counts = NDArray[np.uint8]
Advance = Callable[[int], object]
"""Hears how much more work is done."""

MAX_ARRANGEMENTS = 2_000_000
MAX_SLOTS = 50_000_000
_AT_ONCE = 1 << 15
# Weights of a seed in each pit of both rows. Every move raises the sum, as it fills a store or else
# takes seeds nearer to one.
_PROGRESS = np.tile(np.arange(8, dtype=np.int32), 2) - (1 << 11)


class TooLargeError(ValueError):
    """More positions can follow the starts than a graph holds."""

    reason = "the game is too large to list"

    def __init__(self, rules: Rules) -> None:
        super().__init__(
            f"{rules} is too large for a graph from this start. The limits are "
            f"{MAX_ARRANGEMENTS:,} arrangements of the pits, and {MAX_SLOTS:,} with the stores. "
            "Kalah(4,3), Kalah(3,6) and smaller games fit, and so do positions of Kalah(6,4) with "
            "up to about 15 seeds in the pits"
        )


class Listing(NamedTuple):
    """For m arrangements of the pits, and n positions."""

    rules: Rules
    rows: Ints  # (m, 2): the mover's row and the other.
    table: Indices  # Finds an arrangement by its hash.
    blocks: Ints  # (m + 1,): the first slot of each arrangement.
    least_store: int  # South's store in the first two slots of a block.
    numbers: Indices  # The position in each slot, or -1.
    arrangement: Indices  # (n,)
    south_store: Counts  # (n,)
    player: Counts  # (n,)
    successors: Indices  # (n, pits), with -1 for an empty pit.

    @property
    def unfinished(self) -> int:
        """How many positions are unfinished. They come first."""
        return int(np.searchsorted(self.arrangement, np.int32(len(self.rows) - 1)))

    def positions(self, indices: Ints) -> Positions:
        games = np.empty((5, indices.size), np.int64)
        held = self.rows, self.arrangement, self.south_store, self.player
        _unpack(self.rules.total_seeds, *held, indices, games)
        return positions_of(self.rules, games)

    def find(self, positions: Positions) -> Ints:
        """The index of each of `positions`, or -1 where it is not listed."""
        slots = _slots_of(positions, self.table, self.rows, self.blocks, self.least_store)
        return np.where(slots < 0, -1, self.numbers[slots]).astype(np.int64)


def boards_in(given: object) -> Positions | None:
    """One board or many as `Positions`, or None for anything else."""
    if isinstance(given, Board):
        return Positions([given])
    if isinstance(given, str) or not isinstance(given, Iterable):
        return None
    return given if isinstance(given, Positions) else Positions(given)


def list_positions(starts: Positions, advance: Advance) -> Listing:
    """All that can follow `starts`. `advance` hears how many more arrangements are done."""
    rules = starts.rules
    rows, children = _arrangements(starts, advance)
    table = _table_of(rows, len(rows), len(rows))
    least_south, least_north = (int(store.min()) for store in _stores(starts))
    banked = rules.total_seeds - rows.view(np.uint8).sum(axis=1, dtype=np.int64)
    sizes = 2 * (banked - least_south - least_north + 1)
    blocks = np.append(0, sizes.cumsum())
    if blocks[-1] > MAX_SLOTS:
        raise TooLargeError(rules)

    is_reached = np.zeros(blocks[-1], np.bool_)
    is_reached[_slots_of(starts, table, rows, blocks, least_south)] = True
    _mark(rules.packed, rows, children, blocks, is_reached)
    count, numbers = np.count_nonzero(is_reached), np.full(blocks[-1], -1, np.int32)
    numbers[is_reached] = np.arange(count, dtype=np.int32)
    arrangement, successors = np.empty(count, np.int32), np.full((count, rules.pits), -1, np.int32)
    held = arrangement, np.empty(count, np.uint8), np.empty(count, np.uint8), successors
    _link(rules.packed, rows, children, blocks, least_south, numbers, *held)
    return Listing(rules, rows, table, blocks, least_south, numbers, *held)


def _arrangements(starts: Positions, advance: Advance) -> tuple[Ints, Indices]:
    """The rows of each arrangement, in order of play, and the arrangement after each action."""
    rules, more = starts.rules, _AT_ONCE * starts.rules.pits
    firsts = np.unique(starts.packed[[OWN, OTHER]].T, axis=0)
    room = max(len(firsts), MAX_ARRANGEMENTS) + more  # Memory is only taken as it is written to.
    rows, children = np.empty((room, 2), np.int64), np.empty((room, rules.pits), np.int32)
    rows[: len(firsts)], count, done = firsts, len(firsts), 0
    table = np.empty(0, np.int32)
    while done < count:
        if count > MAX_ARRANGEMENTS:
            raise TooLargeError(rules)
        stop = min(done + _AT_ONCE, count)
        if table.size < 2 * (needed := count + (stop - done) * rules.pits):
            table = _table_of(rows, count, needed)
        count = _expand(rules.packed, table, rows, children, done, stop, count)
        advance(stop - done)
        done = stop

    progress = np.einsum("ij,j", rows[:count].view(np.uint8), _PROGRESS)
    order, places = progress.argsort(kind="stable"), np.empty(count, np.int32)
    places[order] = np.arange(count)
    return rows.take(order, axis=0), places[children.take(order, axis=0)]


def _table_of(rows: Ints, count: int, room: int) -> Indices:
    table = np.full(1 << (2 * room).bit_length(), -1, np.int32)
    _enter(table, rows, count)
    return table


def _stores(positions: Positions) -> tuple[Ints, Ints]:
    """South's and North's."""
    own, other, player = positions.packed[[OWN_STORE, OTHER_STORE, PLAYER]]
    return np.where(player, other, own), np.where(player, own, other)


def _slots_of(positions: Positions, table: Indices, rows: Ints, blocks: Ints, least: int) -> Ints:
    """The slot of each position, or -1 if there is none for it."""
    found = np.empty(len(positions), np.int64)
    _look_up(table, rows, positions.packed, found)
    offsets = 2 * (_stores(positions)[0] - least) + positions.player
    slots = blocks[found] + offsets
    return np.where((found >= 0) & (offsets >= 0) & (slots < blocks[found + 1]), slots, -1)


@inline
def _probe(table: Indices, rows: Ints, own: int, other: int) -> int:
    """Where an arrangement is in the table, or else the empty place where it belongs."""
    place = mix(mix(own, 1), other) & (table.size - 1)
    while table[place] >= 0 and (rows[table[place], 0] != own or rows[table[place], 1] != other):
        place = (place + 1) & (table.size - 1)
    return place


@kernel
def _enter(table: Indices, rows: Ints, count: int) -> None:
    for index in range(count):
        table[_probe(table, rows, rows[index, 0], rows[index, 1])] = index


@kernel
def _look_up(table: Indices, rows: Ints, games: Ints, found: Ints) -> None:
    for game in range(found.size):
        found[game] = table[_probe(table, rows, games[OWN, game], games[OTHER, game])]


@kernel
def _expand(
    rules: PackedRules,
    table: Indices,
    rows: Ints,
    children: Indices,
    first: int,
    stop: int,
    count: int,
) -> int:
    """Add the children of the arrangements from `first` to `stop`, and return the new count."""
    for index in range(first, stop):
        for pit in range(rules[0]):
            children[index, pit] = 0
            if seeds_in(rows[index, 0], pit):
                own, other, _, _, _ = move(rules, rows[index, 0], rows[index, 1], pit)
                place = _probe(table, rows, own, other)
                if table[place] < 0:
                    table[place], rows[count, 0], rows[count, 1] = count, own, other
                    count += 1
                children[index, pit] = table[place]
    return count


@inline
def _shifts(rules: PackedRules, rows: Ints, index: int, pit: int) -> tuple[int, int]:
    """How far a move shifts a position within a block, if South makes it and if North does."""
    _, _, gain, loss, again = move(rules, rows[index, 0], rows[index, 1], pit)
    return 2 * gain + (not again), 2 * loss - (not again)


@kernel
def _mark(rules: PackedRules, rows: Ints, children: Indices, blocks: Ints, reached: Bools) -> None:
    for index in range(len(rows)):
        first, stop = blocks[index], blocks[index + 1]
        for pit in range(rules[0]):
            if seeds_in(rows[index, 0], pit):
                south, north = _shifts(rules, rows, index, pit)
                jump = blocks[children[index, pit]] - first
                for slot in range(first, stop, 2):
                    reached[slot + jump + south] |= reached[slot]
                    reached[slot + 1 + jump + north] |= reached[slot + 1]


@kernel
def _link(
    rules: PackedRules,
    rows: Ints,
    children: Indices,
    blocks: Ints,
    least_store: int,
    numbers: Indices,
    arrangement: Indices,
    south_store: Counts,
    player: Counts,
    successors: Indices,
) -> None:
    stop = 0
    for index in range(len(rows)):
        first = stop
        for offset in range(blocks[index + 1] - blocks[index]):
            if numbers[blocks[index] + offset] >= 0:
                arrangement[stop], player[stop] = index, offset & 1
                south_store[stop] = least_store + (offset >> 1)
                stop += 1
        for pit in range(rules[0]):
            if seeds_in(rows[index, 0], pit):
                shifts, block = _shifts(rules, rows, index, pit), blocks[children[index, pit]]
                for game in range(first, stop):
                    offset = 2 * (south_store[game] - least_store) + player[game]
                    successors[game, pit] = numbers[block + offset + shifts[player[game]]]


@kernel
def _unpack(
    total: int,
    rows: Ints,
    arrangement: Indices,
    south_store: Counts,
    player: Counts,
    indices: Ints,
    games: Ints,
) -> None:
    for game, index in enumerate(indices):
        own, other = rows[arrangement[index], 0], rows[arrangement[index], 1]
        south, mover = south_store[index], player[index]
        north = total - row_total(own) - row_total(other) - south
        if mover:
            write(games, game, (own, other, north, south, mover))
        else:
            write(games, game, (own, other, south, north, mover))

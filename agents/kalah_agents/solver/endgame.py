"""The endgame table: the share of every position with few seeds left.

It is built once per user, and then checked and memory-mapped. Positions are grouped in blocks by
the totals of their two rows. Within a block, a row's rank comes from its running totals, so moving
seeds towards the store always lowers the rank.
"""

import functools
import itertools
import math
import os
import warnings
import weakref
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from filelock import FileLock, Timeout
from joblib import cpu_count
from numpy.typing import NDArray

from kalah_agents.solver.watch import Progress
from kalah_env import Rules
from kalah_env.checks import whole_number
from kalah_env.engine.batch import OTHER, OTHER_STORE, OWN, OWN_STORE, Ints
from kalah_env.engine.jit import inline, kernel
from kalah_env.engine.sowing import PackedRules, move, row_total, running_totals, seeds_in
from kalah_env.files import remove_drafts, replacing

Shares = NDArray[np.uint8]

MAX_TABLE_SEEDS = 63
# The layout array holds 64 numbers for each of seven pits' rank terms, then the number of rows
# with each total, then the start of each block.
_SPAN = MAX_TABLE_SEEDS + 1
_ROW_COUNTS = 7 * _SPAN
_BLOCK_STARTS = 8 * _SPAN
TABLE_VERSION = 1
MAX_TABLE_BYTES = 16 << 30
SOLVER = "the solver"
"""Its name among the oracles that are counted."""
_DEFAULT_TABLE_BYTES = 256 << 20
_CHECKSUM_BYTES = 4

_open_tables: weakref.WeakValueDictionary[Path, Shares] = weakref.WeakValueDictionary()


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
    rules: PackedRules, layout: Ints, shares: Shares, covered: int, games: Ints, margins: Ints
) -> None:
    """Set `margins[game, pit]` to the mover's final margin, for each move into the table."""
    for game in range(len(margins)):
        own, other = games[OWN, game], games[OTHER, game]
        seeds = row_total(own) + row_total(other)
        lead = games[OWN_STORE, game] - games[OTHER_STORE, game]
        for pit in range(rules[0]):
            next_own, next_other, gain, loss, again = move(rules, own, other, pit)
            left = seeds - gain - loss
            if seeds_in(own, pit) and left <= covered:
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
            with closing(blocks):  # So that a stop cancels those not yet begun.
                for done in blocks:
                    advance(done)
    return shares


def cache_folder() -> Path:
    """Where the tables are kept: `KALAH_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("KALAH_CACHE") or platformdirs.user_cache_path("kalah-env"))


def table_seeds(rules: Rules, wanted: int | None, max_bytes: int = MAX_TABLE_BYTES) -> int:
    """How many seeds the table covers. Past half of a game's seeds, searching is cheaper."""
    if wanted is None and (setting := os.environ.get("KALAH_ENDGAME_SEEDS")):
        if not setting.isdecimal():
            raise ValueError(f"KALAH_ENDGAME_SEEDS must be a whole number, not {setting!r}")
        wanted = min(int(setting), table_seeds_within(rules, max_bytes))
    if wanted is None:
        return table_seeds_within(rules, min(max_bytes, _DEFAULT_TABLE_BYTES))
    wanted = whole_number("endgame_seeds", wanted, 0, MAX_TABLE_SEEDS)
    wanted = min(wanted, rules.total_seeds)
    if (size := table_size(rules.pits, wanted)) > min(max_bytes, MAX_TABLE_BYTES):
        raise ValueError(
            f"an endgame table of {wanted} seeds takes {size >> 20:,} MB, but the memory limit "
            f"leaves {min(max_bytes, MAX_TABLE_BYTES) >> 20:,} MB for it"
        )
    return wanted


def table_seeds_within(rules: Rules, max_bytes: int) -> int:
    """The most seeds worth covering with a table of at most `max_bytes`."""
    most = min(rules.total_seeds // 2, MAX_TABLE_SEEDS)
    return max(seeds for seeds in range(most + 1) if table_size(rules.pits, seeds) <= max_bytes)


def load_table(rules: Rules, seeds: int, progress: bool = True) -> Shares:
    """The read-only table of all positions with at most `seeds` seeds in pits."""
    path = cache_folder() / f"endgame-v{TABLE_VERSION}-{rules.pits}-{rules.capture}-{seeds}.bin"
    size = table_size(rules.pits, seeds)
    shares = _open_tables.get(path)
    if shares is None:
        shares = _read(path, size)
    if shares is None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with _locked(path.with_suffix(".lock"), progress):
                shares = _read(path, size)  # Another process may have built it meanwhile.
                if shares is None:
                    shares = _build(rules, seeds, progress)
                    _write(path, shares)
                    shares = _map(path, size)
        except OSError as error:
            warnings.warn(
                f"cannot cache the endgame table ({error}); set KALAH_CACHE", stacklevel=2
            )
            shares = _build(rules, seeds, progress) if shares is None else shares
    _open_tables[path] = shares
    return shares


@contextmanager
def _locked(path: Path, progress: bool) -> Iterator[None]:
    lock, label = FileLock(path), "Waiting for another build of the endgame table"
    with closing(Progress(label, 1, progress, " tables")) as bar:
        while True:
            with suppress(Timeout):
                lock.acquire(timeout=0.2)
                break
            bar.advance(0)
    try:
        yield
    finally:
        lock.release()


def _build(rules: Rules, seeds: int, progress: bool) -> Shares:
    label = f"Building the {seeds}-seed endgame table (once)"
    with closing(Progress(label, table_size(rules.pits, seeds), progress, " positions")) as bar:
        shares = build_table(rules.packed, seeds, bar.advance)
    shares.flags.writeable = False
    return shares


def _checksum(path: Path, shares: Shares) -> bytes:
    """It covers the name too, so a table for other rules cannot pass under this one."""
    return zlib.crc32(shares.data, zlib.crc32(path.name.encode())).to_bytes(_CHECKSUM_BYTES)


def _write(path: Path, shares: Shares) -> None:
    if path.exists():
        warnings.warn(f"{path} was damaged and has been rebuilt", stacklevel=2)
    remove_drafts(path.parent, path.name)
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(shares.data)
        file.write(_checksum(path, shares))


def _map(path: Path, size: int) -> Shares:
    return np.asarray(np.memmap(path, np.uint8, "r", shape=size))


def _read(path: Path, size: int) -> Shares | None:
    """The table, or None if the file is missing or damaged."""
    try:
        with path.open("rb") as file:
            file.seek(size)
            stored = file.read(_CHECKSUM_BYTES + 1)
    except OSError:
        return None
    if len(stored) != _CHECKSUM_BYTES:
        return None
    shares = _map(path, size)
    return shares if stored == _checksum(path, shares) else None

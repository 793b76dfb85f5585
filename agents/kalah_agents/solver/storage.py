"""Endgame tables on disk: built once per user, checked, then memory-mapped."""

import os
import warnings
import weakref
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import platformdirs
from filelock import FileLock, Timeout

from kalah_agents.solver.endgame import MAX_TABLE_SEEDS, Shares, build_table, table_size
from kalah_agents.solver.watch import Progress
from kalah_env import Rules
from kalah_env.checks import whole_number
from kalah_env.files import remove_drafts, replacing

TABLE_VERSION = 1
MAX_TABLE_BYTES = 16 << 30
SOLVER = "the solver"
"""Its name among the oracles that are counted."""
_DEFAULT_TABLE_BYTES = 256 << 20
_CHECKSUM_BYTES = 4

_open_tables: weakref.WeakValueDictionary[Path, Shares] = weakref.WeakValueDictionary()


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

"""The files of result folders: they grow as work finishes, and survive being killed."""

import csv
import io
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from kalah_env.files import check_version, read_json, remove_drafts, write_atomically

_MAX_HEADER_BYTES = 1 << 20

Row = dict[str, Any]
"""A JSON object."""
Keys = Mapping[str, Any] | Iterable[str]
"""The keys that an object must have, or a mapping from them to their types (`int | None`)."""


@contextmanager
def claimed(folder: Path, marker: str) -> Iterator[None]:
    """Sole use of a `folder` that is new, empty, or ours as shown by the file `marker`."""
    if not (folder / marker).exists() and any(f.name[0] != "." for f in folder.glob("*")):
        raise FileExistsError(f"{folder} holds other files and no {marker}; choose a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise FileExistsError(f"another process is writing to {folder}") from None
    try:
        remove_drafts(folder)
        yield
    finally:
        lock.release()


def checked_row(row: object, keys: Keys, where: object) -> Row:
    """`row`, if it is an object with these `keys`; otherwise an error that names `where`."""
    if not isinstance(row, dict):
        raise ValueError(f"{where} is damaged, or was not written by kalah-env")
    for key in keys:
        if key not in row:
            raise ValueError(f"{where} is damaged: it has no {key!r}")
        if isinstance(keys, Mapping) and not isinstance(row[key], keys[key]):
            raise ValueError(f"{where} is damaged: {key!r} cannot be {str(row[key])[:50]!r}")
    return row


def read_header(path: Path, version: int, keys: Keys) -> Row:
    """The JSON object in `path`, which must have these `keys` and be of at most this `version`."""
    header = read_json(path, _MAX_HEADER_BYTES)
    check_version(path, checked_row(header, ["format_version"], path)["format_version"], version)
    return checked_row(header, keys, path)


def as_stored(content: object) -> Any:
    """`content` as it comes back from JSON: tuples are lists, and NumPy's numbers Python's."""
    return json.loads(json.dumps(content, default=lambda number: number.item()))


def write_json(path: Path, content: object) -> None:
    """Replace `path` with `content` as indented JSON."""
    write_atomically(path, json.dumps(content, indent=2) + "\n")


def append_rows(path: Path, rows: Iterable[Row]) -> None:
    """Add `rows` to the journal at `path`, a line each, and wait until they are on disk."""
    with path.open("ab") as file:
        file.write("".join(json.dumps(row) + "\n" for row in rows).encode())
        file.flush()
        os.fsync(file.fileno())


def read_rows(path: Path, keys: Keys = ()) -> Iterator[Row]:
    """The whole lines of the journal at `path`, each of which must have these `keys`."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.endswith(b"\n") and line.strip():
                try:
                    row = json.loads(line)
                except (ValueError, RecursionError):
                    raise ValueError(f"line {number} of {path} is damaged") from None
                yield checked_row(row, keys, f"line {number} of {path}")


def write_csv(path: Path, rows: Sequence[Row]) -> None:
    """Replace `path` with a table of `rows`, with a column for every key that any of them has."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    text = io.StringIO()
    lines: list[list[Any]] = [columns, *([row.get(column) for column in columns] for row in rows)]
    csv.writer(text).writerows(map(_as_cell, line) for line in lines)
    write_atomically(path, text.getvalue())


def _as_cell(cell: object) -> object:
    if isinstance(cell, float) and not math.isfinite(cell):
        return None
    # A leading apostrophe stops a spreadsheet from running a name as a formula.
    is_formula = isinstance(cell, str) and cell.lstrip()[:1] in ("=", "+", "-", "@")
    return f"'{cell}" if is_formula else cell

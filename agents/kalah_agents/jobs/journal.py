"""Result folders that grow as work finishes and survive being killed."""

import csv
import io
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from kalah_env.files import check_version, read_text, remove_drafts, write_atomically

_MAX_HEADER_BYTES = 1 << 20

Row = dict[str, Any]


@contextmanager
def claimed(folder: Path, marker: str) -> Iterator[None]:
    """Sole use of a folder that is new, empty, or ours as shown by the file `marker`."""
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


def read_header(path: Path, version: int, keys: Iterable[str]) -> Row:
    """A versioned JSON object that has these keys."""
    try:
        header: Row = json.loads(read_text(path, _MAX_HEADER_BYTES))
        check_version(path, header["format_version"], version)
        return header | {key: header[key] for key in keys}
    except (KeyError, TypeError, json.JSONDecodeError):
        raise ValueError(f"{path} is damaged, or was not written by kalah-env") from None


def write_json(path: Path, content: object) -> None:
    write_atomically(path, json.dumps(content, indent=2) + "\n")


def append_rows(path: Path, rows: Iterable[Row]) -> None:
    with path.open("ab") as file:
        file.write("".join(json.dumps(row) + "\n" for row in rows).encode())
        file.flush()
        os.fsync(file.fileno())


def read_rows(path: Path, *, repair: bool = False) -> Iterator[Row]:
    """The whole lines of a journal. `repair` cuts off a last line that a kill left unfinished."""
    if not path.exists():
        return
    with path.open("r+b" if repair else "rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                if repair:
                    file.truncate(file.tell() - len(line))
            elif line.strip():
                try:
                    yield json.loads(line)
                except ValueError:
                    raise ValueError(f"line {number} of {path} is damaged") from None


def write_csv(path: Path, rows: Sequence[Row]) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerows(map(_as_text, row) for row in [rows[0], *(row.values() for row in rows)])
    write_atomically(path, text.getvalue())


def _as_text(cell: object) -> object:
    """A leading apostrophe stops a spreadsheet from running a name as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip()[:1] in ("=", "+", "-", "@")
    return f"'{cell}" if is_formula else cell

"""A result folder: it owns its settings, and every result in it says what produced it."""

import copy
import csv
import io
import json
import math
import os
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from kalah_env.files import (
    PathLike,
    check_version,
    read_json,
    remove_drafts,
    replacing,
    write_atomically,
    writing,
)
from kalah_env.version import __version__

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
    header = read_json(path)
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
    heads = (json.dumps(row | {"crc": 0}).encode().removesuffix(b" 0}") for row in rows)
    with writing(path), path.open("ab") as file:
        file.write(b"".join(b"%b %d}\n" % (head, zlib.crc32(head)) for head in heads))
        file.flush()
        os.fsync(file.fileno())


def read_rows(
    path: Path, keys: Keys = (), is_sound: Callable[[Row], bool] = lambda _: True
) -> Iterator[Row]:
    """The whole lines of the journal at `path`. Each must have these `keys` and be sound.

    A line ends in its checksum, unless an earlier release wrote it.
    """
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.endswith(b"\n") and line.strip():
                where, crc = f"line {number} of {path}", zlib.crc32(line.rpartition(b" ")[0])
                try:
                    row = json.loads(line)
                except (ValueError, RecursionError):
                    raise ValueError(f"{where} is damaged") from None
                if checked_row(row, keys, where).pop("crc", crc) != crc or not is_sound(row):
                    raise ValueError(f"{where} is damaged or was edited: it contradicts itself")
                yield row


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


class ResultFolder:
    """A header of settings, and journals that hold a line for each finished piece of work.

    Making one only reads. Nothing is written before `writing`, so bad input leaves no trace.

    Args:
        path: The folder, which need not exist yet.
        header_file: The name of its header, which also marks what kind of folder it is.
        version: The format version that is written, and the newest that is read.
        keys: What a stored header of any version must hold.

    >>> import tempfile
    >>> scratch = tempfile.TemporaryDirectory()
    >>> folder = ResultFolder(scratch.name, "dice.json", version=1)
    >>> folder.settle({"sides": 20, "seed": None}, defaults={"sides": 6, "seed": 0})
    {'sides': 20, 'seed': 0}
    >>> with folder.writing():
    ...     _ = folder.append("throws.jsonl", [{"throw": 17}])
    >>> again = ResultFolder(scratch.name, "dice.json", version=1)
    >>> again.settle({"sides": None}, defaults={"sides": 6})
    {'sides': 20}
    >>> [row["throw"] for row in again.rows("throws.jsonl")]
    [17]
    >>> scratch.cleanup()
    """

    path: Path
    """Where it is."""
    stored: Row
    """The header as it was found; empty for a new folder."""
    header: Row
    """The header that `save` writes. Migrate an old version by changing it."""

    def __init__(self, path: PathLike, header_file: str, version: int, keys: Keys = ()) -> None:
        self.path, self._header_file = Path(path), header_file
        self._version, self._keys = version, keys
        self._stamp = {"format_version": version, "package_version": __version__}
        self.stored = self._read_header()
        self.header = copy.deepcopy(self.stored)

    def settle(
        self, given: Mapping[str, Any], defaults: Mapping[str, Any], free: Collection[str] = ()
    ) -> Row:
        """Put settings in the header, and return them as JSON holds them.

        Args:
            given: What the user asked for. None means that it was left out: then the folder's
                value holds, or in a new folder the default.
            defaults: For settings that neither the user nor the folder has.
            free: The settings that may differ from the folder's, because the caller redoes all
                that they affect. Any other conflict is refused by name.
        """
        chosen = {name: value for name, value in given.items() if value is not None}
        known = {**defaults, **self.header, **chosen}
        settled: Row = as_stored({name: known.get(name) for name in {**given, **defaults}})
        refuse_changes(self.path, self.header, settled, free)
        self.header |= settled
        return settled

    @contextmanager
    def writing(self, prepare: Callable[[], object] = tuple) -> Iterator[None]:
        """Take sole use of the folder, mend journals that a kill cut short, and save the header.

        `prepare` runs just before the header is saved. It is the place to `set_aside` what the
        new settings outdate, so that a kill never leaves old results under a new header.
        """
        with claimed(self.path, self._header_file):
            if self._read_header() != self.stored:
                raise FileExistsError(f"another process has just written to {self.path}; try again")
            for journal in self.path.glob("*.jsonl"):
                _cut_unfinished_line(journal)
            prepare()
            self.save()
            yield

    def save(self) -> None:
        """Write the header."""
        write_json(self.path / self._header_file, self._stamp | self.header | self._stamp)

    def rows(self, journal: str, keys: Keys = ()) -> Iterator[Row]:
        """The lines of `journal`. One that lacks any of `keys` is an error that names it."""
        return read_rows(self.path / journal, keys)

    def append(self, journal: str, rows: Iterable[Row]) -> list[Row]:
        """Add `rows` to `journal` with the format's and package's versions, and return them so."""
        stamped = [row | self._stamp for row in rows]
        append_rows(self.path / journal, stamped)
        return stamped

    def set_aside(self, journal: str, is_outdated: Callable[[Row], bool], keys: Keys = ()) -> None:
        """Move the rows of `journal` for which `is_outdated` holds to `outdated-<journal>`."""
        if outdated := list(filter(is_outdated, self.rows(journal, keys))):
            append_rows(self.path / f"outdated-{journal}", outdated)
            with replacing(self.path / journal) as draft:
                append_rows(draft, (row for row in self.rows(journal) if not is_outdated(row)))

    def _read_header(self) -> Row:
        path = self.path / self._header_file
        return read_header(path, self._version, self._keys) if path.exists() else {}


def refuse_changes(where: object, stored: Row, wanted: Row, free: Collection[str] = ()) -> None:
    """Refuse a `wanted` setting that is not as `stored` in `where`, unless it is `free`."""
    for name, value in wanted.items():
        if name not in free and stored.get(name, value) != value:
            raise ValueError(
                f"{where} was made with {name} {stored[name]}, not {value}; "
                f"leave {name} out, or choose a new folder"
            )


def _cut_unfinished_line(journal: Path) -> None:
    with journal.open("r+b") as file:
        whole = sum(len(line) for line in file if line.endswith(b"\n"))
        file.truncate(whole)

"""A result folder: it owns its settings, and every result in it says what produced it."""

import copy
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kalah_agents.jobs.journal import (
    Keys,
    Row,
    append_rows,
    as_stored,
    claimed,
    read_header,
    read_rows,
    write_json,
)
from kalah_env.files import PathLike, replacing
from kalah_env.version import __version__


class ResultFolder:
    """A header of settings, and journals that hold a line for each finished piece of work.

    Making one only reads. Nothing is written before `writing`, so bad input leaves no trace.

    Args:
        path: The folder, which need not exist yet.
        header_file: The name of its header, which also marks what kind of folder it is.
        version: The format version that is written, and the newest that is read.
        keys: What a stored header of any version must hold.
        written: An older version to write instead.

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

    def __init__(
        self, path: PathLike, header_file: str, version: int, keys: Keys = (), written: int = 0
    ) -> None:
        self.path, self._header_file = Path(path), header_file
        self._version, self._keys = version, keys
        self._stamp = {"format_version": written or version, "package_version": __version__}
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

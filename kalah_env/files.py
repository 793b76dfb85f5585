"""Reading and writing users' files."""

import contextlib
import json
import os
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]

MAX_TEXT_BYTES = 500 << 20
_WAITS = (0.01, 0.1, 0.5, 1, 2)  # Seconds, for a file that is in use.


@contextlib.contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Around code that writes to `path`: name that file in any error of the system's."""
    try:
        yield
    except OSError as error:
        if error.errno is None or not (error.filename is None or ".draft" in str(error.filename)):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft path that takes the place of `path` only once it is whole and on disk."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.draft")
    try:
        with writing(target):
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            for wait in _WAITS:  # Windows refuses while any program has the target open.
                with contextlib.suppress(PermissionError):
                    draft.replace(target)
                    return
                time.sleep(wait)
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: PathLike, content: str | bytes) -> None:
    """Write a whole file or none of it. Text is written as UTF-8."""
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def remove_drafts(folder: Path, name: str = "*") -> None:
    """Delete what killed writers left behind. The caller must hold the folder's lock."""
    for draft in folder.glob(f".{name}.*.draft"):
        draft.unlink()


def read_text(path: PathLike) -> str:
    """The text of a UTF-8 file."""
    with Path(path).open("rb") as file:
        content = file.read(MAX_TEXT_BYTES + 1)
    if len(content) > MAX_TEXT_BYTES:
        raise ValueError(f"{path} is too long; the limit is {MAX_TEXT_BYTES:,} bytes")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def read_json(path: PathLike) -> Any:
    """The content of a JSON file."""
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        has_comma = error.doc[: error.pos + 1].rstrip("]} \r\n").endswith(",")
        cause = "a comma has nothing after it" if has_comma else error.msg
        raise ValueError(f"{path} is damaged in line {error.lineno}: {cause}") from None
    except RecursionError:
        raise ValueError(f"{path} is damaged: its brackets are nested too deeply") from None


def check_version(what: object, found: object, newest: int) -> None:
    """Refuse `what` unless its format version, `found`, is from 1 to `newest`."""
    if type(found) is not int or found < 1:
        raise ValueError(f"{what} is damaged: its format version is {found!r:.20}, not 1, 2, ...")
    if found > newest:
        raise ValueError(
            f"{what} has format version {found}, and this release reads up to {newest}; "
            "upgrade kalah-env"
        )

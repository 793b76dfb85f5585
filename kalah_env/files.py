"""Reading and writing users' files."""

import contextlib
import os
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

PathLike = str | os.PathLike[str]

_WAITS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 1, 2)  # Seconds, for a file that is in use.


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft path that takes the place of `path` only once it is whole and on disk."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.draft")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        _replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _replace(draft: Path, target: Path) -> None:
    """Windows refuses while any program has `target` open, which most do only for a moment."""
    for wait in _WAITS:
        with contextlib.suppress(PermissionError):
            draft.replace(target)
            return
        time.sleep(wait)
    kept = draft.replace(target.with_stem(f"{target.stem}.new-{uuid.uuid4().hex[:8]}"))
    raise PermissionError(
        f"cannot replace {target}: another program has it open, or it is protected. "
        f"It is unchanged, and the new version is in {kept}"
    )


def write_atomically(path: PathLike, content: str | bytes) -> None:
    """Write a whole file or none of it. Text is written as UTF-8."""
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def remove_drafts(folder: Path, name: str = "*") -> None:
    """Delete what killed writers left behind. The caller must hold the folder's lock."""
    for draft in folder.glob(f".{name}.*.draft"):
        draft.unlink()


def check_size(path: PathLike, max_bytes: int) -> None:
    """Refuse a file of more than `max_bytes`."""
    size = Path(path).stat().st_size
    if size > max_bytes:
        raise ValueError(f"{path} has {size:,} bytes; the limit for such a file is {max_bytes:,}")


def read_text(path: PathLike, max_bytes: int) -> str:
    """The text of a UTF-8 file of at most `max_bytes`."""
    check_size(path, max_bytes)
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def check_version(what: object, found: object, newest: int) -> None:
    """Refuse `what` unless its format version, `found`, is from 1 to `newest`."""
    if not (isinstance(found, int) and 1 <= found <= newest):
        raise ValueError(
            f"{what} has format version {found}, and this release reads up to {newest}; "
            "upgrade kalah-env"
        )

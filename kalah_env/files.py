"""Reading and writing users' files."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

PathLike = str | os.PathLike[str]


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
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: PathLike, content: str | bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def remove_drafts(folder: Path, name: str = "*") -> None:
    """Delete what killed writers left behind. The caller must hold the folder's lock."""
    for draft in folder.glob(f".{name}.*.draft"):
        draft.unlink()


def check_size(path: PathLike, max_bytes: int) -> None:
    size = Path(path).stat().st_size
    if size > max_bytes:
        raise ValueError(f"{path} has {size:,} bytes; the limit for such a file is {max_bytes:,}")


def read_text(path: PathLike, max_bytes: int) -> str:
    check_size(path, max_bytes)
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def check_version(what: object, found: object, newest: int) -> None:
    if not (isinstance(found, int) and 1 <= found <= newest):
        raise ValueError(
            f"{what} has format version {found}, and this release reads up to {newest}; "
            "upgrade kalah-env"
        )

"""Checking an output file before the long work that fills it."""

import tempfile
from pathlib import Path

from kalah_cli.options import refuse_existing


def check_output(path: Path) -> None:
    """Refuse `path` unless it is new and could be written. Nothing is left behind."""
    refuse_existing(path)
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    if not nearest.is_dir():
        raise NotADirectoryError(f"cannot write {path}: {nearest} is a file, not a folder")
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror} in {nearest}") from None

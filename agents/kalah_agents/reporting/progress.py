"""What goes to standard error: progress bars, and whatever users' code prints."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

from tqdm.auto import tqdm


def progress_bar(label: str, total: float | None, show: bool = True, **options: Any) -> Any:
    """A tqdm bar up to `total` that appears, if `show`, only once the work turns out to be long."""
    is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    interval = 0.5 if is_watched else 10  # A log file keeps every redrawing.
    return tqdm(
        desc=label,
        total=total,
        disable=not show,
        delay=1,
        leave=False,
        mininterval=interval,
        **options,
    )


@contextlib.contextmanager
def output_to_stderr() -> Iterator[None]:
    """Keep standard output clean for a command's result, of child processes' prints too."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(original, 1)
        os.close(original)

"""Progress bars, on standard error."""

import sys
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

"""Progress bars that appear only once work turns out to be long."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(label: str, total: float | None, show: bool = True, **options: Any) -> Any:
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

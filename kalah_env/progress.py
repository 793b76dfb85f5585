"""Progress bars: on standard error, or in the output of a notebook's cell."""

import sys
import threading
from typing import Any

from tqdm import tqdm


class _Bar(tqdm):  # type: ignore[misc]
    """Without tqdm's lock between processes, which Python 3.14 reports as leaked after a kill."""


_Bar.set_lock(threading.RLock())


def progress_bar(label: str, total: float | None, show: bool = True, **options: Any) -> Any:
    """A tqdm bar up to `total` that appears, if `show`, only once the work turns out to be long."""
    ipython = sys.modules.get("IPython")
    in_notebook = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
    interval = 0.5 if in_notebook or sys.stderr.isatty() else 10  # A log keeps every redrawing.
    options = {"delay": 1, "mininterval": interval} | options
    if in_notebook:  # tqdm's notebook bar is a widget, which a restart turns into an error message.
        options |= {"file": sys.stdout, "position": 0}
    return _Bar(desc=label, total=total, disable=not show, leave=False, **options)

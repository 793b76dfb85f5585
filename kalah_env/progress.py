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
    if in_notebook:
        options |= {"file": _CellLine(), "position": 0}
    return _Bar(desc=label, total=total, disable=not show, leave=False, **options)


class _CellLine:
    """A file that shows the last line written to it in a cell's output.

    tqdm's own notebook bar is a widget, which is an error message once the kernel has restarted.
    """

    encoding = "utf-8"

    def __init__(self) -> None:
        self._output: Any = None

    def write(self, text: str) -> None:
        line = text.strip()
        content = {"text/plain": line} if line else {}
        if self._output is not None:
            self._output.update(content, raw=True)
        elif line:
            self._output = sys.modules["IPython.display"].display(
                content, raw=True, display_id=True
            )

"""Following the solver's long work, and stopping it from another thread."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from kalah_env.progress import progress_bar

Report = Callable[[str, float | None], object]

_watcher: ContextVar[tuple[threading.Event, Report] | None] = ContextVar("watcher", default=None)


class SearchStoppedError(ValueError):
    """A search ran out of time, was told to stop, or its line grew too long to follow."""


@contextmanager
def watched(stop: threading.Event, report: Report) -> Iterator[None]:
    """Watch the searches and table builds that this thread starts within the block.

    Args:
        stop: Once it is set they raise `SearchStoppedError`; `Solver.solve` returns its bounds.
        report: Is given a label and the fraction done, or None, in place of a progress bar.
    """
    token = _watcher.set((stop, report))
    try:
        yield
    finally:
        _watcher.reset(token)


def stop_if_asked() -> None:
    """Raise `SearchStoppedError` if this thread's watcher has asked for that."""
    if (watcher := _watcher.get()) and watcher[0].is_set():
        raise SearchStoppedError("the search was stopped before it had a result")


class Progress:
    """Tells the watcher, or else a progress bar, of work done. Close it after use.

    Args:
        label: What is being done.
        total: How much there is to do, if that is known.
        show: Whether a bar may be drawn.
        unit: What is counted.
    """

    def __init__(self, label: str, total: int | None, show: bool, unit: str) -> None:
        self._label, self._total, self._done = label, total, 0
        self._watcher = _watcher.get()
        show = show and self._watcher is None
        self._bar = progress_bar(label, total, show, unit=unit, unit_scale=True)

    def advance(self, amount: int) -> None:
        """Count `amount` more as done, and stop if the watcher has asked for that."""
        self._done += amount
        self._bar.update(amount)
        if self._watcher:
            self._watcher[1](self._label, self._total and self._done / self._total)
        stop_if_asked()

    def close(self) -> None:
        """Take the bar away."""
        self._bar.close()

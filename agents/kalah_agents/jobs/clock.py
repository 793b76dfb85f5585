"""A stopwatch that stands still while Numba compiles or loads machine code."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import event


class Clock(event.Listener):  # type: ignore[misc]
    """Measures with `now`, such as `time.process_time`. The seconds are then in `used`."""

    def __init__(self, now: Callable[[], float]) -> None:
        self._now, self.used = now, 0.0

    @contextmanager
    def running(
        self, limit: float | None = None, watch: Callable[[float | None], None] = lambda _: None
    ) -> Iterator[None]:
        """Time the block. `watch` hears the time left of `limit`, or None while none runs."""
        self._limit, self._watch, self._compilers, self.used = limit, watch, 0, 0.0
        with event.install_listener("numba:compiler_lock", self):
            self._resume()
            yield
            self.used += self._now() - self._since

    def _resume(self) -> None:
        self._watch(self._limit and max(self._limit - self.used, 1e-3))
        self._since = self._now()

    def on_start(self, _: object) -> None:
        self._compilers += 1
        if self._compilers == 1:
            self.used += self._now() - self._since
            self._watch(None)

    def on_end(self, _: object) -> None:
        self._compilers -= 1
        if not self._compilers:
            self._resume()

"""Hearing Ctrl-C, and SIGTERM, which means the same."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class CtrlC(KeyboardInterrupt):
    """The user's own request to stop, as opposed to a `KeyboardInterrupt` that a bot raises."""


def raise_ctrl_c() -> None:
    """Stop at once."""
    raise CtrlC


@contextmanager
def on_ctrl_c(respond: Callable[[], None]) -> Iterator[None]:
    """Call `respond` at each such signal. Only the main thread hears any."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    before = {number: signal.signal(number, lambda *_: respond()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

"""How processes end: by Ctrl-C, or as a worker that is lost alone and never outlives its parent.

The usual pools break as a whole when one worker dies, and cannot say what it was doing. A
tournament must name the bot at fault and play on.
"""

import contextlib
import faulthandler
import functools
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

import cloudpickle

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# Ctrl-C is the parent's to handle. It is ignored before the slow imports, or it would break them.
_START = (
    "import sys; sys.path[:] = sys.argv[1:]; del sys.argv[1:]; import signal; "
    f"signal.signal(signal.SIGINT, signal.SIG_IGN); from {__name__} import _serve; _serve()"
)

_to_parent: IO[bytes] | None = None  # Set in a worker only.
_nowhere: int
_ctrl_c = threading.Event()


@contextlib.contextmanager
def on_ctrl_c(respond: Callable[[], None]) -> Iterator[None]:
    """Call `respond` at Ctrl-C, and at SIGTERM, which means the same. Only the main thread does."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    before = {number: signal.signal(number, lambda *_: respond()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def stopping_at_ctrl_c() -> Iterator[None]:
    """Interrupt at once. If users' code swallows the exception, `heed_ctrl_c` raises it again."""

    def stop() -> None:
        _ctrl_c.set()
        raise KeyboardInterrupt

    try:
        with on_ctrl_c(stop):
            yield
        heed_ctrl_c()
    finally:
        _ctrl_c.clear()


def heed_ctrl_c() -> None:
    """Stop if the user has asked to. Call this after their code, before trusting what it gave."""
    if _ctrl_c.is_set():
        raise KeyboardInterrupt


class Lost(NamedTuple):
    """Stands for the result of a task whose process ended under it."""

    activity: Any
    """What the task last gave to `announce`, or None."""
    overdue: bool
    """Whether it was ended for outlasting the time that it announced."""
    cause: str
    """How the process ended, in words."""


def announce(activity: object, seconds: float | None = None) -> None:
    """Say what this task is doing, for the `Lost` that results if its process ends now.

    The process is ended unless the next announcement comes within `seconds`, even if it is stuck
    in compiled code. Outside a worker process this does nothing.
    """
    if _to_parent is not None:
        faulthandler.cancel_dump_traceback_later()
        _send(_to_parent, ("doing", (activity, seconds and time.time() + seconds)))
        if seconds:
            faulthandler.dump_traceback_later(seconds, exit=True, file=_nowhere)


class WorkerProcess:
    """One child process, started when first needed and again after it is lost."""

    def __init__(self) -> None:
        self._child: Any = None
        self._closed = False
        self._pipes = contextlib.ExitStack()
        self._lock = threading.Lock()

    def call(self, function: Callable[[Any], Any], task: Any) -> Any:
        """`function(task)` in the child, or `Lost`. A task whose process dies is tried twice."""
        request = cloudpickle.dumps((function, task))
        result = self._attempt(request)
        return self._attempt(request) if isinstance(result, Lost) and not result.overdue else result

    def close(self) -> None:
        """End the child and whatever it started, at once. Safe to call from another thread."""
        with self._lock:
            self._closed = True
            self._end_child()

    def _start_child(self) -> None:
        lifeline, our_end = os.pipe()
        self._pipes.callback(os.close, our_end)
        self._child = subprocess.Popen(
            [sys.executable, "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ONE_THREAD,
            start_new_session=True,
            pass_fds=[lifeline] if sys.platform == "linux" else [],
        )
        self._pipes.enter_context(self._child)
        if sys.platform == "linux":
            import fcntl

            # The kernel kills the child's group when our end closes, even if it is stuck in C.
            fcntl.fcntl(lifeline, fcntl.F_SETOWN, -self._child.pid)
            fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        os.close(lifeline)

    def _end_child(self) -> None:
        child, self._child = self._child, None
        with contextlib.suppress(OSError), self._pipes:
            if child is not None:
                _kill_family(child.pid)

    def _attempt(self, request: bytes) -> Any:
        with self._lock:
            if self._closed:
                return Lost(None, False, "its process was stopped")
            if self._child is None:
                self._start_child()
            child = self._child
        activity = deadline = None
        try:
            _send(child.stdin, request)
            while (reply := pickle.load(child.stdout))[0] == "doing":
                activity, deadline = reply[1]
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            overdue, status = deadline is not None and time.time() >= deadline, child.wait()
            with self._lock:
                self._end_child()
            how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
            return Lost(activity, overdue, f"its process {how}")
        if reply[0] == "raised":
            raise pickle.loads(reply[1])
        return pickle.loads(reply[1])


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _kill_family(pid: int) -> None:
    """A worker leads a process group, which holds what it started even after it has died."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True, check=False)
    else:
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)


def _serve() -> None:
    """The child's life. Tasks get an empty standard input, and print to standard error."""
    global _to_parent, _nowhere
    from_parent, _to_parent = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    _nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(_nowhere, 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    if sys.platform != "win32":  # A task's own forks must not hold the pipe open once it has died.
        os.register_at_fork(
            after_in_child=functools.partial(os.dup2, _nowhere, _to_parent.fileno())
        )
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(from_parent))
        finally:  # The pipe closes however the parent ends.
            _kill_family(os.getpid())

    threading.Thread(target=listen, daemon=True).start()
    while True:
        reply = _perform(requests.get())
        faulthandler.cancel_dump_traceback_later()
        with contextlib.suppress(BrokenPipeError):
            _send(_to_parent, reply)


def _perform(request: bytes) -> tuple[str, bytes]:
    try:
        function, task = pickle.loads(request)
        return "returned", cloudpickle.dumps(function(task))
    except BaseException as error:
        trace = traceback.format_exc()
        error.add_note(f"In the worker:\n{trace}")
        try:
            pickle.loads(pickled := cloudpickle.dumps(error))
        except Exception:  # Not every exception can travel.
            pickled = pickle.dumps(RuntimeError(trace))
        return "raised", pickled

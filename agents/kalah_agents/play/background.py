"""Slow work for the widget, kept off the kernel's thread so that the board stays usable."""

import asyncio
import ctypes
import signal
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from kalah_agents.players.agent import Agent
from kalah_agents.solver.watch import watched

_POLL_SECONDS = 0.1
_PATIENCE_SECONDS = 1.0

_agent_locks: weakref.WeakKeyDictionary[Agent, threading.Lock] = weakref.WeakKeyDictionary()
_solver_lock = threading.Lock()
_listeners: weakref.WeakSet["Tasks"] = weakref.WeakSet()


@dataclass(eq=False)
class Task:
    """One call that uses `agent`, or else the solver.

    `finish(result, error)` hears how it ended, unless it was dropped.
    """

    label: str
    agent: Agent | None
    work: Callable[[], Any]
    finish: Callable[[Any, BaseException | None], None]
    stop: threading.Event = field(default_factory=threading.Event)
    waiting: str = ""  # Said in place of the label while another task has its agent, or the solver.
    build: tuple[str, float] | None = None  # A table under way, and how far it is.
    thread_id: int | None = None  # Set while `work` runs.

    def interrupt(self) -> None:
        """Raise `KeyboardInterrupt` in its agent, if that is still at work."""
        if self.agent is not None and (thread_id := self.thread_id) is not None:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread_id), ctypes.py_object(KeyboardInterrupt)
            )


class Tasks:
    """At most one wanted task of each kind. Every callback runs under `lock`.

    Args:
        lock: Guards the caller's state; hold it to call any method but `wait`.
        on_progress: Called when `progress` may have changed.
        on_interrupt: Called when the kernel is interrupted while it runs no cell.
        in_background: Whether tasks get threads. Without a page to serve, they run at once.
    """

    def __init__(
        self,
        lock: threading.RLock,
        on_progress: Callable[[], None],
        on_interrupt: Callable[[], None],
        in_background: bool,
    ) -> None:
        self.in_background, self.on_interrupt = in_background, on_interrupt
        self._changed, self._on_progress = threading.Condition(lock), on_progress
        self._wanted: dict[str, Task] = {}
        self._running: list[Task] = []
        if in_background:
            _listeners.add(self)
            _hear_idle_interrupts()

    def __contains__(self, kind: str) -> bool:
        return kind in self._wanted

    @property
    def progress(self) -> tuple[str, float | None] | None:
        """What is being done, and which fraction of it is done if that is known."""
        builds = [task.build for task in self._running if task.build and not task.stop.is_set()]
        labels = [task.waiting or task.label for task in self._wanted.values()]
        return builds[0] if builds else (labels[0], None) if labels else None

    def start(self, kind: str, task: Task) -> None:
        """Run `task` in place of any other of its kind."""
        self.drop(kind)
        self._wanted[kind] = task
        self._running.append(task)
        self._on_progress()
        if self.in_background:
            threading.Thread(target=self._run, args=(kind, task), daemon=True).start()
        else:
            self._run(kind, task)

    def drop(self, *kinds: str) -> None:
        """Forget tasks. One that is building a table finishes that, as the next will need it."""
        for kind in kinds:
            if (task := self._wanted.pop(kind, None)) and task.build is None:
                task.stop.set()
        self._changed.notify_all()

    def stop(self) -> None:
        """Ask every task to end. An agent that does not listen gets Ctrl-C, as a cell would."""
        for task in self._running:
            task.stop.set()
            timer = threading.Timer(_PATIENCE_SECONDS, task.interrupt)
            timer.daemon = True
            timer.start()

    def wait(self, kind: str, seconds: float | None = None) -> None:
        """Return once no task of this kind is wanted."""
        with self._changed:
            self._changed.wait_for(lambda: kind not in self._wanted, seconds)

    def _run(self, kind: str, task: Task) -> None:
        result, failure = None, None
        try:
            result = self._work(kind, task)
        except BaseException as error:  # A policy may even call sys.exit().
            failure = error
        with self._changed:
            self._running.remove(task)
            if self._wanted.get(kind) is task:
                del self._wanted[kind]
                task.finish(result, failure)
            self._on_progress()
            self._changed.notify_all()
        if isinstance(failure, KeyboardInterrupt) and not self.in_background:
            raise failure

    def _work(self, kind: str, task: Task) -> Any:
        def report(label: str, fraction: float | None) -> None:
            task.build = None if fraction is None or fraction >= 1 else (label, fraction)
            if fraction is None and self._wanted.get(kind) is not task:
                task.stop.set()
            self._tell_progress()

        # A dropped task may still be inside the agent, which need not be safe for two threads.
        agent = task.agent
        lock = _solver_lock if agent is None else _agent_locks.setdefault(agent, threading.Lock())
        while not lock.acquire(timeout=_POLL_SECONDS):
            if task.stop.is_set():
                raise InterruptedError
            busy = "the solver" if agent is None else agent.name
            task.waiting = f"Waiting for {busy}, which is busy with another board"
            self._tell_progress()
        try:
            task.waiting = ""
            self._tell_progress()
            task.thread_id = threading.get_ident()
            with watched(task.stop, report):
                return task.work()
        finally:
            try:
                task.thread_id = None
            finally:  # An interrupt may land on the line above.
                lock.release()

    def _tell_progress(self) -> None:
        with self._changed:
            self._on_progress()


def _hear_idle_interrupts() -> None:
    """A kernel ignores its interrupt button between cells, which is when a widget thinks."""
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        return

    def tell_widgets() -> None:
        for tasks in list(_listeners):
            tasks.on_interrupt()

    def listen(attempts: int) -> None:
        if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
            signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(tell_widgets))
        elif attempts:  # The kernel has its own handler in place until the cell is done.
            loop.call_later(_POLL_SECONDS, listen, attempts - 1)

    if threading.current_thread() is threading.main_thread():
        loop.call_soon(listen, 100)

"""The one seam between a job and the processes that do it: this one, local cores, or Ray."""

import itertools
import logging
import os
import signal
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, wait
from types import TracebackType
from typing import Any, Self, TypeVar

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor
from threadpoolctl import threadpool_limits

from kalah_agents.reporting.progress import progress_bar
from kalah_env.checks import whole_number

Task = TypeVar("Task")
Result = TypeVar("Result")

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_IDLE_SECONDS = 120  # So that the workers of a killed job do not linger.
_RAY_RETRIES = 10


class Workers:
    """`count` local processes (by default one a core), or the Ray cluster at `ray`.

    A task travels by value and its result comes back by value, so no disk need be shared.
    """

    def __init__(self, count: int | None = None, ray: str | None = None) -> None:
        self.count: int = cpu_count() if count is None else whole_number("workers", count, 1, 1024)
        self._address = ray
        self._pool: Any = None
        self._ray: Any = None
        self._joined_ray = False

    def __enter__(self) -> Self:
        if self._address is not None:
            self._connect(self._address)
        elif self.count > 1:
            self._pool = ProcessPoolExecutor(
                self.count, timeout=_IDLE_SECONDS, initializer=_ignore_ctrl_c, env=_ONE_THREAD
            )
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=error is not None)
        if self._joined_ray:
            self._ray.shutdown()

    def run(
        self,
        function: Callable[[Task], Result],
        tasks: Iterable[Task],
        label: str = "",
        progress: bool = False,
    ) -> Iterator[tuple[int, Result]]:
        """(index, result) of each task, as they finish. Tasks are drawn only as needed."""
        with progress_bar(label, len(tasks) if isinstance(tasks, Sized) else None, progress) as bar:
            run = self._run_here if self._pool is None and self._ray is None else self._run_away
            for finished in run(function, enumerate(tasks)):
                bar.update()
                yield finished

    def _run_here(self, function: Any, tasks: Iterator[tuple[int, Any]]) -> Iterator[Any]:
        with threadpool_limits(1):  # As in the workers, so that sums round alike.
            for index, task in tasks:
                yield index, function(task)

    def _run_away(self, function: Any, tasks: Iterator[tuple[int, Any]]) -> Iterator[Any]:
        remote = self._ray and self._ray.remote(max_retries=_RAY_RETRIES)(_call_on_one_thread)
        running: dict[Any, int] = {}
        while True:
            for index, task in itertools.islice(tasks, 3 * self.count - len(running)):
                handle = (
                    remote.remote(function, task) if remote else self._pool.submit(function, task)
                )
                running[handle] = index
            if not running:
                return
            handle, result = self._next_finished(list(running))
            yield running.pop(handle), result

    def _next_finished(self, handles: list[Any]) -> tuple[Any, Any]:
        if self._ray:
            handle = self._ray.wait(handles)[0][0]
            try:
                return handle, self._ray.get(handle)
            except self._ray.exceptions.RayTaskError as error:
                raise error.cause from None
        handle = wait(handles, return_when=FIRST_COMPLETED).done.pop()
        try:
            return handle, handle.result()
        except BrokenExecutor as error:
            raise ChildProcessError(f"a worker process died: {error}") from error

    def _connect(self, address: str) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        try:
            import ray
        except ImportError:
            raise ValueError("Ray is not installed; install kalah-env's `ray` extra") from None
        if not ray.is_initialized():
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            self._joined_ray = True
        self._ray = ray
        self.count = max(1, int(ray.cluster_resources().get("CPU", 1)))


def _ignore_ctrl_c() -> None:
    """The parent hears it too, and stops its workers."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _call_on_one_thread(function: Callable[[Task], Result], task: Task) -> Result:
    with threadpool_limits(1):
        return function(task)

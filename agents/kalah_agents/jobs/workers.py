"""The one seam between a job and the processes that do it: this one, local cores, or Ray."""

import functools
import itertools
import logging
import os
import queue
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, Self, TypeVar

from joblib import cpu_count
from numba.core import event
from threadpoolctl import threadpool_limits

from kalah_agents.jobs.process import Lost, WorkerProcess
from kalah_env.checks import positive_number, whole_number
from kalah_env.progress import progress_bar

Task = TypeVar("Task")
Result = TypeVar("Result")

_RAY_RETRIES = 10
_RAY_BACKLOG = 64  # Tasks queued beyond a cluster's size. An autoscaler grows to meet them.
_POLL_SECONDS = 0.5  # On some systems a wait with no end is deaf to Ctrl-C.


class Workers:
    """Processes that do tasks, each on one thread, inside a `with` block.

    A task travels by value and its result comes back by value, so no disk need be shared.
    Local workers end with the block, or with this process however it ends.

    Args:
        count: Local processes, by default one a core. With 1, tasks run in this process.
        ray: The address of a Ray cluster to use instead, or "auto".
        gpus: The GPUs that each task reserves on Ray; a fraction shares one.
        isolate: Run tasks in watched child processes even with one worker or on Ray, so that
            `announce` can time them and explain their loss.

    >>> with Workers(1) as workers:
    ...     dict(workers.run(abs, [-3, 4]))
    {0: 3, 1: 4}
    """

    count: int
    """How many tasks run at once. On Ray, the cluster's CPUs on joining it, and at least 1."""

    def __init__(
        self,
        count: int | None = None,
        ray: str | None = None,
        *,
        gpus: float = 0,
        isolate: bool = False,
    ) -> None:
        self.count = cpu_count() if count is None else whole_number("workers", count, 1, 1024)
        self._gpus = gpus and positive_number("gpus", gpus)
        if gpus and ray is None:
            raise ValueError("gpus reserves GPUs on a Ray cluster; here, set the device instead")
        self._address, self._isolate = ray, isolate
        self._away: _Cores | _Cluster | None = None

    @property
    def in_this_process(self) -> bool:
        """Whether tasks run right here, so that they need not be pickled."""
        return self._address is None and self.count == 1 and not self._isolate

    def __enter__(self) -> Self:
        if self._address is not None:
            self._away = _Cluster(self._address, self._gpus, self._isolate)
            self.count = max(1, self._away.cpus())
        elif not self.in_this_process:
            self._away = _Cores(self.count)
        return self

    def __exit__(self, *_: object) -> None:
        if self._away is not None:
            self._away.close()

    def run(
        self,
        function: Callable[[Task], Result],
        tasks: Iterable[Task],
        label: str = "",
        progress: bool = False,
        *,
        if_lost: Callable[[Task, Lost], Result] | None = None,
    ) -> Iterator[tuple[int, Result]]:
        """(index, `function(task)`) for each task, as they finish.

        Args:
            function: What to do. An exception that it raises is raised here.
            tasks: Drawn only as they are needed.
            label: Of the progress bar.
            progress: Whether to show the bar.
            if_lost: Gives the result of a task that keeps killing its process, or outlasts what
                it announced. Without it, that is a `ChildProcessError`.
        """
        with progress_bar(label, len(tasks) if isinstance(tasks, Sized) else None, progress) as bar:
            for index, task, result in self._results(function, enumerate(tasks)):
                if isinstance(result, Lost):
                    if if_lost is None:
                        raise ChildProcessError(f"a worker process died: {result.cause}")
                    result = if_lost(task, result)
                bar.update()
                yield index, result

    def _results(self, function: Any, tasks: Iterator[tuple[int, Any]]) -> Iterator[Any]:
        if (away := self._away) is None:
            with threadpool_limits(1):  # As in the workers, so that sums round alike.
                yield from ((index, task, function(task)) for index, task in tasks)
            return
        running: dict[Any, tuple[int, Any]] = {}
        while True:
            for index, task in itertools.islice(tasks, max(0, away.room() - len(running))):
                running[away.submit(function, task)] = index, task
            if not running:
                return
            for handle in away.finished(list(running)):
                yield *running.pop(handle), away.result(handle)


class Clock(event.Listener):  # type: ignore[misc]
    """A stopwatch for tasks, which stands still while Numba compiles or loads machine code.

    It measures with `now`, such as `time.process_time`. The seconds are then in `used`.
    """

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


class _Cores:
    """Local processes, each minded by a thread."""

    def __init__(self, count: int) -> None:
        self._processes = [WorkerProcess() for _ in range(count)]
        self._idle: queue.LifoQueue[WorkerProcess] = queue.LifoQueue()
        for process in self._processes:
            self._idle.put(process)
        self._threads = ThreadPoolExecutor(count)

    def room(self) -> int:
        return len(self._processes) + 1

    def submit(self, function: Any, task: Any) -> Any:
        return self._threads.submit(self._call, function, task)

    def finished(self, handles: list[Any]) -> Iterable[Any]:
        return wait(handles, _POLL_SECONDS, FIRST_COMPLETED).done

    def result(self, handle: Any) -> Any:
        return handle.result()

    def close(self) -> None:
        for process in self._processes:
            process.close()
        self._threads.shutdown(cancel_futures=True)

    def _call(self, function: Any, task: Any) -> Any:
        process = self._idle.get()
        try:
            return process.call(function, task)
        finally:
            self._idle.put(process)


class _Cluster:
    """Ray, joined unless the program has joined it already."""

    def __init__(self, address: str, gpus: float, isolate: bool) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        try:
            import ray
        except ImportError:
            raise ValueError("Ray is not installed; install kalah-env's `ray` extra") from None
        self._ray: Any = ray
        self._joined = not ray.is_initialized()
        if self._joined:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        options = {"max_retries": _RAY_RETRIES, "num_gpus": gpus}
        call = _call_in_child if isolate else _call_on_one_thread
        self._remote = self._ray.remote(**options)(call)
        self._unfinished: set[Any] = set()

    def cpus(self) -> int:
        return int(self._ray.cluster_resources().get("CPU", 0))

    def room(self) -> int:
        return 2 * self.cpus() + _RAY_BACKLOG

    def submit(self, function: Any, task: Any) -> Any:
        self._unfinished.add(handle := self._remote.remote(function, task))
        return handle

    def finished(self, handles: list[Any]) -> Any:
        self._ray.wait(handles, timeout=_POLL_SECONDS)
        return self._ray.wait(handles, num_returns=len(handles), timeout=0)[0]

    def result(self, handle: Any) -> Any:
        self._unfinished.remove(handle)
        try:
            return self._ray.get(handle)
        except self._ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except (self._ray.exceptions.WorkerCrashedError, self._ray.exceptions.OutOfMemoryError):
            return Lost(None, False, "its process died or ran out of memory each time")

    def close(self) -> None:
        for handle in self._unfinished:
            self._ray.cancel(handle, force=True)
        if self._joined:
            self._ray.shutdown()


def _call_on_one_thread(function: Callable[[Task], Result], task: Task) -> Result:
    with threadpool_limits(1):
        return function(task)


def _call_in_child(function: Callable[[Any], Any], task: Any) -> Any:
    return _own_child().call(function, task)


@functools.cache
def _own_child() -> WorkerProcess:
    return WorkerProcess()

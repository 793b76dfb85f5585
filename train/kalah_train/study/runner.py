"""Training and grading a study's runs on workers. A run that fails stops no other."""

from __future__ import annotations

import dataclasses
import pickle
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from kalah_agents.jobs.folder import Row
from kalah_agents.jobs.workers import Workers
from kalah_agents.loading.imports import dumps_by_value
from kalah_agents.players.agent import BOT_FAULTS
from kalah_env.files import write_atomically
from kalah_env.progress import progress_bar
from kalah_train.runs.config import RunConfig
from kalah_train.runs.meter import Meter

if TYPE_CHECKING:
    from kalah_train.runs.loop import Run
    from kalah_train.runs.trainer import Trainer

RUNS_FILE = "runs.jsonl"


class Outcome(NamedTuple):
    """A job's `row` of results, or why it failed; and from a cluster, the `files` of its run."""

    row: Row | str
    files: Mapping[str, bytes] = {}


Job = Callable[[], Outcome]


@dataclasses.dataclass
class Training:
    """The job of training one run, within a budget of `sowings` if any, and grading it."""

    trainer: type[Trainer]
    config: RunConfig
    folder: Path | None
    """None on a cluster, which need not share our disk."""
    grade: Callable[[Run, Meter, bool], Row]
    """Is given the run, what it spent, and whether it was resumed."""
    has_gpu: bool
    """Whether one is reserved for it. Otherwise all runs at once would take the first."""
    sowings: int | None = None
    progress: bool = False

    def __call__(self) -> Outcome:
        from kalah_train.runs.loop import Watching, run_training
        from kalah_train.runs.trainer import gpu_allowed

        with tempfile.TemporaryDirectory() as scratch, gpu_allowed(self.has_gpu):
            folder = self.folder or Path(scratch)
            meter, watching = Meter(self.sowings), Watching(self.progress)
            resumed = any(folder.glob("[!.]*"))
            run = run_training(self.trainer, self.config, folder, resumed, None, watching, meter)
            if run.interrupted:
                raise KeyboardInterrupt
            files = (file for file in Path(scratch).rglob("[!.]*") if file.is_file())
            contents = {file.relative_to(scratch).as_posix(): file.read_bytes() for file in files}
            return Outcome(self.grade(run, meter, resumed), contents)


@dataclasses.dataclass
class Runner:
    """Does the jobs of the study in `folder` on `pool`, and keeps why each failed that did."""

    folder: Path
    pool: Workers
    progress: bool
    failures: dict[str, str] = dataclasses.field(default_factory=dict)

    def run(self, jobs: Mapping[str, Job], label: str) -> Iterator[tuple[str, Row]]:
        """(name, row) for each job that succeeds, as they finish. A name is a run's folder."""
        names, pool = list(jobs), self.pool
        tasks = (job if pool.in_this_process else dumps_by_value(job) for job in jobs.values())
        results = pool.run(_perform, tasks, if_lost=lambda _, lost: Outcome(lost.cause))
        with progress_bar(label, len(jobs), self.progress, unit=" runs") as bar:
            for index, (row, files) in results:
                bar.update()
                for relative, content in files.items():
                    write_atomically(self.folder / names[index] / relative, content)
                if isinstance(row, str):
                    self.failures[names[index]] = row
                else:
                    yield names[index], row


def failure_of(error: BaseException) -> Outcome:
    """The outcome of a job that raised `error`."""
    return Outcome(str(error) if isinstance(error, ValueError) else repr(error))


def _perform(job: Any) -> Outcome:
    try:
        outcome: Outcome = (pickle.loads(job) if isinstance(job, bytes) else job)()
    except BOT_FAULTS as error:
        return failure_of(error)
    return outcome

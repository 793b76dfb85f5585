"""Training and grading a study's runs on workers. A run that fails stops no other."""

from __future__ import annotations

import dataclasses
import pickle
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from kalah_agents.jobs.folder import ResultFolder, Row
from kalah_agents.jobs.origin import Files, Origin, changed_error, digest, loaded_files
from kalah_agents.jobs.workers import Workers
from kalah_agents.loading.imports import dumps_by_value
from kalah_agents.players.agent import BOT_FAULTS
from kalah_agents.reporting.tables import plain
from kalah_agents.worst_case.graph import is_small
from kalah_env.files import write_atomically
from kalah_env.progress import progress_bar
from kalah_train.runs.config import RunConfig

if TYPE_CHECKING:
    from kalah_train.runs.loop import Run
    from kalah_train.runs.trainer import Meter, Trainer

RUNS_FILE = "runs.jsonl"
ONE_THREAD = {"threads": 1}
"""A study fills the cores with runs, so each has one thread unless it is given more."""


class Outcome(NamedTuple):
    """A job's `row` of results, or why it failed; and from a cluster, the `files` of its run."""

    row: Row | str
    files: Mapping[str, bytes] = {}


Job = Callable[[], Outcome]


def settings_of(config: RunConfig, *without: str) -> Row:
    """The settings of `config` as a folder stores them, `without` some."""
    return {name: plain(v) for name, v in dataclasses.asdict(config).items() if name not in without}


def code_of(trainer: type[Trainer]) -> str | None:
    """A digest of the user's files that define `trainer`, and any revision after the first."""
    own = Origin(trainer).own
    revision = f"revision {trainer.revision}" if trainer.revision > 1 else None
    return ", ".join(filter(None, [digest(*own.values()) if own else None, revision])) or None


def revision_in(code: str | None) -> int:
    """The revision of the trainer for which `code_of` gave `code`."""
    return int((code or "").partition("revision ")[2] or 1)


@dataclasses.dataclass
class Runner:
    """Does the jobs of the study in `folder`, and keeps why each failed that did."""

    folder: ResultFolder
    workers: int | None
    ray: str | None
    gpus: float
    progress: bool
    unchanged: bool

    def __post_init__(self) -> None:
        self.pool = Workers(self.workers, self.ray, gpus=self.gpus)
        self.failures: dict[str, str] = {}
        self._origins: list[tuple[Origin, Row]] = []

    def vouch_for(self, trainer: type[Trainer], record: Row, has_runs: bool, adds: bool) -> None:
        """Refuse runs of other code than `trainer`'s, and keep its `record` in the header current.

        Earlier releases recorded no files. Their runs are reported, unless the study `adds` any.
        """
        if has_runs and not adds and "files" not in record:
            return
        origin = Origin(trainer, record.get("files"))
        if has_runs and not self.unchanged:
            if (earlier := revision_in(record.get("code"))) != trainer.revision:
                sign = f"it was revision {earlier}, and is now {trainer.revision}"
                raise changed_error(self.folder.path, trainer.name, sign)
            if origin.own or record.get("files"):
                origin.check(self.folder.path, trainer.name)
        record |= {"code": code_of(trainer), "files": origin.files() if origin.own else {}}
        if origin.own:
            self._origins.append((origin, record))

    def training(
        self,
        name: str,
        trainer: type[Trainer],
        config: RunConfig,
        grade: Callable[[Run, Meter, bool], Row],
        sowings: int | None = None,
        spacing: int = 1,
    ) -> Job:
        """The job of training the run `name`, within a budget of `sowings` if any.

        `grade` is given the run, what it spent, and whether it was resumed. Where the game's graph
        fits, exploitability is logged at gradings that lie `spacing` apart.
        """
        path = None if self.ray else self.folder.path / name  # A cluster need not share our disk.
        has_gpu, shows = self.gpus > 0, self.progress and self.pool.in_this_process
        every = spacing if is_small(config.rules) else 0

        def job() -> Outcome:
            from kalah_train.runs.loop import Loop

            # Unless a GPU is reserved for each run, all would take the first at once.
            loop = Loop(trainer, config, shows, every, sowings=sowings, has_gpu=has_gpu)
            with tempfile.TemporaryDirectory() as scratch:
                folder = path or Path(scratch)
                resumed = any(folder.glob("[!.]*"))
                run = loop.run(folder, resumed, unchanged=True)
                if run.interrupted:
                    raise KeyboardInterrupt
                files = (file for file in Path(scratch).rglob("[!.]*") if file.is_file())
                contents = {f.relative_to(scratch).as_posix(): f.read_bytes() for f in files}
                return Outcome(grade(run, loop.meter, resumed), contents)

        return job

    def run(self, jobs: Mapping[str, Job], label: str) -> Iterator[tuple[str, Row]]:
        """(name, row) for each job that succeeds, as they finish. A name is a run's folder."""
        names, pool = list(jobs), self.pool
        tasks = (job if pool.in_this_process else dumps_by_value(job) for job in jobs.values())
        results = pool.run(_perform, tasks, if_lost=lambda _, lost: (Outcome(lost.cause), {}))
        with progress_bar(label, len(jobs), self.progress, unit=" runs") as bar:
            for index, ((row, files), loaded) in results:
                bar.update()
                for origin, record in self._origins:  # Training may have imported more.
                    record["files"] = origin.files(loaded)
                self.folder.save()
                for relative, content in files.items():
                    write_atomically(self.folder.path / names[index] / relative, content)
                if isinstance(row, str):
                    self.failures[names[index]] = row
                else:
                    yield names[index], row


def failure_of(error: BaseException) -> Outcome:
    """The outcome of a job that raised `error`."""
    return Outcome(str(error) if isinstance(error, ValueError) else repr(error))


def _perform(job: Any) -> tuple[Outcome, Files]:
    try:
        outcome = (pickle.loads(job) if isinstance(job, bytes) else job)()
    except BOT_FAULTS as error:
        outcome = failure_of(error)
    return outcome, loaded_files()

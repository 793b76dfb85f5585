"""Training and grading every run of a sweep."""

import dataclasses
import hashlib
import itertools
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from kalah_agents.evaluation.games import pair_count
from kalah_agents.evaluation.report_card import evaluate
from kalah_agents.jobs.journal import Row, append_rows, claimed, read_header, read_rows, write_json
from kalah_agents.jobs.workers import Workers
from kalah_env.files import PathLike, write_atomically
from kalah_train.runs.config import RunConfig
from kalah_train.runs.folder import CONFIG_FILE, settle_config
from kalah_train.sweep.summary import SWEEP_VERSION, SweepSummary
from kalah_train.trainers import config_class, trainer_function

MAX_RUNS = 10_000
HEADER_FILE, RUNS_FILE = "sweep.json", "runs.jsonl"
_RUNGS = {f"score_depth_{depth}": f"minimax:depth={depth}" for depth in (2, 4, 6)}


class _Job(NamedTuple):
    config: RunConfig
    games: int
    folder: Path | None  # None on a cluster, where the run's files come back with its grades.


class _Outcome(NamedTuple):
    grades: Row | str  # Text says why the run failed.
    files: dict[str, bytes]


def run_sweep(
    trainer: str,
    out: PathLike,
    run_seeds: Iterable[int] = range(3),
    grid: Mapping[str, Sequence[Any]] | None = None,
    *,
    eval_games: int = 400,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> SweepSummary:
    """Train each combination in `grid` once per seed, one thread a run, and grade every run.

    `settings` are shared by all runs; each plays `eval_games` against a rung when graded.
    Runs that the folder `out` already holds are not repeated.
    """
    pair_count(eval_games)
    folder, plan = Path(out), _plan(config_class(trainer), run_seeds, grid or {}, settings)
    header = {"format_version": SWEEP_VERSION, "eval_games": eval_games}
    with Workers(workers, ray) as pool, claimed(folder, HEADER_FILE):
        if (folder / HEADER_FILE).exists():
            earlier = read_header(folder / HEADER_FILE, SWEEP_VERSION, list(header))["eval_games"]
            if earlier != eval_games:
                raise ValueError(f"the runs in {folder} were graded with eval_games={earlier}")
        write_json(folder / HEADER_FILE, header)
        done = {row["run"]: row for row in read_rows(folder / RUNS_FILE, repair=True)}
        waiting = [name for name in plan if name not in done]
        jobs = [_Job(plan[name][1], eval_games, None if ray else folder / name) for name in waiting]
        failures = []
        for index, (grades, files) in pool.run(_perform, jobs, "Sweep", progress):
            name = waiting[index]
            recipe, config = plan[name]
            if isinstance(grades, str):
                failures.append(f"{recipe}, seed {config.seed}: {grades}")
                continue
            for relative, content in files.items():
                write_atomically(folder / name / relative, content)
            about = {"package_version": metadata.version("kalah-env"), "trainer": config.trainer}
            done[name] = {"run": name, "recipe": recipe, **header, **about}
            done[name] |= grades
            append_rows(folder / RUNS_FILE, [done[name]])
        rows = [done[name] | {"recipe": plan[name][0]} for name in plan if name in done]
        summary = SweepSummary(folder, tuple(rows), tuple(sorted(failures)))
        summary.write_report()
        return summary


def _plan(
    kind: type[RunConfig], seeds: Iterable[int], grid: Mapping[str, Any], settings: dict[str, Any]
) -> dict[str, tuple[str, RunConfig]]:
    """Each run's folder, with its recipe's label and its config."""
    grid, settings = kind.known(grid), {"threads": 1} | kind.known(settings)
    if "seed" in grid or "seed" in settings:
        raise ValueError("a sweep gives each run its seed; leave seed out of the settings")
    for name, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Sequence):
            raise TypeError(f"the grid's {name} must be a list of values to try")
    seeds = list(itertools.islice(seeds, MAX_RUNS + 1))
    runs = list(itertools.islice(itertools.product(*grid.values(), seeds), MAX_RUNS + 1))
    if not 1 <= len(runs) <= MAX_RUNS:
        raise ValueError(f"a sweep must have from 1 to {MAX_RUNS:,} runs")
    plan = {}
    for *values, seed in runs:
        varied = dict(zip(grid, values, strict=True))
        chosen = kind.overlay(settings, varied)
        recipe = kind.of(chosen)
        label = " ".join(f"{name}={value}" for name, value in varied.items()) or kind.trainer
        # The hash keeps recipes apart that differ only in settings the label leaves out.
        identity = [kind.trainer, *((name, getattr(recipe, name)) for name in sorted(chosen))]
        digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:8]
        slug = re.sub(r"[^\w.-]+", "-", label)[:60]
        plan[f"{slug}-{digest}/seed-{seed}"] = label, dataclasses.replace(recipe, seed=seed)
    return plan


def _perform(job: _Job) -> _Outcome:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            grades = _train_and_grade(job, job.folder or Path(scratch))
        except ValueError as error:
            return _Outcome(str(error), {})
        files = (file for file in Path(scratch).rglob("[!.]*") if file.is_file())
        return _Outcome(grades, {str(f.relative_to(scratch)): f.read_bytes() for f in files})


def _train_and_grade(job: _Job, folder: Path) -> Row:
    train = trainer_function(job.config.trainer)
    # A run under way keeps its own settings, as the defaults may have changed since.
    under_way = (folder / CONFIG_FILE).exists()
    config = settle_config(type(job.config), folder, None, {}, True) if under_way else job.config
    run = train(folder, config, resume=under_way, progress=False)
    if run.interrupted:
        raise KeyboardInterrupt
    card = evaluate(run, job.games, ladder=_RUNGS.values(), progress=False)
    scores = {column: card.ladder[rung].score for column, rung in _RUNGS.items()}
    grades = {"trained_steps": run.steps, "trained_seconds": run.seconds, **scores}
    for measure in ("optimal_rate", "regret", "blunder_rate"):
        estimate = getattr(card.overall, measure, None)
        grades[measure] = estimate and estimate.value
    return dataclasses.asdict(config) | grades

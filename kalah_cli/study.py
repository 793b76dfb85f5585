"""The commands that train over many seeds: sweep and benchmark."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import kalah_train
from kalah_cli import options
from kalah_cli.options import Result
from kalah_train.runs.config import trainer_class


def sweep(
    *trainers: str,
    out: Path,
    runs: int | None = None,
    seed: int | None = None,
    vary: Annotated[tuple[str, ...], Parameter(name="--set")] = (),
    minutes: float | None = None,
    steps: int | None = None,
    config: Path | None = None,
    choose_by: str | None = None,
    eval_games: int | None = None,
    unchanged: options.Unchanged = False,
    workers: options.WorkerCount = None,
    ray: options.Ray = None,
    gpus: float = 0,
    rules: options.RulesFlags = options.NO_RULES,
    json: options.Json = False,
) -> Result:
    """Compare trainers and settings over seeds, choose on validation, and test the choice.

    Run it again with the same folder to resume or add runs. What is left out is then the folder's.

    Args:
        trainers: Ours, such as selfplay, or my_module:MyTrainer. With none, it only reports.
        out: Folder for the runs and the report.
        runs: Runs of each recipe, each with its own seed (default 3).
        seed: The first run's seed (default 0); the others count up from it.
        vary: A setting and the values to try, such as width=64,128. Repeat it for a grid.
        minutes: Time budget of each run.
        steps: Step budget of each run.
        config: TOML file of the settings that all runs share.
        choose_by: regret (default). On a small board also exploitability,
            sampled_exploitability or last_exploitability.
        eval_games: Games against each rung when grading a run (default 400).
        gpus: GPUs that each run reserves on Ray; a fraction shares one.
    """
    flags = {"minutes": minutes, "steps": steps} | vars(rules)
    given = {name: value for name, value in flags.items() if value is not None}
    kinds = list(map(trainer_class, trainers))
    shared, grid = dict[str, Any](), dict[str, list[Any]]()
    for kind in kinds:
        shared |= kind.Config.read(config) if config else {}
    for name, values in map(options.read_choices, vary):
        grid.setdefault(name, []).extend(values)
    return kalah_train.run_sweep(
        kinds,
        out,
        _seeds(out, kinds[0].name if kinds else "", seed, runs),
        grid,
        choose_by=choose_by,
        eval_games=eval_games,
        unchanged=unchanged,
        workers=workers,
        ray=ray,
        gpus=gpus,
        **kalah_train.RunConfig.overlay(shared, given),
    )


def _seeds(out: Path, trainer: str, first: int | None, runs: int | None) -> range | None:
    from kalah_train.sweep.recipes import open_folder

    if first is None and runs is None:
        return None
    earlier = open_folder(out).header.get("trainers", {}).get(trainer, {}).get("seeds", range(3))
    first = earlier[0] if first is None else first
    return range(first, first + (len(earlier) if runs is None else runs))


def benchmark(
    task: str,
    trainer: str | None = None,
    /,
    *,
    out: Path,
    runs: int | None = None,
    seed: int | None = None,
    settings: Annotated[tuple[str, ...], Parameter(name="--set")] = (),
    config: Path | None = None,
    split: Literal["test", "validation"] | None = None,
    agents: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    sowings: int | None = None,
    allow_pickle: options.AllowPickle = False,
    unchanged: options.Unchanged = False,
    workers: options.WorkerCount = None,
    ray: options.Ray = None,
    gpus: float = 0,
    json: options.Json = False,
) -> Result:
    """Train on a fixed task and budget, and report the runs beside the shipped baselines.

    Run it again with the same folder to resume or add runs. What is left out is then the folder's.

    Args:
        task: kalah-4x3-v2, kalah-6x4-v2, kalah-6x4-standard-v2 or kalah-6x6-v2. 'all' runs these
            four and gives one score. my_module:TASK names a Task of your own.
        trainer: selfplay, ppo, alphazero, td or my_module:MyTrainer.
        out: Folder for the runs and the report.
        runs: Runs, each with its own seed (default 5).
        seed: The first run's seed (default 0); the others count up from it.
        settings: A setting of the trainer, such as width=64. Repeat it for more.
        config: TOML file of the trainer's settings.
        split: test (default), or validation for tuning, which leaves the test set alone.
        agents: In place of a trainer: finished agents, one from each run of your own loop.
        sowings: What each of those agents was trained on. It is marked as self-reported.
        gpus: GPUs that each run reserves on Ray; a fraction shares one.
    """
    given = dict(map(_setting, settings))
    if trainer is not None:
        kind = trainer_class(trainer).Config
        given = (kind.read(config) if config else {}) | kind.known(given)
    elif config or given:
        raise ValueError("settings are for a trainer; name one, or leave them out")
    if "seed" in given:
        raise ValueError("each run has its own seed; give the first with --seed")
    run: Callable[..., Result] = partial(kalah_train.run_benchmark, task)
    if task.strip().lower() == "all":
        run = kalah_train.run_all_tasks
    return run(
        trainer,
        out,
        runs,
        seed=seed,
        split=split,
        agents=agents,
        sowings=sowings,
        allow_pickle=allow_pickle,
        unchanged=unchanged,
        workers=workers,
        ray=ray,
        gpus=gpus,
        **given,
    )


def _setting(text: str) -> tuple[str, Any]:
    name, values = options.read_choices(text)
    return name, values[0] if len(values) == 1 else values

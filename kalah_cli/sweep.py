"""The `sweep` command."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import kalah_train
from kalah_cli import options
from kalah_cli.options import Result
from kalah_train.trainers import trainer_class


def sweep(
    trainer: str,
    /,
    *,
    out: Path,
    runs: int | None = None,
    seed: int | None = None,
    vary: Annotated[tuple[str, ...], Parameter(name="--set")] = (),
    minutes: float | None = None,
    steps: int | None = None,
    config: Path | None = None,
    eval_games: int | None = None,
    unchanged: options.Unchanged = False,
    workers: options.WorkerCount = None,
    ray: options.Ray = None,
    gpus: float = 0,
    rules: options.RulesFlags = options.NO_RULES,
    json: options.Json = False,
) -> Result:
    """Train a recipe over seeds and settings, choose on validation, and test the chosen one.

    Run it again with the same folder to resume or add runs. What is left out is then the folder's.

    Args:
        trainer: One of ours, such as selfplay, or my_module:MyTrainer.
        out: Folder for the runs and the report.
        runs: Runs of each recipe, each with its own seed (default 3).
        seed: The first run's seed (default 0); the others count up from it.
        vary: A setting and the values to try, such as width=64,128. Repeat it for a grid.
        minutes: Time budget of each run.
        steps: Step budget of each run.
        config: TOML file of the settings that all runs share.
        eval_games: Games against each rung when grading a run (default 400).
        gpus: GPUs that each run reserves on Ray; a fraction shares one.
    """
    flags = {"minutes": minutes, "steps": steps} | vars(rules)
    given = {name: value for name, value in flags.items() if value is not None}
    kind = trainer_class(trainer)
    return kalah_train.run_sweep(
        kind,
        out,
        _seeds(out, kind.name, seed, runs),
        _grid(vary),
        eval_games=eval_games,
        unchanged=unchanged,
        workers=workers,
        ray=ray,
        gpus=gpus,
        **kind.Config.overlay(kind.Config.read(config) if config else {}, given),
    )


def _seeds(out: Path, trainer: str, first: int | None, runs: int | None) -> range | None:
    from kalah_train.sweep.rows import open_folder

    if first is None and runs is None:
        return None
    earlier = open_folder(out).header.get("trainers", {}).get(trainer, {}).get("seeds", range(3))
    first = earlier[0] if first is None else first
    return range(first, first + (len(earlier) if runs is None else runs))


def _grid(flags: tuple[str, ...]) -> dict[str, list[Any]]:
    grid: dict[str, list[Any]] = {}
    for name, values in map(options.read_choices, flags):
        grid.setdefault(name, []).extend(values)
    return grid

"""The `sweep` command."""

import sys
import tomllib
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import kalah_train
from kalah_cli import options
from kalah_train.trainers import config_class


def sweep(
    trainer: str,
    /,
    *,
    out: Path,
    runs: int = 3,
    seed: int = 0,
    vary: Annotated[tuple[str, ...], Parameter(name="--set")] = (),
    minutes: float | None = None,
    steps: int | None = None,
    config: Path | None = None,
    eval_games: int = 400,
    workers: options.WorkerCount = None,
    ray: options.Ray = None,
    json: options.Json = False,
) -> int:
    """Train a recipe over seeds and settings, grade every run, and compare the recipes.

    Args:
        trainer: ppo or alphazero.
        out: Folder for the runs and the report. Run the command again to resume.
        runs: Runs of each recipe, each with its own seed.
        seed: The first run's seed; the others count up from it.
        vary: A setting and the values to try, such as width=64,128. Repeat it for a grid.
        minutes: Time budget of each run.
        steps: Step budget of each run.
        config: TOML file of the settings that all runs share.
        eval_games: Games against each rung when grading a run.
    """
    kind = config_class(trainer)
    budget = {"minutes": minutes, "steps": steps}
    given = {name: value for name, value in budget.items() if value is not None}
    summary = kalah_train.run_sweep(
        trainer,
        out,
        range(seed, seed + runs),
        dict(map(_choices, vary)),
        eval_games=eval_games,
        workers=workers,
        ray=ray,
        **kind.overlay(kind.read(config) if config else {}, given),
    )
    options.show(summary, json)
    print(f"Report: {out / 'report.html'}", file=sys.stderr)
    return 1 if summary.failures else 0


def _choices(text: str) -> tuple[str, list[Any]]:
    name, _, values = text.partition("=")
    if not values.strip():
        raise ValueError(f"cannot read --set {text!r}; write it like width=64,128")
    try:
        return name, tomllib.loads(f"values = [{values}]")["values"]
    except tomllib.TOMLDecodeError:  # Bare words, such as capture=empty,standard.
        return name, [value.strip() for value in values.split(",")]

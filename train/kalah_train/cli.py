"""The `kalah train` and `kalah sweep` commands."""

import dataclasses
import inspect
import sys
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

import kalah_train
from kalah_agents.cli import options
from kalah_train.runs.config import RunConfig
from kalah_train.trainers import CONFIGS, config_class, trainer_function

train = App(name="train", help="Train a policy. The run's folder is then an agent string.")


def _training_command(kind: type[RunConfig]) -> Callable[..., int]:
    """A command with one flag per setting. A flag left out is None, and overrides nothing."""

    def command(
        *,
        out: Annotated[Path, Parameter(help="The run's folder.")],
        config: Annotated[Path | None, Parameter(help="TOML file of settings; flags win.")] = None,
        resume: Annotated[bool, Parameter(help="Continue the run in the folder.")] = False,
        **flags: Any,
    ) -> int:
        given = {name: value for name, value in flags.items() if value is not None}
        settings = kind.overlay(kind.read(config) if config else {}, given)
        run = trainer_function(kind.trainer)(out, resume=resume, **settings)
        last = run.metrics[-1]
        how = "Interrupted after" if run.interrupted else "Trained for"
        print(f"{how} {run.steps:,} steps in {run.seconds:.0f} s.")
        print(f"Last validation: ladder score {last['ladder_score']:.2f}", end="")
        print(f", blunder rate {last['blunder_rate']:.1%}" if "blunder_rate" in last else "")
        print(f"Learning curves: {out / 'curve.png'}\nReport card: kalah eval {out}")
        return 130 if run.interrupted else 0

    annotations: dict[str, Any] = {"ray": options.Ray} if kind.trainer == "alphazero" else {}
    for field in dataclasses.fields(kind):
        is_list = field.metadata["kind"] is tuple
        default = " ".join(field.default) if is_list else field.default  # type: ignore[arg-type]
        default = kind.default_budget.get(field.name, default)
        about = field.metadata["help"] + ("" if default is None else f" [default: {default}]")
        flag_type = list[str] if is_list else field.metadata["kind"]
        annotations[field.name] = Annotated[
            flag_type | None, Parameter(help=about, consume_multiple=is_list)
        ]
    *fixed, _ = inspect.signature(command).parameters.values()
    extra = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in annotations.items()
    ]
    vars(command)["__signature__"] = inspect.Signature([*fixed, *extra])
    return command


train.command(_training_command(CONFIGS["ppo"]), name="ppo", help="MaskablePPO.")
train.command(
    _training_command(CONFIGS["alphazero"]), name="alphazero", help="Search and self-play."
)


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

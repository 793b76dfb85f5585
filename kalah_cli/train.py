"""The `train` command."""

import dataclasses
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from kalah_cli import options
from kalah_train.runs.config import RunConfig
from kalah_train.trainers import CONFIGS, trainer_function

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

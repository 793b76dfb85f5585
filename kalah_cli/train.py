"""The `train` command."""

import dataclasses
import inspect
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any

from cyclopts import App, Parameter

from kalah_agents.loading.spec import path_spec
from kalah_agents.models.weights import LAST_WEIGHTS_FILE
from kalah_cli import options
from kalah_train.algorithms.configs import CONFIGS
from kalah_train.runs.config import RunConfig, item_kind, kind_of, trainer_class

_SUMMARIES = {
    "selfplay": "Plays both seats, with no teacher.",
    "ppo": "MaskablePPO.",
    "alphazero": "Search and self-play.",
    "td": "Look-up tables, in a minute.",
}

_Every = Annotated[
    int | None,
    Parameter(
        help="On a small board, measure the exact exploitability at every so many gradings; 0 for "
        "never. By default, as often as a sixth of the run's time allows."
    ),
]

train = App(
    name="train",
    help="Train a policy. The run's folder is then an agent string.\n\n"
    "For a Trainer of your own, name it in place of a command: kalah train my_module:MyTrainer",
)


def training_command(trainer: str) -> Callable[..., int]:
    """A command with one flag per setting. A flag left out is None, and overrides nothing."""
    kind = CONFIGS.get(trainer) or trainer_class(trainer).Config

    def command(
        *,
        out: Annotated[Path, Parameter(help="The run's folder.")],
        config: Annotated[Path | None, Parameter(help="TOML file of settings; flags win.")] = None,
        resume: Annotated[bool, Parameter(help="Continue the run in the folder.")] = False,
        unchanged: options.Unchanged = False,
        keep_checkpoints: Annotated[bool, Parameter(help="Keep each graded policy.")] = False,
        exploitability_every: _Every = None,
        ray: options.Ray = None,
        **flags: Any,
    ) -> int:
        from kalah_train.runs import loop  # This loads torch.

        given = {name: value for name, value in flags.items() if value is not None}
        settings = kind.overlay(kind.read(config) if config else {}, given)
        run = loop.train(
            trainer,
            out,
            resume=resume,
            unchanged=unchanged,
            ray=ray,
            keep_checkpoints=keep_checkpoints,
            exploitability_every=exploitability_every,
            **settings,
        )
        how = "Interrupted after" if run.interrupted else "Trained for"
        print(f"{how} {run.steps:,} steps in {run.seconds:.0f} s.")
        print(f"Last validation: {loop.summary_of(run.metrics[-1])}")
        if run.interrupted:
            print("To go on, repeat the command with --resume.")
        else:
            print(f"Learning curves: {out / 'curve.png'}")
        consent = "" if trainer in CONFIGS else " --allow-pickle"
        print(f"Report card: kalah eval {_quoted(path_spec(out))}{consent}")
        print(f"The folder plays its best policy; {out / LAST_WEIGHTS_FILE} is its last.")
        return 130 if run.interrupted else 0

    *fixed, ray_flag, _ = inspect.signature(command).parameters.values()
    if kind.shares_out:
        fixed.append(ray_flag)
    flags = [_flag(kind, field) for field in dataclasses.fields(kind)]
    vars(command)["__signature__"] = inspect.Signature([*fixed, *flags])
    return command


def _quoted(argument: str) -> str:
    """As this system's shell would read it back."""
    return subprocess.list2cmdline([argument]) if sys.platform == "win32" else shlex.quote(argument)


def _flag(config: type[RunConfig], field: "dataclasses.Field[Any]") -> inspect.Parameter:
    kind, default = kind_of(field), config.default_budget.get(field.name, field.default)
    is_list = kind is tuple
    shown = " ".join(map(str, default)) if isinstance(default, tuple) else default
    about = field.metadata.get("help", "") + ("" if default is None else f" [default: {shown}]")
    flag_type: Any = GenericAlias(list, item_kind(field)) if is_list else kind
    negative = f"--no-{field.name.replace('_', '-')}" if kind is bool else ()
    flag = Parameter(help=about, consume_multiple=is_list, negative=negative)
    annotation: Any = Annotated[flag_type | None, flag]
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


for _name, _summary in _SUMMARIES.items():
    train.command(training_command(_name), name=_name, help=_summary)

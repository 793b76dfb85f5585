"""The list of commands. Each is imported only when used, so that help is instant."""

import io
import json
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout

from cyclopts import App, Parameter

from kalah_agents.jobs.signals import on_ctrl_c, raise_ctrl_c

_COMMANDS = {
    "train": ("train:train", "Train a policy with one of our trainers, or your own."),
    "eval": ("evaluate:evaluate", "An agent's report card: the ladder and exact grading."),
    "match": ("match:match", "Play two agents against each other."),
    "compare": ("match:compare", "Two agents on the same positions: the paired difference."),
    "tournament": ("tournament:tournament", "Rate many agents in a round robin."),
    "sweep": ("sweep:sweep", "Train a recipe over seeds and settings, and compare."),
    "benchmark": ("benchmark:benchmark", "Run a trainer on a fixed task, beside the baselines."),
    "certify": ("certify:certify", "Prove that an agent wins against every reply, or refute it."),
    "verify": ("certify:verify", "Check a proved strategy's file from the rules alone."),
    "exploit": ("exploit:exploit", "Find the game that beats a policy by most."),
    "solve": ("solve:solve", "The exact value of a position and of each move."),
    "analyze": ("analyze:analyze", "What each move of a game cost."),
    "suite": ("suite:suite", "Make solved positions and drawn openings from a seed."),
    "dataset": ("dataset:dataset", "Make exactly labelled positions."),
    "book": ("solve:book", "Make an opening book."),
    "play": ("play:play", "Play an agent in the terminal."),
    "bench": ("bench:bench", "Measure speed beside OpenSpiel."),
}


def build_app(arguments: Sequence[str] = ()) -> App:
    app = App(
        name="kalah",
        help="Kalah for reinforcement learning.",
        help_format="plaintext",
        version=_version,
        default_parameter=Parameter(negative=()),
    )
    for order, (name, (target, summary)) in enumerate(_COMMANDS.items()):
        if arguments[:1] == [name] == ["train"] and ":" in (trainer := "".join(arguments[1:2])):
            from kalah_cli.train import training_command

            own = app.command(App(name=name))  # A user's trainer has flags of its own.
            own.command(training_command(trainer), name=trainer, help="Your own trainer.")
        else:
            app.command(f"kalah_cli.{target}", name=name, help=summary, sort_key=order)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Some consoles have no dash.
    try:
        with on_ctrl_c(raise_ctrl_c), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"Warning: {message}")
            status = _run(arguments)
            sys.stdout.flush()
            return status
    except KeyboardInterrupt:
        _say("Interrupted.")
        return 130
    except BrokenPipeError:  # The reader has left. Python would try to flush once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, TypeError, OSError, MemoryError) as error:
        if os.environ.get("KALAH_TRACEBACK"):
            raise
        _say(f"Error: {error}")
        return 1


def _run(arguments: list[str]) -> int:
    command, bound, _ = build_app(arguments).parse_args(arguments)
    if "json" not in bound.signature.parameters or arguments[0] == "train":
        return int(command(*bound.args, **bound.kwargs) or 0)
    with _output_to_stderr():
        result = command(*bound.args, **bound.kwargs)
    print(json.dumps(result.to_dict(), indent=2) if bound.arguments.get("json") else result)
    if (out := bound.arguments.get("out")) is not None:
        _say(f"Report: {out / 'report.html'}")
    return 1 if getattr(result, "failures", ()) else 0


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """Keep standard output clean for the result, of users' code's and child processes' prints."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(original, 1)
        os.close(original)


def _version() -> str:
    from kalah_env.version import __version__

    return __version__


def _say(text: str) -> None:
    print(text, file=sys.stderr)

"""The list of commands. Each is imported only when used, so that help is instant."""

import io
import json
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout

from cyclopts import App, Group, Parameter

from kalah_agents.jobs.process import stopping_at_ctrl_c

_HELP = """Kalah, a mancala game, for reinforcement learning.

To begin, train an agent and then grade it:
  kalah train td --out runs/td
  kalah eval runs/td

"kalah COMMAND --help" explains a command and lists its options."""

_GROUPS = {
    "Train": {
        "train": ("train:train", "Train an agent, with one of our trainers or your own."),
        "sweep": ("study:sweep", "Train with several settings and seeds, and compare them."),
    },
    "Measure": {
        "eval": ("measure:evaluate", "Grade an agent against minimax and perfect play."),
        "match": ("measure:match", "Play two agents against each other."),
        "compare": ("measure:compare", "Find which of two agents is nearer to perfect play."),
        "tournament": ("tools:tournament", "Rate many agents by playing all pairs."),
        "exploit": ("measure:exploit", "Find how much an agent loses to its worst opponent."),
        "certify": ("measure:certify", "Prove that an agent always wins, or show how it fails."),
        "verify": ("measure:verify", "Check a proof that was saved by 'certify'."),
        "benchmark": ("study:benchmark", "Compare a training method with our baselines."),
    },
    "Explore": {
        "play": ("explore:play", "Play against an agent in the terminal."),
        "analyze": ("explore:analyze", "Show what each move of a game cost."),
        "solve": ("explore:solve", "Compute the exact value of a position and of each move."),
    },
    "Tools": {
        "dataset": ("tools:dataset", "Make solved positions to train on."),
        "suite": ("tools:suite", "Make solved positions to grade agents on."),
        "book": ("explore:book", "Solve the first moves of a game in advance."),
        "speed": ("speed.runner:speed", "Measure how fast the environments and searches run here."),
    },
}


def build_app(arguments: Sequence[str] = ()) -> App:
    """Every command. `arguments` may name a user's trainer, as in `train my_module:MyTrainer`."""
    command, trainer, *_ = *arguments, "", ""
    app = App(
        name="kalah",
        help=_HELP,
        help_format="plaintext",
        version=_version,
        default_parameter=Parameter(negative=()),
    )
    app["--help"].group = app["--version"].group = Group("Options", sort_key=len(_GROUPS))
    for place, (title, commands) in enumerate(_GROUPS.items()):
        group = Group(title, sort_key=place)
        for order, (name, (target, summary)) in enumerate(commands.items()):
            if name == "train" and command == name and ":" in trainer:
                from kalah_cli.train import training_command

                own = app.command(App(name=name))  # A user's trainer has flags of its own.
                own.command(training_command(trainer), name=trainer, help="Your own trainer.")
                continue
            app.command(f"kalah_cli.{target}", name=name, help=summary, group=group, sort_key=order)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Some consoles have no dash.
    try:
        with stopping_at_ctrl_c(), warnings.catch_warnings():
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
    except (ValueError, TypeError, OSError, MemoryError, ImportError) as error:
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

"""The list of commands. Each is imported only when used, so that help is instant."""

import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import metadata

from cyclopts import App, Parameter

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
        version=lambda: metadata.version("kalah-env"),
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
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
        with _sigterm_as_ctrl_c(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"Warning: {message}")
            status = int(build_app(arguments)(arguments) or 0)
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


def _say(text: str) -> None:
    print(text, file=sys.stderr)


@contextmanager
def _sigterm_as_ctrl_c() -> Iterator[None]:
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)

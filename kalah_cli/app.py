"""The list of commands. Each is imported only when used, so that help is instant."""

import os
import sys
from collections.abc import Sequence
from importlib import metadata

from cyclopts import App, Parameter

_COMMANDS = {
    "train": ("train:train", "Train a policy with ppo or alphazero."),
    "eval": ("evaluate:evaluate", "An agent's report card: the ladder and exact grading."),
    "match": ("match:match", "Play two agents against each other."),
    "tournament": ("tournament:tournament", "Rate many agents in a round robin."),
    "sweep": ("sweep:sweep", "Train a recipe over seeds and settings, and compare."),
    "exploit": ("exploit:exploit", "Find the game that beats a policy by most."),
    "solve": ("solve:solve", "The exact value of a position and of each move."),
    "analyze": ("analyze:analyze", "What each move of a game cost."),
    "suite": ("suite:suite", "Make solved positions and drawn openings from a seed."),
    "book": ("solve:book", "Make an opening book."),
    "play": ("play:play", "Play an agent in the terminal."),
    "bench": ("bench:bench", "Measure speed beside OpenSpiel."),
}


def build_app() -> App:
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
        app.command(f"kalah_cli.{target}", name=name, help=summary, sort_key=order)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        return int(build_app()(arguments) or 0)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    except (ValueError, TypeError, OSError, MemoryError) as error:
        if os.environ.get("KALAH_TRACEBACK"):
            raise
        print(f"Error: {error}", file=sys.stderr)
        return 1

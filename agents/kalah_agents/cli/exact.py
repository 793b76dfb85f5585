"""Commands that use the solver."""

import os
import sys
from pathlib import Path

import kalah_agents
from kalah_agents.cli import options
from kalah_agents.cli.options import NO_RULES, Json, RulesFlags, Seed, refuse_existing, show
from kalah_env import GameRecord
from kalah_env.checks import positive_number, whole_number
from kalah_env.files import write_atomically
from kalah_env.record import MAX_RECORD_BYTES


def solve(
    *position: str,
    seconds: float | None = None,
    memory_mb: int = 600,
    endgame_seeds: int | None = None,
    rules: RulesFlags = NO_RULES,
    json: Json = False,
) -> None:
    """The exact margin of a position and of each move, and a perfect line.

    Stopped by the time limit or Ctrl-C, it prints the bounds it has proven.

    Args:
        position: Such as "4,4,4,4,4,4/0/4,4,4,4,4,4/0 S". By default the start.
        seconds: Time limit for the search.
        memory_mb: Memory for the endgame and transposition tables together.
        endgame_seeds: Seeds that the endgame table covers.
    """
    board = rules.board(" ".join(position) or None)
    if seconds is not None:
        positive_number("seconds", seconds)
    solver = kalah_agents.Solver(board.rules, memory_mb=memory_mb, endgame_seeds=endgame_seeds)
    show(solver.solve(board, seconds), json)


def analyze(
    *game: str, gif: Path | None = None, rules: RulesFlags = NO_RULES, json: Json = False
) -> None:
    """Each move's exact cost in seeds, the best move, and where the result changed.

    Args:
        game: A record file, the moves themselves (c f C ...), or - for standard input.
        gif: Also save the game as an animated GIF.
    """
    text = " ".join(game)
    refuse_existing(gif)
    if not text:
        raise ValueError("give a record file, or moves such as: c f C")
    if text == "-":
        record = GameRecord.parse(sys.stdin.read(MAX_RECORD_BYTES + 1), rules.given())
    elif os.path.isfile(text) or (len(game) == 1 and _names_a_file(text)):  # noqa: PTH113
        record = GameRecord.load(text, rules.given())
    else:
        record = GameRecord.parse(text, rules.given())
    if not record.actions:
        raise ValueError("the record has no moves")
    if rules.over(record.start.rules) != record.start.rules:
        raise ValueError(f"the record is of {record.start.rules}, which the flags contradict")
    show(kalah_agents.analyze(record), json)
    if gif is not None:
        kalah_agents.save_gif(record, gif)


def _names_a_file(text: str) -> bool:
    return len(text.split()) == 1 and ("/" in text or len(Path(text).suffix) > 3)


def suite(
    *,
    out: Path,
    positions: int = 5000,
    validation: int = 2500,
    openings: int = 250,
    seed: Seed = 0,
    workers: options.WorkerCount = None,
    ray: options.Ray = None,
    rules: RulesFlags = NO_RULES,
) -> None:
    """Make solved positions and drawn openings. The defaults make the suite that ships.

    Args:
        out: The JSON file to write.
        positions: Positions for reported figures.
        validation: Further positions, for choosing checkpoints and settings.
        openings: Openings that perfect play draws.
    """
    refuse_existing(out)
    made = kalah_agents.make_suite(
        rules.over(),
        positions=positions,
        validation=validation,
        openings=openings,
        seed=seed,
        workers=workers,
        ray=ray,
    )
    made.save(out)
    print(
        f"{out}: {len(made.test):,} test positions, {len(made.validation):,} for validation "
        f"and {len(made.drawn_openings):,} drawn openings"
    )


def book(*, out: Path, sowings: int = 8, rules: RulesFlags = NO_RULES) -> None:
    """Make an opening book. The defaults make the one that the perfect agent uses.

    Args:
        out: The JSON file to write.
        sowings: How far into the game it reaches.
    """
    from kalah_agents.solver.book import make_book

    refuse_existing(out)
    whole_number("sowings", sowings, 1, 20)
    write_atomically(out, make_book(kalah_agents.Solver(rules.over()), sowings))

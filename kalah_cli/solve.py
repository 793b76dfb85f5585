"""The `solve` and `book` commands."""

from pathlib import Path

import kalah_agents
from kalah_cli.options import NO_RULES, Json, Result, RulesFlags, check_output
from kalah_env.checks import positive_number, whole_number
from kalah_env.files import write_atomically


def solve(
    *position: str,
    seconds: float | None = None,
    memory_mb: int = 600,
    endgame_seeds: int | None = None,
    threads: int = 1,
    rules: RulesFlags = NO_RULES,
    json: Json = False,
) -> Result:
    """The exact margin of a position and of each move, and a perfect line.

    Stopped by the time limit or Ctrl-C, it prints the bounds it has proven.

    Args:
        position: Such as "4,4,4,4,4,4/0/4,4,4,4,4,4/0 S". By default the start.
        seconds: Time limit for the search.
        memory_mb: Memory for the endgame and transposition tables together.
        endgame_seeds: Seeds that the endgame table covers.
        threads: How many work on the search.
    """
    board = rules.board(" ".join(position) or None)
    if seconds is not None:
        positive_number("seconds", seconds)
    solver = kalah_agents.Solver(
        board.rules, memory_mb=memory_mb, endgame_seeds=endgame_seeds, threads=threads
    )
    return solver.solve(board, seconds)


def book(*, out: Path, sowings: int = 8, rules: RulesFlags = NO_RULES) -> None:
    """Make an opening book. The defaults make the one that the perfect agent uses.

    Args:
        out: The JSON file to write.
        sowings: How far into the game it reaches.
    """
    from kalah_agents.solver.book import make_book

    check_output(out)
    whole_number("sowings", sowings, 1, 20)
    write_atomically(out, make_book(kalah_agents.Solver(rules.over()), sowings))

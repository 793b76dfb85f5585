"""The `analyze` command."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import kalah_agents
from kalah_cli.options import NO_RULES, Json, Result, RulesFlags, check_output
from kalah_env import GameRecord
from kalah_env.checks import whole_number
from kalah_env.notation.moves import Numbering
from kalah_env.record import MAX_RECORD_BYTES, record_text


def analyze(
    *record: Annotated[str, Parameter(allow_leading_hyphen=True)],
    numbering: Numbering | None = None,
    game: int | None = None,
    gif: Path | None = None,
    rules: RulesFlags = NO_RULES,
    json: Json = False,
) -> Result:
    """Each move's exact cost in seeds, the best move, and where the result changed.

    Args:
        record: A record file, the moves themselves (c f B or 3 6 9), or - for standard input.
        numbering: What numbers mean: actions (each side from 0), pits (each side from 1),
            board (South 1-6, North 8-13) or cells (South 0-5, North 7-12). It is needed only if
            two of them give a legal game.
        game: Which game of a file that holds several, from 1.
        gif: Also save the game as an animated GIF.
    """
    check_output(gif)
    text = _text_of(record)
    if game is None:
        chosen = GameRecord.parse(text, rules.given(), numbering=numbering)
    else:
        games = GameRecord.parse_all(text, rules.given(), numbering=numbering)
        chosen = games[whole_number("--game", game, 1, len(games)) - 1]
    if not chosen.actions:
        raise ValueError("the record has no moves")
    if rules.over(chosen.start.rules) != chosen.start.rules:
        raise ValueError(f"the record is of {chosen.start.rules}, which the flags contradict")
    if gif is not None:
        kalah_agents.save_gif(chosen, gif)
    return kalah_agents.analyze(chosen)


def _text_of(words: tuple[str, ...]) -> str | bytes:
    if not any(words):
        raise ValueError("give a record file, or moves such as: c f B")
    if words == ("-",):
        return getattr(sys.stdin, "buffer", sys.stdin).read(MAX_RECORD_BYTES + 1)
    for word in words:
        if word.startswith("--"):
            raise ValueError(f"unknown option {word}; see 'kalah analyze --help'")
    return record_text(" ".join(words))

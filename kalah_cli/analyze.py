"""The `analyze` command."""

import os
import sys
from pathlib import Path

import kalah_agents
from kalah_cli.options import NO_RULES, Json, RulesFlags, refuse_existing, show
from kalah_env import GameRecord
from kalah_env.record import MAX_RECORD_BYTES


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

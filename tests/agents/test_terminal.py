"""`kalah play`."""

import io
from pathlib import Path

import pytest

from kalah_env import GameRecord

SMALL = ("--pits", 4, "--seeds", 3)


@pytest.mark.parametrize("side", ["south", "north"])
def test_play_to_the_end_through_the_prompts(kalah, monkeypatch, side):
    script = iter(["z", "", "undo", "hint", "FIRST", "undo"])

    def answer(prompt):
        if prompt.startswith("Analyze"):
            return "Y"
        typed = next(script, "FIRST")
        return prompt.partition("(")[2][0].swapcase() if typed == "FIRST" else typed

    monkeypatch.setattr("builtins.input", answer)
    status, output, _ = kalah("play", "--opponent", "greedy", "--side", side, "--seed", 1, *SMALL)
    record = GameRecord.load("game-1.txt")
    assert (status, record.final.is_over, getattr(record, side)) == (0, True, "You")
    for expected in ("is not a pit", "nothing to undo", "Try ", record.final.status(), "gave away"):
        assert expected in output


def test_closing_the_input_saves_the_game_beside_older_ones(kalah, monkeypatch):
    Path("game-1.txt").write_text("mine")
    monkeypatch.setattr("sys.stdin", io.StringIO("c\n"))
    assert kalah("play")[0] == 0
    assert (Path("game-1.txt").read_text(), GameRecord.load("game-2.txt").letters) == (
        "mine",
        ("c",),
    )

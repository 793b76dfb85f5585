"""`kalah play` and `kalah analyze`."""

import io
import json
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


@pytest.mark.parametrize(
    ("side", "typed", "letter"),
    [("south", " 3. ", "c"), ("north", "3", "C"), ("north", "10", "C"), ("south", "C", "c")],
)
def test_a_pit_is_typed_as_in_the_widget(kalah, monkeypatch, side, typed, letter):
    monkeypatch.setattr("sys.stdin", io.StringIO(f"0\n7\n{typed}\n"))
    start = f"4,4,4,4,4,4/0/4,4,4,4,4,4/0 {side}"
    _, output, _ = kalah("play", "--side", side, "--start", start, "--opponent", "random")
    assert GameRecord.load("game-1.txt").letters == (letter,)
    assert output.count("is not a pit") == 2


def test_analyze_reads_standard_input_files_and_numbers(kalah, monkeypatch):
    def analyzed(*arguments):
        status, output, errors = kalah("analyze", *arguments, "--json")
        return errors if status else GameRecord.parse(json.loads(output)["record"]).letters

    text = "<3,0,0,3,1,0,1,1,1>\r\nsouth: João\r\n1 3\r\n\r\n2 6\r\n".encode("utf-16")
    Path("games").write_bytes(text)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text)))
    assert analyzed("-", "--game", 1) == ("a", "c")
    assert analyzed("games", "--game", 2, "--capture", "standard") == ("b", "B")
    assert "2 games" in analyzed("games")
    assert "from 1 to 2" in analyzed("games", "--game", 3)
    assert "No such file: game1" in analyzed("game1")
    assert "unknown option --nubering" in analyzed("1", "--nubering", "pits")
    assert "--numbering" in analyzed(1, "--pits", 2, "--seeds", 1)
    assert analyzed(1, "--numbering", "pits", "--pits", 2, "--seeds", 1) == ("a",)

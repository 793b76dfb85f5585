import pytest

from kalah_env import Board, GameRecord, Rules
from tests.reference import DATA

CLEAN = GameRecord("cfB")


@pytest.mark.parametrize(
    "text",
    [
        "c f B",
        "c,f,B",
        "c; f; B;",
        "C F B",
        "```text\nc f B\n```",
        "sep=;\nc;f;B",
        "c f b",
        "1. cf 2. B!?",
        "1) c\n\n2) f\n3) B\n",
        "c {a good\nstart} f (again) B # done",
        "My first game\n\nc f B",
        "Round 3, 2026/12/24\nc f B",
        "\ufeff# note\r\nRULES: Pits = 6, Seeds = 4\r\n\r\nc\tf\tB\r\n",
    ],
)
def test_moves_as_people_write_them(text, tmp_path):
    (tmp_path / "game.txt").write_bytes(text.encode())
    assert GameRecord.parse(text) == GameRecord.load(tmp_path / "game.txt") == CLEAN


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("c F B", r"move 2 \(F\).*South is to move"),
        ("c c", "move 2.*empty"),
        ("c f x\nB", "line 1: 'x' is not a move"),
        ("c g", "move 2"),
        ("2 5 1", "pit letters"),
        ("rule: capture=standard\nc f", "line 1"),
        ("strat: 4,4,4,4,4,4/0/4,4,4,4,4,4/0 S\nc", "line 1"),
        ("rules: pit=4\nc", "Did you mean 'pits'"),
        ("kalah-record: 2\nc", "upgrade"),
        ("c " * 60_000, "at most"),
    ],
    ids=lambda value: value[:20],
)
def test_unclear_records_are_refused(text, message):
    with pytest.raises(ValueError, match=message):
        GameRecord.parse(text)


def test_round_trip_keeps_rules_start_and_names(tmp_path):
    start = Board(Rules(4, 3, "standard")).play("d")
    record = GameRecord([3, 0], start, "a # {b}\nc", "<b>x</b>")
    record.save(tmp_path / "game.txt")
    assert GameRecord.load(tmp_path / "game.txt") == record


def test_version_1_opens():
    record = GameRecord.load(DATA / "record-v1.txt")
    assert (record.start.rules, record.south) == (Rules(4, 3, "standard"), "greedy")
    assert record.final.is_over

import itertools
import random

import pyspiel
import pytest

from kalah_env import Board, GameRecord, Rules
from kalah_env.record import as_record
from tests.reference import DATA

pytestmark = pytest.mark.filterwarnings("error")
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
        "1 c f 2 B",
        "1,c\n2,f\n3,B",
        "c f\n\nB",
        "3 6 9",
        "3-6 9",
        "3,6,2",
        "362",
        "36 2",
        "[3, 6, 9]",
        "3 6 9.",
        "\uff13\u00a06\u20139",
        "1. 3-6 2. 9",
        "1 3\n2 6\n3 9",
        "numbering: actions\n2 5 1",
        "# numbering: actions\n2 5 1",
        "2 5 8\nnumbering: cells",
        "South starts\nc f b",
        "# seed: 42\nc f b\n\nNorth to move",
        "# capture: standard\ncapture: empty\nc f b",
        "Game 1\n3 6 9\n1-0",
        "c f B\n1/2-1/2",
        "c f B ½-½",
        "c f B 0-1",
        "c f B\nResult: 1-0",
        "c f B\nNorth resigns",
        "c f B\n\nPlayed at the club",
        "c\n\nf\n\nb",
        "Ed vs Abe\n2026-12-24\n\nMoves:\n3 6 9",
        "Kalah(6,4)\n==========\nc f B",
        "<6,0,0,4,4,4,4,4,4,4,4,4,4,4,4>\nc f B",
        "第一局\nc f B",
        "Al v Jo\nDate: 24.12.2026\nc f B\n1 - 0",
        "A win in round 3\nc f B",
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
        ("CF G", r"move 3 \(G\): 'G' is not a pit; North is to move, from A to F"),
        ("Ed - Abe\nc f B", "line 1, move 1"),
        ("2 5 1", "'c f B' as actions .* 'b E a' as pits .*--numbering"),
        ("numbering: actions\n2 5 1-0", "with the result 1-0 .* 'Result: 1-0'"),
        ("numbering: pits\n1 2\n2 3", "move numbers like '1.'"),
        ("2 3 12 4", r"'c d B C e' as actions .* 'c d F e' as cells \(South 0-5, North 7-12\)"),
        ("4 8", "'d A' as board .* 'e B' as cells"),
        ("North to move\nc f B", "North is to move"),
        ("North to move\n4,4,4,4,4,4/0/4,4,4,4,4,4/0 S\nc", "both that South moves first"),
        ("North starts\n# South to move\nc", "both that South moves first"),
        ("3 6 7", r"move 3 \(7\): North is to move"),
        ("3 6 9 9", r"move 4 \(9\): pit B is empty, .* as board"),
        ("[2, 5, 1, -1]", "'-1' is not a move"),
        ("3.0 6.0 9.0", "move number"),
        ("3 6 x9\n2", "'x9' is not a move"),
        ("c 6 b", "'6' stands among letters"),
        ("3 f B", "'3' stands among letters"),
        ("c f 2", "'2' stands among letters"),
        ("c f b\n\nd a", "2 games, the second from line 3"),
        ("c f B\n\nd A", "2 games"),
        ("3 6 2\n\n3 6 1", "2 games"),
        ("c f b 1-0\nd a", "2 games"),
        ("1. c 2. f\n1. d 2. a", "2 games"),
        ("c f\nand then came\nb", "line 2: 'and' is not a move"),
        ("South plays cf\nb", "'South' is not a move"),
        ("Club Kalah(6)\nc", "cannot tell which rules"),
        ("Opening: cf\nb", "'Opening' is not a move"),
        ("South: c f\nNorth: B\nd", "line 1: .* looks like moves"),
        ("South: cf\nNorth: B\nd", "looks like moves"),
        ("South: 3\nNorth: 2", "looks like moves"),
        ("South: c\nSouth: f", "without the side's name"),
        ("Kalah without empty capture\nc", "cannot tell which rules"),
        ("A lead of 6 seeds thrown away\nc", "cannot tell which rules"),
        ("Kalah(6,6)\nseeds: 4\nc", "seeds as both 4 and 6"),
        ("Kalah(4,3)\nc\n\nSecond game\nc", "names no rules"),
        ("numbering: pit\n3", "Did you mean 'pits'"),
        ("Just a title", "'Just' is not a move"),
        (b"PK\x03\x04\x00\x00", "not plain text"),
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


@pytest.mark.parametrize(
    "title",
    [
        "Club final, Kalah 6x5, standard rules",
        "Mancala with four pits and 3 stones",
        "Kalah(6,4,standard)",
        "(6,6) Kalah",
        "Holes: 4",
        "Six seeds per pit",
        "Game 2: pits=4 seeds=3",
        "Kalah(6,4), North began",
        "North's turn",
        "To move: North",
        "First player: north",
    ],
)
def test_a_title_that_gives_the_rules_in_other_words_is_never_skipped(title):
    with pytest.raises(ValueError, match=r"cannot tell which rules|is not a move"):
        GameRecord.parse(f"{title}\nc")


def test_round_trip_keeps_rules_start_and_names(tmp_path):
    start = Board(Rules(4, 3, "standard")).play("d")
    record = GameRecord([3, 0], start, "a # {b}\nc", "<b>x</b>")
    record.save(tmp_path / "game.txt")
    assert GameRecord.load(tmp_path / "game.txt") == record


def test_version_1_opens():
    record = GameRecord.load(DATA / "record-v1.txt")
    assert (record.start.rules, record.south) == (Rules(4, 3, "standard"), "greedy")
    assert record.final.is_over


@pytest.mark.parametrize(
    ("title", "rules"),
    [
        ("Kalah(6,6) with standard capture", Rules(6, 6, "standard")),
        ("Mancala(6,6)", Rules(6, 6)),
        ("Kalah (4, 3)", Rules(4, 3)),
        ("# Kalah(6,6), standard capture", Rules(6, 6, "standard")),
        ("Kalah(6,6) (standard capture)", Rules(6, 6, "standard")),
        ("Kalah (4 pits, 6 seeds)", Rules(4, 6)),
        ("rules: Kalah(5,3) with standard capture", Rules(5, 3, "standard")),
        ("# capture: standard", Rules(6, 4, "standard")),
        ("// Capture rule = Standard\nrules: pits=4", Rules(4, 4, "standard")),
        ("# rules: pits=4 seeds=3 capture=standard", Rules(4, 3, "standard")),
        ("{seeds per pit: 6}", Rules(6, 6)),
        ("# start: 3,3,3,3/0/3,3,3,3/0 S", Rules(4, 3)),
        ("# unlike Kalah(6,6)\nrules: pits=4", Rules(4, 4)),
    ],
)
def test_rules_named_in_a_title(title, rules):
    assert GameRecord.parse(f"{title}\nc") == GameRecord("c", Board(rules))


@pytest.mark.parametrize(
    "title",
    [
        "North to move",
        "North starts.",
        "# North moves first",
        "Game 2 (North to play and win)",
        "North to move\n4,4,4,4,4,4/0/4,4,4,4,4,4/0 N",
    ],
)
def test_north_may_be_named_as_the_first_player(title):
    assert GameRecord.parse(f"{title}\nc f b").letters == ("C", "F", "b")


def test_pits_numbered_as_the_cells_are():
    assert GameRecord.parse("2 3 12 4", numbering="cells") == GameRecord("cdFe")
    assert GameRecord.parse("0 7 1") == GameRecord("aAb")


def test_names_that_could_be_pits_are_names():
    assert GameRecord.parse("south: Ed\nnorth: Abe\nc f B") == GameRecord("cfB", None, "Ed", "Abe")
    saved = GameRecord("d", None, "c f", '[x "y"]')
    assert GameRecord.parse(str(saved)) == saved


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["João", "É", "Zoë “the Ox” Müller", "Åsa Ødegård", "<*&^%>"])
def test_files_as_editors_save_them(encoding, name, tmp_path):
    (tmp_path / "game.txt").write_bytes(f"south: {name}\r\nc f B".encode(encoding))
    assert GameRecord.load(tmp_path / "game.txt") == GameRecord("cfB", None, name)


def random_game(rng, start, length=999):
    board, actions = start, []
    while not board.is_over and len(actions) < length:
        actions.append(rng.choice(board.legal_actions))
        board = board.play(actions[-1])
    return GameRecord(actions, start)


def spell(rng, record, notation):
    """The record as someone might write it, in a notation and a style drawn at random."""
    pits, turns = record.start.rules.pits, []
    moves = zip(record.boards, record.actions, record.letters, strict=False)
    for player, turn in itertools.groupby(moves, lambda move: move[0].player):
        spellings = [
            {
                "letters": letter,
                "lower": letter.lower(),
                "upper": letter.upper(),
                "actions": action,
                "pits": action + 1,
                "board": action + 1 + player * (pits + 1),
                "cells": action + player * (pits + 1),
            }
            for _, action, letter in turn
        ]
        turns.append([str(spelling[notation]) for spelling in spellings])
    within = rng.choice([" ", "-", ", ", *[""] * (notation not in ("board", "cells"))])
    label = rng.choice(["", "", "{}. ", "{}) ", "{}: "])
    between = rng.choice([" ", "\n", "; ", "\t", " {so} ", " # so\n"])
    body = between.join(label.format(n) + within.join(turn) for n, turn in enumerate(turns, 1))
    if body == "1: 0":  # That is a result.
        body = "0"
    rules = record.start.rules
    heading = rng.choice(
        [f"{rules}", f"rules: pits={pits} seeds={rules.seeds} capture={rules.capture}"]
    )
    title = rng.choice(["", "Ed vs Abe\n", "Round 3, José against Zoë\n\n"])
    result = {0: "1-0", 1: "0-1", None: "1/2-1/2"}[record.final.winner]
    ending = rng.choice(["", "\n", f"\n{result}\n", f"\nResult: {result}"])
    return f"{heading}\n{title}{body}{ending}".replace("\n", rng.choice(["\n", "\r\n"]))


@pytest.mark.parametrize(
    "notation", ["letters", "lower", "upper", "actions", "pits", "board", "cells"]
)
def test_random_games_read_back_or_are_called_ambiguous(notation):
    rng, read = random.Random(notation), 0
    for _ in range(60):
        rules = Rules(
            rng.choice([3, 6, 6, 8]), rng.randint(2, 6), rng.choice(["empty", "standard"])
        )
        record = random_game(rng, Board(rules), rng.choice([1, 3, 8, 999]))
        data = spell(rng, record, notation).encode(rng.choice(["utf-8", "utf-16", "cp1252"]))
        try:
            outcome = GameRecord.parse(data)
        except ValueError as error:
            outcome = str(error)
        if isinstance(outcome, str):
            assert "ambiguous" in outcome, data
            assert " ".join(record.letters[:8]) in outcome
            if "'1.'" in outcome:
                continue
            outcome = GameRecord.parse(data, numbering=notation)
        else:
            read += 1
        assert outcome == record, data
    assert read > 30


def test_several_games_in_a_file(tmp_path):
    rng = random.Random(0)
    starts = [Board(), Board(Rules(4, 3, "standard")), Board.parse("3,1,0/0/1,1,1/0 N")]
    games = [*(random_game(rng, start) for start in starts), GameRecord()]
    (tmp_path / "games.txt").write_text("".join(map(str, games)), "utf-8")
    assert GameRecord.load_all(tmp_path / "games.txt") == games
    for text in (
        "Game 1\n3 6 9\n\nGame 2\nnumbering: board\n4 8",
        "c f B\n# North to move\n\nGame 2\nd a",
        "c f B 1-0\nd A 0-1",
        "c f B\n\nSecond game\nResult: 0-1\nd A",
        "Result: 1-0\nc f B\n\nnumbering: pits\nResult: 0-1\n4 1",
    ):
        assert GameRecord.parse_all(text) == [CLEAN, GameRecord("dA")]
    small = GameRecord.parse_all("Kalah(4,3)\n\na A\n\nc A")
    assert small == [GameRecord(moves, Board(Rules(4, 3))) for moves in ("aA", "cA")]


@pytest.mark.parametrize("result", ["0-1", "1/2-1/2", "North wins", "5-2", "Result: draw"])
def test_a_result_that_the_moves_belie_is_refused(result):
    game = "start: 3,1,0/0/1,1,1/0 S\ncapture: empty\na c b c "
    assert GameRecord.parse(game + "4-3") == GameRecord.parse(game + "South wins")
    with pytest.raises(ValueError, match=f"says '{result}', but its moves give 'South wins 4–3'"):
        GameRecord.parse(game + result)


def test_a_result_under_other_rules_names_the_rules_that_fit():
    rng, named = random.Random(0), 0
    for _ in range(200):
        record = random_game(rng, Board(Rules(4, 2, "standard")))
        moves, (south, north) = " ".join(record.letters), record.final.scores
        try:
            other = GameRecord(record.letters, Board(Rules(4, 2))).final
        except ValueError:
            continue
        if other.is_over and max(other.scores) != max(south, north):
            named += 1
            with pytest.raises(ValueError, match=r"fits Kalah\(4,2\) with standard capture"):
                GameRecord.parse(f"Kalah(4,2)\n{moves}\nResult: {south}-{north}")
        elif not other.is_over:
            with pytest.raises(ValueError, match="finish a game with standard capture"):
                GameRecord.parse(f"Kalah(4,2)\n{moves}")
    assert named


def test_moves_that_need_the_other_capture_rule_say_so():
    with pytest.raises(ValueError, match="legal with standard capture"):
        GameRecord.parse("start: 1,0,2,0,0,0/18/3,0,0,5,0,1/18 S\na F A b")


def test_openspiels_action_lists():
    rng = random.Random(0)
    for _ in range(50):
        record = random_game(rng, Board(Rules(capture="standard")))
        state = pyspiel.load_game("mancala").new_initial_state()
        for action in record.to_openspiel():
            assert action in state.legal_actions()
            state.apply_action(action)
        assert state.is_terminal()
        assert GameRecord.from_openspiel(state.history()) == record
    with pytest.raises(ValueError, match="lone seed"):
        random_game(rng, Board()).to_openspiel()
    with pytest.raises(ValueError, match="start from"):
        GameRecord("a", Board(Rules(4))).to_openspiel()
    with pytest.raises(ValueError, match=r"^move 3 \(2\): North is to move"):
        GameRecord.from_openspiel([3, 6, 2])


def test_a_file_is_told_from_moves(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CLEAN.save("game-1.txt")
    for game in ("game-1.txt", tmp_path / "game-1.txt", "cfB", "1.cf,2.B", "3-6-9", "c f B //x"):
        assert as_record(game) == CLEAN
    for name in ("game1", "a1", "my game.txt", "games/first", r"C:\games\one"):
        with pytest.raises(FileNotFoundError, match="No such file"):
            as_record(name)

import copy
import json
import pickle
import random
from dataclasses import asdict, replace
from xml.etree import ElementTree

import numpy as np
import pytest

from kalah_agents import Solver, make_agent
from kalah_cli.speed.openspiel import GAME
from kalah_env import BatchEnv, Board, IllegalMoveError, Positions, Rules, kalah_v0
from tests import reference

SEVEN = Board.parse("3,1,0/0/1,1,1/0 S")


@pytest.mark.parametrize("rules", reference.ALL_RULES, ids=str)
def test_engine_agrees_with_the_plain_rules(rules):
    boards = reference.scattered_boards(rules, 300)
    for board in boards:
        assert Board.parse(str(board), rules) == board
        for action in board.legal_actions:
            after = board.play(action)
            expected = reference.play(board.cells, board.player, action, rules.capture)
            assert (after.cells, after.player) == expected
    positions = Positions(boards)
    assert positions.observation.tolist() == [reference.view(b, b.player) for b in boards]
    assert [tuple(np.flatnonzero(m)) for m in positions.action_mask] == [
        b.legal_actions for b in boards
    ]


def test_standard_capture_agrees_with_openspiel():
    rng = random.Random(0)
    for _ in range(2000):
        board, state = Board(Rules(capture="standard")), GAME.new_initial_state()
        while not state.is_terminal():
            assert board.player == state.current_player()
            assert [1 + a + 7 * board.player for a in board.legal_actions] == state.legal_actions()
            action = rng.choice(board.legal_actions)
            state.apply_action(1 + action + 7 * board.player)
            board = board.play(action)
            theirs = [int(count) for count in state.observation_tensor(0)[:14]]
            cells = (*theirs[1:], theirs[0])
            if state.is_terminal():  # OpenSpiel leaves the last board unswept.
                assert board.scores == (sum(cells[:7]), sum(cells[7:]))
            else:
                assert board.cells == cells
        assert board.is_over
        assert np.sign(board.margin(0)) == state.returns()[0]


def test_a_board_is_a_value():
    board = Board(Rules(8, 15, "standard")).play("h")
    for twin in (pickle.loads(pickle.dumps(board)), copy.deepcopy(board), eval(repr(board))):
        assert twin == board
        assert hash(twin) == hash(board)
    assert Board() != Board(Rules(capture="standard"))
    with pytest.raises(AttributeError):
        board.player = 0


@pytest.mark.parametrize(
    "text",
    ["4 4 4 4 4 4 / 0 / 4 4 4 4 4 4 / 0 south", " 4, 4, 4, 4, 4, 4/0/4;4;4;4;4;4/0 s\r\n"],
)
def test_position_text_as_people_type_it(text):
    assert Board.parse(text) == Board()


def test_the_kalah_game_protocols_positions():
    for text in ("<3,10,2,1,2,3,4,2,0>", "\u20393, 10, 2, 1, 2, 3, 4, 2, 0\u203a\r\n"):
        assert Board.parse(text) == Board.parse("1,2,3/10/4,2,0/2 S")


def test_rules_keep_their_stored_form_whatever_the_total():
    assert asdict(Rules.for_total(48)) == {"pits": 6, "seeds": 4, "capture": "empty"}
    rules = replace(SEVEN.rules, capture="standard")
    assert rules == Rules.for_total(7, 3, "standard") != Rules.for_total(8, 3, "standard")
    stored = json.loads(json.dumps(asdict(rules)))
    for twin in (Rules(**stored), pickle.loads(pickle.dumps(rules)), eval(repr(rules))):
        assert (twin, twin.total_seeds) == (rules, 7)
    assert eval(repr(board := Board.parse(str(SEVEN), rules))) == board


def searched_margin(board):
    if board.is_over:
        return board.margin(board.player)
    children = map(board.play, board.legal_actions)
    return max(searched_margin(c) * (1 if c.player == board.player else -1) for c in children)


@pytest.mark.parametrize(
    "text",
    [str(SEVEN), "1/0/1/1 N", "0,0/0/0,0/1 S", "2,0,3,1/120/1,4,0,1/123 N", "1,0,2/3/0,2,1/2 S"],
)
def test_any_total_is_solved(text):
    board = Board.parse(text)
    assert Solver(board.rules, memory_mb=4).value(board) == searched_margin(board)


def test_an_unswept_final_position_is_swept():
    assert Board.parse("0,0,0,0,0,0/23/1,2,3,0,0,0/19 N").scores == (23, 25)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Rules(9), "pits must be from 1 to 8"),
        (lambda: Rules(8, 16), "256 seeds"),
        (lambda: Rules(6.0), "whole number"),
        (lambda: Rules(capture="standart"), "Did you mean 'standard'"),
        (lambda: Board("rules"), "Rules object"),
        (lambda: Board.parse("4,4,4,4,4,5/0/4,4,4,4,4,4/0 S", Rules()), "has 49"),
        (lambda: Board.parse("200,1/0/55,0/0 S"), "from 1 to 255, not 256"),
        (lambda: Board.parse("0/0/0/0 S"), "from 1 to 255, not 0"),
        (lambda: Board.parse("<3,0,0,3,3,3,3,3>"), "has 9 numbers .* not 8"),
        (lambda: Board.parse(f"<9{',1' * 20}>"), "pits must be from 1 to 8"),
        (lambda: Board(SEVEN.rules), "no starting position"),
        (lambda: BatchEnv(2, SEVEN.rules), "no starting position"),
        (lambda: kalah_v0.env().reset(options={"board": SEVEN}), "7 seeds in all"),
        (lambda: make_agent("pretrained").act(Board.parse("<6,1,0" + ",4" * 12 + ">")), "49 seeds"),
        (lambda: replace(SEVEN.rules, seeds=1), "position with 7 seeds in all"),
        (lambda: Board.parse("4,4/0/4/4 S"), "2 pits but North has 1"),
        (lambda: Board.parse("4,4,4,4,4,4/0/4,4,4,4,4,4/0"), "S or N"),
        (lambda: Board.from_cells([5, -1, 2, 2]), "not -1"),
        (lambda: Board.from_cells(Board().cells, 2), "player"),
        (lambda: Board.from_cells(Board().cells, rules=Rules(6, 3)), "36 seeds"),
        (lambda: Board().play(2.0), "pit number"),
        (lambda: Board().play(True), "pit number"),
        (lambda: Positions([Board(), Board(Rules(4))]), "Kalah.6,4"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize(
    ("move", "message"),
    [
        (2, "c .2. is empty; choose from a"),
        (6, "no pit 6"),
        (-1, "no pit"),
        ("A", "North's pit"),
        ("ab", "not a pit"),
    ],
)
def test_illegal_moves(move, message):
    with pytest.raises(IllegalMoveError, match=message):
        Board().play("c").play(move)


def test_explain_follows_a_lap_past_the_other_store():
    sowing = Board.parse("0,1,1,1,1,1/16/1,0,0,0,0,9/17 N").explain("F")
    assert (sowing.origin, sowing.path) == (12, (13, 0, 1, 2, 3, 4, 5, 7, 8))
    assert (sowing.captured, sowing.extra_turn) == (3, False)


def test_pictures_show_every_seed():
    board = Board().play("c").play("f")
    groups = ElementTree.fromstring(board._repr_svg_()).findall("{*}g")
    assert tuple(len(group.findall("{*}circle")) for group in groups) == board.cells
    north, south = (board.picture().splitlines()[line].split() for line in (1, 3))
    assert (north, south) == (list("445555"), list("440550"))

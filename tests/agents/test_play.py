import ast
import re
import sys
import threading
import time
from types import SimpleNamespace

import pytest
from PIL import Image

from kalah_agents import (
    Bounds,
    KalahWidget,
    analyze,
    certify,
    evaluate,
    plot_game,
    plot_learning_curves,
    plot_report_card,
    save_gif,
)
from kalah_agents.play.frames import move_frames
from kalah_agents.play.session import margin_text
from kalah_agents.players.perfect import shared_solver
from kalah_agents.solver import endgame
from kalah_env import Board, GameRecord, Rules
from tests.reference import DATA, TRAP, scattered_boards


def send(widget, kind, **details):
    widget._receive(widget, {"type": kind, "serial": widget.view["serial"], **details}, [])


def test_frames_end_where_the_engine_does():
    for board in scattered_boards(Rules(), 200):
        for action in board.legal_actions:
            *_, last = move_frames(board, action)
            if "One row is empty" not in last.caption:
                assert last.cells == board.play(action).cells
    frames = move_frames(Board.parse("1,0,0,0,0,4/18/0,0,0,0,3,0/22 S"), 0)
    assert [frame.caption[:16] for frame in frames][-2:] == ["South captures 4", "One row is empty"]


def test_clicks_that_cannot_be_played_do_nothing():
    widget = KalahWidget("greedy", start=TRAP)
    for cell in (0, 6, 8, None):
        send(widget, "move", cell=cell)
    send(widget, "move", cell=4, serial=-1)
    assert widget.board == TRAP
    for cell in (4, 5, 3, 3):
        send(widget, "move", cell=cell)
    assert widget.record.letters == ("e", "f", "d")


def test_undo_hint_and_new_game():
    widget = KalahWidget("greedy", hint="minimax:depth=2", seed=0)
    widget.play("c")
    widget.play("f")
    assert len(widget.record.actions) > 2
    send(widget, "undo")
    assert widget.board == Board().play("c")
    send(widget, "undo")
    send(widget, "hint")
    assert widget.view["note"] == "Try c."
    send(widget, "new", seat=1, opponent=1)
    assert (widget.board.player, widget.record.south) == (1, "random")


def test_stepping_through_a_record_with_values():
    widget = KalahWidget(record=GameRecord("efd", TRAP), policy="random", show_values=True)
    rows = [tuple(row.values()) for row in widget.view["values"]]
    assert rows == [("d", 0.5, "-2", False), ("e", 0.5, "+4", True)]
    send(widget, "seek", move=99)
    assert widget.board.is_over


@pytest.fixture
def live(monkeypatch):
    """Widgets work in the background, as they do in a kernel."""
    monkeypatch.setattr(KalahWidget, "_has_page", lambda _: True)


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Gated:
    """A policy that thinks until it is let go."""

    def __init__(self):
        self.entered, self.gate, self.left = (threading.Event() for _ in range(3))

    def act(self, board):
        self.entered.set()
        try:
            while not self.gate.wait(0.01):
                pass
        finally:
            self.left.set()
        return board.legal_actions[0]


def test_a_move_is_drawn_before_the_reply_and_a_late_reply_is_dropped(live):
    bot = Gated()
    widget = KalahWidget(bot)
    send(widget, "move", cell=0)
    assert (widget.view["moves"], widget.view["waiting"]) == (("a",), True)
    assert "is thinking" in widget.progress["label"]
    bot.entered.wait()
    send(widget, "undo")
    send(widget, "move", cell=1)
    bot.gate.set()
    until(lambda: not widget.view["waiting"])
    assert widget.record.letters == ("b", "A")


def test_stop_ends_a_policy_that_never_returns_and_the_game_goes_on(live):
    bot = Gated()
    widget = KalahWidget(bot)
    send(widget, "move", cell=0)
    bot.entered.wait()
    send(widget, "stop")
    view = widget.view
    assert (view["note"], view["waiting"], view["can_resume"]) == ("Stopped.", False, True)
    until(bot.left.is_set)
    with pytest.raises(ValueError, match="has not replied"):
        widget.play("A")
    bot.gate.set()
    send(widget, "resume")
    widget.play("b")
    assert widget.record.letters[:3] == ("a", "A", "b")


def test_a_stopped_solve_shows_labelled_bounds(live):
    widget = KalahWidget("random", rules=Rules(6, 8), show_values=True)
    assert widget.view["values"][0]["margin"] == "solving…"
    until(lambda: widget.progress["label"] == "Solving" and widget.view["values"][0]["probability"])
    send(widget, "stop")
    until(lambda: not widget.progress["label"])
    assert widget.view["values"][0]["margin"].startswith("not solved")
    assert margin_text(Bounds(-2, 6), solving=False) == "not solved: between -2 and +6"
    assert not widget.view["is_error"]
    send(widget, "resume")
    send(widget, "values", on=False)
    assert (widget.view["values"], widget.progress["label"]) == ([], "")


def test_a_table_is_built_with_progress_while_play_goes_on(live, monkeypatch, tmp_path, capsys):
    gate, build = threading.Event(), endgame.build_table

    def slow_build(rules, seeds, advance):
        shares = build(rules, seeds, lambda _: None)
        advance(shares.size // 2 + 1)
        gate.wait()
        advance(shares.size - shares.size // 2 - 1)
        return shares

    monkeypatch.setattr(endgame, "build_table", slow_build)
    monkeypatch.setenv("KALAH_CACHE", str(tmp_path))
    widget = KalahWidget("greedy", rules=Rules(4, 3), hint="search:nodes=1000")
    send(widget, "hint")
    until(lambda: widget.progress["percent"] == 50)
    widget.play("b")
    assert "table" in widget.progress["label"]
    gate.set()
    until(lambda: list(tmp_path.glob("*.bin")) and not widget.progress["label"])
    assert widget.view["note"] == ""
    assert capsys.readouterr().err == ""


def test_failing_policies_leave_the_board_usable(live):
    widget = KalahWidget("greedy", start=TRAP, policy=lambda board: sys.exit(3), show_values=True)
    until(lambda: not widget.progress["label"])
    assert "sys.exit(3)" in widget.view["note"]
    assert [row["margin"] for row in widget.view["values"]] == ["-2", "+4"]
    widget = KalahWidget(lambda board: 1 / 0)
    with pytest.raises(ValueError, match="ZeroDivisionError"):
        widget.play("a")
    send(widget, "hint")
    send(widget, "undo")
    assert (widget.board, widget.view["note"]) == (Board(), "")


def test_a_new_game_keeps_the_last_one_and_tells_the_bot():
    calls = []
    bot = SimpleNamespace(
        act=lambda board: board.legal_actions[0], new_game=lambda: calls.append(1)
    )
    widget = KalahWidget(bot)
    widget.play("a")
    first = widget.record
    send(widget, "new", seat=0, opponent=0)
    send(widget, "new", seat=1, opponent=0)
    assert ([game.letters for game in widget.games], len(calls)) == ([first.letters, ("a",)], 2)
    send(widget, "undo")
    assert widget.games == [first]


def test_undo_stops_at_the_start_of_a_game():
    widget = KalahWidget("greedy")
    for move in "ab":
        send(widget, "new", seat=0, opponent=0)
        widget.play(move)
    first = widget.games[0]
    for _ in range(5):
        send(widget, "undo")
    assert [game.letters for game in widget.games] == [first.letters, ()]
    assert not widget.view["can_undo"]


@pytest.mark.parametrize(
    ("rules", "seat", "opponent"),
    [(Rules(), 0, 0), (Rules(), 1, 0), (Rules(), 0, 1), (Rules(), 1, 2), (Rules(4, 3), 0, 0)],
)
def test_a_game_goes_on_from_what_its_picture_says(rules, seat, opponent):
    def rescued(widget):
        argument = re.search(r'resume=(".*")', widget._take_picture()["text/plain"])[1]
        return KalahWidget("greedy", "south", rules=rules, resume=ast.literal_eval(argument))

    widget = KalahWidget("greedy", "south", rules=rules, seed=0)
    send(widget, "new", seat=seat, opponent=opponent)
    widget.play(widget.board.legal_actions[-1])
    resumed = rescued(rescued(widget))
    assert resumed.record == widget.record
    assert (resumed.view["seat"], resumed.view["opponent"]) == (seat, opponent)
    resumed.play(resumed.board.legal_actions[0])
    for _ in range(2):
        send(resumed, "undo")
    assert not resumed.view["can_undo"]


def test_resuming_lets_the_opponent_reply_and_refuses_contradictions():
    assert KalahWidget(lambda board: 0, resume="c f").record.letters == ("c", "f", "A")
    stranger = KalahWidget("greedy", resume="south: You\nnorth: my_module:bot\nc")
    assert stranger.record.north == "greedy"
    with pytest.raises(ValueError, match="not both"):
        KalahWidget(record="c", resume="c")
    with pytest.raises(ValueError, match="starts from"):
        KalahWidget(start=TRAP, resume="e")


def test_a_board_says_that_it_waits_for_the_solver(live):
    with shared_solver(TRAP.rules)._searching():
        widget = KalahWidget("greedy", start=TRAP, show_values=True)
        until(lambda: widget.progress["label"].startswith("Waiting for the solver"))
    until(lambda: not widget.progress["label"])
    assert [row["margin"] for row in widget.view["values"]] == ["-2", "+4"]


def test_a_solve_that_runs_out_of_time_says_so(monkeypatch):
    monkeypatch.setattr("kalah_agents.play.session.MAX_SECONDS", 0.01)
    view = KalahWidget("random", rules=Rules(6, 8), show_values=True).view
    assert view["note"] == "The solver ran out of time after 0.01 seconds."
    assert view["can_resume"]


def test_a_replay_opens_files_and_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    game = GameRecord("acbc", Board.parse("3,1,0/0/1,1,1/0 S"))
    game.save("game-1.txt")
    for source in ("game-1.txt", SimpleNamespace(record=game)):
        widget = KalahWidget(record=source, show_values=True)
        assert [row["margin"] for row in widget.view["values"]] == ["+1", "-3"]
        for step in (1, 1, 1, -1):
            send(widget, "step", move=step, serial=0)
        assert widget.board == game.boards[2]
    with pytest.raises(ValueError, match="nothing was refuted"):
        KalahWidget(record=SimpleNamespace(record=None))
    with pytest.raises(FileNotFoundError, match="No such file"):
        KalahWidget(record="game-2.txt")


def test_stepping_through_a_refutation_shows_where_the_win_was_lost():
    def last(board):
        return board.legal_actions[-1]

    proof = certify(last, "south", "win", rules=Rules(3, 2))
    widget, margins = KalahWidget(record=proof, policy=last, show_values=True), []
    for board, letter in zip(proof.record.boards, proof.record.letters, strict=False):
        assert widget.board == board
        if board.player == 0:
            (played,) = (row for row in widget.view["values"] if row["letter"] == letter)
            assert played["probability"] == 1
            margins.append(int(played["margin"]))
        send(widget, "step", move=1, serial=0)
    assert widget.board == proof.record.final
    assert widget.board.margin(0) <= margins[-1] <= 0


def test_a_replay_lists_probabilities_only_of_an_agent_that_was_named():
    def listed(*opponent):
        view = KalahWidget(*opponent, record=GameRecord("efd", TRAP), show_values=True).view
        return view["policy"], [row["probability"] for row in view["values"]]

    assert listed() == ("", [None, None])
    assert listed("random") == ("random", [0.5, 0.5])


def test_gif(tmp_path):
    save_gif("c f", tmp_path / "game.gif")
    with Image.open(tmp_path / "game.gif") as gif:
        assert gif.n_frames == 1 + (1 + 4 + 1) + (1 + 5) + 1


def test_plots_draw_the_data():
    assert list(plot_game(analyze(GameRecord("d", TRAP))).axes[0].lines[1].get_ydata()) == [4, -2]
    card = evaluate("greedy", 10, ladder=["random"], positions=200)
    dot = plot_report_card(card).axes[1].lines[0]
    assert dot.get_xdata()[0] == pytest.approx(card.overall.blunder_rate.value)
    runs = [DATA / "ppo-run-v1", DATA / "alphazero-run-v1"]
    figure = plot_learning_curves({"both": runs, "_one": runs[0]})
    assert [len(panel.lines) for panel in figure.axes] == [2, 2, 2]
    assert figure._repr_png_().startswith(b"\x89PNG")

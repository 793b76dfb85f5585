import pytest
from PIL import Image

from kalah_agents import (
    KalahWidget,
    analyze,
    evaluate,
    plot_game,
    plot_learning_curves,
    plot_report_card,
    save_gif,
)
from kalah_agents.play.frames import move_frames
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
    assert widget._repr_mimebundle_()[0]["image/svg+xml"] == widget.board.svg()


def test_an_opponent_that_fails_is_shown():
    widget = KalahWidget(lambda board: 1 / 0)
    send(widget, "move", cell=0)
    assert "ZeroDivisionError" in widget.view["note"]
    assert not widget.view["waiting"]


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
    assert [len(panel.lines) for panel in figure.axes] == [4, 4, 4]
    assert figure._repr_png_().startswith(b"\x89PNG")

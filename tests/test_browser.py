"""The widget in real JupyterLab, in headless Chromium on loopback."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

from kalah_env import Board
from tests.reference import TRAP

CHROMIUM = shutil.which(os.environ.get("CHROMIUM", "chromium"))
pytestmark = [
    pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="no chromium on PATH"),
    pytest.mark.xdist_group("browser"),
]

CELLS = [
    """
from kalah_agents import KalahWidget

class Last:
    name = "<b>x</b>"
    def act(self, board):
        return board.legal_actions[-1]

KalahWidget(Last(), hint="minimax:depth=2", speed=50)
""",
    f'KalahWidget(record="start: {TRAP}\\ne f d", policy="random", speed=50)',
]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder, token = tmp_path_factory.mktemp("lab"), secrets.token_hex()
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, folder / "play.ipynb")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}"),
        *("--expose-app-in-browser", "--LabApp.news_url=", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    private = {"JUPYTER_TOKEN": token, "JUPYTER_CONFIG_DIR": str(folder / "config")}
    command = [sys.executable, "-m", "jupyterlab", *options]
    server = subprocess.Popen(command, cwd=folder, env=os.environ | private)
    try:
        wait_for_port(port, server)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=CHROMIUM)
            page = browser.new_page(viewport={"width": 1100, "height": 1500})
            page.set_default_timeout(120_000)
            expect.set_options(timeout=120_000)
            page.goto(f"http://127.0.0.1:{port}/lab/tree/play.ipynb?token={token}")
            page.get_by_text("| Idle").wait_for()
            page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells') }")
            expect(page.locator(".kalah")).to_have_count(2)
            yield page
    finally:
        server.terminate()
        server.wait(60)


def wait_for_port(port, server):
    for _ in range(600):
        assert server.poll() is None
        with socket.socket() as client:
            if client.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.2)
    pytest.fail("JupyterLab did not start")


def shown(widget):
    expect(widget).to_have_attribute("data-busy", "false")
    return tuple(widget.evaluate("w => [...w.querySelectorAll('g')].map(g => +g.dataset.seeds)"))


def pit(widget, cell):
    return widget.locator(f'[data-cell="{cell}"] rect')


def start_game(page, seat):
    widget = page.locator(".kalah").first
    shown(widget)
    widget.get_by_label("Your side in the next game").select_option(index=seat)
    widget.get_by_role("button", name="New game").click()
    return widget


@pytest.mark.parametrize("seat", [0, 1])
def test_a_whole_game_by_clicking(page, seat, tmp_path):
    widget, board, extra_turns = start_game(page, seat), Board(), 0
    while not board.is_over:
        if board.player != seat:
            board = board.play(board.legal_actions[-1])
            continue
        assert shown(widget) == board.cells
        action = max(board.legal_actions, key=lambda a: board.explain(a).extra_turn)
        extra_turns += board.explain(action).extra_turn
        pit(widget, 7 * seat + action).click(force=True)
        board = board.play(action)
    assert extra_turns
    assert shown(widget) == board.cells
    expect(widget.locator("svg")).to_contain_text(board.status())
    serial = widget.get_attribute("data-serial")
    pit(widget, 7 * seat).click(force=True)
    assert (shown(widget), widget.get_attribute("data-serial")) == (board.cells, serial)
    page.screenshot(path=tmp_path / "finished.png")


def test_keys_undo_hint_dead_clicks_and_names(page):
    widget = start_game(page, 0)
    assert shown(widget) == Board().cells
    widget.press("c")
    assert shown(widget) == Board().play("c").cells
    for cell in (2, 6, 9):  # An empty pit, a store and the opponent's pit.
        pit(widget, cell).click(force=True)
    assert shown(widget) == Board().play("c").cells
    widget.press("u")
    assert shown(widget) == Board().cells
    widget.press("?")
    expect(widget.locator(".kalah-note")).to_have_text("Try c.")
    expect(widget.locator(".kalah-player").first).to_have_text("North: <b>x</b>")
    expect(widget.locator(".kalah-player b")).to_have_count(0)


def test_stepping_through_a_record_with_values_in_the_dark(page, tmp_path):
    widget = page.locator(".kalah").last
    widget.get_by_label("Show values").click()
    expect(widget.locator(".kalah-best")).to_have_text("e 50%+4 best")
    page.screenshot(path=tmp_path / "light.png")
    page.evaluate(
        "jupyterapp.commands.execute('apputils:change-theme', {theme: 'JupyterLab Dark'})"
    )
    expect(widget).not_to_have_css("color", "rgba(0, 0, 0, 0.87)")
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)
    page.screenshot(path=tmp_path / "dark.png")
    widget.press("ArrowRight")
    assert shown(widget)[:7] == (0, 0, 0, 1, 0, 1, 22)
    widget.press("End")
    expect(widget.locator("svg")).to_contain_text("South wins 26–22")

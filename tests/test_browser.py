"""The widget in real JupyterLab, in headless Chromium on loopback.

Two quick tests run by default, and the rest with `make test-browser`.
"""

import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import threading
import time

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

from kalah_agents import KalahWidget, certify
from kalah_env import Board, GameRecord
from tests.reference import ROOT, TRAP

CHROMIUM = shutil.which(os.environ.get("CHROMIUM", "chromium"))
pytestmark = [
    pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="no chromium on PATH"),
    pytest.mark.xdist_group("browser"),
]

slow = pytest.mark.slow

PLAY = """
from kalah_agents import KalahWidget

class Last:
    name = "<b>x</b>"
    def act(self, board):
        return board.legal_actions[-1]

KalahWidget(Last(), hint="minimax:depth=2", speed=50)
"""
REPLAY = f'KalahWidget(record="start: {TRAP}\\ne f d", policy="random", speed=50)'
STUCK = """
import os, time
from kalah_agents import KalahWidget

def stuck(board):
    while not os.path.exists("go"):
        time.sleep(0.01)
    os.remove("go")
    return board.legal_actions[-1]

KalahWidget(stuck, speed=50)
"""


class Lab:
    """One JupyterLab page, with one notebook open at a time."""

    def __init__(self, page, folder):
        self.page, self.folder, self.path, self.sources = page, folder, None, None

    def command(self, name, **arguments):
        self.page.evaluate(
            "async ([n, a]) => { await jupyterapp.commands.execute(n, a) }", [name, arguments]
        )

    def kernel(self, method):
        session = "jupyterapp.shell.currentWidget.sessionContext"
        self.page.evaluate(f"async () => {{ await {session}.{method} }}")

    def open(self, notebook):
        if self.path:
            self.kernel("shutdown()")
        # With nothing open, JupyterLab would put its launcher in front, sooner or later.
        last = self.page.evaluate_handle("() => jupyterapp.shell.currentWidget")
        self.path, self.sources = self.folder / f"{secrets.token_hex(4)}.ipynb", None
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, self.path)
        self.command("docmanager:open", path=f"notebooks/{self.path.name}")
        last.evaluate("widget => widget?.dispose()")
        self.page.get_by_text("| Idle").wait_for()

    def run(self, *sources):
        """The widgets of a notebook with these cells, which stays open for the next test."""
        if sources != self.sources:
            self.open(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources))))
            self.command("notebook:run-all-cells")
            self.sources = sources
        expect(self.page.locator(".kalah")).to_have_count(len(sources))
        return self.page.locator(".kalah").all()

    def save_and_reload(self):
        self.command("docmanager:save")
        self.reload()

    def reload(self):
        self.page.reload()
        self.page.wait_for_function("window.jupyterapp?.restored.then(() => true)")
        self.command("docmanager:open", path=f"notebooks/{self.path.name}")
        self.page.get_by_text("| Idle").wait_for()
        self.sources = None

    def run_cell(self, index, source=None, wait=True):
        notebook = "jupyterapp.shell.currentWidget.content"
        self.page.evaluate(f"index => {{ {notebook}.activeCellIndex = index }}", index)
        if source is not None:
            cell = f"{notebook}.activeCell.model.sharedModel"
            self.page.evaluate(f"text => {cell}.setSource(text)", source)
        run = "jupyterapp.commands.execute('notebook:run-cell')"
        self.page.evaluate(run if wait else f"void {run}")

    def theme(self, name):
        self.page.evaluate(
            "theme => jupyterapp.commands.execute('apputils:change-theme', {theme})",
            f"JupyterLab {name}",
        )
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", re.compile(name))
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def photograph(self, path):
        """Leave pictures of the page in both themes, for a person to look at."""
        for name in ("Dark", "Light"):
            self.theme(name)
            self.page.screenshot(path=f"{path}-{name.lower()}.png")

    def cells(self):
        model = "jupyterapp.shell.currentWidget.model.toJSON()"
        return self.page.evaluate(f"() => {model}.cells.map(cell => [cell.cell_type, cell.source])")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder, token = tmp_path_factory.mktemp("lab"), secrets.token_hex()
    for part in ("notebooks", "docs", "examples"):
        shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("runs"))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = [
        *re.search("jupyter lab (.*)", (ROOT / "Makefile").read_text())[1].split(),
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}"),
        *("--expose-app-in-browser", "--LabApp.news_url=", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LanguageServerManager.autodetect=False",
    ]
    private = {f"JUPYTER_{kind}_DIR": str(folder / kind) for kind in ("CONFIG", "DATA")}
    command = [sys.executable, "-m", "jupyterlab", *options]
    server = subprocess.Popen(
        command, cwd=folder, env=os.environ | private | {"JUPYTER_TOKEN": token}
    )
    try:
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=CHROMIUM)
            page = browser.new_page(viewport={"width": 1100, "height": 1500})
            page.set_default_timeout(120_000)
            expect.set_options(timeout=120_000)
            wait_for_port(port, server)
            page.goto(f"http://127.0.0.1:{port}/lab?token={token}")
            page.wait_for_function("window.jupyterapp?.restored.then(() => true)")
            yield Lab(page, folder / "notebooks")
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


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def shown(widget):
    expect(widget).to_have_attribute("data-busy", "false")
    return tuple(widget.evaluate("w => [...w.querySelectorAll('g')].map(g => +g.dataset.seeds)"))


def pit(widget, cell):
    return widget.locator(f'[data-cell="{cell}"] rect')


def click(widget, name):
    widget.get_by_role("button", name=name, exact=True).click()


def start_game(lab, seat):
    widget = lab.run(PLAY, REPLAY)[0]
    shown(widget)
    widget.get_by_label("Your side in the next game").select_option(index=seat)
    click(widget, "New game")
    return widget


def test_a_click_and_a_key_move_and_leave_the_notebook_alone(lab):
    (widget,) = lab.run(PLAY)
    cells = lab.cells()
    click(widget, "New game")
    shown(widget)
    lab.page.keyboard.press("c")
    assert shown(widget) == Board().play("c").cells
    lab.page.keyboard.type("xx")
    pit(widget, 5).click(force=True)
    assert shown(widget) == GameRecord("cfF").final.cells
    assert lab.cells() == cells


@slow
@pytest.mark.parametrize("seat", [0, 1])
def test_a_whole_game_by_clicking(lab, seat):
    widget, board, extra_turns = start_game(lab, seat), Board(), 0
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


@slow
def test_keys_undo_hint_dead_clicks_and_names(lab):
    widget = start_game(lab, 0)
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


@slow
def test_no_notebook_command_fires_but_save_and_escape(lab):
    game, replay = start_game(lab, 0), lab.run(PLAY, REPLAY)[1]
    cells, keyboard = lab.cells(), lab.page.keyboard
    controls = [*game.locator("button:visible, select, input").all(), game, replay]
    for control in [*controls, replay.locator(".kalah-moves button").first]:
        control.focus()
        for key in ("a", "b", "d", "d", "m", "x", "ArrowDown", "ArrowUp", "Shift+Enter"):
            keyboard.press(key)
        expect(control).to_be_focused()
    assert lab.cells() == cells
    game.get_by_role("button", name="Hint").focus()
    saved = lab.path.read_text()
    keyboard.press("Control+s")
    until(lambda: lab.path.read_text() != saved)
    keyboard.press("Escape")
    expect(lab.page.locator(".jp-Cell").first).to_be_focused()
    keyboard.press("b")
    until(lambda: len(lab.cells()) == len(cells) + 1)
    lab.sources = None


@slow
def test_stepping_through_a_record_with_values_in_the_dark(lab, tmp_path):
    game, widget = lab.run(PLAY, REPLAY)
    before = shown(game)
    widget.get_by_label("Show values").click()
    expect(widget.locator(".kalah-best")).to_have_text("e 50%+4 best")
    lab.photograph(tmp_path / "values")
    lab.theme("Dark")
    expect(widget).to_have_css("color", re.compile(r"255, 255, 255"))
    widget.press("ArrowRight")
    assert shown(widget)[:7] == (0, 0, 0, 1, 0, 1, 22)
    widget.press("End")
    expect(widget.locator("svg")).to_contain_text("South wins 26–22")
    assert shown(game) == before
    lab.theme("Light")


@slow
def test_stepping_through_a_refutation(lab, tmp_path):
    proof = certify(lambda board: board.legal_actions[-1])
    (widget,) = lab.run(
        "from kalah_agents import KalahWidget, certify\n"
        "KalahWidget(record=certify(lambda board: board.legal_actions[-1]), speed=50)"
    )
    for board in proof.record.boards[1:]:
        click(widget, "Next")
        assert shown(widget) == board.cells
    expect(widget.locator("svg")).to_contain_text(proof.record.final.status())
    lab.photograph(tmp_path / "refutation")


@slow
def test_quick_steps_all_count_and_a_narrow_window_fits(lab, tmp_path):
    game = GameRecord.parse("c f B A d D a")
    source = f"KalahWidget(record={' '.join(game.letters)!r}, policy='random')"
    (widget,) = lab.run(f"from kalah_agents import KalahWidget\n{source}")
    for _ in range(6):
        widget.press("ArrowRight")
    assert shown(widget) == game.boards[6].cells
    widget.get_by_title("Move 2", exact=True).click()
    assert shown(widget) == game.boards[2].cells
    lab.command("application:toggle-left-area")
    lab.page.set_viewport_size({"width": 400, "height": 900})
    widget.get_by_label("Show values").click()
    expect(widget.locator(".kalah-values")).to_be_visible()
    fits = "w => [...w.querySelectorAll('*')].every(e => e.getBoundingClientRect().right <= 400)"
    until(lambda: widget.evaluate(fits))
    lab.photograph(tmp_path / "narrow")
    lab.page.set_viewport_size({"width": 1100, "height": 1500})


@slow
def test_solving_holds_up_nothing_and_can_be_stopped(lab, tmp_path):
    hard = "KalahWidget('greedy', rules=Rules(6, 8), speed=50)"
    imports = "from kalah_agents import KalahWidget\nfrom kalah_env import Rules\n"
    widget, other = lab.run(imports + hard, hard)
    for each, status in ((widget, "Solving"), (other, "Waiting for the solver")):
        each.get_by_label("Show values").click()
        expect(each.locator(".kalah-working")).to_contain_text(status)
    widget.press("a")
    assert shown(widget)[0] < 8
    expect(widget.locator(".kalah-values")).to_contain_text("solving…")
    other.get_by_label("Show values").click()
    expect(other.locator(".kalah-working")).to_be_hidden()
    click(widget, "Stop")
    expect(widget.locator(".kalah-values")).to_contain_text("not solved")
    expect(widget).to_be_focused()
    expect(lab.page.locator(".jp-OutputArea-child", has_text="nodes/s")).to_have_count(0)
    lab.photograph(tmp_path / "stopped")


@slow
def test_a_failing_policy_and_an_interrupt_leave_two_widgets_usable(lab, tmp_path):
    stuck, failing = lab.run(STUCK, "KalahWidget(lambda board: 1 / 0, speed=50)")
    for widget in (stuck, failing):
        widget.press("a")
    expect(failing.locator(".kalah-error")).to_contain_text("ZeroDivisionError")
    expect(stuck.locator(".kalah-working")).to_contain_text("is thinking")
    lab.photograph(tmp_path / "failing")
    failing.press("?")
    failing.press("u")
    assert shown(failing) == Board().cells
    lab.command("notebook:interrupt-kernel")
    expect(stuck.locator(".kalah-note")).to_have_text("Interrupted.")
    assert shown(stuck) == Board().play("a").cells
    click(stuck, "Try again")
    until(lambda: (lab.folder / "go").touch() or stuck.locator(".kalah-moves *").count() == 2)
    assert shown(stuck) == GameRecord("aF").final.cells
    (lab.folder / "go").unlink(missing_ok=True)


@slow
@pytest.mark.parametrize("ending", ["restartKernel()", "shutdown()", "crash"])
def test_a_lost_kernel_is_noticed_and_the_moves_can_be_copied(lab, ending, tmp_path):
    crashing = STUCK.replace("time.sleep(0.01)", "time.sleep(2) or os._exit(1)")
    (widget,) = lab.run(crashing if ending == "crash" else STUCK)
    lab.sources = None
    widget.press("c")
    shown(widget)
    if ending == "crash":
        widget.press("f")
        lab.page.get_by_role("dialog").get_by_role("button").last.click()
    else:
        lab.kernel(ending)
    expect(widget.get_by_role("alert")).to_contain_text("was restarted")
    moves = GameRecord.parse(widget.get_by_label("The game so far").input_value()).letters
    assert moves == (("c", "f") if ending == "crash" else ("c",))
    lab.photograph(tmp_path / "lost")


def resuming_argument(lab):
    """What the still picture, which must be all there is to see of the board, says to add."""
    still = lab.page.locator(".kalah-still").last
    expect(still).to_contain_text("This is a still picture")
    expect(still.locator("img")).to_have_js_property("naturalWidth", 632)
    expect(still).to_be_visible()
    expect(lab.page.locator(".kalah")).to_have_count(0)
    return re.search(r'resume=".*"', still.inner_text())[0]


@slow
def test_a_game_in_a_partly_run_untrusted_notebook_survives_a_reload(lab, tmp_path):
    notebook = nbformat.read(ROOT / "notebooks/01-rules.ipynb", as_version=4)
    board = next(cell for cell in notebook.cells if cell.source.startswith("KalahWidget("))
    notebook.cells = [*notebook.cells[:4], board]
    lab.open(notebook)
    for index in (1, 4):
        lab.run_cell(index)
    widget = lab.page.locator(".kalah")
    for key in "cf":
        shown(widget)
        widget.press(key)
    cells = shown(widget)
    expect(lab.page.locator(".kalah-still")).to_be_hidden()
    expect(widget).to_be_focused()
    lab.save_and_reload()
    argument = resuming_argument(lab)
    assert argument.startswith('resume="c f ')
    expect(lab.page.get_by_text("Trust Notebook")).to_be_visible()
    lab.photograph(tmp_path / "reloaded")
    lab.page.evaluate("void jupyterapp.commands.execute('notebook:trust')")
    lab.page.get_by_role("dialog").get_by_role("button", name="Trust").click()
    assert shown(widget) == cells
    expect(lab.page.locator(".kalah-still")).to_be_hidden()


@slow
def test_a_saved_notebook_on_a_new_kernel_shows_no_error(lab, tmp_path):
    long_work = (
        "from kalah_env.progress import progress_bar\n"
        "import os, time\n"
        "with progress_bar('Proving', None) as bar:\n"
        "    while not os.path.exists('go'):\n"
        "        time.sleep(0.05), bar.update()\n"
        "os.remove('go'), print('Refu' + 'ted');"
    )
    (widget,) = lab.run(PLAY)
    lab.command("notebook:insert-cell-below")
    lab.run_cell(1, long_work, wait=False)
    expect(lab.page.locator(".jp-OutputArea", has_text="Proving")).to_be_visible()
    (lab.folder / "go").touch()
    expect(lab.page.get_by_text("Refuted")).to_be_visible()
    click(widget, "New game")
    shown(widget)
    widget.press("a")
    cells = shown(widget)
    lab.photograph(tmp_path / "live")
    lab.kernel("restartKernel()")
    lab.save_and_reload()
    expect(lab.page.get_by_text("model not found")).to_have_count(1)
    expect(lab.page.get_by_text("model not found")).to_be_hidden()
    expect(lab.page.locator(".jp-OutputArea", has_text="Proving")).to_have_count(0)
    argument = resuming_argument(lab)
    lab.photograph(tmp_path / "new-kernel")
    lab.run_cell(0, PLAY.replace("speed=50", f"speed=50, {argument}"))
    assert shown(widget) == cells == GameRecord("aF").final.cells


@slow
def test_moves_after_a_reload_are_saved_and_resume_with_their_seat_and_opponent(lab, tmp_path):
    source = PLAY.replace("speed=50", 'side="south", speed=50')
    (widget,) = lab.run(source)
    widget.get_by_label("Your side in the next game").select_option(index=1)
    widget.get_by_label("Opponent in the next game").select_option("greedy")
    click(widget, "New game")

    def play_twice():
        for _ in range(2):
            north = shown(widget)[7:13]
            widget.press("abcdef"[north.index(max(north))])
        return shown(widget), widget.locator(".kalah-moves *").all_inner_texts()

    cells, _ = play_twice()
    lab.save_and_reload()
    assert shown(widget) == cells
    cells, letters = play_twice()
    assert sum(map(str.isupper, letters)) == 4
    expect(widget).to_be_focused()
    expect(lab.page.locator(".kalah-still")).to_be_hidden()
    lab.command("docmanager:save")
    lab.kernel("restartKernel()")
    lab.reload()
    argument = resuming_argument(lab)
    lab.page.screenshot(path=tmp_path / "rescue.png")
    lab.run_cell(0, source.replace("speed=50", f"speed=50, {argument}"))
    assert (shown(widget), widget.locator(".kalah-moves *").all_inner_texts()) == (cells, letters)
    expect(widget.locator(".kalah-player")).to_have_text(["North: You", "South: greedy"])


@slow
def test_the_notebooks_links_out_of_their_folder_open(lab):
    """The server is started as `make notebooks` starts it."""
    text = "".join(path.read_text("utf-8") for path in ROOT.glob("notebooks/[0-9]*.ipynb"))
    targets = sorted(set(re.findall(r"\]\((\.\./[^)#]*)", text)))
    assert targets
    links = " ".join(f"[link {number}]({target})" for number, target in enumerate(targets))
    lab.open(nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell(links)]))
    for number, target in enumerate(targets):
        lab.page.get_by_role("link", name=f"link {number}").click()
        opened = "path => jupyterapp.shell.currentWidget?.context?.path === path"
        lab.page.wait_for_function(opened, arg=target.removeprefix("../"))
        first_line = (lab.folder / target).read_text("utf-8").splitlines()[0].strip('#" ')
        expect(lab.page.locator(".jp-Document:visible").last).to_contain_text(first_line[:20])
        lab.page.evaluate("() => jupyterapp.shell.currentWidget.dispose()")
        lab.command("docmanager:open", path=f"notebooks/{lab.path.name}")


@slow
def test_a_letter_in_a_list_picks_an_entry_and_a_held_undo_counts_once(lab):
    widget, keyboard = start_game(lab, 0), lab.page.keyboard
    shown(widget)
    widget.press("a")
    opponents = widget.get_by_label("Opponent in the next game")
    opponents.focus()
    keyboard.type("random")  # On the board, three of these letters would do something.
    expect(opponents).to_have_value("random")
    assert shown(widget) == GameRecord("aF").final.cells
    opponents.select_option(index=0)
    widget.press("n")
    assert shown(widget) == Board().cells
    for _ in range(5):
        keyboard.down("u")
    keyboard.up("u")
    assert shown(widget) == GameRecord("aF").final.cells


# As marimo does, this page puts the widget in a shadow DOM. As Colab does, it hears the kernel only
# while that answers a message.
BARE_PAGE = """async ([code, state]) => {
  const script = URL.createObjectURL(new Blob([code], { type: "text/javascript" }));
  const { default: widget } = await import(script);
  const listeners = {};
  const model = {
    get: (name) => state[name],
    on: (name, listener) => (listeners[name] = listener),
    async send(message) {
      for (const [name, value] of Object.entries(await window.kernel(message))) {
        state[name] = value;
        listeners[`change:${name}`]();
      }
      listeners["msg:custom"]({ done: message.id });
    },
  };
  const el = document.createElement("div");
  document.body.attachShadow({ mode: "open" }).append(el);
  widget.render({ model, el });
}"""


def test_a_shadow_dom_and_a_page_that_hears_no_threads(lab, monkeypatch):
    monkeypatch.setattr(KalahWidget, "_has_page", lambda _: True)
    widget = KalahWidget(lambda board: time.sleep(0.2) or board.legal_actions[-1], speed=50)
    heard = {}

    def send_state(key):
        if threading.current_thread() is threading.main_thread():
            heard.update(widget.get_state(key))

    def kernel(message):
        heard.clear()
        widget._receive(widget, message, [])
        return heard

    monkeypatch.setattr(widget, "send_state", send_state)
    monkeypatch.setattr(widget.comm, "kernel", object(), raising=False)
    with lab.page.context.browser.new_page() as page:
        page.expose_function("kernel", kernel)
        page.evaluate(BARE_PAGE, [str(widget._esm), widget.get_state()])
        page.locator(".kalah").press("a")
        assert shown(page.locator(".kalah")) == GameRecord("aF").final.cells


@slow
def test_an_untrusted_notebook_shows_its_boards(lab, tmp_path):
    lab.open(nbformat.read(ROOT / "notebooks/01-rules.ipynb", as_version=4))
    expect(lab.page.locator(".jp-OutputArea img").first).to_be_visible()
    expect(lab.page.locator(".jp-OutputArea", has_text="Board.parse")).to_have_count(0)
    lab.photograph(tmp_path / "untrusted")

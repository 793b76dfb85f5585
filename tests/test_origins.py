"""Results of edited code are never pooled with the earlier ones."""

import importlib
import json
import os
import shutil
import sys
import types
from pathlib import Path

import pytest
import torch

from kalah_agents import run_tournament
from kalah_agents.jobs.origin import Origin
from kalah_env import Rules
from tests.reference import DATA

pytestmark = pytest.mark.usefixtures("brief")
PLAY = {"positions": 0, "workers": 1, "rules": Rules(3, 3), "anchor": "greedy"}
HEAD = "import json, os, pathlib, random, numpy as np, torch, kalah_agents\n"

# Putting -1 for SIGN is the edit. The file `sign` and the module `helper` hold it too.
BOTS = {
    "model under search": (
        "def model(p): return np.zeros(p.action_mask.shape), SIGN * p.observation[:, 0] / 11\n"
        "bot = kalah_agents.TreeSearch(model, 3, 'outcome')"
    ),
    "forward": (
        "class Net(torch.nn.Module):\n    def forward(self, seen): return SIGN * seen[:, :3]\n"
        "bot = Net()"
    ),
    "random, by a file of data": (
        "def bot(board):\n    odds = 0.5 + int(pathlib.Path('sign').read_text()) / 4\n"
        "    return board.legal_actions[-(random.random() < odds)]"
    ),
    "random, with a memory": (
        "class bot:\n    def new_game(self): self.odds = np.random.random() + SIGN / 4\n"
        "    def act(self, board): return board.legal_actions[-(random.random() < self.odds)]"
    ),
}
UNREPEATABLE = """
def bot(board):
    import helper
    return board.legal_actions[helper.SIGN*(os.urandom(1)[0] % len(board.legal_actions))]
"""


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setattr("kalah_agents.tournament.report.write_page", lambda *_: None)
    yield
    forget()


def forget():
    for name in ("pupil", "helper", "rival"):
        sys.modules.pop(name, None)
    importlib.invalidate_caches()


def written(code, sign=1, in_notebook=False):
    """The bot that `code` defines, as a new process would find it."""
    code = HEAD + code.replace("SIGN ", f"{sign} ")
    Path("sign").write_text(str(sign))
    Path("helper.py").write_text(f"SIGN = {sign}\n")
    forget()
    if in_notebook:
        exec(code, cell := {"__name__": "notebook"})
        return cell["bot"]
    Path("pupil.py").write_text(code)
    return importlib.import_module("pupil").bot


def enter(bot, games=4, folder="t", **flags):
    return run_tournament({"bot": bot}, folder, games, **PLAY | flags)


@pytest.mark.parametrize("in_notebook", [False, True])
@pytest.mark.parametrize("kind", BOTS)
def test_a_bot_goes_on_only_if_it_repeats_its_games(kind, in_notebook):
    enter(written(BOTS[kind], 1, in_notebook), 20)
    assert enter(written(BOTS[kind] + "  # A remark.", 1, in_notebook), 22).failures == ()
    edited = written(BOTS[kind] + "  # A remark.", -1, in_notebook)
    with pytest.raises(ValueError, match=r"'bot' has changed.*does not repeat.*--unchanged"):
        enter(edited, 22)
    assert enter(edited, 24, unchanged=True).games == 24


def test_a_random_bot_goes_on_after_a_split_block_and_against_one_that_remembers():
    code = BOTS["random, by a file of data"]
    for games in (2, 6, 8):
        field = {"bot": written(code), "other": written(BOTS["random, with a memory"])}
        assert run_tournament(field, "t", games, **PLAY).failures == ()


def test_a_bot_that_cannot_repeat_itself_is_known_by_its_files():
    code = UNREPEATABLE
    enter(written(code))
    enter(written(code), 6)
    with pytest.raises(ValueError, match=r"'bot' has changed.*see helper"):
        enter(written(code, -1), 8)
    with pytest.raises(ValueError, match=r"cannot tell .* in no file.*--unchanged"):
        enter(written(code, in_notebook=True), 8)
    header = json.loads(Path("t/tournament.json").read_text())
    del header["files"]
    Path("t/tournament.json").write_text(json.dumps(header | {"format_version": 2}))
    with pytest.raises(ValueError, match=r"cannot tell .* not recorded.*--unchanged"):
        enter(written(code), 8)
    enter(written(code), 8, unchanged=True)
    assert enter(written(code), 10).games == 10


def test_mending_one_entrant_is_no_change_to_another():
    for body in ("1 / 0", "board.legal_actions[0]"):
        written(UNREPEATABLE)
        Path("rival.py").write_text(f"def bot(board): return {body}")
        standings = run_tournament(["pupil:bot", "rival:bot"], "t", 4, **PLAY)
    assert standings.failures == ()


def test_a_module_that_only_a_worker_imports_is_recorded():
    written("def bot(board):\n    import helper\n    return board.legal_actions[0]")
    run_tournament(["pupil:bot"], "t", 2, **PLAY | {"workers": 2})
    assert "helper" not in sys.modules
    assert "helper" in json.loads(Path("t/tournament.json").read_text())["files"]["pupil:bot"]


def test_files_are_the_same_in_another_folder_and_with_other_line_endings(tmp_path, monkeypatch):
    origin = Origin(written("def bot(board):\n    import helper"))
    sys.modules["pupil"].bot(None)
    stored = origin.files()
    forget()
    (moved := tmp_path / "moved").mkdir()
    for name in ("pupil.py", "helper.py"):
        (moved / name).write_bytes(Path(name).read_text().replace("\n", "\r\n").encode())
        Path(name).unlink()
    monkeypatch.syspath_prepend(moved)
    bot = importlib.import_module("pupil").bot
    assert Origin(bot, stored).changed == []
    (moved / "helper.py").unlink()
    assert Origin(bot, stored).changed == ["helper"]


def test_an_edit_while_a_job_runs_is_not_taken_for_the_code_that_ran():
    origin = Origin(bot := written("def bot(board): pass"))
    Path("pupil.py").write_text("def bot(board): return 0")
    assert Origin(bot, origin.files()).changed == ["pupil"]


@pytest.mark.parametrize(
    ("script", "matters"),
    [
        ("run_sweep(pupil.bot, 's', seeds=range(N))", False),
        ("seeds = [N]\nkalah_train.train(pupil.bot, seed=seeds[0])", False),
        ("class Mine: rate = 1\nrun_sweep(Mine, 's', [0, N])", False),
        ("class Mine: rate = N\nrun_sweep(Mine, 's')", True),
        ("pupil.RATE = N\nrun_sweep(pupil.bot, 's')", True),
        ("run_sweep(pupil.bot(rate=N), 's')", True),
        ("class Mine: pass\ntrain(rate=N)", True),
    ],
)
def test_a_script_may_change_the_settings_that_it_gives_a_job(script, matters, monkeypatch):
    bot, main = written("def bot(board): pass"), types.ModuleType("__main__")
    main.__file__, main.pupil = str(Path("run.py").resolve()), sys.modules["pupil"]
    monkeypatch.setitem(sys.modules, "__main__", main)
    code, stored = type("Mine", (), {"__module__": "__main__"}) if "Mine" in script else bot, None
    for number in "12":
        head = "import kalah_train, pupil\nfrom kalah_train import run_sweep\n"
        Path("run.py").write_text(head + script.replace("N", number))
        stored = (origin := Origin(code, stored)).files()
    assert origin.changed == ["run"] * matters


def test_a_stored_folder_of_a_random_bot_goes_on():
    shutil.copytree(DATA / "tournament-v3", "t")
    code = BOTS["random, by a file of data"]
    with pytest.raises(ValueError, match="does not repeat"):
        enter(written(code, -1), 6)
    assert enter(written(code), 6).entries[0].games == 6


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_onnx_file_goes_on_in_its_tournament():
    torch.onnx.export(torch.nn.Linear(8, 3), (torch.zeros(1, 8),), "m.onnx", dynamo=False)
    for games in (2, 4):
        assert enter("m.onnx", games).failures == ()

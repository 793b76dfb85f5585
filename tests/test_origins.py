"""Results of edited code are never pooled with the earlier ones."""

import json
import linecache
import shutil
import sys
import threading
import types
from pathlib import Path

import pytest
import torch

from kalah_agents import run_tournament
from kalah_agents.jobs.walk import code_digest
from kalah_env import Rules
from kalah_train import TDTrainer, load_baselines, run_benchmark, run_sweep, train
from kalah_train.study.plan import origin_of
from tests.reference import DATA, ROOT

pytestmark = pytest.mark.usefixtures("brief")
SMALL = Rules(3, 3)
PLAY = {"games": 8, "positions": 0, "workers": 1, "rules": SMALL}
TRAIN = {"eval_games": 2, "workers": 1, "steps": 1, "evaluations": 1, "pits": 3, "seeds": 3}

# Each list is a notebook's cells. Putting -1 for SIGN is the edit.
HEAD = "import functools, random, numpy as np, torch, kalah_agents, kalah_train\n"
BOTS = {
    "class": ["class bot:\n    def act(self, board): return board.legal_actions[::SIGN][0]"],
    "list": ["ORDER = [SIGN]", "def bot(board): return board.legal_actions[::ORDER[0]][0]"],
    "dict": ["how = {'a': SIGN}", "def bot(board): return board.legal_actions[::how['a']][0]"],
    "cached helper": [
        "@functools.cache\ndef step(): return SIGN",
        "def bot(board): return board.legal_actions[::step()][0]",
    ],
    "model under search": [
        "def model(p): return np.zeros(p.action_mask.shape), SIGN * 9.0 * p.observation[:, 0]",
        "bot = kalah_agents.TreeSearch(lambda p: tuple(x / 99 for x in model(p)), 3, 'outcome')",
    ],
    "forward": [
        "class Net(torch.nn.Module):\n    def forward(self, seen): return SIGN * seen[:, :3]",
        "bot = Net()",
    ],
    "random, by a constant": [
        "odds = [0.5 + SIGN / 100]",
        "def bot(board): return board.legal_actions[-(random.random() < odds[0])]",
    ],
    "random, by an attribute": [
        "class Bot:\n    def __init__(self, p): self.p = p\n"
        "    def act(self, board): return board.legal_actions[-(random.random() < self.p)]",
        "bot = Bot(0.5 + SIGN / 100)",
    ],
    "remembers": [
        "class bot:\n    def new_game(self): pass\n"
        "    def act(self, board): return board.legal_actions[::SIGN][0]"
    ],
}
TRAINER = """
class Mine(kalah_train.Trainer):
    saved = ("network",)
    def __init__(self, config):
        super().__init__(config)
        self.network = Net(2 * config.pits + 2, config.pits)
    def iterate(self, fraction):
        return self.config.steps, {"rate": RATES["first"] * scale() * STEP}
    def policy(self):
        return self.network
"""
TRAINER_PARTS = {
    "constant": "RATES = {'first': SIGN}",
    "cached helper": "@functools.cache\ndef scale(): return SIGN",
    "forward": "class Net(torch.nn.Linear):\n    def forward(s, x): return SIGN * x @ s.weight.T",
    "class": TRAINER.replace("STEP", "SIGN"),
}


@pytest.fixture(params=["notebook", "file"])
def written(request, tmp_path, monkeypatch):
    """Runs some cells as a notebook does, or as one file, and gives the names that they define."""

    def run(cells):
        module = types.ModuleType("__main__" if request.param == "notebook" else "pupil")
        monkeypatch.setitem(sys.modules, module.__name__, module)
        if request.param == "file":
            module.__file__ = str(tmp_path / f"{len(list(tmp_path.glob('*.py')))}.py")
            Path(module.__file__).write_text(text := "\n".join([HEAD, *cells]))
            exec(compile(text, module.__file__, "exec"), vars(module))
            return module
        for cell in (HEAD, *cells):
            name = f"/ipykernel_1/{len(linecache.cache)}.py"
            linecache.cache[name] = len(cell), None, cell.splitlines(True), name
            exec(compile(cell, name, "exec"), vars(module))
        return module

    return run


@pytest.mark.parametrize("kind", BOTS)
def test_an_edited_bot_is_refused_and_an_unedited_one_goes_on(kind, written, tmp_path):
    def enter(sign, *others, **flags):
        bot = written([cell.replace("SIGN", sign) for cell in BOTS[kind]]).bot
        field = {"bot": bot} | {other: other for other in others}
        return run_tournament(field, tmp_path / "t", **PLAY, **flags)

    enter("1")
    assert enter("1", "random").failures == ()
    with pytest.raises(ValueError, match=r"'bot' has changed.*--unchanged"):
        enter("-1", "greedy")
    assert len(enter("-1", "greedy", unchanged=True).entries) == 4


@pytest.mark.parametrize("part", TRAINER_PARTS)
def test_an_edited_trainer_is_refused_and_an_unedited_one_goes_on(part, written, tmp_path):
    def trainer(edited):
        cells = TRAINER_PARTS.items()
        return written([c.replace("SIGN", "-1" if n == edited else "1") for n, c in cells]).Mine

    run_sweep(trainer(None), tmp_path / "s", [0], **TRAIN)
    assert len(run_sweep(trainer(None), tmp_path / "s", [1], workers=1).runs) == 2
    with pytest.raises(ValueError, match="Mine has changed"):
        run_sweep(trainer(part), tmp_path / "s", [2], workers=1)
    assert len(run_sweep(trainer(part), tmp_path / "s", workers=1, unchanged=True).runs) == 2


def test_a_bot_whose_file_of_data_has_changed_is_refused(tmp_path):
    data, lock = tmp_path / "step", threading.Lock()

    def bot(board):
        with lock:
            return board.legal_actions[:: int(data.read_text())][0]

    data.write_text("1")
    run_tournament([bot], tmp_path / "t", **PLAY)
    data.write_text("-1")
    with pytest.raises(ValueError, match="'bot' has changed"):
        run_tournament([bot, "random"], tmp_path / "t", **PLAY)


def test_a_digest_is_of_the_text_and_so_the_same_on_every_python(written):
    bot = written(["def bot(board):\n    return int(f'{board.legal_actions[0]:d}')"]).bot
    assert code_digest(bot) in ("files dd3f57a7b6930065", "files d3dc07afe4d77e2b")


def test_the_dqn_example_is_the_baselines_and_so_starts_from_its_settings(python):
    code = f"import sys; sys.path.insert(0, {str(ROOT / 'examples')!r}); import dqn\n"
    code += "from kalah_train.study.plan import origin_of; print(origin_of(dqn.DQN))"
    assert python(code) == load_baselines("kalah-4x3-v1")["dqn"].code


def test_a_built_in_trainers_revisions_are_told_apart(tmp_path, monkeypatch):
    folder = shutil.copytree(DATA / "benchmark-v1", tmp_path / "b")
    monkeypatch.setattr(TDTrainer, "revision", 2)
    assert origin_of(TDTrainer) == "revision 2"
    with pytest.raises(ValueError, match="td has changed"):
        run_benchmark("kalah-4x3-v1", "td", folder)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_onnx_file_goes_on_in_its_tournament(tmp_path):
    torch.onnx.export(
        torch.nn.Linear(8, 3), (torch.zeros(1, 8),), tmp_path / "m.onnx", dynamo=False
    )
    for other in ("random", "greedy"):
        assert run_tournament([tmp_path / "m.onnx", other], tmp_path / "t", **PLAY).failures == ()


def test_folders_of_release_0_1_go_on_with_users_code(written, tmp_path):
    def as_released(header, edit):
        edit(stored := json.loads(header.read_text()))
        header.write_text(json.dumps(stored))

    def enter(kind, sign):
        bot = written([cell.replace("SIGN", sign) for cell in BOTS[kind]]).bot
        run_tournament({"bot": bot}, tmp_path / kind, **PLAY)
        header = tmp_path / kind / "tournament.json"
        as_released(header, lambda h: h["entrants"].update(bot="code 0123456789abcdef"))

    for kind, sign in ("list", "1"), ("list", "1"), ("remembers", "1"):
        enter(kind, sign)
    with pytest.raises(ValueError, match="has changed"):
        enter("list", "-1")
    with pytest.warns(UserWarning, match="taken to be unchanged"):
        enter("remembers", "1")

    trainer = written([cell.replace("SIGN", "1") for cell in TRAINER_PARTS.values()]).Mine
    run_sweep(trainer, tmp_path / "s", [0], **TRAIN)
    as_released(tmp_path / "s/sweep.json", lambda h: h["trainers"][trainer.name].update(code=None))
    with pytest.warns(UserWarning, match="taken to be unchanged"):
        assert len(run_sweep(trainer, tmp_path / "s", [1], workers=1).runs) == 2


def test_copies_of_one_model_are_handed_in_twice_and_missing_values_are_said(tmp_path):
    run = train("td", tmp_path / "a", pits=4, seeds=3, groups=16, steps=1, evaluations=1)
    copy = shutil.copytree(run, tmp_path / "b")
    options = {"sowings": 1, "split": "validation", "workers": 1}
    with pytest.raises(ValueError, match="b is handed in twice"):
        run_benchmark("kalah-4x3-v1", None, tmp_path / "out", agents=[run, copy], **options)
    result = run_benchmark(
        "kalah-4x3-v1", None, tmp_path / "out", agents=[run, "greedy"], **options
    )
    assert "no figures with search, as these runs do not fit that class: greedy" in str(result)

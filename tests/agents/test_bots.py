"""Users' bots in matches and tournaments, however they behave."""

import json
import pickle
import random
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from numba.core.compiler_lock import global_compiler_lock

from kalah_agents import Agent, AgentError, evaluate, load_tournament, play_match, run_tournament
from kalah_agents.loading.imports import dumps_by_value
from kalah_agents.models.torch_model import unpacked
from kalah_agents.tournament.field import Gate
from kalah_env import Positions, Rules
from tests.reference import DATA, KALAH

QUICK = {"games": 4, "positions": 0, "workers": 1}
CLASS = """
import os, sys, threading

LOCK = threading.Lock()

def exits(board):
    sys.exit()

def prints(board):
    print("thinking")
    os.write(1, b"still thinking\\n")
    return board.legal_actions[0]

def loops(board):
    while sum(board.scores) > 20:
        try:
            sum(range(99))
        except BaseException:
            pass
    return board.legal_actions[0]

def first(board):
    return board.legal_actions[0]

def last(board):
    with LOCK:  # So it cannot be pickled.
        return board.legal_actions[-1]

def dies(board):
    os._exit(7)

def asks(board):
    return input()
"""


class Linear(Agent):
    """Keeps its model under the name that our own agents use."""

    def __init__(self, seed):
        super().__init__()
        self.device, self.network = torch.device("cpu"), torch.nn.Linear(14, 6)
        torch.nn.init.normal_(self.network.weight, generator=torch.Generator().manual_seed(seed))
        torch.nn.init.zeros_(self.network.bias)

    def choose(self, positions):
        logits = self.network(torch.as_tensor(positions.observation, device=self.device))
        return np.where(positions.action_mask, logits.detach().numpy(), -np.inf).argmax(axis=1)


def test_a_class_where_one_bot_exits_one_prints_and_one_loops(tmp_path):
    (tmp_path / "bots.py").write_text(CLASS)
    bots = [f"bots:{name}" for name in ("exits", "prints", "loops", "first", "last")]
    flags = "--games", "4", "--positions", "0", "--move-seconds", "2", "--workers", "2", "--json"
    command = [KALAH, "tournament", *bots, "--anchor", bots[3], *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    result = json.loads(done.stdout)
    reasons = {row["name"]: row["unranked_because"] for row in result["standings"]}
    assert done.returncode == 1
    assert {row["name"] for row in result["standings"] if row["rank"]} == {bots[1], *bots[3:]}
    assert "sys.exit()" in reasons["bots:exits"]
    assert re.search(r"failed in \d.* [SN]: it took more than 2 s", reasons["bots:loops"])
    assert ("still thinking" in done.stderr, "Traceback" in done.stderr) == (True, False)
    assert str(tmp_path) not in [process.info["cwd"] for process in psutil.process_iter(["cwd"])]


@pytest.mark.slow
def test_bots_that_kill_their_process_or_cannot_be_built_are_named(kalah):
    Path("crashers.py").write_text(CLASS)
    Path("script.py").write_text("import sys\nprint('usage')\nsys.exit(2)\n")
    Path("typo.py").write_text("def bot(:\n")
    bots = "crashers:dies", "crashers:asks", "script:bot", "typo:bot", "random"
    status, output, _ = kalah(
        "tournament", *bots, "--games", 2, "--positions", 0, "--workers", 2, "--json"
    )
    reasons = {row["name"]: row["unranked_because"] for row in json.loads(output)["standings"]}
    assert (status, reasons["random"]) == (1, None)
    for bot, cause in zip(
        bots, ("status 7", "EOFError", "sys.exit(2)", "SyntaxError"), strict=False
    ):
        assert cause in reasons[bot]


def test_a_match_keeps_its_json_clean_and_names_an_exit(kalah):
    Path("talkers.py").write_text(CLASS)
    _, output, errors = kalah("match", "talkers:prints", "random", "--games", 2, "--json")
    assert (json.loads(output)["games"], "thinking" in errors) == (2, True)
    status, _, errors = kalah("match", "talkers:exits", "random")
    assert (status, "'talkers:exits' failed in" in errors, "sys.exit()" in errors) == (
        1,
        True,
        True,
    )


def test_changed_code_is_refused_unless_it_had_failed(tmp_path, monkeypatch):
    def enter(folder, helper, remark=""):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.py"
        path.write_text(
            f"def helper(board):\n    {helper}{remark}\ndef bot(board):\n    return helper(board)\n"
        )
        module = type(sys)("pupil")
        module.__file__ = str(path)
        monkeypatch.setitem(sys.modules, "pupil", module)
        exec(compile(path.read_text(), path, "exec"), vars(module))
        return run_tournament([module.bot], tmp_path / folder, **QUICK | {"positions": 1})

    sound = "return board.legal_actions[0]"
    enter("sound", sound)
    assert not enter("sound", sound, "  # Only a remark.\n").failures
    with pytest.raises(ValueError, match="'bot' has changed"):
        enter("sound", "return board.legal_actions[-1]")
    assert enter("mended", "return board.legal_actions[sum(board.scores) // 30 * 9]").failures
    assert enter("mended", sound).cross_table == load_tournament(tmp_path / "sound").cross_table
    assert (tmp_path / "mended" / "outdated-grades.jsonl").exists()


def test_a_module_for_other_rules_is_unranked_and_a_misspelt_one_is_an_error(kalah):
    Path("small.py").write_text(
        "import kalah_env, torch\nnet = torch.nn.Linear(10, 4)\nnet.rules = kalah_env.Rules(4, 3)\n"
    )
    reasons = run_tournament(["small:net:temperature=1", "random"], rules=Rules(), **QUICK).unranked
    assert "plays Kalah(4,3)" in reasons["small:net:temperature=1"]
    with pytest.raises(ValueError, match=r"'pretrained' plays Kalah\(6,4\).*not Kalah\(4,3\)"):
        run_tournament(["small:net", "pretrained"], **QUICK)
    for misspelt in ("small:ten", "smal:net"):
        with pytest.raises(ValueError, match=r"has no 'ten'|cannot import 'smal'"):
            run_tournament([misspelt, "random"], "t", **QUICK)
    assert not Path("t").exists()


def test_a_failed_anchor_leaves_the_others_rated():
    standings = run_tournament(
        {"a": lambda _: 1 / 0, "b": "greedy", "c": "random"}, anchor="a", **QUICK
    )
    assert (standings.anchor, [row["rank"] for row in standings.rows()]) == ("b", [1, 2, None])
    assert "Unranked: a. agent 'a' failed in" in str(standings)


def test_global_generators_are_seeded_and_each_bot_has_its_own():
    def seeder(resets):
        class Seeder:
            def seed(self, n):
                np.random.seed(n)

            def act(self, board):
                if resets:
                    np.random.seed(0)
                    random.seed(0)
                return board.legal_actions[0]

        return Seeder()

    class Subclass(Agent):
        def seed(self, n):
            np.random.seed(n)

        def choose(self, positions):
            return np.array(
                [(random.choice, np.random.choice)[b.player](b.legal_actions) for b in positions]
            )

    before = random.getstate()
    results = [
        run_tournament({"a": seeder(resets), "b": Subclass()}, anchor="a", **QUICK | {"games": 40})
        for resets in (False, True)
    ]
    assert (results[0].failures, results[0].cross_table) == ((), results[1].cross_table)
    assert random.getstate() == before


def test_failures_in_building_and_seeding_are_named():
    class Unseedable:
        def seed(self, n):
            raise KeyError(n)

        def act(self, board):
            return board.legal_actions[0]

    class Unbuildable:
        def __init__(self):
            sys.exit("no file")

    reasons = run_tournament([Unseedable, Unbuildable, "random"], **QUICK).unranked
    assert "failed in seed(" in reasons["Unseedable"]
    assert "sys.exit('no file')" in reasons["Unbuildable"]
    with pytest.raises(AgentError, match=r"'Unseedable' failed in seed\("):
        play_match(Unseedable(), "random", 2)


def test_a_bot_that_remembers_gets_one_game_at_a_time():
    class Historian:
        def new_game(self):
            self.seat, self.banked = None, 0

        def act(self, board):
            assert self.seat in (None, board.player)
            assert sum(board.scores) >= self.banked
            self.seat, self.banked = board.player, sum(board.scores)
            return board.legal_actions[0]

    match = play_match(Historian(), "pretrained-ppo", 10)
    assert match.moves == play_match(lambda b: b.legal_actions[0], "pretrained-ppo", 10).moves
    assert evaluate(Historian(), 0, positions=30).overall.positions == 30
    assert run_tournament([Historian], **QUICK | {"positions": 30}).failures == ()


def test_a_bot_that_cannot_be_pickled_plays_with_one_worker():
    lock = threading.Lock()

    def locked(board):
        with lock:
            return board.legal_actions[0]

    assert run_tournament([locked], **QUICK).rows()[1]["rank"] == 2
    with pytest.raises(ValueError, match=r"'locked' cannot be sent .* --workers 1"):
        run_tournament([locked], **QUICK | {"workers": 2})


def test_loading_and_compiling_are_not_charged(monkeypatch):
    now, lock = [0.0], threading.Lock()  # The lock keeps the bot, and so the clock, from a copy.
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])

    def compiles(board):
        with lock, global_compiler_lock:
            now[0] += 100
        now[0] += 0.002 if now[0] > 100 else 50
        return board.legal_actions[0]

    paces = {entry.name: entry.ms_per_move for entry in run_tournament([compiles], **QUICK).entries}
    assert paces == {"compiles": pytest.approx(2), "minimax:depth=4": 0}


def test_an_agent_with_its_own_network_plays_and_new_weights_are_noticed(tmp_path):
    for _ in range(2):
        assert run_tournament({"mine": Linear(0)}, tmp_path, **QUICK).failures == ()
    with pytest.raises(ValueError, match="'mine' has changed"):
        run_tournament({"mine": Linear(1)}, tmp_path, **QUICK)


def test_identities_that_version_1_stored_still_match():
    module = torch.nn.Linear(14, 6)
    torch.nn.init.constant_(module.weight, 0.5)
    torch.nn.init.zeros_(module.bias)
    released = {
        "weights ca223b520625d986, sims=0": module,
        "weights 1a33636ea018ae05, sims=0": "pretrained",
        "weights 1a33636ea018ae05, sims=4": "pretrained:sims=4",
        "weights 34a7a27a9156648f, sims=0": "pretrained-ppo",
        "weights 67a64de1bd097a1e, sims=0": DATA / "ppo-run-v2",
        "weights 4ab2ae48575d6b70, sims=3": f"{DATA / 'alphazero-run-v2'}:sims=3",
    }
    entrants = Gate(None, False, False, False, False).enter(released.values())
    assert [entrant.identity for entrant in entrants] == list(released)


def test_a_model_on_a_gpu_arrives_as_a_cpu_copy(monkeypatch):
    agent, positions = Linear(0), Positions.openings(20, sowings=4, seed=0)
    actions = agent.act_batch(positions)
    agent.device = torch.device("cuda", 0)
    with monkeypatch.context() as patch:  # Its tensors are written as a GPU's would be.
        patch.setattr("torch.serialization.location_tag", lambda _: "cuda:0")
        payload = dumps_by_value(agent)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(RuntimeError, match="CUDA"):
        pickle.loads(payload)
    assert unpacked(payload).act_batch(positions).tolist() == actions.tolist()

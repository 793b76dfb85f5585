"""Resuming puts a trainer's state back in place, or refuses."""

import collections
import dataclasses
import json
import random
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from kalah_agents import Agent, make_agent, plot_learning_curves, read_metrics
from kalah_agents.jobs import generators
from kalah_env import Board, Rules
from kalah_train import PPO, AlphaZero, RunConfig, Soap, TDTrainer, Trainer, train
from kalah_train.runs.state import Restorer, flatten, unflatten
from tests.reference import DATA
from tests.train.test_own_trainers import SMALL, SMALL_FLAGS, Drift, Mlp
from tests.train.test_runs import checkpoint

pytestmark = pytest.mark.usefixtures("brief")
Pair = collections.namedtuple("Pair", "first second")


class Scorer(Agent):
    """Plays by the sum of some arrays and tensors that it shares with its trainer."""

    def __init__(self, parts):
        super().__init__()
        self.parts = parts

    def weights(self):
        return sum(np.asarray(torch.as_tensor(part).detach()) for part in self.parts)

    def choose(self, positions):
        scores = positions.observation @ self.weights()
        return np.where(positions.action_mask, scores, -np.inf).argmax(axis=1)

    def state_dict(self):
        return {"weights": self.weights()}

    def load_state_dict(self, state):
        self.parts = [state["weights"]]


def random_nest(rng, leaves, depth=3):
    """Containers around arrays, tensors and parameters, some of which appear twice."""
    if depth == 0 or (depth < 3 and rng.random() < 0.3):
        if leaves and rng.random() < 0.2:
            return rng.choice(leaves)
        leaf = rng.choice([np.asarray, torch.clone, nn.Parameter])(torch.randn(8, 3))
        leaves.append(leaf)
        return leaf
    items = [random_nest(rng, leaves, depth - 1) for _ in range(2)]
    keyed = dict(zip(rng.sample(["a", 7, (1, 2), b"", Board(), np.int8(3)], 2), items, strict=True))
    containers = [items, tuple(items), Pair(*items), collections.deque(items), keyed]
    return rng.choice([*containers, collections.defaultdict(list, keyed)])


class Nested(Trainer):
    """Learns through the references that its policy and optimizer hold, never through `nest`."""

    saved = ("nest", "optimizers", "history", "scale")

    def __init__(self, config):
        super().__init__(config)
        self.leaves = [nn.Parameter(torch.randn(8, 3))]
        self.nest = [self.leaves[0], random_nest(random.Random(config.seed), self.leaves)]
        self.parameters = [leaf for leaf in self.leaves if isinstance(leaf, nn.Parameter)]
        self.optimizers = {"only": torch.optim.Adam(self.parameters, 0.3)}
        self.history, self.scale = [np.zeros(1)] * 2, np.float32(1)
        self.scorer = Scorer(self.leaves)

    def iterate(self, fraction):
        self.history = [*self.history[-2:], np.random.normal(size=1) + random.random()]
        self.scale *= np.float32(1.1)
        for leaf in self.leaves:
            if not isinstance(leaf, nn.Parameter):
                leaf += float(self.rng.normal() * self.scale + sum(self.history)[0]) * leaf[::1]
                leaf /= abs(leaf).max()
        self.optimizers["only"].zero_grad()
        sum((each - torch.randn(8, 3)).square().sum() for each in self.parameters).backward()
        self.optimizers["only"].step()
        return 1, {"sum": self.scorer.weights().sum()}

    def policy(self):
        return self.scorer


def whole_and_cut(trainer, folder, steps=6, **settings):
    whole = train(
        trainer, folder / "whole", steps=steps, exploitability_every=0, **SMALL | settings
    )
    train(trainer, folder / "cut", steps=steps // 2, exploitability_every=0, **SMALL | settings)
    return whole, train(trainer, folder / "cut", steps=steps, resume=True, exploitability_every=0)


@pytest.mark.parametrize("seed", range(3))
def test_random_nests_resume_as_an_unbroken_run(seed, tmp_path):
    whole, cut = whole_and_cut(Nested, tmp_path, seed=seed)
    for measure in ("sum", "regret"):
        assert whole.metrics[-1][measure] == cut.metrics[-1][measure] != cut.metrics[1]["sum"]


def test_a_q_table_of_defaultdicts_is_restored(tmp_path):
    class Tabular(Drift):
        saved = ("network", "table")

        def __init__(self, config):
            super().__init__(config)
            self.table = collections.defaultdict(lambda: collections.defaultdict(float))

        def iterate(self, fraction):
            board = Board(Rules(3, 3, "standard")).play(int(self.rng.integers(2)))
            self.table[board][int(self.rng.integers(9))] += 1
            return 1, {"entries": sum(map(len, self.table.values())), "rows": len(self.table)}

    whole, cut = (run.metrics[-1] for run in whole_and_cut(Tabular, tmp_path, 12))
    assert (cut["entries"], cut["rows"]) == (whole["entries"], 2)


def test_tensors_in_containers_keep_their_device():
    live = {"a": [torch.empty(2, device="meta")], "b": (torch.empty(3, device="meta"),)}
    stored = unflatten(flatten({"a": [torch.ones(2)], "b": (torch.ones(3),)}))
    restored = Restorer().restore(live, stored)
    assert (restored is live, live["a"][0].is_meta, live["b"][0].is_meta) == (True, True, True)


def test_a_policy_that_is_not_restored_is_refused(tmp_path):
    forgetful = type("Forgetful", (Drift,), {"saved": ("count",)})
    train(forgetful, tmp_path, steps=90, **SMALL)
    with pytest.raises(ValueError, match=r"otherwise than when it was saved.*`saved` leaves out"):
        train(forgetful, tmp_path, steps=120, resume=True)
    assert checkpoint(tmp_path)["steps"] == 90


@pytest.mark.parametrize("is_old", [False, True])
def test_resuming_after_an_edit_to_forward_is_refused(is_old, tmp_path, monkeypatch):
    if is_old:
        shutil.copytree(DATA / "user-run-v3", tmp_path, dirs_exist_ok=True)
    else:
        train(Drift, tmp_path, steps=10, **SMALL)
    monkeypatch.setattr(nn.Linear, "forward", lambda self, seen: -seen @ self.weight.T)
    with pytest.raises(ValueError, match="otherwise than when it was saved"):
        train(Drift, tmp_path, steps=60, resume=True)


def revise_drift(monkeypatch, **members):
    """Its setting `hidden` goes, `pace` comes, and its checkpoint holds other things."""
    fields = [("bias", bool, True), ("spoiled_at", int, -1), ("pace", float, 1.0)]
    config = dataclasses.make_dataclass(
        "Revised", fields, bases=(RunConfig,), frozen=True, kw_only=True
    )
    members |= {"Config": config, "revision": 2, "saved": ("network", "moments"), "moments": 0}
    for name, member in members.items():
        monkeypatch.setattr(Drift, name, member, raising=False)


def test_a_run_whose_settings_have_gone_opens_and_goes_on_from_its_weights(tmp_path, monkeypatch):
    def load_network(self, state):
        self.network.load_state_dict(state["network"])

    revise_drift(monkeypatch, load_state_dict=load_network)
    folder = shutil.copytree(DATA / "user-run-v3", tmp_path / "run")
    stored = json.loads((folder / "config.json").read_text())
    assert make_agent(folder).rules == Rules(3, 3)
    assert train(Drift, folder, resume=True).steps == 20  # It is finished, so nothing changes.
    assert json.loads((folder / "config.json").read_text()) == stored
    for steps in (30, 40):
        train(Drift, folder, resume=True, unchanged=True, steps=steps, exploitability_every=0)
    assert [row.get("end_of_revision") for row in read_metrics(folder)] == [None, 1, None, None]
    about = json.loads((folder / "config.json").read_text())
    assert (about["first_config"], about["config"]["pace"]) == (stored["config"], 1)


def test_a_checkpoint_that_a_revision_cannot_take_is_refused_and_left_whole(tmp_path, monkeypatch):
    revise_drift(monkeypatch)
    folder = shutil.copytree(DATA / "user-run-v3", tmp_path / "run")
    with pytest.raises(ValueError, match="To go on from its weights"):
        train(Drift, folder, resume=True, unchanged=True, steps=40)
    for stored in (DATA / "user-run-v3").iterdir():
        assert (folder / stored.name).read_bytes() == stored.read_bytes()


@pytest.mark.parametrize("stored", sorted(DATA.glob("*-run-v*")), ids=lambda path: path.name)
def test_every_stored_run_plays_and_plots(stored):
    agent, steps = make_agent(stored), [row["steps"] for row in read_metrics(stored)]
    assert agent.act(Board(agent.rules)) in Board(agent.rules).legal_actions
    (panel,) = plot_learning_curves(stored, "steps", "ladder_score").axes
    assert panel.lines[0].get_xdata().tolist() == steps


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"saved": "counts"}, "must be a tuple that names"),
        ({"saved": ("counts",)}, r"which __init__ sets, not \('counts',\)"),
        ({"iterate": lambda *_: (0, {})}, "keeps returning 0 steps"),
        ({"Config": type("Bare", (RunConfig,), {"__annotations__": {"w": int}})}, "decorate Bare"),
    ],
)
def test_slips_in_a_trainer_get_a_message(members, message, tmp_path, monkeypatch):
    monkeypatch.setattr("kalah_train.runs.loop._IDLE_SECONDS", 0)
    with pytest.raises((ValueError, TypeError), match=message):
        train(type("Faulty", (Drift,), members), tmp_path, steps=10, **SMALL)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16], ids=str)
def test_alphazero_resumes_in_other_precisions(dtype, tmp_path):
    class Precise(AlphaZero):
        def build_network(self):
            return Mlp().to(dtype)

    settings = {"games": 8, "rollout": 2, "batch_size": 16, "learning_rate": 0.01}
    train(Precise, tmp_path, steps=32, **SMALL, **settings)
    assert train(Precise, tmp_path, steps=64, resume=True).steps == 64
    assert make_agent(tmp_path).rules.pits == 3


def test_soap_does_not_rotate_a_huge_dimension():
    table = nn.Parameter(torch.ones(50_000, 4))
    optimizer = Soap([table], 0.1, 0)
    table.square().sum().backward()
    optimizer.step()
    assert max(torch.as_tensor(part).numel() for part in optimizer.state[table].values()) == 200_000
    assert table.mean() < 1


def test_a_gpus_generator_is_seeded_and_put_back(monkeypatch):
    states = {"cuda:0": "the caller's"}
    monkeypatch.setattr("torch.cuda.is_initialized", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("torch.cuda.get_rng_state", states.get)
    monkeypatch.setattr("torch.cuda.set_rng_state", lambda state, gpu: states.update({gpu: state}))
    monkeypatch.setattr("torch.cuda.manual_seed_all", lambda seed: states.update({"cuda:0": seed}))
    with generators.seeded_generators(7):
        assert states == {"cuda:0": 7}
    assert states == {"cuda:0": "the caller's"}


def pretend_a_card(monkeypatch, fault=None):
    """Torch lists a card. Its first computation works, or fails with `fault`."""

    real_ones = torch.ones

    def ones(*shape, device=None, **options):
        if fault and str(device) == "cuda":
            raise RuntimeError(fault)
        return real_ones(*shape, **options)

    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("torch.cuda.is_available", lambda: fault != "old driver")
    monkeypatch.setattr("torch.ones", ones)


@pytest.mark.parametrize("fault", [None, "old driver", "no kernel image"])
def test_auto_takes_a_card_that_works_and_the_cpu_never_starts_cuda(fault, tmp_path, monkeypatch):
    pretend_a_card(monkeypatch, fault)
    for start in ("torch.cuda._lazy_init", "torch.cuda.random._lazy_init"):
        monkeypatch.setattr(start, lambda: pytest.fail("it started CUDA"))
    assert train(Drift, tmp_path, steps=10, device="cpu", **SMALL).steps == 10
    assert Drift(Drift.Config()).device.type == ("cpu" if fault else "cuda")
    for kind in (PPO, AlphaZero, TDTrainer):
        trainer = object.__new__(kind)
        trainer.config = kind.Config()
        assert trainer.device.type == "cpu"
    if fault:
        with pytest.raises(ValueError, match=f"choose cpu or auto: {fault}"):
            _ = Drift(Drift.Config(device="cuda")).device


def test_a_run_takes_the_threads_that_help_and_keeps_them_when_resumed(tmp_path, monkeypatch):
    class Counting(Drift):
        useful_threads = 3

        def iterate(self, fraction):
            return 1, {"threads": torch.get_num_threads()}

    def threads_used(name, cores, **settings):
        monkeypatch.setattr("kalah_train.runs.folder.cpu_count", lambda: cores)
        run = train(Counting, tmp_path / name, exploitability_every=0, **settings)
        stored = json.loads(Path(run, "config.json").read_text())["config"]["threads"]
        assert run.metrics[-1]["threads"] == stored
        return stored

    small = {"pits": 3, "seeds": 3, "steps": 1}
    assert threads_used("many", 8, **small) == 3
    assert threads_used("asked", 8, threads=1, **small) == 1
    assert threads_used("few", 2, **small) == threads_used("few", 8, resume=True, steps=2) == 2
    assert Drift.useful_threads == 1


def test_tensor_figures_are_read_only_at_gradings_and_checkpoints(tmp_path):
    class Waiting(Drift):
        def iterate(self, fraction):
            steps, _ = super().iterate(fraction)
            # A tensor with no data fails when it is read.
            return steps, {"loss": torch.ones((), device="meta" if self.count % 3 else "cpu")}

    run = train(Waiting, tmp_path, steps=60, checkpoint_seconds=1e6, **SMALL | {"evaluations": 2})
    assert [row.get("loss") for row in run.metrics] == [None, 1, 1]


def test_a_diverged_tensor_figure_is_never_saved_over_a_good_checkpoint(tmp_path):
    class Diverging(Drift):
        def iterate(self, fraction):
            steps, _ = super().iterate(fraction)
            return steps, {"loss": 1 / torch.tensor(3.0 - self.count)}

    with pytest.raises(ValueError, match="diverged: loss is inf after 30 steps"):
        train(Diverging, tmp_path, steps=90, checkpoint_seconds=0, **SMALL)
    assert checkpoint(tmp_path)["steps"] == 20


def test_resuming_after_an_edit_to_the_learning_step_needs_unchanged(kalah, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    Path("stepping_rule.py").write_text("STEPS = 10")
    Path("stepping.py").write_text(
        "from tests.train.test_own_trainers import Drift\n"
        "class Stepping(Drift):\n"
        "    def iterate(self, fraction):\n"
        "        from stepping_rule import STEPS\n"
        "        return STEPS, {}\n"
    )
    command = "train", "stepping:Stepping", "--out", "run", "--resume", *SMALL_FLAGS, "--steps"
    assert kalah(*command, 10)[0] == 0
    Path("stepping_rule.py").write_text("STEPS = 5")
    del sys.modules["stepping_rule"]
    assert kalah(*command, 10)[0] == 0  # There is nothing to add.
    status, _, errors = kalah(*command, 20)
    assert (status, "has changed" in errors, "stepping_rule" in errors) == (1, True, True)
    assert kalah(*command, 20, "--unchanged")[0] == kalah(*command, 30)[0] == 0

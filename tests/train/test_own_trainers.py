"""A user's own trainer, network or loop gets what ours get."""

import ast
import importlib
import json
import os
import shutil
import subprocess
import sys
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO

from kalah_agents import (
    Agent,
    AgentError,
    Grader,
    Suite,
    TreeSearch,
    evaluate,
    make_agent,
    play_match,
    plot_learning_curves,
    read_metrics,
    run_tournament,
)
from kalah_agents.loading.user_weights import LOADED_BUILDERS
from kalah_env import Board, Positions, Rules
from kalah_train import (
    PPO,
    AlphaZero,
    GraderCallback,
    PPOConfig,
    RunConfig,
    Soap,
    Trainer,
    ppo_env,
    ppo_settings,
    run_sweep,
    setting,
    train,
)
from tests.reference import DATA, KALAH, ROOT
from tests.train.test_runs import TINY, checkpoint

SMALL = {"pits": 3, "seeds": 3, "threads": 1, "evaluations": 1}
SMALL_FLAGS = [f"--{name}={value}" for name, value in SMALL.items()]
EXAMPLES = {"dqn:DQN": 60_000, "transformer:TransformerZero": 30_000}

pytestmark = pytest.mark.usefixtures("brief")


@dataclass(frozen=True, kw_only=True)
class DriftConfig(RunConfig):
    hidden: tuple[int, ...] = setting((4,), "Layer sizes.")
    bias: bool = True
    spoiled_at: int = -1


class Drift(Trainer):
    """Its weights wander, by every generator that a checkpoint has to keep."""

    Config = DriftConfig
    saved = ("network", "recent", "games", "count")

    def __init__(self, config):
        super().__init__(config)
        self.network = torch.nn.Linear(2 * config.pits + 2, config.pits, config.bias)
        self.recent, self.count = deque([np.zeros(2)], maxlen=3), np.int64(0)
        self.games = Positions.openings(2, config.rules)

    def iterate(self, fraction):
        self.count += 1
        self.recent.append(self.rng.normal(size=2))
        self.games = Positions.openings(2, self.config.rules, 3, self.rng)
        self.network.weight.data += torch.randn_like(self.network.weight) + sum(self.recent)[0]
        if self.count == self.config.spoiled_at:
            self.network.weight.data[0, 0] = torch.nan
        return 10, {"size": self.network.weight[1].norm()}

    def policy(self):
        return self.network


@pytest.fixture
def examples(kalah, monkeypatch):
    """The examples, in the working folder as a user's own files."""
    monkeypatch.setattr("sys.path", list(sys.path))
    for name in ("dqn", "transformer"):
        shutil.copy(ROOT / "examples" / f"{name}.py", Path.cwd())
    yield
    forget_examples()


def forget_examples():
    for name in EXAMPLES:
        LOADED_BUILDERS.pop(name, None)
        sys.modules.pop(name.partition(":")[0], None)


PUBLIC_MODULES = {"kalah_env.pgx", "kalah_env.openspiel"}


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_examples_are_short_and_use_public_names_alone(path):
    assert len(path.read_text().splitlines()) <= (150 if path.stem == "gumbel_alphazero" else 90)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("kalah_"):
            assert "." not in node.module or node.module in PUBLIC_MODULES
            assert {alias.name for alias in node.names} <= set(
                importlib.import_module(node.module).__all__
            )
        if isinstance(node, ast.Import):
            ours = {alias.name for alias in node.names if alias.name.startswith("kalah_")}
            assert ours <= PUBLIC_MODULES
        if isinstance(node, ast.Attribute) and not node.attr.startswith("__"):
            assert node.attr != "packed"
            assert not node.attr.startswith("_")


def test_a_resumed_trainer_continues_exactly(tmp_path):
    train(Drift, tmp_path / "whole", steps=60, **SMALL)
    train(Drift, tmp_path / "cut", steps=30, **SMALL)
    run = train(Drift, tmp_path / "cut", steps=60, resume=True)
    whole, cut = (checkpoint(tmp_path / name)["trainer"] for name in ("whole", "cut"))
    torch.testing.assert_close(whole["network"], cut["network"], rtol=0, atol=0)
    assert [row["steps"] for row in read_metrics(run)] == [0, 30, 60]
    assert evaluate(run, 0, rules=Rules(3, 3)).agent == str(run.path)
    with pytest.raises(ValueError, match="declares no kind of value"):
        make_agent(f"{run.path}:sims=9")


def test_a_spoiled_policy_is_named_and_the_last_checkpoint_stays(tmp_path):
    with pytest.raises(AgentError, match=r"'Linear' gave NaN in \d"):
        train(Drift, tmp_path, steps=90, spoiled_at=4, checkpoint_seconds=0, **SMALL)
    assert checkpoint(tmp_path)["steps"] == 30
    assert play_match(tmp_path, "random", 2).games == 2


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"saved": ()}, "saved must be a tuple"),
        ({"saved": ("config",)}, r"cannot hold state_dict\(\)\['config'\], a DriftConfig"),
        ({"policy": lambda self: lambda board: 0}, "cannot store a function"),
        ({"policy": lambda self: torch.nn.Linear(8, 2)}, r"gave shape \(\d+, 2\), not \(\d+, 3\)"),
        ({"Config": type("Bare", (DriftConfig,), {"rate": setting(1, "")})}, "decorate Bare"),
    ],
)
def test_a_trainer_that_could_not_be_resumed_or_opened_is_refused_at_once(
    members, message, tmp_path
):
    with pytest.raises((ValueError, TypeError), match=message):
        train(type("Faulty", (Drift,), members), tmp_path / "run", **SMALL)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (5, r"must return \(steps"),
        ((5, {"loss": np.nan}), "diverged: loss is nan after 5 steps"),
        ((5, {"sowings": 0}), "'sowings' is measured for you"),
        ((5, {"regret": 0}), "'regret' is measured for you"),
    ],
)
def test_a_bad_learning_step_is_named(answer, message, tmp_path):
    with pytest.raises((ValueError, TypeError), match=message):
        train(type("Faulty", (Drift,), {"iterate": lambda *_: answer}), tmp_path, **SMALL)


def test_a_policy_need_not_be_torch(tmp_path):
    class Ranking(Agent):
        deterministic, order = True, np.arange(3)

        def choose(self, positions):
            return ((self.order + 1) * positions.action_mask).argmax(axis=1)

        def state_dict(self):
            return {"order": self.order}

        def load_state_dict(self, state):
            self.order = state["order"]

    class Reversing(Trainer):
        saved = ("ranking",)

        def __init__(self, config):
            super().__init__(config)
            self.ranking = Ranking()

        def iterate(self, fraction):
            self.ranking.order = np.arange(3)[::-1]
            return 1, {}

        def policy(self):
            return self.ranking

    run = train(Reversing, tmp_path, steps=1, **SMALL)
    assert run.metrics[1]["regret"] < run.metrics[0]["regret"]
    assert make_agent(run).act(Board(Rules(3, 3))) == 0
    Ranking.load_state_dict = lambda self, state: None
    with pytest.raises(ValueError, match="otherwise than when it was saved"):
        make_agent(run)


def test_settings_become_flags(kalah):
    name = f"{__name__}:Drift"
    assert "--hidden" in kalah("train", name, "--help")[1]
    flags = "--steps", 10, "--hidden", 3, 5, "--no-bias", *SMALL_FLAGS
    assert "kalah eval run --allow-pickle" in kalah("train", name, "--out", "run", *flags)[1]
    about = json.loads(Path("run/config.json").read_text())
    assert (about["config"]["hidden"], about["config"]["bias"]) == ([3, 5], False)
    assert "is not" in kalah("train", "math:pi", "--out", "other")[2]


def test_opening_a_run_imports_nothing_unless_asked(examples, kalah):
    assert kalah("train", "dqn:DQN", "--out", "run", "--steps", 1, *SMALL_FLAGS)[0] == 0
    forget_examples()
    command = "match", "run", "random", "--games", 2
    assert "would import dqn:DQN" in kalah(*command)[2]
    assert "dqn" not in sys.modules
    assert kalah(*command, "--allow-pickle")[0] == 0


def test_resuming_imports_no_opponent_that_only_the_file_names(kalah):
    train("ppo", "run", steps=1, **TINY, opponents=["random"])
    Path("planted.py").write_text("raise SystemExit('imported')")
    path = Path("run/config.json")
    path.write_text(path.read_text().replace('"random"', '"planted:policy"'))
    assert "give opponents again" in kalah("train", "ppo", "--out", "run", "--resume")[2]


@pytest.mark.parametrize(
    ("run", "message"), [("alphazero-run-v2", "does not fit"), ("alphazero-run-v3", "width=9, but")]
)
def test_an_edited_config_is_named(run, message, kalah):
    path = Path(shutil.copytree(DATA / run, "run")) / "config.json"
    path.write_text(path.read_text().replace('"width": 8', '"width": 9'))
    status, _, errors = kalah("train", "alphazero", "--out", "run", "--resume")
    assert (status, message in errors, "config.json" in errors) == (1, True, True)


def test_a_stored_run_of_a_users_trainer_opens_and_resumes(tmp_path):
    folder = shutil.copytree(DATA / "user-run-v3", tmp_path / "run")
    assert make_agent(folder).rules == Rules(3, 3)  # Opening checks its moves.
    with pytest.raises(ValueError, match=r"cannot tell whether.*--unchanged"):
        train(Drift, folder, resume=True, steps=40)
    assert train(Drift, folder, resume=True, unchanged=True, steps=40).metrics[-1]["steps"] == 40


class Mlp(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.unused = torch.nn.Parameter(torch.zeros(()))
        self.layers = torch.nn.Sequential(
            torch.nn.Linear(8, 32), torch.nn.Tanh(), torch.nn.Linear(32, 4)
        )

    def forward(self, observation):
        assert (observation.sum(1) == 18).all()  # A model may read the stores.
        outputs = self.layers(observation / 4)
        return outputs[:, :3], outputs[:, 3:].tanh()


class OutcomeZero(AlphaZero):
    value = "outcome"

    def build_network(self):
        return Mlp()


def test_alphazero_trains_a_users_network_of_outcomes(tmp_path):
    settings = {"games": 128, "batch_size": 128, "learning_rate": 0.02, "steps": 30_000}
    run = train(OutcomeZero, tmp_path, **SMALL, **settings)
    assert run.metrics[-1]["blunder_rate"] < run.metrics[0]["blunder_rate"] / 1.5
    searcher = make_agent(f"{tmp_path}:sims=50")
    assert (type(searcher), searcher.value) == (TreeSearch, "outcome")
    won, lost = (Board.parse(f"1,2,1/{a}/1,2,1/{10 - a} S") for a in (9, 1))
    values = searcher.model(Positions([won, lost]))[1]
    assert values[0] > 0.3 > -0.3 > values[1]


def test_soap_solves_an_ill_conditioned_problem_that_adam_does_not():
    def final_loss(kind):
        torch.manual_seed(0)
        mixing = torch.linalg.qr(torch.randn(12, 12))[0] * torch.logspace(0, -2, 12)
        target, weight = torch.randn(6, 12), torch.zeros(6, 12, requires_grad=True)
        optimizer = kind([weight], lr=0.1, weight_decay=0)
        for step in range(200):
            optimizer.param_groups[0]["lr"] = 0.1 * (1 - step / 200)
            optimizer.zero_grad()
            ((weight - target) @ mixing).square().sum().backward()
            optimizer.step()
        return (weight - target).square().mean()

    assert final_loss(Soap) < final_loss(torch.optim.Adam) / 10


def test_a_grader_logs_the_validation_set_and_never_overwrites(tmp_path):
    grader = Grader(tmp_path, games=0)
    row = grader.log("pretrained", 100, loss=torch.tensor(2.0))
    validation, test = (evaluate("pretrained", 0, split=s) for s in ("Validation", "test"))
    assert (row["regret"], row["loss"]) == (validation.overall.regret.value, 2)
    assert row["regret"] != test.overall.regret.value
    with pytest.raises(ValueError, match="steps must be from 100"):
        grader.log("random", 99)
    with pytest.raises(FileExistsError, match="resume=True"):
        Grader(tmp_path)
    Grader(tmp_path, games=2, resume=True).log("random", 200)
    assert list(plot_learning_curves(tmp_path).axes[1].lines[0].get_xdata()) == [100, 200]


def test_the_command_grades_the_split_that_it_names(kalah):
    card = json.loads(kalah("eval", "greedy", "--games", 0, "--split", "validation", "--json")[1])
    assert (card["split"], card["overall"]["positions"]) == ("validation", 2500)


def test_a_suite_knows_its_positions_in_every_form():
    suite = Suite.load()
    mixed = [*suite.test.positions[:40], *Positions.openings(400, sowings=(4, 9), seed=0)]
    mixed += [board.swapped() for board in suite.validation.positions[-40:]]
    rows = {b.packed[:2] for part in (suite.test, suite.validation) for b in part.positions}
    expected = [board.packed[:2] in rows for board in mixed]
    for form in (mixed, Positions(mixed), torch.tensor(Positions(mixed).observation)):
        assert suite.contains(form).tolist() == expected
    assert suite.contains([]).shape == (0,)
    with pytest.raises(ValueError, match="the suite is for"):
        suite.contains([Board(Rules(4, 3))])


def test_plain_maskable_ppo_with_the_public_pieces_makes_our_first_update(tmp_path):
    config = PPOConfig(**TINY, opponents=("random",), steps=64)
    model = MaskablePPO("MlpPolicy", ppo_env(config), seed=0, **ppo_settings(config))
    model.lr_schedule = lambda _: config.learning_rate
    model.learn(64, GraderCallback(tmp_path, every=64, games=0))
    ours = PPO(config)
    ours.iterate(0)
    torch.testing.assert_close(model.policy.state_dict(), ours.model.policy.state_dict())
    assert [row["steps"] for row in read_metrics(tmp_path)] == [0, 64]


@pytest.mark.slow
@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_learns_resumes_is_swept_and_enters_a_tournament(name, examples):
    command = [KALAH, "train", name, "--out", "run", "--threads=1"]
    process = subprocess.Popen([*command, f"--steps={EXAMPLES[name]}", "--checkpoint-seconds=0"])
    while not Path("run/checkpoint.pt").exists() or not checkpoint(Path("run"))["steps"]:
        assert process.poll() is None
        time.sleep(0.1)
    process.kill()
    assert process.wait() == -9
    run = train(name, "run", resume=True, checkpoint_seconds=30)
    assert play_match(run, "greedy", 400).interval[0] > 0.5

    summary = run_sweep(name, "sweep", [0, 1], eval_games=10, workers=2, steps=1, evaluations=1)
    assert (len(summary.runs), summary.failures) == (2, ())
    standings = run_tournament([run, "greedy", "random"], games=40, positions=50, workers=2)
    order = [entry.name for entry in standings.entries]
    assert (standings.failures, order.index(os.fspath(run)) < order.index("greedy")) == ((), True)

"""The `selfplay` trainer."""

import shutil
import signal
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from kalah_agents import Solver, Suite, evaluate, make_agent, play_match
from kalah_cli import train as train_command
from kalah_env import Board, Positions, Rules, Usage, counting
from kalah_train import SelfPlay, SelfPlayConfig, train
from kalah_train.algorithms.selfplay import rollout
from tests.reference import DATA
from tests.train.test_runs import TINY, checkpoint

POOL = {"opponent": "pool", "pool_draw": "hard", "pool_size": 2, "snapshot_every": 2}
pytestmark = pytest.mark.usefixtures("brief")


class Exact(nn.Module):
    """It plays perfectly and knows each move's worth."""

    def __init__(self, rules):
        super().__init__()
        self.rules, self.solver = rules, Solver(rules, endgame_seeds=8)
        self.unused = nn.Parameter(torch.zeros(1))

    def forward(self, observation):
        positions = Positions.from_observations(observation, self.rules)
        margins = self.solver.action_values_batch(positions) - positions.margin(0)[:, None]
        worth = torch.tensor(margins).float()
        return 50 * worth.clamp(min=-50), worth.amax(1), worth


@pytest.mark.parametrize("uses_engine", [True, False], ids=["engine", "torch"])
def test_returns_are_the_exact_values_across_extra_turns_and_openings(uses_engine, monkeypatch):
    monkeypatch.setattr(rollout, "_uses_engine", lambda _: uses_engine)
    config = SelfPlayConfig(pits=4, seeds=2, rollout=24, gae_lambda=0.9)
    network, games = Exact(config.rules), Positions.openings(8, config.rules, (0, 6), seed=0)
    samples = rollout.play(rollout.Assignment(config, network, [], games, 0)).samples
    torch.testing.assert_close(samples.returns, network(samples.observations)[1])


def test_a_rival_moves_in_its_own_seat_and_its_results_are_the_learners():
    config = SelfPlayConfig(pits=3, seeds=2, rollout=1)
    network, games = TwoHeads(8, 4), Positions([Board.parse("0,0,1/7/0,1,0/3 S")] * 3)
    rivals = rollout.seat_rivals([network, network], np.array([1, 1]))
    played = rollout.play(rollout.Assignment(config, network, rivals, games, 0))
    assert played.samples.is_learners.tolist() == [False, True, True]
    assert played.results == [(0, 1), (1, 1)]  # South wins, and is the rival in the first game.


@pytest.mark.parametrize(
    "settings",
    [
        {},
        pytest.param(POOL, marks=pytest.mark.slow),
        pytest.param({"magnet": 1.0}, marks=pytest.mark.slow),
    ],
    ids=["latest", "pool", "magnet"],
)
def test_it_learns_and_can_be_searched(settings, tmp_path):
    small = {"pits": 4, "seeds": 3, "width": 32, "layers": 1, "games": 256, "batch_size": 512}
    run = train("selfplay", tmp_path, steps=50_000, evaluations=1, **small, **settings)
    assert run.metrics[-1]["regret"] < 1.8  # Random moves give away over 3 seeds.
    searched = evaluate(f"{tmp_path}:sims=50", games=0, positions=500, split="validation")
    assert searched.overall.regret.value < run.metrics[-1]["regret"]


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    settings = TINY | POOL | {"magnet": 1.0, "actors": 2, "steps": 640}
    train("selfplay", tmp_path / "whole", **settings)
    iterate = SelfPlay.iterate

    def interrupting(self, fraction):
        if fraction == 0.4:
            signal.raise_signal(signal.SIGINT)
        return iterate(self, fraction)

    monkeypatch.setattr(SelfPlay, "iterate", interrupting)
    assert train("selfplay", tmp_path / "cut", **settings).steps == 320
    train("selfplay", tmp_path / "cut", resume=True)
    models = [checkpoint(tmp_path / name)["trainer"]["model"] for name in ("whole", "cut")]
    torch.testing.assert_close(*models, rtol=0, atol=0)


def test_a_stored_run_resumes(tmp_path):
    folder = shutil.copytree(DATA / "selfplay-run-v3", tmp_path / "run")
    run = train("selfplay", folder, resume=True, steps=320)
    assert [row["steps"] for row in run.metrics] == [0, 192, 320]
    assert make_agent(run).network.has_values


def test_a_strong_magnet_holds_the_policy():
    def drift(magnet):
        trainer = SelfPlay(SelfPlayConfig(**TINY, magnet=magnet, snapshot_every=1000))
        positions = Positions.openings(100, trainer.config.rules, (0, 8), seed=0)
        first = make_agent(trainer.policy(), temperature=1).probabilities_batch(positions)
        for _ in range(30):
            trainer.iterate(0)
        last = make_agent(trainer.policy(), temperature=1).probabilities_batch(positions)
        return np.abs(last - first).mean()

    assert drift(100) < drift(0) / 3


def test_it_learns_from_no_position_of_the_suite_and_simulates_nothing(monkeypatch):
    trainer, seen = SelfPlay(SelfPlayConfig(**TINY | {"pits": 4})), []
    suite = Suite.shipped(Rules(4, 3))
    trainer.games = [suite.test.positions[:16]]
    monkeypatch.setattr(trainer, "_learn", lambda batch, _: seen.append(batch.observations) or {})
    with counting() as used:
        assert trainer.iterate(0)[0] == 64
    assert used == Usage(played=64)
    assert not suite.contains(torch.cat(seen)).any()


class TwoHeads(nn.Linear):
    def forward(self, observation):
        outputs = super().forward(observation)
        return outputs[:, :-1], outputs[:, -1]


class Mine(SelfPlay):
    def build_network(self):
        return TwoHeads(8, 4)


def test_a_network_of_your_own_needs_no_action_values(tmp_path):
    run = train(Mine, tmp_path, **TINY, **POOL, steps=256)
    assert play_match(make_agent(f"{run.path}:sims=4", allow_pickle=True), "random", 2).games == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"opponent": "minimax"}, "latest, pool"),
        ({"pool_draw": "hard"}, "set opponent to pool"),
        ({"actors": 9, "games": 8}, "cannot share"),
        ({"games": 65_536, "rollout": 256}, "memory"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        SelfPlayConfig(**settings)


@pytest.mark.parametrize(
    ("platform", "folder", "typed"),
    [("win32", r"runs\a", r"runs\a"), ("win32", "a b", '"a b"'), ("linux", "a b", "'a b'")],
)
def test_the_hint_after_training_can_be_pasted(platform, folder, typed, kalah, monkeypatch):
    monkeypatch.setattr(train_command, "sys", SimpleNamespace(platform=platform))
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in TINY.items()]
    printed = kalah("train", "selfplay", "--out", folder, "--steps=1", *flags)[1]
    assert f"kalah eval {typed}\n" in printed

"""The `selfplay` trainer."""

import shutil
import signal
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from kalah_agents import Solver, evaluate, make_agent, play_match
from kalah_cli import train as train_command
from kalah_env import BatchEnv, Board, Positions, Rules, TorchBatchEnv, Usage, counting
from kalah_train import Archive, SelfPlay, SelfPlayConfig, train
from kalah_train.algorithms.rollout import Games, play
from tests.reference import DATA
from tests.train.test_runs import checkpoint

TINY = {"pits": 3, "seeds": 3, "width": 8, "layers": 1, "games": 16, "threads": 1, "evaluations": 1}
POOL = {"opponent": "pool", "pool_draw": "hard", "pool_size": 2, "snapshot_every": 2}
pytestmark = pytest.mark.usefixtures("brief")


class Exact(nn.Module):
    """It plays perfectly and knows each move's worth, apart from a `bias`."""

    def __init__(self, rules, bias=0):
        super().__init__()
        self.rules, self.solver, self.bias = rules, Solver(rules, endgame_seeds=8), bias

    def forward(self, observation):
        positions = Positions.from_observations(observation, self.rules)
        margins = self.solver.action_values_batch(positions) - positions.margin(0)[:, None]
        worth = torch.tensor(margins).float()
        return 50 * worth.clamp(min=-50), worth.amax(1), worth + self.bias


def rollout_of(config, network, positions, seats, rival=None, kind=BatchEnv):
    starts = torch.as_tensor(positions.observation)
    games = Games(starts, torch.tensor(seats), torch.zeros(2))
    luck = torch.rand(config.rollout, len(starts), generator=torch.Generator().manual_seed(0))
    env = kind(len(starts), config.rules, reward="seeds")
    return play(config, env, network, rival, games, starts, luck)


@pytest.mark.parametrize("kind", [BatchEnv, TorchBatchEnv])
def test_exact_values_have_no_error_across_extra_turns_and_restarts(kind):
    config = SelfPlayConfig(pits=4, seeds=2, rollout=24, gae_lambda=0.9)
    starts = Positions.openings(8, config.rules, (0, 6), seed=0)
    rollout, _ = rollout_of(config, Exact(config.rules), starts, [0, 1, 2, 2] * 2, kind=kind)
    torch.testing.assert_close(rollout.errors, torch.zeros(24 * 8))


def test_at_lambda_one_an_error_is_the_games_result_less_the_value():
    config = SelfPlayConfig(pits=4, seeds=2, rollout=40, gae_lambda=1)
    starts = Positions.openings(8, config.rules, (0, 6), seed=0)
    rollout, _ = rollout_of(config, Exact(config.rules, bias=3), starts, [2] * 8)
    torch.testing.assert_close(rollout.errors[:40], torch.full((40,), -3.0))


def test_a_rival_moves_in_its_own_seat_and_its_points_are_counted():
    config, network = SelfPlayConfig(pits=3, seeds=2, rollout=1), TwoHeads(8, 4)
    won = Positions([Board.parse("0,0,1/7/0,1,0/3 S")] * 4)
    rollout, games = rollout_of(config, network, won, [0, 0, 1, 2], rival=network)
    assert rollout.sampled.tolist() == [False, False, True, True]
    assert games.tally.tolist() == [2, 3]


def test_a_rival_keeps_its_seat_from_one_iteration_to_the_next():
    config = SelfPlayConfig(pits=3, seeds=2, rollout=1)
    again, passes = Board.parse("0,2,0/4/1,1,1/3 S"), Board.parse("1,1,0/4/1,1,1/3 S")
    _, games = rollout_of(config, TwoHeads(8, 4), Positions([again, passes] * 2), [0, 0, 1, 1])
    assert games.rival_seats.tolist() == [0, 1, 1, 0]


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
    small = {"pits": 4, "seeds": 3, "width": 32, "layers": 1, "games": 128, "threads": 1}
    run = train("selfplay", tmp_path, steps=50_000, evaluations=1, **small, **settings)
    assert run.metrics[-1]["regret"] < 1.8  # Random moves give away over 3 seeds.
    searched = evaluate(f"{tmp_path}:sims=50", games=0, positions=500, split="validation")
    assert searched.overall.regret.value < run.metrics[-1]["regret"]


@pytest.mark.parametrize(
    "more", [{}, POOL | {"magnet": 1.0, "best_response": 0.5, "threads": 2}], ids=["plain", "all"]
)
def test_an_interrupted_run_resumes_to_the_same_weights(more, tmp_path, monkeypatch):
    settings = TINY | more | {"steps": 1280}
    train("selfplay", tmp_path / "whole", **settings)
    iterate = SelfPlay.iterate

    def interrupting(self, fraction):
        if fraction == 0.4:
            signal.raise_signal(signal.SIGINT)
        return iterate(self, fraction)

    monkeypatch.setattr(SelfPlay, "iterate", interrupting)
    assert train("selfplay", tmp_path / "cut", **settings).steps == 576
    train("selfplay", tmp_path / "cut", resume=True)
    models = [checkpoint(tmp_path / name)["trainer"]["model"] for name in ("whole", "cut")]
    torch.testing.assert_close(*models, rtol=0, atol=0)


def test_a_stored_run_resumes_from_its_weights(tmp_path):
    folder = shutil.copytree(DATA / "selfplay-run-v3", tmp_path / "run")
    stored = checkpoint(folder)["trainer"]["model"]
    run = train("selfplay", folder, resume=True, steps=320)
    assert [row["steps"] for row in run.metrics] == [0, 192, 320]
    assert run.metrics[1]["end_of_revision"] == 1
    torch.testing.assert_close(checkpoint(folder)["trainer"]["model"], stored, rtol=0, atol=0.02)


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


def test_the_magnet_moves_within_any_budget():
    trainer, magnets = SelfPlay(SelfPlayConfig(**TINY, magnet=1.0)), set()
    for tenth in range(10):
        trainer.iterate(tenth / 10 + 0.01)
        magnets.add(next(trainer.magnet.parameters()).sum().item())
    assert len(magnets) == 10


def test_restarts_from_its_own_play_are_model_free_and_a_best_response_is_not():
    def usage(**settings):
        with counting() as used:
            trainer = SelfPlay(SelfPlayConfig(**TINY, **settings))
            assert [trainer.iterate(0)[0] for _ in range(3)] == [64] * 3
        return trainer, used

    assert usage()[1] == Usage(played=192)
    trainer, used = usage(best_response=1.0)
    assert used.simulated > 0
    assert not used.oracles
    exploited = set(map(tuple, trainer.exploited.draw(20_000).tolist()))
    assert set(map(tuple, trainer.starts(20).tolist())) <= exploited


@pytest.mark.parametrize("settings", [{}, {"magnet": 1.0}])
def test_whole_iterations_run_on_meta_tensors_which_the_host_cannot_read(settings):
    class OnMeta(SelfPlay):
        device = torch.device("meta")

    trainer = OnMeta(SelfPlayConfig(**TINY, **settings))
    for number in range(12):  # Past a new magnet, and a new basis of the optimizer.
        steps, figures = trainer.iterate(number / 12)
    assert steps == 64
    assert all(parameter.grad.is_meta for parameter in trainer.model.parameters())
    with pytest.raises(RuntimeError, match="meta"):
        figures["entropy"].item()


def test_a_subclass_replaces_starts_loss_and_optimizer():
    last_move, seen = Board.parse("0,0,1/9/0,1,0/7 S").cells, []

    class Replaced(SelfPlay):
        def starts(self, count):
            return torch.tensor([last_move] * count)

        def build_optimizer(self):
            return torch.optim.SGD(self.model.parameters())

        def loss(self, rollout):
            seen.extend(rollout.observations.tolist())
            return self.model[-1].bias.sum()

    trainer = Replaced(SelfPlayConfig(**TINY, restart_share=1, learning_rate=1))
    before = trainer.model[-1].bias.detach().clone()
    trainer.iterate(0)
    assert seen == [list(last_move)] * 64
    torch.testing.assert_close(trainer.model[-1].bias, before - 0.1)  # The rate is warming up.


def test_an_archive_draws_its_latest_positions_by_priority_and_is_restored():
    rules = Rules(4, 3)
    rows = np.unique(Positions.openings(50, rules, 2, seed=0).observation, axis=0)[:5]
    archive, restored = Archive(rules, 4, seed=0), Archive(rules, 4)
    assert archive.draw(2).tolist() == [list(Board(rules).cells)] * 2
    archive.add(rows[:3], 100)
    archive.add(rows[1:], [3, 0, float("nan"), 1])
    restored.load_state_dict(archive.state_dict())
    drawn = archive.draw(4000)
    shares = (drawn.numpy()[:, None] == rows).all(2).mean(0)
    np.testing.assert_allclose(shares, [0, 0.75, 0, 0, 0.25], atol=0.03)
    assert torch.equal(restored.draw(4000), drawn)
    with pytest.raises(ValueError, match=r"shape \(n, 10\)"):
        archive.add(rows, [1, 2])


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

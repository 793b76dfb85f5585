from itertools import pairwise

import numpy as np
import pytest
import torch

from kalah_agents import Solver, Suite
from kalah_agents.models.encoding import encode
from kalah_agents.models.network import Network
from kalah_env import Positions, Rules
from kalah_train import AlphaZeroConfig, PPOConfig, train_alphazero, train_ppo
from kalah_train.algorithms.alphazero import selfplay
from kalah_train.algorithms.alphazero.replay import Replay
from kalah_train.algorithms.alphazero.trainer import AlphaZero
from kalah_train.algorithms.ppo.recipe import RewardedGames
from kalah_train.algorithms.ppo.trainer import PPO
from tests.reference import TRAP

SMALL = {"pits": 4, "seeds": 3, "evaluations": 2, "threads": 1, "width": 64, "batch_size": 512}


@pytest.mark.parametrize(
    ("train", "settings"),
    [
        (train_ppo, {"steps": 150_000, "games": 256, "opponents": ["self"], "snapshot_every": 3}),
        pytest.param(
            train_alphazero,
            {"steps": 60_000, "games": 128, "layers": 3, "replay": 10_000},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_self_play_regret_falls(train, settings, tmp_path):
    run = train(tmp_path, **SMALL, **settings)
    assert run.metrics[-1]["regret"] < run.metrics[0]["regret"] / 3
    assert (tmp_path / "curve.png").exists()
    assert list(tmp_path.glob("tensorboard/events.*"))


@pytest.mark.parametrize("start", [TRAP, TRAP.swapped()], ids=str)
@pytest.mark.parametrize("line", [[4, 5, 3], [4, 3]])
def test_value_targets_have_their_own_movers_sign(start, line):
    """Only the last move's value is given, so every earlier target comes from the backup."""
    plies, board = [], start
    for index, action in enumerate([*line, *[None] * 20]):
        action = board.legal_actions[0] if action not in board.legal_actions else action
        after, values = board.play(action), np.full((1, 6), -np.inf, np.float32)
        values[0, action] = after.is_over * (
            after.margin(board.player) - board.margin(board.player)
        )
        plies.append(
            selfplay.Ply(Positions([board]), values, np.array([action]), Positions([after]))
        )
        board = after
        if board.is_over:
            assert index >= 2
            break
    movers = [ply.before[0].player for ply in plies]
    assert any(a == b for a, b in pairwise(movers))
    assert board.winner is not None
    for ply, target in zip(plies, selfplay.value_targets(plies, trace=1), strict=True):
        before = ply.before[0]
        assert before.margin(before.player) + target.max() == board.margin(before.player)


@pytest.mark.parametrize("start", [TRAP, TRAP.swapped()], ids=str)
def test_searched_targets_approach_the_exact_values(start):
    config = AlphaZeroConfig(simulations=3000, exploration=8.0, rollout=1, width=8, layers=1)
    assignment = selfplay.Assignment(config, AlphaZero(config)._search, Positions([start]), 0)
    targets = selfplay.play(assignment).targets[0]
    assert targets[3] < 0 < targets[4]
    assert targets[4] == pytest.approx(Solver().value(start), abs=0.2)


@pytest.mark.parametrize("start", [TRAP, TRAP.swapped()], ids=str)
def test_ppo_returns_are_the_learners_own_across_extra_turns(start):
    env = RewardedGames(PPOConfig(games=2, seed_reward=1, win_reward=100))
    env._versus._seat = start.player
    env.set_options({"board": start})
    env.reset()
    steps = [env.step(np.array([action] * 2)) for action in (4, 5, 3)]
    assert [step[2][0] for step in steps] == [False, False, True]
    assert sum(step[1][0] for step in steps) == 104


@pytest.mark.parametrize("architecture", ["plain", "gated"])
def test_exported_networks_compute_what_torch_trained(architecture):
    shape = {"architecture": architecture, "width": 16, "layers": 3, "games": 2}
    positions = Positions.openings(50, sowings=(0, 30), seed=0)

    alphazero = AlphaZero(AlphaZeroConfig(**shape))
    network = alphazero.network()
    trained = alphazero.model(torch.from_numpy(encode(positions, network.encoding))).detach()
    np.testing.assert_allclose(network(positions), trained, atol=1e-5)
    np.testing.assert_allclose(network(positions[-3:]), trained[-3:], atol=1e-5)  # Compiled.
    in_self_play = alphazero._search.model(positions)
    np.testing.assert_allclose(in_self_play[0], trained[:, :6], atol=1e-5)

    ppo = PPO(PPOConfig(**shape))
    network = ppo.network()
    policy = ppo.model.policy.get_distribution(torch.from_numpy(positions.observation))
    exported = torch.from_numpy(network(positions)).log_softmax(1)
    torch.testing.assert_close(exported, policy.distribution.logits)


def test_a_gated_network_does_not_amplify_outliers():
    """Blocks that multiplied each other's output made long runs diverge."""
    model = AlphaZero(AlphaZeroConfig(width=16, layers=8, games=2)).model
    assert model(torch.full((1, 240), 100.0)).abs().max() < 1000


def test_the_replay_buffer_refuses_the_suites_positions():
    suite, replay = Suite.load(), Replay(Rules(), 10)
    boards = [suite.test.positions[0], suite.validation.positions[0].swapped(), TRAP]
    replay.add(np.array([board.packed[:2] for board in boards]), np.zeros((3, 6), np.float32))
    assert len(replay) == 1


@pytest.mark.parametrize("train", [train_ppo, train_alphazero])
@pytest.mark.parametrize("rules", [Rules(1, 1), Rules(8, 15, "standard")], ids=str)
def test_any_board_trains(train, rules, tmp_path, monkeypatch, brief):
    monkeypatch.setattr("kalah_agents.measure.monitoring._POSITIONS", 10)
    settings = SMALL | {"pits": rules.pits, "seeds": rules.seeds, "capture": rules.capture}
    if train is train_ppo:
        settings["opponents"] = ["random"]
    train(tmp_path, **settings, steps=1, games=32)
    assert Network.load(tmp_path / "weights.safetensors").rules == rules

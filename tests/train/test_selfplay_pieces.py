"""`advantages`, `OpponentPool` and `SelfPlayCallback`."""

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

from kalah_agents import Solver, make_agent
from kalah_env import BatchEnv, KalahVecEnv, Positions, Rules
from kalah_train import OpponentPool, SelfPlayCallback, advantages
from kalah_train.runs.state import flatten, unflatten

POSITIONS = Positions.openings(200, sowings=(0, 20), seed=0)


def plain_advantage(rewards, values, players, terminated, gamma, gae_lambda, first):
    """The definition, in South's terms throughout."""
    sign = [1 - 2 * int(player) for player in players]
    total = 0.0
    for move in range(first, len(rewards)):
        following = 0 if terminated[move] else sign[move + 1] * values[move + 1]
        error = sign[move] * (rewards[move] - values[move]) + gamma * following
        total += (gamma * gae_lambda) ** (move - first) * error
        if terminated[move]:
            break
    return sign[first] * total


@pytest.mark.parametrize("convert", [np.asarray, torch.as_tensor], ids=["numpy", "torch"])
def test_advantages_equal_a_plain_loop(convert):
    rng = np.random.default_rng(0)
    for _ in range(100):
        moves, games = rng.integers(1, 12), rng.integers(1, 5)
        rewards, values = rng.normal(size=(moves, games)), rng.normal(size=(moves + 1, games))
        players = rng.integers(2, size=values.shape, dtype=np.int8)
        arrays = rewards, values, players, rng.random(rewards.shape) < 0.2
        shares = rng.choice([0, 1, rng.random()], 2).tolist()
        found = advantages(*map(convert, arrays), *shares)
        assert type(found) is type(convert(values))
        for move, game in np.ndindex(rewards.shape):
            plain = plain_advantage(*(array[:, game] for array in arrays), *shares, move)
            assert float(found[move, game]) == pytest.approx(plain)


def test_with_exact_values_no_optimal_move_has_an_advantage():
    rules = Rules(4, 2)
    solver, env = Solver(rules, endgame_seeds=8), BatchEnv(20, rules, opening_sowings=(0, 6))
    steps, values = [env.reset(seed=0)], []
    for _ in range(31):
        margins = solver.action_values_batch(env.positions)
        values.append(np.sign(margins.max(axis=1)))
        steps.append(env.step(margins.argmax(axis=1)))
    _, _, players, rewards, ended, _ = map(np.array, zip(*steps[:-1], strict=True))
    assert ((players[1:] == players[:-1]) & ~ended[1:]).any()
    assert rewards.any()
    assert not advantages(rewards[1:], values, players, ended[1:], gae_lambda=1).any()

    in_turn = np.arange(31)[:, None].repeat(20, axis=1) % 2
    assert advantages(rewards[1:], values, in_turn, ended[1:], gae_lambda=1).any()


def test_advantages_refuse_what_does_not_fit():
    with pytest.raises(ValueError, match="values must have shape"):
        advantages([0, 1], [0, 0], [0, 1, 0], [False, True])
    with pytest.raises(ValueError, match="gae_lambda must be from 0 to 1"):
        advantages([1], [0, 0], [0, 1], [True], gae_lambda=95)


def test_a_snapshot_is_frozen_and_samples_while_an_agent_is_live():
    network = nn.Linear(14, 6)
    live, frozen = make_agent(network, temperature=1), OpponentPool(network).snapshot()
    before = live.probabilities_batch(POSITIONS)
    nn.init.zeros_(network.weight)
    np.testing.assert_allclose(frozen.probabilities_batch(POSITIONS), before)
    assert not np.allclose(live.probabilities_batch(POSITIONS), before)
    assert not frozen.deterministic


def test_a_pool_keeps_the_latest_and_draws_the_hard_more_often():
    pool = OpponentPool(nn.Linear(14, 6), size=2, draw="hard", seed=0)
    gone, easy, hard = pool.snapshot(), pool.snapshot(), pool.snapshot()
    for snapshot, score in ((gone, 0), (easy, 0.8), (hard, 0.4)):
        pool.record(snapshot, score, games=10_000)
    assert pool.mix() == pytest.approx({easy: 0.1, hard: 0.9}, abs=0.001)
    assert 850 < sum(pool.sample() is hard for _ in range(1000)) < 950


def test_a_pool_refuses_what_it_cannot_use():
    with pytest.raises(TypeError, match="give it the model itself"):
        OpponentPool(make_agent("random"))
    pool = OpponentPool(nn.Linear(14, 6))
    with pytest.raises(ValueError, match="call snapshot"):
        pool.sample()
    with pytest.raises(ValueError, match="from 0"):
        pool.record(pool.snapshot(), -1)


@pytest.mark.parametrize("draw", ["uniform", "hard"])
def test_the_callback_makes_snapshots_the_opponents_and_they_can_be_saved(draw):
    def new_model():
        env = VecNormalize(KalahVecEnv(8))
        return MaskablePPO("MlpPolicy", env, n_steps=8, n_epochs=1, seed=0)

    model, callback = new_model(), SelfPlayCallback(every=64, size=2, draw=draw)
    model.learn(192, callback=callback)
    mix = callback.pool.mix()
    assert model.env.get_attr("opponent")[0] == mix
    games = [each["games"] for each in callback.pool.state_dict()["snapshots"]]
    assert (games[0] > 100) is (draw == "hard")
    older, newer = (snapshot.probabilities_batch(POSITIONS) for snapshot in mix)
    assert not np.allclose(older, newer)

    restored = OpponentPool(new_model(), size=2, draw=draw)
    restored.load_state_dict(unflatten(flatten(callback.pool.state_dict())))
    assert list(restored.mix().values()) == list(mix.values())
    np.testing.assert_array_equal(next(iter(restored.mix())).probabilities_batch(POSITIONS), older)

"""Our callbacks and pool, as Stable-Baselines3's users drive them."""

import csv
import io

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecNormalize

from kalah_agents import read_metrics
from kalah_env import KalahVecEnv
from kalah_train import GraderCallback, OpponentPool, SelfPlayCallback

QUICK = {"games": 0, "exploitability_every": 0}


def games():
    return KalahVecEnv(4, pits=3, seeds=2)


def new_model(env=None):
    small = {"n_steps": 8, "batch_size": 32, "n_epochs": 1, "policy_kwargs": {"net_arch": [8]}}
    return MaskablePPO("MlpPolicy", env or games(), seed=0, learning_rate=0.1, **small)


def reloaded(model):
    model.save(file := io.BytesIO())
    file.seek(0)
    return MaskablePPO.load(file, env=games())


def test_each_grade_reaches_sb3s_logger_at_its_own_step(tmp_path):
    model = new_model()
    model.set_logger(configure(str(tmp_path), ["csv"]))
    model.learn(128, callback=GraderCallback(tmp_path, every=64, **QUICK))
    model.logger.close()
    rows = csv.DictReader((tmp_path / "progress.csv").read_text().splitlines())
    logged = {
        int(r["time/total_timesteps"]): float(g) for r in rows if (g := r["validation/regret"])
    }
    assert list(logged) == [0, 64, 128]
    assert logged == {row["steps"]: row["regret"] for row in read_metrics(tmp_path)}


def test_the_curve_goes_on_through_calls_of_learn_but_not_to_a_new_model(tmp_path):
    model, callback = new_model(), GraderCallback(tmp_path, every=1000, **QUICK)
    for resets in (True, True, False, True):
        model.learn(32, callback=callback, reset_num_timesteps=resets)
    reloaded(model).learn(32, callback=GraderCallback(tmp_path, resume=True, **QUICK))
    assert [row["steps"] for row in read_metrics(tmp_path)] == [0, 32, 64, 96, 128, 128, 160]
    with pytest.raises(ValueError, match="another model"):
        new_model().learn(32, callback=callback)


def test_snapshots_are_of_the_model_that_is_learning():
    callback = SelfPlayCallback(every=1000)
    model = reloaded(new_model().learn(32, callback=callback)).learn(32)
    head = model.policy.action_net.weight.clone()
    model.learn(32, callback=callback)
    _, latest = callback.pool.mix()
    assert torch.equal(callback.pool.module(latest).action_net.weight, head)


@pytest.mark.parametrize("norm_obs", [False, True])
def test_a_pool_behind_vec_normalize_is_saved_and_restored(norm_obs):
    model = new_model(VecNormalize(games(), norm_obs=norm_obs)).learn(32)
    pool, positions = OpponentPool(model), model.env.unwrapped.positions
    chances = pool.snapshot().probabilities_batch(positions)
    state = pool.state_dict()
    model.learn(32)
    pool.load_state_dict(state)
    np.testing.assert_array_equal(pool.sample().probabilities_batch(positions), chances)

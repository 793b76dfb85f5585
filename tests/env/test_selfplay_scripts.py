"""What self-play scripts do to an environment either takes effect or is refused."""

import base64
import json
import zipfile
from functools import partial

import gymnasium
import numpy as np
import pytest
from pettingzoo.test import api_test, parallel_api_test, seed_test
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

from kalah_agents import make_agent
from kalah_env import BatchEnv, Board, KalahVecEnv, TorchBatchEnv, kalah_v0
from kalah_train import PPOConfig, ppo_env, ppo_settings, train

NAME = "kalah_env:Kalah-v0"
VIEWS = {
    "aec": kalah_v0.env,
    "parallel": kalah_v0.parallel_env,
    "single": lambda **settings: gymnasium.make(NAME, **settings),
    "vector": lambda **settings: gymnasium.make_vec(NAME, 2, **settings),
    "sb3": lambda **settings: KalahVecEnv(2, **settings),
}
WITH_OPPONENTS = ["single", "vector", "sb3"]


def first_pit(board):
    return board.legal_actions[0]


def first_observation(env):
    seen = env.reset()
    return np.atleast_2d(seen[0] if isinstance(seen, tuple) else seen)[0].tolist()


@pytest.fixture(scope="module")
def model():
    return MaskablePPO("MlpPolicy", KalahVecEnv(8), n_steps=8, n_epochs=1, seed=0).learn(64)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_random_openings_pass_pettingzoos_tests():
    api_test(kalah_v0.env(opening_sowings=4), 100)
    parallel_api_test(kalah_v0.parallel_env(opening_sowings=(0, 9)), 100)
    seed_test(lambda: kalah_v0.env(opening_sowings=(2, 9)), 50)


def test_an_openings_lead_is_paid_and_a_given_board_gets_no_opening():
    env, starts = kalah_v0.env(opening_sowings=(4, 12), reward="seeds"), set()
    env.reset(seed=0)
    for _ in range(20):
        env.reset()
        starts.add(env.board)
        paid = 0
        while not env.board.is_over:
            env.step(first_pit(env.board))
            paid += env.rewards["player_0"]
        assert paid == env.board.margin(0)
    assert len(starts) > 15
    env.reset(options={"board": Board()})
    assert env.board == Board()


@pytest.mark.parametrize("view", [*VIEWS, "batch", "torch"])
def test_assigning_an_opponent_names_the_way(view):
    make = VIEWS.get(view) or partial(BatchEnv if view == "batch" else TorchBatchEnv, 2)
    with pytest.raises(AttributeError, match="set_opponent"):
        make().opponent = first_pit


@pytest.mark.parametrize(
    "make",
    [
        VIEWS["vector"],
        VIEWS["sb3"],
        partial(gymnasium.make_vec, NAME, 2, "sync"),
        partial(DummyVecEnv, [VIEWS["single"]] * 2),
    ],
    ids=["vector", "sb3", "SyncVectorEnv", "DummyVecEnv"],
)
def test_set_attr_refuses_what_would_have_no_effect(make):
    env = make()
    with pytest.raises(AttributeError, match="call set_opponent"):
        env.set_attr("opponent", first_pit)
    with pytest.raises(AttributeError, match="seat"):
        env.set_attr("seat", "south")
    env.set_attr("note", 7)
    assert list(env.get_attr("note")) == [7, 7]
    assert list(env.get_attr("opponent")) == ["random"] * 2


def test_an_sb3_opponent_can_sample(model):
    def games(opponent):
        return len(np.unique(KalahVecEnv(64, opponent=opponent, seat="north").reset(), axis=0))

    assert games(model) == 1
    assert games(make_agent(model, temperature=1)) > 4


@pytest.mark.parametrize("view", WITH_OPPONENTS)
def test_the_advice_for_a_zip_opponent_works(view, model, tmp_path):
    model.save(old := str(tmp_path / "old.zip"))
    with pytest.raises(ValueError, match="allow_pickle=True"):
        VIEWS[view](opponent=old)
    expected = first_observation(VIEWS[view](opponent=model, seat="north"))
    assert first_observation(VIEWS[view](opponent=old, seat="north", allow_pickle=True)) == expected
    VIEWS[view]().set_opponent(old, allow_pickle=True)


def test_the_ppo_trainer_says_how_to_meet_a_zip(model, tmp_path):
    model.save(old := str(tmp_path / "old.zip"))
    with pytest.raises(ValueError, match="name the opponent my_module:old"):
        train("ppo", tmp_path / "run", opponents=[old])


@pytest.mark.slow
def test_a_model_that_has_learnt_reaches_workers(model):
    model.learn(64)  # It is left holding a tensor of its last update.
    # A fork can crash once another test has started JAX's threads.
    envs = SubprocVecEnv([partial(gymnasium.make, NAME, seat="north")] * 2, "spawn")
    try:
        envs.env_method("set_opponent", make_agent(model))
        assert first_observation(envs) == first_observation(VIEWS["sb3"](opponent=model, seat=1))
    finally:
        envs.close()


def test_a_zip_with_our_settings_holds_no_bytecode(tmp_path):
    config = PPOConfig(games=4, width=8)
    MaskablePPO("MlpPolicy", ppo_env(config), **ppo_settings(config)).save(tmp_path / "a.zip")
    with zipfile.ZipFile(tmp_path / "a.zip") as stored:
        fields = json.loads(stored.read("data")).values()
    texts = [f[":serialized:"] for f in fields if isinstance(f, dict) and ":serialized:" in f]
    pickled = b"".join(map(base64.b64decode, texts))
    assert b"FallingRate" in pickled
    assert b"CodeType" not in pickled

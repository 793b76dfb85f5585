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
from stable_baselines3.common.vec_env import SubprocVecEnv

from kalah_agents import make_agent
from kalah_env import Board, KalahVecEnv, kalah_v0
from kalah_train import PPOConfig, ppo_env, ppo_settings, train

NAME = "kalah_env:Kalah-v0"
VIEWS = {
    "aec": kalah_v0.env,
    "parallel": kalah_v0.parallel_env,
    "single": lambda **settings: gymnasium.make(NAME, **settings).unwrapped,
    "vector": lambda **settings: gymnasium.make_vec(NAME, 2, **settings),
    "sb3": lambda **settings: KalahVecEnv(2, **settings),
}
WITH_OPPONENTS = ["single", "vector", "sb3"]
FIRST_PIT_PLAYED = [4, 4, 4, 4, 4, 4, 0, 0, 5, 5, 5, 5, 4, 0]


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


@pytest.mark.parametrize("view", WITH_OPPONENTS)
def test_assigning_an_opponent_takes_effect(view):
    env = VIEWS[view](seat="north", opponent="minimax:depth=6")
    assert first_observation(env) != FIRST_PIT_PLAYED
    env.opponent = first_pit
    assert (first_observation(env), env.opponent) == (FIRST_PIT_PLAYED, first_pit)


@pytest.mark.parametrize("view", ["vector", "sb3"])
def test_set_attr_changes_the_opponent_and_refuses_a_fixed_setting(view):
    env = VIEWS[view](seat="north", opponent="minimax:depth=6")
    env.set_attr("opponent", first_pit)
    assert first_observation(env) == FIRST_PIT_PLAYED
    assert list(env.get_attr("opponent")) == [first_pit] * 2
    env.set_attr("note", 7)
    assert list(env.get_attr("note")) == [7, 7]
    with pytest.raises(AttributeError, match="make a new one with seat="):
        env.set_attr("seat", "south")


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(
    ("name", "value"), [("pits", 4), ("reward", "seeds"), ("opening_sowings", 4)]
)
def test_assigning_another_setting_names_the_way(view, name, value):
    with pytest.raises(AttributeError, match=f"make a new one with {name}="):
        setattr(VIEWS[view](), name, value)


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


@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
def test_a_time_limit_is_as_in_gymnasiums_own(mode):
    settings = {"max_episode_steps": 3, "opponent": first_pit, "seat": "south"}
    mode = gymnasium.vector.AutoresetMode(mode)
    ours = gymnasium.make_vec(NAME, 4, autoreset_mode=mode, **settings)
    theirs = gymnasium.make_vec(NAME, 4, "sync", {"autoreset_mode": mode}, **settings)
    seen, rng, cuts = ours.reset()[0], np.random.default_rng(0), 0
    theirs.reset()
    for _ in range(12):
        actions = ((seen[:, :6] > 0) * rng.random((4, 6))).argmax(axis=1)
        found, expected = ours.step(actions), theirs.step(actions)
        np.testing.assert_equal(found[:4], expected[:4])
        if "final_obs" in expected[4]:
            np.testing.assert_equal(list(found[4]["final_obs"]), list(expected[4]["final_obs"]))
        seen, cuts = found[0], cuts + found[3].sum()
    assert cuts >= 12

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from sb3_contrib import MaskablePPO
from stable_baselines3.common import env_checker
from stable_baselines3.common.vec_env import SubprocVecEnv, VecMonitor

from kalah_env import Board, KalahVecEnv, Rules

ID = "kalah_env:Kalah-v0"


def random_legal(masks, rng):
    return (rng.random(masks.shape) + masks).argmax(axis=-1)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_libraries_own_checks():
    check_env(gymnasium.make(ID, opponent=["random", "minimax:depth=2"]).unwrapped)
    env_checker.check_env(gymnasium.make(ID))


@pytest.mark.filterwarnings("error:.*forfeits")
@pytest.mark.parametrize(
    "build",
    [
        lambda: gymnasium.make(ID, illegal_move="raise"),
        lambda: VecMonitor(
            SubprocVecEnv([lambda: gymnasium.make(ID, illegal_move="raise")] * 2, "fork")
        ),
        lambda: VecMonitor(KalahVecEnv(4)),
    ],
    ids=["plain", "subprocesses", "native"],
)
def test_unmodified_maskable_ppo_trains(build):
    model = MaskablePPO("MlpPolicy", build(), n_steps=64, n_epochs=1, seed=0)
    before = model.policy.action_net.weight.clone()
    model.learn(128)
    model.env.close()
    assert model.ep_info_buffer
    assert not model.policy.action_net.weight.equal(before)


def test_reset_plays_the_opponents_whole_chain():
    env = gymnasium.make(ID, opponent=lambda board: 2 if board == Board() else 5, seat="north")
    env.reset()
    assert env.unwrapped.board == Board().play("c").play("f")


def test_seed_rewards_sum_to_the_learners_margin():
    env = gymnasium.make_vec(ID, 200, reward="seeds", opening_sowings=(0, 6), opponent="greedy")
    assert env.metadata["autoreset_mode"] == AutoresetMode.SAME_STEP
    _, info = env.reset(seed=0)
    assert 60 < info["seat"].sum() < 140
    totals, finished, rng = np.zeros(200), 0, np.random.default_rng(0)
    for _ in range(60):
        assert info["action_mask"].any(axis=1).all()
        _, rewards, over, _, info = env.step(random_legal(env.action_masks(), rng))
        totals += rewards
        if over.any():
            final = info["final_obs"][over]
            assert np.array_equal(totals[over], final[:, 6] - final[:, 13])
        totals[over], finished = 0, finished + over.sum()
    assert finished > 400


def test_a_mix_of_opponents_follows_its_weights():
    mix = {(lambda board: board.legal_actions[0]): 3, (lambda board: board.legal_actions[-1]): 1}
    seen, _ = gymnasium.make_vec(ID, 2000, opponent=mix, seat="north").reset(seed=0)
    assert np.mean(seen[:, 7] == 0) == pytest.approx(0.75, abs=0.04)


def test_a_seed_or_a_copy_repeats_the_game():
    def finish(env):
        rng, over = np.random.default_rng(0), False
        while not over:
            seen, _, over, _, _ = env.step(random_legal(env.unwrapped.action_masks(), rng))
        return seen.tolist()

    env = gymnasium.make(ID, opponent=["random", "minimax:depth=2"], opening_sowings=3)
    env.reset(seed=5)
    twin, first = copy.deepcopy(env), finish(env)
    env.reset(seed=5)
    assert finish(env) == finish(twin) == first


def test_a_forfeit_spares_the_other_games():
    env = gymnasium.make_vec(ID, 2, seat="south")
    env.reset(seed=0)
    env.step([2, 2])
    with pytest.warns(UserWarning, match="game 0"):
        _, rewards, over, _, info = env.step([2, 5])
    assert rewards.tolist() == [-1, 0]
    assert over.tolist() == info["illegal_move"].tolist() == [True, False]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"opponent": "minimux"}, "Did you mean 'minimax'"),
        ({"opponent": "pretrained", "pits": 4}, "plays Kalah.6,4"),
        ({"opponent": []}, "empty"),
        ({"seat": "east"}, "south, north, random"),
        ({"pits": 1, "seeds": 1, "seat": "north"}, "before the learner's first move"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        gymnasium.make(ID, **settings).reset()


def test_the_observation_space_keeps_the_rules_through_pickling():
    space = pickle.loads(
        pickle.dumps(KalahVecEnv(2, seeds=6, capture="standard").observation_space)
    )
    assert Rules(**space.kalah_rules) == Rules(6, 6, "standard")

"""Our vector environments beside the libraries' own, over single environments."""

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers as single
from gymnasium.vector import AutoresetMode, VectorWrapper
from gymnasium.wrappers import vector
from stable_baselines3 import PPO
from stable_baselines3.common import vec_env
from stable_baselines3.common.callbacks import EvalCallback

from kalah_env import Board, KalahVecEnv
from tests.reference import TRAP

ID, GAMES = "kalah_env:Kalah-v0", 9
SETTINGS = {
    "opponent": {
        "random": 3,
        "minimax:depth=2": 1,
        "mcts:sims=4": 1,
        (lambda b: b.legal_actions[0]): 1,
    },
    "opening_sowings": (0, 4),
    "reward": "seeds",
}

pytestmark = pytest.mark.filterwarnings("ignore:.*forfeits")

WRAPPERS = {
    "none": lambda envs: envs,
    "DictInfoToList": vector.DictInfoToList,
    "NormalizeObservation": vector.NormalizeObservation,
    "NormalizeReward": vector.NormalizeReward,
    "RecordEpisodeStatistics": vector.RecordEpisodeStatistics,
    "RescaleObservation": lambda envs: vector.RescaleObservation(
        envs, np.float32(0), np.float32(1)
    ),
    "VectorizeTransformAction": lambda envs: vector.VectorizeTransformAction(
        envs, single.TransformAction, func=lambda pit: pit % 6, action_space=None
    ),
}


class Comparable(VectorWrapper):
    """`SyncVectorEnv` with our two documented departures from it."""

    def reset(self, *, seed=None, options=None):
        # It removes the reset mask from the options, so that wrappers do not see it.
        return self.env.reset(seed=seed, options=options and dict(options))

    def step(self, actions):
        *results, info = self.env.step(actions)
        if "final_obs" in info:
            rows = [np.zeros(14, np.float32) if row is None else row for row in info["final_obs"]]
            info["final_obs"] = np.stack(rows)
            info["illegal_move"] = info["final_info"]["illegal_move"]
        return *results, info


def assert_same(ours, theirs):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for key in theirs.keys() - {"t"}:  # An episode's wall time.
            assert_same(ours[key], theirs[key])
    elif isinstance(theirs, tuple | list):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        assert np.shape(ours) == np.shape(theirs)
        assert np.array_equal(ours, theirs) or np.allclose(ours, theirs, atol=1e-5)


def mostly_legal(masks, rng):
    return (rng.random(masks.shape) + masks * 0.8).argmax(axis=1)


def gymnasium_pair(mode, **settings):
    theirs = gymnasium.make_vec(ID, GAMES, "sync", {"autoreset_mode": mode}, **settings)
    return gymnasium.make_vec(ID, GAMES, autoreset_mode=mode, **settings), Comparable(theirs)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_gymnasiums_wrappers_see_what_sync_vector_env_shows(wrapper, mode):
    ours, theirs = gymnasium_pair(mode, **SETTINGS)
    try:
        theirs = WRAPPERS[wrapper](theirs)
    except (ValueError, AssertionError):
        assert mode != AutoresetMode.NEXT_STEP
        with pytest.raises((ValueError, AssertionError)):
            WRAPPERS[wrapper](ours)
        return
    ours, rng, ended = WRAPPERS[wrapper](ours), np.random.default_rng(0), 0
    takes_masks = wrapper != "NormalizeObservation"
    assert ours.observation_space == theirs.observation_space
    assert_same(ours.reset(seed=7), theirs.reset(seed=7))
    for step in range(40):
        actions = mostly_legal(ours.unwrapped.action_masks(), rng)
        result = ours.step(actions)
        assert_same(result, theirs.step(actions))
        chosen = np.asarray(result[2]) & (mode == AutoresetMode.DISABLED)
        chosen[step % GAMES] |= step % 7 == 0 and takes_masks
        if chosen.any() and takes_masks:
            seed = [None, 99, [step, None, 2**70] * 3][step % 3]
            assert_same(
                *(envs.reset(seed=seed, options={"reset_mask": chosen}) for envs in (ours, theirs))
            )
        elif chosen.any():
            assert_same(ours.reset(), theirs.reset())
        ended += result[2].sum()
    assert ended > 2


def test_a_large_batch_plays_as_its_games_do_alone():
    envs, rng = gymnasium.make_vec(ID, 600, autoreset_mode="next-step"), np.random.default_rng(0)
    watched = {game: single.Autoreset(gymnasium.make(ID)) for game in (0, 300, 511, 512, 599)}
    seen, _ = envs.reset(seed=10)
    assert_same(list(seen[list(watched)]), [e.reset(seed=10 + i)[0] for i, e in watched.items()])
    for _ in range(100):
        actions = mostly_legal(envs.action_masks(), rng)
        result = envs.step(actions)
        for game, env in watched.items():
            assert_same([part[game] for part in result[:4]], env.step(actions[game])[:4])


def test_gymnasiums_calls_reach_each_game():
    pair = gymnasium_pair(AutoresetMode.NEXT_STEP, render_mode="rgb_array", **SETTINGS)
    results = []
    for envs in (each.unwrapped for each in pair):
        envs.reset(seed=0)
        envs.call("set_opponent", "greedy")
        envs.reset(options={"reset_mask": np.arange(GAMES) < 2, "board": TRAP})
        boards = [board.cells for board in envs.get_attr("board")]
        results.append((boards, envs.get_attr("seat"), envs.call("action_masks"), envs.render()))
    assert_same(*results)


def test_a_reset_mask_may_be_a_list_and_leaves_the_other_games():
    envs = gymnasium.make_vec(ID, 2, seat="south", autoreset_mode="disabled")
    with pytest.raises(ValueError, match="reset all the games before"):
        envs.reset(options={"reset_mask": [True, False]})
    envs.reset(options={"board": TRAP})
    envs.reset(options={"reset_mask": [True, False]})
    assert list(envs.positions) == [Board(), TRAP]
    for mask in ([1, 0], [True]):
        with pytest.raises(ValueError, match="expected 2 booleans"):
            envs.reset(options={"reset_mask": mask})
    with pytest.raises(ValueError, match="expected 2 seeds"):
        envs.reset(seed=[1])
    envs.step([0, 0])
    with pytest.raises(ValueError, match=r"game 1 is over.*reset_mask"):
        envs.step([1, 3])


def test_next_step_autoreset_ignores_any_action_in_an_ended_game():
    envs = gymnasium.make_vec(ID, 2, seat="south", autoreset_mode="NextStep", illegal_move="raise")
    envs.reset(options={"board": "0,0,0,0,0,1/22/1,2,3,0,0,0/19 S"})
    assert envs.step([5, 5])[2].all()
    assert not envs.action_masks().any()
    assert not envs.step([-1, 0])[2].any()
    assert list(envs.positions) == [Board()] * 2


@pytest.mark.parametrize("mode", ["next-step", "same-step"])
def test_recorded_returns_are_the_final_margins(mode):
    envs = gymnasium.make_vec(ID, 100, reward="seeds", autoreset_mode=mode)
    recorded, margins = vector.RecordEpisodeStatistics(envs, buffer_length=999), []
    recorded.reset(seed=0)
    for _ in range(60):
        seen, _, over, _, info = recorded.step(envs.sample_actions())
        final = info.get("final_obs", seen)[over]
        margins.extend(final[:, 6] - final[:, 13])
    assert len(margins) > 200
    assert list(recorded.return_queue) == margins


def test_an_assigned_generator_seeds_the_games():
    for build in (gymnasium.make, lambda *args, **kw: gymnasium.make_vec(*args, 3, **kw)):
        seen = []
        for seed in (1, 1, 2):
            env = build(ID, opening_sowings=8)
            env.np_random = np.random.default_rng(seed)
            seen.append(env.reset()[0].tolist())
        assert seen[0] == seen[1] != seen[2]


def sb3_pair(infos="full", **settings):
    theirs = vec_env.DummyVecEnv([lambda: gymnasium.make(ID, **settings)] * GAMES)
    return KalahVecEnv(GAMES, infos=infos, **settings), theirs


@pytest.mark.parametrize("infos", ["full", "empty", "shared"])
@pytest.mark.parametrize(
    "wrapper",
    [
        lambda envs: envs,
        vec_env.VecMonitor,
        vec_env.VecNormalize,
        lambda envs: vec_env.VecFrameStack(envs, 3),
    ],
    ids=["none", "VecMonitor", "VecNormalize", "VecFrameStack"],
)
def test_sb3s_wrappers_see_what_dummy_vec_env_shows(wrapper, infos):
    pair, rng, ended = list(map(wrapper, sb3_pair(infos, **SETTINGS))), np.random.default_rng(0), 0
    for envs in pair:
        envs.seed(3)
        envs.set_options([{"board": Board().play(0)}, {}, {"board": Board().play(2)}] * 3)
    assert_same(*(envs.reset() for envs in pair))
    for step in range(50):
        if step % 9 == 0:
            for envs in pair:
                envs.env_method("set_opponent", ["greedy", "random"], indices=[step % 7, 8])
            assert_same(*(envs.env_method("reset", seed=step, indices=[1, -2]) for envs in pair))
        masks = [np.stack(envs.env_method("action_masks")) for envs in pair]
        assert_same(*masks)
        actions = mostly_legal(masks[0], rng)
        ours, theirs = (envs.step(actions) for envs in pair)
        if infos == "full":
            assert_same(*(envs.unwrapped.reset_infos for envs in pair))
        else:
            for info, done in zip(theirs[3], theirs[2], strict=True):
                del info["action_mask"], info["seat"], info["TimeLimit.truncated"]
                assert done or not info.pop("illegal_move")
        assert_same(ours, theirs)
        ended += ours[2].sum()
    assert ended > 5


def test_sb3s_attributes_and_pictures_are_each_games_own():
    results = []
    for envs in sb3_pair(render_mode="rgb_array", **SETTINGS):
        envs.seed(0)
        envs.reset()
        envs.set_attr("level", 1)
        boards = [board.cells for board in envs.get_attr("board", [4, 2])]
        known = [envs.has_attr(name) for name in ("seat", "level", "action_masks", "nothing")]
        masks = list(envs.env_method("action_masks", indices=3))
        results.append((boards, envs.get_attr("seat"), envs.get_attr("level"), known, masks))
        results.append(envs.render())
    assert_same(results[:2], results[2:])
    with pytest.raises(ValueError, match="applies to all games"):
        KalahVecEnv(2).env_method("close", indices=[0])


def test_sb3_takes_a_list_of_seeds_and_gives_each_game_its_own_info():
    envs = KalahVecEnv(3, opening_sowings=8, seat="south")
    envs.seed([5, 6, 5])
    seen = envs.reset().tolist()
    assert seen[0] == seen[2] != seen[1]
    infos = envs.step(envs.sample_actions())[3]
    infos[0]["mine"] = 1
    assert infos == [{"mine": 1}, {}, {}]


def test_sb3s_plain_eval_callback_is_told_of_the_maskable_one():
    callback = EvalCallback(vec_env.VecMonitor(KalahVecEnv(2)), eval_freq=1, verbose=0)
    model = PPO("MlpPolicy", KalahVecEnv(2), n_steps=1, batch_size=2, n_epochs=1, seed=0)
    with pytest.warns(UserWarning, match="MaskableEvalCallback"):
        model.learn(2, callback)

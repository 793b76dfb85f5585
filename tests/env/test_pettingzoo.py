import copy
import pickle

import numpy as np
import pettingzoo
import pytest
from pettingzoo.test import api_test, parallel_api_test, seed_test

from kalah_env import Board, IllegalMoveError, Rules, kalah_v0
from tests.reference import TRAP, scattered_boards

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("settings", [{}, {"pits": 3, "reward": "seeds", "capture": "standard"}])
def test_pettingzoos_own_checks(settings):
    api_test(kalah_v0.env(**settings), num_cycles=300)
    seed_test(lambda: kalah_v0.env(**settings))
    parallel_api_test(kalah_v0.parallel_env(**settings), num_cycles=300)


@pytest.mark.skipif(not hasattr(pettingzoo, "make"), reason="this PettingZoo has no registry")
def test_registry():
    assert pettingzoo.make("aec", "kalah-v0", pits=4).unwrapped.rules == Rules(4)


@pytest.mark.parametrize("reward", ["outcome", "seeds"])
def test_what_last_reports_adds_up_to_the_result(reward):
    env, rng = kalah_v0.env(reward=reward), np.random.default_rng(0)
    for start in [Board(), *scattered_boards(Rules(), 50)]:
        env.reset(options={"board": start})
        totals = dict.fromkeys(env.possible_agents, 0)
        for agent in env.agent_iter():
            seen, paid, over, _, _ = env.last()
            totals[agent] += paid
            env.step(None if over else rng.choice(np.flatnonzero(seen["action_mask"])))
        margin = env.board.margin(0) if reward == "seeds" else np.sign(env.board.margin(0))
        assert list(totals.values()) == [margin, -margin]


def test_copies_keep_the_game_and_observations_stay_put():
    env = kalah_v0.env()
    env.reset()
    first = env.observe("player_0")
    env.step(2)
    for twin in (copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        twin.step(5)
        assert twin.board == Board().play(2).play(5)
    assert env.state().tolist() == [*Board().play(2).cells, 0]
    assert (first["observation"][2], first["action_mask"][2]) == (4, 1)
    assert not env.observe("player_1")["action_mask"].any()


def test_an_empty_pit_forfeits():
    env = kalah_v0.env()
    env.reset(options={"board": TRAP.swapped()})
    with pytest.warns(UserWarning, match="player_1 lifted an empty pit"):
        env.step(0)
    assert env.rewards == {"player_0": 1, "player_1": -1}
    assert all(env.terminations.values())
    assert not any(env.truncations.values())
    assert [info["illegal_move"] for info in env.infos.values()] == [False, True]


@pytest.mark.parametrize("action", [0, 6, -1, None, 3.0, "d", [3]])
def test_a_refused_action_changes_nothing(action):
    env = kalah_v0.env(illegal_move="raise" if action == 0 else "forfeit")
    env.reset(options={"board": TRAP})
    with pytest.raises((IllegalMoveError, TypeError)):
        env.step(action)
    assert (env.board, env.agent_selection) == (TRAP, "player_0")
    assert not any(env.terminations.values())


def test_render_modes(capsys):
    envs = {mode: kalah_v0.env(render_mode=mode) for mode in ("ansi", "human", "rgb_array")}
    for env in envs.values():
        env.reset()
    before = envs["rgb_array"].render()
    envs["rgb_array"].step(0)
    assert (before.dtype, before.shape[2]) == (np.uint8, 3)
    assert (envs["rgb_array"].render() != before).any()
    assert envs["ansi"].render() == Board().picture()
    assert Board().picture() in capsys.readouterr().out


def test_the_parallel_view_ignores_the_waiting_agent():
    env = kalah_v0.parallel_env()
    env.reset()
    seen, _, _, _, infos = env.step({"player_0": 2, "player_1": 4})
    assert env.board == Board().play(2)
    assert [info["to_move"] for info in infos.values()] == [True, False]
    assert seen["player_1"]["action_mask"].tolist() == [1, 0, 0, 0, 0, 0]
    with pytest.raises(ValueError, match="player_0 is to move"):
        env.step({"player_1": 0})

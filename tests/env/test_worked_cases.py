"""The cases that define the rules, from both seats, on every path to the engine."""

import gymnasium
import numpy as np
import pytest
import torch

from kalah_env import BatchEnv, Board, KalahVecEnv, Positions, Rules, TorchBatchEnv, kalah_v0
from tests.reference import view

CASES = [
    ("4,4,4,4,4,4/0/4,4,4,4,4,4/0 S", "c", "4,4,0,5,5,5/1/4,4,4,4,4,4/0 S", "empty"),
    ("1,0,2,0,0,0/18/3,0,0,0,5,1/18 S", "a", "0,0,2,0,0,0/24/3,0,0,0,0,1/18 N", "empty"),
    ("1,0,2,0,0,0/18/3,0,0,5,0,1/18 S", "a", "0,0,2,0,0,0/19/3,0,0,5,0,1/18 N", "empty"),
    ("1,0,2,0,0,0/18/3,0,0,5,0,1/18 S", "a", "0,1,2,0,0,0/18/3,0,0,5,0,1/18 N", "standard"),
    ("13,1,1,1,1,1/9/2,2,2,2,2,2/9 S", "a", "0,2,2,2,2,2/14/3,3,3,3,3,0/9 N", "empty"),
    ("0,0,0,0,0,14/11/2,2,2,2,2,2/11 S", "f", "1,1,1,1,1,1/13/3,3,3,3,3,3/11 S", "empty"),
    ("0,1,1,1,1,1/16/1,0,0,0,0,9/17 N", "F", "1,2,2,2,0,2/16/2,0,0,0,0,0/21 S", "empty"),
    ("0,0,0,0,0,1/22/1,2,3,0,0,0/19 S", "f", "0,0,0,0,0,0/23/0,0,0,0,0,0/25 N", "empty"),
    ("1,0,0,0,0,4/18/0,0,0,0,3,0/22 S", "a", "0,0,0,0,0,0/26/0,0,0,0,0,0/22 N", "empty"),
    ("0,0,0,1,0,0/22/0,0,3,0,0,1/21 S", "d", "0,0,0,0,0,0/23/0,0,0,0,0,0/25 N", "empty"),
    ("0,0,0,1,0,0/22/0,0,3,0,0,1/21 S", "d", "0,0,0,0,1,0/22/0,0,3,0,0,1/21 N", "standard"),
    ("0,0,0,0,0,1/23/1,0,0,0,0,0/23 S", "f", "0,0,0,0,0,0/24/0,0,0,0,0,0/24 N", "empty"),
]


@pytest.fixture(params=[(case, swap) for case in CASES for swap in (False, True)], ids=str)
def case(request):
    (before, letter, after, capture), swap = request.param
    before, after = (Board.parse(text, Rules(capture=capture)) for text in (before, after))
    action = before.action(letter)
    return (before.swapped(), action, after.swapped()) if swap else (before, action, after)


def outcome(board, player):
    return np.sign(board.margin(player)) * board.is_over


def test_board_and_positions(case):
    before, action, after = case
    assert before.play(action) == before.play(before.letter(action)) == after
    assert Positions([before]).play([action])[0] == after


def test_aec(case):
    before, action, after = case
    env = kalah_v0.env(capture=before.rules.capture)
    env.reset(options={"board": before})
    env.step(action)
    assert env.unwrapped.board == after
    assert env.agent_selection == f"player_{after.player}"
    for seat, agent in enumerate(env.possible_agents):
        assert env.observe(agent)["observation"].tolist() == view(after, seat)
        assert (env.rewards[agent], env.terminations[agent]) == (
            outcome(after, seat),
            after.is_over,
        )


@pytest.mark.parametrize(("kind", "array"), [(BatchEnv, np.array), (TorchBatchEnv, torch.tensor)])
def test_batches(case, kind, array):
    before, action, after = case
    env = kind(20, before.rules)
    env.reset(options={"board": before})
    step = env.step(array([action] * 20))
    shown = Board(before.rules) if after.is_over else after
    assert step.observation.tolist() == [view(shown, shown.player)] * 20
    assert step.player.tolist() == [shown.player] * 20
    assert step.reward.tolist() == [outcome(after, before.player)] * 20
    assert step.terminated.tolist() == [after.is_over] * 20


def test_single_agent_views(case):
    before, action, after = case
    seat = before.player
    while not after.is_over and after.player != seat:
        after = after.play(after.legal_actions[0])
    expected = view(after, seat), outcome(after, seat), after.is_over
    settings = {"opponent": lambda board: board.legal_actions[0], "seat": seat}
    settings["capture"] = before.rules.capture

    single = gymnasium.make("kalah_env:Kalah-v0", **settings)
    single.reset(options={"board": before})
    seen, reward, over, _, _ = single.step(action)
    assert (seen.tolist(), reward, over) == expected

    vector = gymnasium.make_vec("kalah_env:Kalah-v0", 2, **settings)
    vector.reset(options={"board": before})
    seen, rewards, over, _, info = vector.step([action] * 2)
    assert (info.get("final_obs", seen)[1].tolist(), rewards[1], over[1]) == expected

    native = KalahVecEnv(2, **settings)
    native.set_options({"board": before})
    native.reset()
    seen, rewards, over, infos = native.step(np.array([action] * 2))
    assert (infos[1].get("terminal_observation", seen[1]).tolist(), rewards[1], over[1]) == expected

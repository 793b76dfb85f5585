from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

from kalah_env import BatchEnv, Board, Rules, TorchBatchEnv, sowings_played
from tests.reference import TRAP, view

both = pytest.mark.parametrize("make", [BatchEnv, TorchBatchEnv])


def opening_chances(rules, fewest, most):
    """Each opening with its chance, by what the mover sees and who that is."""
    layer, chances = Counter({Board(rules): 1 / (most + 1 - fewest)}), Counter()
    for length in range(most + 1):
        if length >= fewest:
            chances.update(layer)
        following = Counter()
        for board, chance in layer.items():
            for action in board.legal_actions:
                after = board.play(action)
                following[board if after.is_over else after] += chance / len(board.legal_actions)
        layer = following
    return {(*view(b, b.player), b.player): (b, chance) for b, chance in chances.items()}


def shown(step):
    return list(map(tuple, np.column_stack([step.observation.tolist(), step.player.tolist()])))


@both
def test_every_game_is_opened_and_its_seed_rewards_sum_to_the_margin(make):
    rules = Rules(3, 3)
    openings = opening_chances(rules, 1, 3)
    env = make(100, rules, reward="seeds", opening_sowings=(1, 3))
    step, south_totals, restarts = env.reset(seed=0), np.zeros(100), Counter()
    boards, before = [openings[key][0] for key in shown(step)], sowings_played()
    for _ in range(150):
        actions, movers = env.sample_actions(), np.asarray(step.player)
        step = env.step(actions)
        south_totals += np.asarray(step.reward) * (1 - 2 * movers)
        boards = list(map(Board.play, boards, actions.tolist()))
        assert south_totals.tolist() == [board.margin(0) for board in boards]
        assert step.terminated.tolist() == [board.is_over for board in boards]
        assert (step.action_mask == (step.observation[:, :3] > 0)).all()
        for game, key in enumerate(shown(step)):
            if boards[game].is_over:
                boards[game], south_totals[game] = openings[key][0], 0
                restarts[key] += 1
    assert sowings_played() - before == 15_000
    expected = [chance * restarts.total() for _, chance in openings.values()]
    assert chisquare([restarts[key] for key in openings], expected).pvalue > 1e-4


@both
def test_the_seed_fixes_the_openings_of_later_games_too(make):
    env = make(20, opening_sowings=6)

    def play(seed):
        env.reset(seed=seed)
        return [shown(env.step(env.sample_actions())) for _ in range(100)]

    assert play(1) == play(1) != play(2)


@both
def test_a_given_board_is_not_opened_and_bad_lengths_are_refused(make):
    step = make(2, opening_sowings=4).reset(options={"board": TRAP})
    assert step.observation.tolist() == [view(TRAP, 0)] * 2
    with pytest.raises(ValueError, match="opening sowings must be from 5"):
        make(2, opening_sowings=(5, 2))


def test_threads_change_no_opening():
    one, two = (BatchEnv(40_000, Rules(2, 2), threads=n, opening_sowings=2) for n in (1, 2))
    one.reset(seed=1), two.reset(seed=1)
    for _ in range(8):
        assert all(map(np.array_equal, *(env.step(env.sample_actions()) for env in (one, two))))

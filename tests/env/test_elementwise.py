"""The rules for array libraries equal the engine, in bytes and in wider integers."""

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from kalah_env import Board, Rules, TorchBatchEnv
from kalah_env.engine.elementwise import ArrayRules
from tests.reference import view


@st.composite
def boards(draw):
    pits, total = draw(st.integers(1, 8)), draw(st.integers(2, 255))
    cuts = draw(st.lists(st.integers(0, total), min_size=2 * pits + 1, max_size=2 * pits + 1))
    rules = Rules.for_total(total, pits, draw(st.sampled_from(["empty", "standard"])))
    board = Board.from_cells(np.diff([0, *sorted(cuts), total]), 0, rules)
    assume(not board.is_over)
    return board


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(boards(), st.sampled_from([np.uint8, np.int32]))
def test_every_move_of_any_position_is_the_engines(board, dtype):
    rules = ArrayRules.of(board.rules, np.where)
    pits = np.arange(rules.pits + 1, dtype=dtype)
    cells = [np.full_like(pits, seeds) for seeds in board.cells]
    move, captured = rules.play(cells, pits), rules.foresee(cells, pits)[2]
    assert move.forfeited.tolist() == [pit not in board.legal_actions for pit in pits]
    for pit in pits:
        if move.forfeited[pit]:
            assert (move.over[pit], captured[pit]) == (True, 0)
            assert tuple(cell[pit] for cell in move.cells) == board.cells
            continue
        sowing = board.explain(pit)
        after = sowing.result
        assert [cell[pit] for cell in rules.seen_next(move)] == view(after, after.player)
        assert (move.again[pit], move.over[pit]) == (sowing.extra_turn, after.is_over)
        assert captured[pit] == sowing.captured
    assert {cell.dtype for cell in move.cells} == {np.dtype(dtype)}


@pytest.mark.parametrize("opening", [0, (0, 6)])
def test_torch_samples_the_luckiest_pit_so_that_seeded_games_stay_as_released(opening):
    env = TorchBatchEnv(500, opening_sowings=opening)
    step, luck = env.reset(seed=3), torch.Generator()
    for _ in range(40):
        luck.set_state(env.generator.get_state())
        actions = env.sample_actions()
        assert actions.equal((torch.rand(500, 6, generator=luck) + step.action_mask).argmax(1))
        step = env.step(actions)

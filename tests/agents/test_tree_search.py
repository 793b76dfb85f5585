import functools

import numpy as np
import pytest
import torch

from kalah_agents import AgentError, Encoder, SearchSettings, Solver, TreeSearch, encode, make_agent
from kalah_env import Board, Positions, Rules
from tests.reference import ALL_RULES, TRAP, move_margins, scattered_boards

SMALL = Rules(4, 3)


def knows_nothing(positions):
    return np.zeros(positions.action_mask.shape), np.zeros(len(positions))


@pytest.mark.parametrize("value", ["outcome", "margin"])
@pytest.mark.parametrize("sims", [4, 100])
def test_exact_values_never_blunder_whatever_the_logits(value, sims):
    solver, mixer = Solver(SMALL), np.random.default_rng(0).normal(0, 9, (10, 4))
    final_margin = functools.cache(solver.value)  # It fails on a board whose stores are missing.

    def exact(positions):
        finals = np.array([final_margin(Board.parse(str(board), SMALL)) for board in positions])
        future = finals - positions.margin(positions.player)
        logits = 5 * np.sin(positions.observation @ mixer)
        return logits, np.sign(finals) if value == "outcome" else future

    boards = list(Positions.openings(4000 // (sims + 30), SMALL, (0, 14), seed=sims))
    result = TreeSearch(exact, sims, value).search(boards)
    assert (result.visits.sum(axis=1) == sims).all()
    for board, action, found in zip(boards, result.actions, result.values, strict=True):
        best, achieved = final_margin(board), solver.action_values(board)[action]
        if value == "outcome":
            assert np.sign(achieved) == np.sign(best) == found
        else:
            assert achieved == best == found + board.margin(board.player)


@pytest.mark.parametrize("value", ["outcome", "margin"])
def test_a_model_that_knows_nothing_solves_small_endgames_from_both_seats(value):
    openings = Positions.openings(40_000, sowings=(25, 60), seed=0)
    late = [b for b in dict.fromkeys(openings) if 41 <= sum(b.scores) <= 44 and max(b.scores) < 25]
    boards = [TRAP, *[board for board in late if len(board.legal_actions) > 1][:80]]
    boards += [board.swapped() for board in boards]
    judged, choices = (np.sign if value == "outcome" else int), 0
    for board, action in zip(
        boards, TreeSearch(knows_nothing, 2000, value).act_batch(boards), strict=True
    ):
        margins = move_margins(board.cells, board.player, "empty")
        legal = {judged(margin) for margin in margins if margin is not None}
        assert judged(margins[action]) == max(legal)
        choices += len(legal) > 1
    assert choices > 30


def test_the_model_is_asked_in_batches_about_real_unfinished_positions():
    seen = []

    def recording(positions):
        seen.append(positions)
        return knows_nothing(positions)

    agent = TreeSearch(recording, 25, "margin")
    agent.act(TRAP)  # The model is checked first.
    seen.clear()
    agent.act_batch([TRAP, TRAP.swapped(), Board()])
    assert [len(positions) for positions in seen] == [3] * 26
    assert len({board for positions in seen for board in positions}) > 30
    for positions in seen:
        assert not positions.is_over.any()
        assert (positions.observation.sum(axis=1) == 48).all()


class Tiny(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.body = torch.nn.Sequential(torch.nn.Linear(14, 7), torch.nn.Dropout())

    def forward(self, observation):
        outputs = self.body(observation)
        return outputs[:, :6].masked_fill(observation[:, :6] == 0, -torch.inf), outputs[
            :, 6:
        ].tanh()


def test_a_module_searches_as_the_same_function_does():
    module, positions = Tiny().double(), Positions.openings(20, sowings=9, seed=0)
    as_module = TreeSearch(module, 30).search(positions)
    assert module.body[1].training
    module.eval()
    as_function = TreeSearch(lambda p: module(torch.tensor(p.observation).double()), 30)
    np.testing.assert_array_equal(as_module.visits, as_function.search(positions).visits)
    assert as_function.search(positions[:0]).visits.shape == (0, 6)


def spoiled(part, number):
    def model(positions):
        heads = knows_nothing(positions)
        heads[part][[board == TRAP.play("e") for board in positions]] = number
        return heads

    return model


@pytest.mark.parametrize(
    ("model", "value", "message"),
    [
        (spoiled(1, np.nan), "outcome", "0,0,0,1,0,1/22.* NaN as a value"),
        (spoiled(0, np.nan), "outcome", "0,0,0,1,0,1/22.* logits that are NaN"),
        (spoiled(1, 3), "outcome", "0,0,0,1,0,1/22.* value 3, out of .*value='margin'"),
        (spoiled(1, -900), "margin", "0,0,0,1,0,1/22.* value -900, far out"),
        (lambda p: knows_nothing(p)[0], "outcome", r"returns \(logits, value\), not a ndarray"),
        (lambda p: knows_nothing(p)[::-1], "outcome", r"[SN]: .*logits came in shape \(11,\)"),
        (lambda p: 1 / 0, "outcome", "ZeroDivisionError"),
    ],
)
def test_a_bad_model_is_named_with_the_cause_and_the_position(model, value, message):
    with pytest.raises(AgentError, match=message):
        TreeSearch(model, 10, value).act_batch([Board(), TRAP])


def test_bad_arguments():
    with pytest.raises(ValueError, match="outcome, margin"):
        TreeSearch(knows_nothing, value="score")
    with pytest.raises(ValueError, match="exploration must be"):
        TreeSearch(knows_nothing, settings=SearchSettings(np.nan))
    with pytest.raises(TypeError, match="a model is"):
        TreeSearch("pretrained")


def test_the_searching_yardstick_plays_as_it_was_released():
    agent = make_agent("pretrained:sims=400")
    assert isinstance(agent, TreeSearch)
    moves = [agent.act(board) for board in scattered_boards(Rules(), 30)]
    assert "".join(map(str, moves)) == "123254125523433501504112430415"


@pytest.mark.parametrize("rules", ALL_RULES, ids=str)
@pytest.mark.parametrize("encoding", ["pits-v1", "pits-stores-v1"])
def test_every_form_of_an_encoding_agrees(rules, encoding):
    positions, encoder = Positions(scattered_boards(rules, 150)), Encoder(rules, encoding)
    expected, seen = encode(positions, encoding), torch.from_numpy(positions.observation)
    np.testing.assert_array_equal(encode(positions.observation, encoding, rules), expected)
    np.testing.assert_array_equal(encoder(seen), expected)
    np.testing.assert_allclose(encoder.in_tensors(seen), expected, rtol=1e-6)


def test_scaled_observations_and_other_rules_are_not_encoded():
    seen = Positions.openings(2).observation
    for wrong in (seen / 48, seen * 2, seen * np.nan):
        with pytest.raises(ValueError, match="does not count the 48 seeds"):
            encode(wrong)
    with pytest.raises(ValueError, match=r"shape \(n, 10\)"):
        encode(seen, rules=SMALL)

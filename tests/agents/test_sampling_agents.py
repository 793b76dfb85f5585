"""Agents that sample, and the probabilities that agents state."""

import pickle

import numpy as np
import pytest
import torch

from kalah_agents import Agent, make_agent
from kalah_env import Board, Positions, Rules
from tests.reference import ALL_RULES, TRAP, move_margins, scattered_boards

POSITIONS = Positions.openings(60, sowings=(0, 30), seed=0)


def linear():
    torch.manual_seed(0)
    return torch.nn.Linear(14, 6)


def frequencies(agent, board, count=4000):
    return np.bincount(agent.act_batch([board] * count), minlength=6) / count


@pytest.mark.parametrize("temperature", [0.25, 1, 3.5])
def test_a_model_samples_from_its_softmax(temperature):
    module = linear()
    agent = make_agent(module, seed=1, temperature=temperature)
    logits = module(torch.from_numpy(POSITIONS.observation)).detach().double() / temperature
    wanted = logits.masked_fill(torch.from_numpy(~POSITIONS.action_mask), -np.inf).softmax(1)
    assert agent.probabilities_batch(POSITIONS) == pytest.approx(wanted.numpy())
    assert not agent.deterministic
    for board in POSITIONS[:5]:
        assert frequencies(agent, board) == pytest.approx(agent.probabilities(board), abs=0.035)


def test_a_best_move_has_all_the_probability_though_the_softmax_is_shown():
    agent = make_agent(linear())
    assert (agent.probabilities_batch(POSITIONS) == np.eye(6)[agent.act_batch(POSITIONS)]).all()
    assert max(agent.probabilities(TRAP)) < 1
    assert agent.probabilities_batch(POSITIONS[:0]).shape == (0, 6)


def test_sampling_is_seeded_travels_and_leaves_the_original_alone():
    greedy = make_agent("pretrained-ppo")
    first, again, other = (make_agent(greedy, seed, temperature=5) for seed in (1, 1, 2))
    moves = pickle.loads(pickle.dumps(first)).act_batch(POSITIONS).tolist()
    assert moves == again.act_batch(POSITIONS).tolist() != other.act_batch(POSITIONS).tolist()
    assert greedy.deterministic
    assert make_agent(first, temperature=0) is greedy
    assert first.fingerprint() != make_agent(first, temperature=4).fingerprint()


def test_temperature_in_agent_strings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "warm_model.py").write_text("import torch\nnet = torch.nn.Linear(14, 6)\n")
    make_agent("pretrained-ppo").network.save("net.safetensors")
    for name in ("pretrained-ppo", "pretrained", "net.safetensors", "warm_model:net"):
        agent = make_agent(f"{name}:temperature=0.5", seed=3)
        twin = make_agent(name, seed=3, temperature=0.5)
        assert agent.name == twin.name == f"{name}:temperature=0.5"
        assert agent.act_batch(POSITIONS).tolist() == twin.act_batch(POSITIONS).tolist()
    assert make_agent("pretrained:temperature=0").deterministic


@pytest.mark.parametrize(
    ("spec", "temperature", "message"),
    [
        ("greedy", 1, "no logits"),
        ("pretrained:sims=5,temperature=1", None, "no logits"),
        ("pretrained", -1, "above 0"),
        ("pretrained", float("nan"), "finite"),
        ("pretrained:temperature=hot", None, "cannot read"),
    ],
)
def test_bad_temperatures_are_refused(spec, temperature, message):
    with pytest.raises(ValueError, match=message):
        make_agent(spec, temperature=temperature)


@pytest.mark.parametrize("depth", [1, 3])
def test_minimax_shares_its_probability_among_ties(depth):
    agent = make_agent(f"minimax:depth={depth}", seed=0)
    rows = agent.probabilities_batch(POSITIONS)
    for board, row in zip(POSITIONS, rows, strict=True):
        margins = move_margins(board.cells, board.player, "empty", depth)
        best = np.array([m == max(m for m in margins if m is not None) for m in margins])
        assert row == pytest.approx(best / best.sum())
    tied = int(rows.max(axis=1).argmin())
    assert frequencies(agent, POSITIONS[tied]) == pytest.approx(rows[tied], abs=0.035)


def test_agent_shows_only_what_a_user_implements_or_calls():
    implemented = {"choose", "seed", "new_game", "name", "rules", "deterministic"}
    called = {"act", "act_batch", "probabilities", "probabilities_batch"}
    assert {name for name in dir(Agent) if name[0] != "_"} == implemented | called


def test_users_state_their_probabilities_by_either_method():
    class Bot:
        def act(self, board):
            return 3

        def probabilities(self, board):
            return 0, 0, 0, 0.25, 0.75, 0

    class Subclass(Bot, Agent):
        choose = None

    for agent in make_agent(Bot()), Subclass():
        assert agent._knows_probabilities
        assert agent.probabilities_batch([TRAP]).tolist() == [[0, 0, 0, 0.25, 0.75, 0]]
    assert not make_agent("mcts")._knows_probabilities
    assert not make_agent(lambda board: 3)._knows_probabilities


@pytest.mark.parametrize("rules", ALL_RULES[::2], ids=str)
def test_positions_come_back_from_their_observations(rules):
    positions = Positions(scattered_boards(rules, 30))
    for each in positions, positions.play(positions.action_mask.argmax(axis=1)):
        back = Positions.from_observations(torch.from_numpy(each.observation), rules, each.player)
        assert (back.packed == each.packed).all()


def test_an_observation_with_an_empty_row_is_a_finished_game():
    positions = Positions.from_observations([[0, 0, 3, 2, 1, 2]], Rules(2, 2))
    assert positions[0] == Board.parse("0,0/3/2,1/2 S")


@pytest.mark.parametrize(
    ("observations", "message"),
    [
        (POSITIONS.observation / 48, "observation 0 .* scaled"),
        (POSITIONS.observation[0], r"shape \(n, 14\)"),
        ([[-4, 12, 4, 4, 4, 4, 0] + [4] * 6 + [0]], "whole seed counts"),
        ([[np.nan] * 14], "whole seed counts"),
    ],
)
def test_bad_observations_are_refused(observations, message):
    with pytest.raises(ValueError, match=message):
        Positions.from_observations(observations)

import numpy as np
import pytest
import torch
from open_spiel.python.algorithms.minimax import alpha_beta_search
from sb3_contrib import MaskablePPO
from scipy.stats import chisquare

from kalah_agents import AgentError, Solver, make_agent, play_match
from kalah_cli.speed import openspiel, workloads
from kalah_env import Board, KalahVecEnv, Positions, Rules
from tests import reference
from tests.reference import TRAP

SEARCHERS = ["minimax:depth=6", "mcts:sims=500", "search:ms=20", "search:nodes=100", "perfect"]


@pytest.mark.parametrize("spec", [*SEARCHERS, "pretrained:sims=50"])
@pytest.mark.parametrize("board", [TRAP, TRAP.swapped()], ids=str)
def test_no_search_falls_into_the_extra_move_trap(spec, board):
    assert make_agent(spec, seed=0).act(board) == 4


@pytest.mark.parametrize(
    "spec", ["random", "greedy", "minimax:depth=3", "mcts:sims=20", "search:nodes=300"]
)
@pytest.mark.parametrize("rules", [Rules(1, 3), Rules(3, 40), Rules(8, 15, "standard")], ids=str)
def test_legal_and_repeatable_on_any_board(spec, rules, monkeypatch):
    monkeypatch.setenv("KALAH_ENDGAME_SEEDS", "5")
    boards = reference.scattered_boards(rules, 30)
    actions = make_agent(spec, seed=3).act_batch(boards)
    assert all(action in board.legal_actions for action, board in zip(actions, boards, strict=True))
    assert np.array_equal(actions, make_agent(spec, seed=3).act_batch(boards))


@pytest.mark.parametrize("rules", [Rules(), Rules(8, 15), Rules(3, 2, "standard")], ids=str)
@pytest.mark.parametrize("depth", [1, 2, 4])
def test_minimax_equals_unpruned_search(rules, depth):
    agent = make_agent(f"minimax:depth={depth}", seed=0)
    for board in reference.scattered_boards(rules, 40):
        expected = reference.move_margins(board.cells, board.player, rules.capture, depth)
        assert agent.action_values(board) == expected
        assert expected[agent.act(board)] == max(v for v in expected if v is not None)


@pytest.mark.parametrize("depth", [1, 3, 5])
def test_minimax_values_agree_with_openspiel(depth):
    for record in workloads.search_openings(25):
        state, mover = openspiel.state_after(record), record.final.player

        def lead(leaf, mover=mover):
            cells = leaf.observation_tensor(0)
            return (cells[7] - cells[0]) * (1 - 2 * mover)

        theirs, _ = alpha_beta_search(openspiel.GAME, state, lead, depth)
        values = make_agent(f"minimax:depth={depth}").action_values(record.final)
        assert max(value for value in values if value is not None) == theirs


def test_minimax_breaks_ties_uniformly():
    counts = np.bincount(make_agent("minimax:depth=1", seed=0).act_batch(Positions.openings(4000)))
    assert counts[:2].tolist() == [0, 0]
    assert chisquare(counts[2:]).pvalue > 1e-3


def test_search_is_perfect_given_enough_nodes(monkeypatch):
    monkeypatch.setenv("KALAH_ENDGAME_SEEDS", "4")
    rules = Rules(4, 3)
    agent, solver = make_agent("search:nodes=200000"), Solver(rules)
    for board in reference.scattered_boards(rules, 40):
        assert solver.action_values(board)[agent.act(board)] == solver.value(board)


@pytest.mark.parametrize("text", ["MiniMax: Depth = 6", " minimax:depth=6, "])
def test_agent_strings_as_people_type_them(text):
    assert make_agent(text).name == "minimax:depth=6"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("minmax:depth=3", "Choose from random, .*Did you mean 'minimax'"),
        ("minimax:deep=3", "Did you mean 'depth'"),
        ("minimax:6", "like minimax:depth=6"),
        ("minimax:depth=99", "from 1 to 20"),
        ("mcts:sims=0", "sims must be"),
        ("search:ms=1,nodes=1", "not both"),
        ("no_such_module:policy", "cannot import"),
        ("math:policy", "math has no 'policy'"),
        (7, "not int"),
    ],
)
def test_bad_agents(spec, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make_agent(spec)


def test_users_functions_and_objects():
    class Last:
        def act(self, board):
            return board.letter(board.legal_actions[-1])

    for policy in (Last, Last(), lambda board: np.int8(5)):
        assert make_agent(policy).act(Board()) == 5
    with pytest.raises(AgentError, match=r"'<lambda>' failed in 0,0,0,1,2,0/21.*is empty"):
        make_agent(lambda board: 0).act(TRAP)


def test_a_torch_module_is_masked_and_left_in_its_mode():
    module = torch.nn.Linear(14, 6)
    with torch.no_grad():
        module.weight.zero_()
        module.bias.copy_(torch.tensor([9, 9, 9, 0, 1, 9]))
    agent = make_agent(module)
    assert agent.act(TRAP) == 4
    assert agent.probabilities(TRAP) == pytest.approx([0, 0, 0, 0.269, 0.731, 0], abs=1e-3)
    assert module.training
    with pytest.raises(AgentError, match="gave shape"):
        play_match(torch.nn.Linear(14, 5), "random", 2)


def test_an_sb3_model_plays_as_it_predicts_and_its_zip_needs_consent(kalah):
    model = MaskablePPO("MlpPolicy", KalahVecEnv(2), seed=0)
    positions = Positions.openings(200, sowings=9, seed=0)
    masks = positions.action_mask
    expected, _ = model.predict(positions.observation, deterministic=True, action_masks=masks)
    model.save("model.zip")
    for agent in (make_agent(model), make_agent("model.zip", allow_pickle=True)):
        assert np.array_equal(agent.act_batch(positions), expected)
    status, _, errors = kalah("match", "model.zip", "random")
    assert (status, "--allow-pickle" in errors) == (1, True)
    assert kalah("match", "model.zip", "random", "--games", 2, "--allow-pickle")[0] == 0

"""The OpenSpiel game, its players as our agents, and our agents as its players."""

import pickle
import runpy
import sys
import types

import numpy as np
import pyspiel
import pytest
from open_spiel.python import policy, rl_environment
from open_spiel.python.algorithms import cfr, evaluate_bots, mcts
from open_spiel.python.algorithms import exploitability as theirs
from open_spiel.python.algorithms.tabular_qlearner import QLearner
from open_spiel.python.bots.policy import PolicyBot
from open_spiel.python.bots.uniform_random import UniformRandomBot

from kalah_agents import GameGraph, exploitability, make_agent, play_match
from kalah_env import Board, Positions, Rules, counting
from kalah_env.openspiel import AgentBot, AgentPolicy
from tests.reference import ROOT, TRAP, view

SMALL = Rules(2, 3)


def load(rules=SMALL, **more):
    settings = {"pits": rules.pits, "seeds": rules.seeds, "capture": rules.capture}
    return pyspiel.load_game("python_kalah", settings | more)


@pytest.mark.parametrize("game", ["python_kalah", "python_kalah(pits=3,seeds=9,payoff=margin)"])
def test_it_passes_openspiels_own_test(game):
    pyspiel.random_sim_test(pyspiel.load_game(game), num_sims=3, serialize=True, verbose=False)


def test_with_standard_capture_it_is_openspiels_mancala_move_for_move():
    rng, games = np.random.default_rng(0), (load(Rules(capture="standard")), "mancala")
    for _ in range(100):
        ours, mancala = (
            games[0].new_initial_state(),
            pyspiel.load_game(games[1]).new_initial_state(),
        )
        while not mancala.is_terminal():
            first = 1 + 7 * mancala.current_player()
            assert ours.current_player() == mancala.current_player()
            assert [first + action for action in ours.legal_actions()] == mancala.legal_actions()
            assert (
                ours.observation_tensor(0)
                == np.roll(mancala.observation_tensor(0)[:14], -1).tolist()
            )
            assert ours.observation_tensor(1) == view(ours.board, 1)
            action = rng.choice(ours.legal_actions())
            ours.apply_action(action)
            mancala.apply_action(first + action)
        assert (ours.is_terminal(), ours.returns()) == (True, mancala.returns())


@pytest.mark.parametrize("payoff", ["outcome", "margin"])
@pytest.mark.parametrize(
    "rules",
    [SMALL, Rules(3, 1, "standard"), pytest.param(Rules(3, 2), marks=pytest.mark.slow)],
    ids=str,
)
def test_openspiels_exact_methods_equal_the_game_graphs(rules, payoff, monkeypatch):
    # It imports cvxpy through this module, but needs it only for simultaneous moves.
    monkeypatch.setitem(sys.modules, "open_spiel.python.algorithms.lp_solver", types.ModuleType(""))
    from open_spiel.python.algorithms import value_iteration

    game, graph = load(rules, payoff=payoff), GameGraph(rules)
    values = value_iteration.value_iteration(game, -1, 0, cyclic_game=True)
    assert values == dict(zip(map(str, graph.positions), graph.values(payoff=payoff), strict=True))
    for agent in map(make_agent, ("random", "greedy")):
        ours = exploitability(agent, rules, starts=0, payoff=payoff).value
        assert theirs.exploitability(game, AgentPolicy(game, agent)) == pytest.approx(ours)
    uniform = policy.UniformRandomPolicy(game)
    ours = exploitability(uniform, starts=0, payoff=payoff)
    assert (ours.exact, ours.value) == (True, pytest.approx(theirs.exploitability(game, uniform)))
    assert ours.value > 0.1


def test_a_policy_that_cfr_found_is_graded_as_openspiel_grades_it():
    solver = cfr.CFRPlusSolver(game := load())
    for _ in range(5):
        solver.evaluate_and_update_policy()
    found = exploitability(solver.average_policy(), starts=0).value
    assert 0 < found == pytest.approx(theirs.exploitability(game, solver.average_policy()))


def test_moves_are_counted_as_played_and_those_of_clones_as_simulated():
    env = rl_environment.Environment(load(Rules()))
    env.reset()
    with counting() as used:
        env.step([2])
        env.get_state.child(0).child(0).apply_action(1)
        pickle.loads(pickle.dumps(env.get_state)).apply_action(0)
        env.step([0])
    assert (used.played, used.simulated) == (2, 4)


def test_openspiels_searches_are_agents_that_see_the_extra_turn():
    game, rng = load(Rules()), np.random.RandomState(0)
    bots = (
        mcts.MCTSBot(game, 2, 200, mcts.RandomRolloutEvaluator(1, rng), random_state=rng),
        pyspiel.MCTSBot(game, pyspiel.RandomRolloutEvaluator(1, 0), 2, 200, 10, True, 0, False),
    )
    for bot in bots:
        with counting() as used:
            assert make_agent(bot).act_batch([TRAP, TRAP.swapped()]).tolist() == [4, 4]
        assert used.played == 0 < used.simulated


def test_players_that_were_made_for_one_seat_play_both():
    rng, uniform = np.random.RandomState(0), policy.UniformRandomPolicy(load())
    players = (
        UniformRandomBot(1, rng),
        PolicyBot(0, rng, uniform),
        pyspiel.make_uniform_random_bot(0, 0),
        [pyspiel.make_uniform_random_bot(seat, 0) for seat in (0, 1)],
        pyspiel.UniformRandomPolicy(load()),
        QLearner(1, 2),
    )
    for player in players:
        assert 0.25 < play_match(player, "random", 100, rules=SMALL).score < 0.75


def test_each_of_a_pair_of_learners_answers_for_its_own_seat():
    learners, board = [QLearner(seat, 2) for seat in (0, 1)], Board(SMALL)
    for seat, learner in enumerate(learners):
        learner._q_values[str([float(cell) for cell in board.cells])][seat] = 1
    both = Positions([board, board.swapped()])
    assert make_agent(learners).probabilities_batch(both).tolist() == [[1, 0], [0, 1]]
    assert make_agent(learners[1]).act_batch(both).tolist() == [1, 1]


def test_our_agents_are_bots_there():
    rules, rng = Rules(3, 2), np.random.RandomState(0)
    value = GameGraph(rules).values(payoff="margin")[GameGraph(rules).index(Board(rules))]
    bots = [AgentBot(make_agent("minimax:depth=20", seed)) for seed in (0, 1)]
    state = load(rules, payoff="margin").new_initial_state()
    assert evaluate_bots.evaluate_bots(state, bots, rng) == [value, -value]
    assert pyspiel.evaluate_bots(load(rules).new_initial_state(), bots, 0)[0] == np.sign(value)


def test_bad_input():
    mancala = pyspiel.load_game("mancala")
    for call, message in (
        (lambda: load(pits=9), "pits must be from 1 to 8"),
        (lambda: load(payoff="seeds"), "payoff"),
        (lambda: load().new_initial_state().apply_action(2), "there is no pit 2"),
        (lambda: load().new_initial_state(TRAP), "expected a board of"),
        (lambda: make_agent(policy.UniformRandomPolicy(mancala)), "must be made for python_kalah"),
        (lambda: make_agent([QLearner(0, 2)] * 3), "or two of a kind"),
        (lambda: AgentBot("random"), "make_agent"),
        (lambda: AgentBot(make_agent("random")).step(mancala.new_initial_state()), "not mancala"),
        (lambda: AgentPolicy(load(), make_agent(lambda board: 0)), "is no policy"),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            call()


@pytest.mark.slow
def test_the_example_learns():
    rules = Rules(3, 2)
    learners = runpy.run_path(str(ROOT / "examples/with_openspiel.py"))["train"](3000, 1, rules)
    assert exploitability(learners, rules).value < exploitability("random", rules).value / 2

"""The counters behind the benchmark's tracks and classes."""

import pytest

from kalah_agents import Solver, Suite, load_tournament, make_agent
from kalah_env import BatchEnv, Board, KalahVecEnv, Positions, Rules, Usage, counting

SMALL = Rules(4, 3)
STARTS = Positions([Board()] * 5)


def used_by(work):
    with counting() as used:
        work()
    return used


def test_moves_outside_an_environment_are_simulated():
    assert used_by(lambda: Board().explain(2)) == Usage(simulated=1)
    assert used_by(lambda: STARTS.play([0] * 5)) == Usage(simulated=5)
    assert used_by(lambda: make_agent("greedy").act_batch(STARTS)) == Usage(simulated=30)
    batch = BatchEnv(7, opening_sowings=4)
    assert used_by(lambda: batch.step(batch.sample_actions())) == Usage(played=7)


@pytest.mark.parametrize("spec", ["minimax:depth=3", "mcts:sims=9"])
def test_a_search_is_the_users_unless_it_is_the_environments_opponent(spec):
    agent = make_agent(spec)
    assert used_by(lambda: agent.act_batch(STARTS)) == Usage(searches={spec: 5})
    used = used_by(KalahVecEnv(5, opponent=agent, seat="north").reset)
    assert used == Usage(played=used.played, opponents={spec: used.played})
    assert used.played >= 5


def test_only_the_look_ahead_of_a_users_opponent_is_simulated():
    def blind(board):
        return board.legal_actions[0]

    def looks(board):
        board.play(blind(board))
        return blind(board)

    assert used_by(KalahVecEnv(5, opponent=blind, seat="north").reset) == Usage(played=5)
    used = used_by(KalahVecEnv(5, opponent=looks, seat="north").reset)
    assert used == Usage(played=5, simulated=5)


def test_oracles_are_counted_whenever_they_were_made():
    solver, suite = Solver(SMALL), Suite.shipped(SMALL)
    assert (
        "the solver"
        in used_by(lambda: solver.action_values_batch(suite.test.positions[:3])).oracles
    )
    assert "exact labels" in used_by(lambda: suite.validation[:9].margins).oracles
    assert "shipped weights" in used_by(lambda: make_agent("pretrained-ppo")).oracles
    for spec in "pretrained", "pretrained:sims=2", "pretrained-td", "perfect":
        agent = make_agent(spec)
        assert used_by(lambda agent=agent: agent.act(Board())).oracles, spec


def test_keeping_evaluation_positions_out_of_training_uses_nothing():
    assert used_by(lambda: Suite.shipped(Rules(6, 6)).contains([Board(Rules(6, 6))])) == Usage()


BOTS = """
from kalah_agents import Solver, make_agent

def honest(board):
    return max(board.legal_actions, key=lambda action: board.play(action).margin(board.player))

def solves_late(board):
    if sum(board.scores) < 18:
        return board.legal_actions[0]
    return Solver(board.rules).best_action(board)

class Borrows:
    def __init__(self):
        self.act = make_agent("minimax:depth=3").act

class Peeks:
    def __init__(self):
        make_agent("pretrained-ppo")
        self.act = honest
"""


def test_a_tournament_can_forbid_the_solver_and_the_built_in_agents(kalah, tmp_path):
    (tmp_path / "pupils.py").write_text(BOTS)
    bots = [f"pupils:{name}" for name in ("honest", "solves_late", "Borrows", "Peeks")]
    flags = "--pits", 4, "--seeds", 3, "--games", 2, "--positions", 0, "--workers", 1
    assert kalah("tournament", *bots, *flags, "--out", "free")[0] == 0
    assert "forbid_built_ins False" in kalah("tournament", "--out", "free", "--forbid-built-ins")[2]
    kalah("tournament", *bots, *flags, "--out", "class", "--forbid-built-ins")
    unranked = load_tournament(tmp_path / "class").unranked
    assert sorted(unranked) == sorted(bots[1:])
    for bot, used in zip(
        bots[1:], ("the solver", "minimax:depth=3", "shipped weights"), strict=True
    ):
        assert f"it used {used}, which this tournament forbids" in unranked[bot]

import functools
import math
import pickle
import shutil

import gymnasium
import numpy as np
import pytest

from kalah_agents import evaluate
from kalah_agents.models.ntuple import UNIT, NTupleNetwork, pretrained_tables
from kalah_agents.models.weights import Weights
from kalah_agents.players.table_agent import TableAgent, TimedTableAgent, table_agent
from kalah_agents.worst_case.certificate import certify
from kalah_env import Board, Positions, Rules, counting
from kalah_train import TDConfig, TDTrainer, train
from kalah_train.algorithms.td import choose_groups
from tests import reference
from tests.reference import ALL_RULES, DATA, TRAP


def random_network(rules, spread=9):
    caps = choose_groups(rules, 32)
    shape = len(caps), int((caps + 1.0).prod(axis=1).max())
    entries = np.random.default_rng(0).integers(-spread, spread + 1, shape, np.int8)
    return NTupleNetwork(rules, caps, entries)


def plain_value(network, cells, player):
    rules, half = network.rules, network.rules.pits + 1
    view = list(cells[player * half :] + cells[: player * half])
    totals = sum(view[: half - 1]), sum(view[half:-1])
    view[half - 1], view[-1] = (total // math.ceil(rules.total_seeds / 48) for total in totals)
    indices = 0
    for caps, count in zip(network.caps.T[::-1].astype(int), view[::-1], strict=True):
        indices = indices * (caps + 1) + np.minimum(caps, count)
    value = int(network.entries[np.arange(len(indices)), indices].sum())
    return max(-UNIT * sum(totals), min(value, UNIT * sum(totals)))


def plain_choice(network, board, depth):
    half = board.rules.pits + 1

    def move_values(cells, player, depth):
        for pit in range(half - 1):
            if cells[player * half + pit]:
                after, mover = reference.play(cells, player, pit, board.rules.capture)
                yield value(after, mover, depth - 1) * (1 if mover == player else -1), pit

    @functools.cache
    def value(cells, player, depth):
        lead = UNIT * (cells[half - 1] - cells[-1]) * (1 - 2 * player)
        if depth == 0:
            return lead + plain_value(network, cells, player)
        return max(move_values(cells, player, depth), default=(lead, 0))[0]

    return max(move_values(board.cells, board.player, depth))[1]


@pytest.mark.parametrize("rules", ALL_RULES, ids=str)
def test_values_and_moves_equal_plain_python(rules):
    network, boards = random_network(rules), reference.scattered_boards(rules, 12)
    values = [plain_value(network, board.cells, board.player) / UNIT for board in boards]
    assert network.values(Positions(boards)).tolist() == values
    for depth in (1, 2, 3 if rules.pits > 4 else 6):
        expected = [plain_choice(network, board, depth) for board in boards]
        assert TableAgent(network, depth).act_batch(boards).tolist() == expected
    timed = TimedTableAgent(network, 0.2).act_batch(boards)
    assert all(pit in board.legal_actions for pit, board in zip(timed, boards, strict=True))


@pytest.mark.parametrize("spread", [0, 9])
def test_a_move_does_not_depend_on_what_was_asked_before(spread):
    rules = Rules(4, 3)
    network, positions = random_network(rules, spread), Positions.openings(600, rules, (0, 12), 0)
    agent = TableAgent(network, 7)
    answers = agent.act_batch(positions)
    assert np.array_equal(agent.act_batch(positions[::-1])[::-1], answers)
    assert np.array_equal(
        pickle.loads(pickle.dumps(agent)).act_batch(positions[300:]), answers[300:]
    )
    assert answers[-8:].tolist() == [plain_choice(network, board, 7) for board in positions[-8:]]


@pytest.mark.parametrize("board", [TRAP, TRAP.swapped()])
def test_both_searches_see_the_extra_move_trap(board, monkeypatch):
    monkeypatch.setattr("time.perf_counter", lambda: 0.0)  # However busy the machine is.
    network = random_network(Rules())
    assert TableAgent(network, 12).act(board) == TimedTableAgent(network, 1).act(board) == 4


def test_as_an_opponent_it_makes_its_own_moves():
    agent = TableAgent(random_network(Rules()), 3)
    env = gymnasium.make("kalah_env:Kalah-v0", opponent=agent, seat="south")
    board, _ = Board(), env.reset(seed=0)
    while not board.is_over:
        seen, *_ = env.step(board.legal_actions[0])
        board = board.play(board.legal_actions[0])
        while board.player and not board.is_over:
            board = board.play(agent.act(board))
        assert tuple(seen) == board.cells


def test_threads_and_resuming_change_nothing():
    alone, shared, resumed = (TDTrainer(TDConfig(groups=16, threads=n)) for n in (1, 3, 2))
    assert alone.iterate(0.0) == shared.iterate(0.0)
    resumed.load_state_dict(shared.state_dict())
    resumed.rng = shared.rng
    assert alone.iterate(0.5) == resumed.iterate(0.5)
    entries = [trainer.weights().tensors["entries"] for trainer in (alone, resumed, shared)]
    assert np.array_equal(entries[0], entries[1])
    assert not np.array_equal(entries[0], entries[2])


def test_every_move_played_is_learnt_from():
    trainer = TDTrainer(TDConfig(groups=16, pits=4, seeds=3))  # Its suite holds most openings.
    with counting() as used:
        steps, _ = trainer.iterate(0.0)
    assert steps == used.played < used.simulated


@pytest.mark.parametrize("rules", [Rules(1, 3), Rules(8, 15, "standard")], ids=str)
def test_extreme_boards_train(rules):
    trainer = TDTrainer(
        TDConfig(groups=16, pits=rules.pits, seeds=rules.seeds, capture=rules.capture)
    )
    assert trainer.iterate(0.0)[0] > 0
    assert trainer.weights().tensors["entries"].any()


def test_a_small_game_is_learnt_and_proved(tmp_path, brief):
    run = train(TDTrainer, tmp_path, pits=4, seeds=2, groups=16, steps=300_000, evaluations=1)
    learnt = table_agent(Weights.load(run.path / "weights.safetensors"))
    untrained = TableAgent(random_network(learnt.rules, 0))
    assert (certify(untrained).holds, certify(learnt).holds) == (False, True)


def test_bad_settings_and_tables_are_refused():
    weights = random_network(Rules(3, 2)).weights()
    caps, entries = weights.tensors.values()
    for call, message in [
        (lambda: TDConfig(groups=20), "multiple of 16"),
        (lambda: TDConfig(device="cuda"), "CPU only"),
        (lambda: table_agent(weights, depth=2, ms=2), "not both"),
        (lambda: table_agent(weights, depth=0), "depth"),
        (lambda: table_agent(weights, ms=10**6), "at most"),
        (lambda: NTupleNetwork(weights.rules, caps, entries[:, :-1]), "do not fit"),
        (lambda: NTupleNetwork(Rules(), caps, entries), "do not fit"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_stored_tables_open_and_resume(tmp_path, brief):
    agent = table_agent(Weights.load(DATA / "td-run-v3" / "weights.safetensors"))
    assert agent.network.values(Positions([Board(agent.rules)])).tolist() == [2.0625]
    folder = shutil.copytree(DATA / "td-run-v3", tmp_path / "run")
    assert len(train("td", folder, resume=True, steps=20_000).metrics) == 3


def test_the_shipped_tables_keep_their_grade():
    card = evaluate(TableAgent(pretrained_tables(), 4), 0, split="validation")
    assert card.overall.blunder_rate.value < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pretrained-td", "pretrained-unbeaten"])
def test_the_shipped_agents_win_as_south(name):
    proof = certify(name)
    assert proof.holds
    assert proof.strategy.verify() == proof.positions


@pytest.mark.slow
def test_the_readmes_headline_default_td_is_proved_to_win(kalah):
    assert kalah("train", "td", "--out", "runs/td")[0] == 0
    assert kalah("certify", "runs/td:depth=10")[1].startswith(
        "Proved: runs/td:depth=10 as South wins"
    )

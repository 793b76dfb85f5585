import copy
import functools

import numpy as np
import pytest
import torch
from scipy.stats import chisquare
from torch.fx.experimental.proxy_tensor import make_fx

from kalah_env import BatchEnv, Board, IllegalMoveError, Positions, Rules, TorchBatchEnv, counting
from tests.reference import ALL_RULES, TRAP, scattered_boards, view

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


@pytest.mark.parametrize("rules", ALL_RULES, ids=str)
def test_batch_follows_board(rules):
    boards = scattered_boards(rules, 45)
    env = BatchEnv(len(boards), rules, reward="seeds")
    step, south_totals = env.reset(seed=0, boards=boards), np.zeros(len(boards))
    for _ in range(40):
        assert step.observation.tolist() == [view(board, board.player) for board in boards]
        assert np.array_equal(step.action_mask, step.observation[:, : rules.pits] > 0)
        actions, movers = env.sample_actions(), step.player
        step = env.step(actions)
        south_totals += step.reward * (1 - 2 * movers)
        boards = list(map(Board.play, boards, actions))
        assert south_totals.tolist() == [board.margin(0) for board in boards]
        assert step.terminated.tolist() == [board.is_over for board in boards]
        south_totals[step.terminated] = 0
        boards = [Board(rules) if board.is_over else board for board in boards]


def assert_equal_play(ours, theirs, steps):
    boards, rng = scattered_boards(ours.rules, ours.num_envs), np.random.default_rng(0)
    results = ours.reset(seed=0, boards=boards), theirs.reset(seed=0, boards=boards)
    for _ in range(steps):
        for array, tensor in zip(*results, strict=True):
            np.testing.assert_array_equal(array, tensor.cpu().numpy(), strict=True)
        actions = theirs.sample_actions().cpu().numpy()
        assert results[0].action_mask[np.arange(actions.size), actions].all()
        actions[:3] = rng.integers(ours.rules.pits, size=3)  # Some of these forfeit.
        results = ours.step(actions), theirs.step(torch.as_tensor(actions, device=theirs.device))


@pytest.mark.filterwarnings("ignore:.*forfeits")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("rules", "reward"), [*((rules, "seeds") for rules in ALL_RULES), (Rules(), "outcome")], ids=str
)
def test_torch_equals_the_engine(rules, reward, device):
    theirs = TorchBatchEnv(100, rules, reward=reward, device=device)
    assert_equal_play(BatchEnv(100, rules, reward=reward), theirs, 60)


@pytest.mark.filterwarnings("ignore:.*forfeits")
@pytest.mark.slow
def test_torch_step_compiles_as_one_graph():
    assert_equal_play(BatchEnv(64), TorchBatchEnv(64, compile=True), 60)


@pytest.mark.parametrize("opening", [0, 4])
def test_torch_step_reads_nothing_back(opening):
    env = TorchBatchEnv(8, opening_sowings=opening, device="meta")  # It has no values to read.
    first = env.reset(seed=0)
    step = env.restart(env.step(env.sample_actions()).terminated, first.observation)
    assert step.observation.shape == (8, 14)
    assert all(field.is_meta for field in step)


@pytest.mark.parametrize("form", [lambda starts: starts, lambda starts: starts.observation])
@pytest.mark.parametrize("make", [BatchEnv, TorchBatchEnv])
def test_restarted_games_go_on_from_their_starts_and_are_paid_their_lead(make, form):
    rules, rng = Rules(3, 3), np.random.default_rng(0)
    env, south_totals = make(30, rules, reward="seeds"), np.zeros(30)
    step, boards = env.reset(seed=0), [Board(rules)] * 30
    with counting() as used:
        for _ in range(20):
            actions, movers = env.sample_actions(), np.asarray(step.player)
            step = env.step(actions)
            south_totals += np.asarray(step.reward) * (1 - 2 * movers)
            boards = list(map(Board.play, boards, actions.tolist()))
            assert south_totals.tolist() == [board.margin(0) for board in boards]
            which = np.asarray(step.terminated) | (rng.random(30) < 0.1)
            starts = form(Positions.openings(30, rules, (1, 6), rng))
            step = env.restart(torch.as_tensor(which), starts)
            if not isinstance(starts, Positions):
                starts = Positions.from_observations(starts, rules)
            boards = [starts[game] if which[game] else boards[game] for game in range(30)]
            south_totals[which] = 0
            assert step.observation.tolist() == [view(board, board.player) for board in boards]
            assert step.player.tolist() == [board.player for board in boards]
            assert (step.action_mask == (step.observation[:, :3] > 0)).all()
            assert not any(field.any() for field in step[3:])
    assert used.played == 600


@pytest.mark.parametrize("make", [BatchEnv, TorchBatchEnv])
def test_a_restart_checks_just_the_rows_that_it_uses(make):
    env, start = make(3, Rules(2, 2)), [2, 2, 0, 2, 2, 0]
    rows = [[np.nan] * 6, [0, 0, 4, 2, 2, 0], [1, 0, 2, 2, 1, 2]]
    for which, starts, message in [
        ([True, False, True], rows, "observation 0 is"),
        ([False, False, True], [*rows[:2], [1] * 6], "observation 2 is"),
        ([False, True, True], rows, "game 1 is a finished game"),
        ([0, 0, 1], rows, "expected 3 booleans"),
        ([False, False, True], rows[2:], "expected 3 starts"),
        ([False, False, True], torch.ones(3, 5), "shape"),
        ([False, False, True], Positions.openings(3), "expected positions of Kalah.2,2"),
    ]:
        with pytest.raises(ValueError, match=message):
            env.restart(which, starts)
    assert env.restart([False] * 3, rows).observation.tolist() == [start] * 3
    assert env.restart([False, False, True], rows).observation.tolist() == [start, start, rows[2]]


@pytest.mark.parametrize("opening", [0, (1, 3)])
def test_a_traced_torch_step_replays_as_the_engine_plays(opening):
    rules = Rules(3, 3)
    traced, plain = (
        TorchBatchEnv(40, rules, reward="seeds", opening_sowings=opening) for _ in range(2)
    )
    engine, which = BatchEnv(40, rules, reward="seeds"), torch.arange(40) < 10
    starts = torch.as_tensor(Positions.openings(40, rules, 4, seed=0).observation)

    def play(env=traced):
        actions = env.sample_actions()
        step = env.step(actions)
        return actions, *step, *env.restart(step.terminated & which, starts)

    graph = make_fx(lambda: play())()
    traced.reset(seed=1)
    first = plain.reset(seed=1)
    engine.reset(boards=Positions.from_observations(first.observation, rules, first.player))
    with counting() as used:
        for _ in range(80):  # Past a renewal of the stock of openings.
            actions, *fields = graph()
            traced.replayed(1)
            assert all(map(torch.equal, fields, play(plain)[1:]))
            step = engine.step(actions)
            assert all(map(np.array_equal, step[3:], fields[3:6]))
            if opening:  # The two draw different openings.
                opened = Positions.from_observations(fields[0], rules, fields[2])
                engine.restart(step.terminated, opened)
            after = engine.restart(step.terminated & which.numpy(), starts)
            assert all(map(np.array_equal, after, fields[6:]))
    assert used.played == 3 * 80 * 40


def test_torch_forfeits_numbers_that_are_no_pit():
    step = TorchBatchEnv(4).step(torch.tensor([-1, 6, 2**32, 0]))
    assert step.illegal.tolist() == [True, True, True, False]
    assert step.reward.tolist() == [-1, -1, -1, 0]


def test_threads_and_copies_change_no_result():
    one, three = BatchEnv(50_001), BatchEnv(50_001, threads=3)
    first = one.reset(seed=1)
    three.reset(seed=1)
    for _ in range(30):
        three = copy.deepcopy(three)
        steps = [env.step(env.sample_actions()) for env in (one, three)]
        assert all(map(np.array_equal, *steps))
    assert (first.observation == Board().cells).all()


def test_large_batches_reuse_only_memory_that_nobody_holds():
    env = BatchEnv(100_000)
    step = env.step(env.sample_actions())
    held = [step.observation[5:9, 2], torch.from_numpy(step.action_mask)[:9]]
    expected = [part.tolist() for part in held]
    addresses = set()
    for _ in range(20):
        step = env.step(env.sample_actions())
        addresses.add(step.observation.ctypes.data)
    assert [part.tolist() for part in held] == expected
    assert len(addresses) == 2


def test_sampling_is_uniform_and_independent():
    env = BatchEnv(50_000)
    env.reset(seed=0, options={"board": Board().play("c")})
    first, second = env.sample_actions(), env.sample_actions()
    for pairs in (6 * first + second, 6 * first[::2] + first[1::2]):
        counts = np.unique(pairs, return_counts=True)[1]
        assert counts.size == 25
        assert chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize(
    ("actions", "error", "message"),
    [
        ([3, 6, 3], IllegalMoveError, "game 1: there is no pit 6"),
        ([3, 3, -1], IllegalMoveError, "game 2"),
        (np.array([3, 2**63, 3], np.uint64), IllegalMoveError, "game 1"),
        ([3, 4, 0], IllegalMoveError, "game 2: pit 0 is empty"),
        ([3, 3], ValueError, "expected 3 actions"),
        ([[3, 3, 3]], ValueError, "shape"),
        ([3.0, 3.0, 3.0], TypeError, "whole pit numbers"),
    ],
)
def test_refused_actions_name_the_game_and_change_nothing(actions, error, message):
    env = BatchEnv(3, illegal_move="raise")
    env.reset(options={"board": TRAP})
    with pytest.raises(error, match=message):
        env.step(actions)
    assert list(env.positions) == [TRAP] * 3


def test_an_empty_pit_forfeits_only_its_own_game():
    env = BatchEnv(2)
    env.reset(options={"board": TRAP})
    with pytest.warns(UserWarning, match="game 1"):
        step = env.step([4, 0])
    assert (step.reward.tolist(), step.illegal.tolist()) == ([0, -1], [False, True])
    assert list(env.positions) == [TRAP.play(4), Board()]


def test_limits():
    for call in (lambda: BatchEnv(0), lambda: BatchEnv(10**12), lambda: TorchBatchEnv(10**12)):
        with pytest.raises(ValueError, match="num_envs must be from 1 to"):
            call()
    with pytest.raises(ValueError, match="Kalah"):
        BatchEnv(1, Rules(4)).reset(boards=[Board()])


@pytest.mark.parametrize("game", [0, 39_999])
def test_every_thread_checks_its_share_of_the_actions(game):
    env, actions = BatchEnv(40_000, threads=2), np.zeros(40_000, np.int64)
    actions[game] = 6
    with pytest.raises(ValueError, match=f"game {game}: there is no pit 6"):
        env.step(actions)


@pytest.mark.filterwarnings("ignore:.*forfeits")
def test_more_torch_configurations_compile_than_its_recompile_limit(monkeypatch):
    # The limit lies in tracing, so the slow part, generating code, can be left out.
    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend="eager"))
    with torch._dynamo.config.patch(cache_size_limit=2):
        for rules in (Rules(1, 2), Rules(2, 2), Rules(2, 2, "standard")):
            assert_equal_play(BatchEnv(5, rules), TorchBatchEnv(5, rules, compile=True), 2)

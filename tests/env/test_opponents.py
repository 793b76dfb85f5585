"""The opponent of the single-learner environments."""

import pickle
import sys

import gymnasium
import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from kalah_agents import AgentError, make_agent
from kalah_agents.players.minimax import MinimaxAgent
from kalah_env import BatchEnv, Board, KalahVecEnv, Rules, TorchBatchEnv, kalah_v0, sowings_played
from tests import reference
from tests.reference import ALL_RULES

ID = "kalah_env:Kalah-v0"
DEPTHS = {"greedy": 1, "minimax:depth=3": 3}


def first_pit(board):
    return board.legal_actions[0]


def last_pit(board):
    return board.legal_actions[-1]


def turn_ends(cells, mover, seat, capture, depth):
    """Where the opponent's turn can end by the reference, with best moves if it has a depth."""
    if mover == seat or not any(cells[: len(cells) // 2 - 1]):
        return {cells}
    values = reference.move_margins(cells, mover, capture, depth or 1)
    legal = {pit: value for pit, value in enumerate(values) if value is not None}
    pits = [pit for pit in legal if not depth or legal[pit] == max(legal.values())]
    after = (reference.play(cells, mover, pit, capture) for pit in pits)
    return set().union(*(turn_ends(*each, seat, capture, depth) for each in after))


def assert_keeps_to_the_reference(rules, opponent, seat, reward, games=5):
    settings = {"pits": rules.pits, "seeds": rules.seeds, "capture": rules.capture}
    envs = gymnasium.make_vec(
        ID, games, opponent=opponent, seat=seat, reward=reward, opening_sowings=(0, 5), **settings
    )
    (seen, info), half = envs.reset(seed=1), rules.pits + 1
    paid, finished = np.zeros(games), np.zeros(games)
    while not finished.all():
        before, seats, actions = seen, info["seat"], envs.sample_actions()
        assert seat == "random" or (seats == (seat == "north")).all()
        assert np.array_equal(info["action_mask"], seen[:, : rules.pits] > 0)
        seen, rewards, over, _, info = envs.step(actions)
        for game, side in enumerate(seats.tolist()):
            view = info["final_obs"][game] if over[game] else seen[game]
            start, end = (
                tuple(np.roll(cells, side * half).astype(int).tolist())
                for cells in (before[game], view)
            )
            moved = reference.play(start, side, int(actions[game]), rules.capture)
            assert end in turn_ends(*moved, side, rules.capture, DEPTHS.get(opponent))
            assert over[game] == (not view[: rules.pits].any())
            margin = view[rules.pits] - view[-1]
            paid[game] += rewards[game]
            assert paid[game] == (margin if reward == "seeds" else np.sign(margin) * over[game])
        paid[over], finished = 0, finished + over


@pytest.mark.parametrize(
    ("seat", "reward"), [("south", "outcome"), ("north", "seeds"), ("random", "outcome")]
)
@pytest.mark.parametrize(
    "opponent",
    [
        *["random", *DEPTHS, "mcts:sims=20", "pretrained", "pretrained-ppo"],
        *["pretrained:sims=4", "search:nodes=100", "perfect"],
    ],
)
def test_every_built_in_opponent_keeps_the_references_rules_and_rewards(opponent, seat, reward):
    rules = Rules(3, 3) if opponent.startswith(("perfect", "search")) else Rules()
    assert_keeps_to_the_reference(rules, opponent, seat, reward, games=3)


@pytest.mark.parametrize("rules", ALL_RULES[4:], ids=str)
def test_every_size_keeps_the_references_rules_and_rewards(rules):
    assert_keeps_to_the_reference(rules, "random", "random", "seeds", games=9)


def test_the_random_opponent_is_uniform_and_independent_of_the_draws_before_it():
    envs = gymnasium.make_vec(ID, 20_000)
    _, info = envs.reset(seed=0)
    south = info["seat"] == 0
    assert chisquare(np.bincount(info["seat"])).pvalue > 1e-3
    seen = envs.step(np.where(south, 0, envs.sample_actions()))[0][south]
    replies = np.unique(seen[seen[:, 9] != 0], axis=0, return_counts=True)[1]
    replies = replies[replies > 1000]  # The others follow an extra turn.
    assert replies.size == 5
    assert chisquare(replies).pvalue > 1e-3
    assert replies.sum() / south.sum() == pytest.approx(5 / 6, abs=0.015)


def test_built_in_opponents_are_not_asked_move_by_move(monkeypatch):
    mix = [make_agent(spec) for spec in ("random", "minimax:depth=2", "mcts:sims=5")]
    for agent in mix:
        monkeypatch.setattr(type(agent), "choose", None)
    envs = gymnasium.make_vec(ID, 50, opponent=mix, seat="north")
    envs.reset(seed=0)
    assert envs.positions.player.all()


def test_a_subclass_of_a_built_in_opponent_plays_its_own_moves():
    class Last(MinimaxAgent):
        def choose(self, positions):
            return np.array([last_pit(board) for board in positions])

    env = gymnasium.make(ID, opponent=Last(), seat="north")
    env.reset()
    assert env.unwrapped.board == Board().play("f")


def test_the_random_opponent_needs_no_other_package(python):
    code = """
import sys, gymnasium
sys.modules["kalah_agents"] = None
env = gymnasium.make("kalah_env:Kalah-v0", seat="north")
env.reset()
print(env.unwrapped.board.player)
"""
    assert python(code) == "1"


@pytest.mark.parametrize(
    "build",
    [
        lambda **settings: gymnasium.make(ID, **settings).unwrapped,
        lambda **settings: gymnasium.make_vec(ID, 1, **settings),
        lambda **settings: KalahVecEnv(1, **settings),
    ],
    ids=["single", "vector", "sb3"],
)
def test_set_opponent_takes_over_the_game_under_way(build):
    env = build(opponent=["random", first_pit], seat="south")
    env.reset()
    env.set_opponent(last_pit)
    with pytest.raises(ValueError, match="minimux"):
        env.set_opponent("minimux")
    env = pickle.loads(pickle.dumps(env))
    env.step(0 if isinstance(env, gymnasium.Env) else np.array([0]))
    board = env.board if isinstance(env, gymnasium.Env) else env.positions[0]
    assert board == Board().play("a").play("F")


def test_opponents_that_no_game_uses_are_let_go():
    envs = KalahVecEnv(3, opponent=["greedy", "random"], seat="north")
    for _ in range(3):
        envs.set_opponent(first_pit, indices=[0, 1])
        envs.set_opponent([last_pit, last_pit], indices=1)
    envs.set_opponent(last_pit, indices=2)
    envs.reset()
    assert list(envs.positions) == [Board().play(pit) for pit in "aff"]
    assert len(envs._versus._opponents) == 4


class Cheat:
    def act_batch(self, positions):
        return np.full(len(positions), 9)


@pytest.mark.parametrize(
    ("bot", "message"), [(Cheat(), "'Cheat'.*no pit 9"), (lambda board: sys.exit(), "sys.exit")]
)
def test_a_failing_opponent_is_named_and_its_game_does_not_go_on(bot, message):
    for env, action in (
        (gymnasium.make(ID, opponent=bot, seat="south"), 0),
        (gymnasium.make_vec(ID, 2, opponent=bot, seat="south"), [0, 0]),
    ):
        env.reset()
        with pytest.raises(AgentError, match=message):
            env.step(action)
        with pytest.raises(ValueError, match="call reset"):
            env.step(action)
        env.reset()


def test_an_opponent_gets_seeds_that_numpy_takes():
    class Bot:
        def seed(self, seed):
            self.random = np.random.RandomState(seed)

        def act(self, board):
            return self.random.choice(board.legal_actions)

    env = gymnasium.make(ID, opponent=Bot(), seat="north")
    first, again = ([env.reset(seed=2**62 + n)[0].tolist() for n in range(9)] for _ in range(2))
    assert first == again
    assert len(np.unique(first, axis=0)) > 2


def test_an_opponent_that_remembers_hears_of_each_game_and_plays_only_one():
    class Diary:
        games = 0

        def new_game(self):
            self.games += 1

        def act(self, board):
            return board.legal_actions[self.games - 1]

    bot = Diary()
    env = gymnasium.make(ID, opponent=bot, seat="north")
    for pit in "ab":
        env.reset()
        assert env.unwrapped.board == Board().play(pit)
    with pytest.raises(ValueError, match="'Diary' remembers its game"):
        KalahVecEnv(2, opponent=bot)


@pytest.mark.parametrize("opponent", ["random", "greedy", "mcts:sims=5", first_pit])
@pytest.mark.parametrize("games", [None, 300])
def test_the_count_of_sowings_includes_the_opponents(opponent, games):
    """Each side has one seed, and North's ends the game."""
    start = Board.parse("1,0,0,0,0,0/23/0,0,0,0,0,1/23 S")
    settings = {"opponent": opponent, "seat": "south", "capture": "standard"}
    env = gymnasium.make_vec(ID, games, **settings) if games else gymnasium.make(ID, **settings)
    env.reset(options={"board": str(start)})
    before = sowings_played()
    env.step([0] * games if games else 0)
    assert sowings_played() - before == 2 * (games or 1)


def test_the_count_of_sowings_covers_every_environment():
    asked = []
    envs = KalahVecEnv(40, opponent=lambda board: asked.append(1) or last_pit(board))
    before = sowings_played()
    envs.reset()
    for _ in range(30):
        envs.step(envs.sample_actions())
    BatchEnv(7).step([0] * 7)
    TorchBatchEnv(5).step(torch.zeros(5, dtype=torch.int64))
    kalah_v0.env().step(0)
    kalah_v0.parallel_env().step({"player_0": 0})
    assert sowings_played() - before == 40 * 30 + len(asked) + 7 + 5 + 1 + 1


def test_a_batch_counts_the_same_sowings_as_its_games_alone():
    counts = []
    for mode in ("vector_entry_point", "sync"):
        extra = {"autoreset_mode": "NextStep"} if mode != "sync" else {}
        envs = gymnasium.make_vec(ID, 9, mode, opponent=["random", "greedy"], **extra)
        before, (_, info) = sowings_played(), envs.reset(seed=0)
        for _ in range(40):
            info = envs.step(info["action_mask"].argmax(axis=1))[-1]
        counts.append(sowings_played() - before)
    assert counts[0] == counts[1] > 9 * 40 * 1.5

"""The Pgx environment, and mctx's search in it."""

import functools
from typing import Literal
from xml.etree import ElementTree

import jax
import jax.numpy as jnp
import mctx
import numpy as np
import pgx
import pytest
from pgx.experimental import auto_reset
from scipy.stats import chisquare

from kalah_agents import GameGraph
from kalah_env import BatchEnv, Board, Positions, Rules, counting
from kalah_env.pgx import Kalah
from tests.reference import ALL_RULES, TRAP, best_margin, move_margins, scattered_boards

slow = functools.partial(pytest.param, marks=pytest.mark.slow)


def kalah(rules, **settings):
    return Kalah(rules.pits, rules.seeds, rules.capture, **settings)


def states_of(env, boards):
    positions = Positions(boards)
    return jax.jit(jax.vmap(env.state_of))(positions.observation, positions.player)


def keys(count):
    return jax.random.split(jax.random.key(0), count)


@pytest.mark.filterwarnings("ignore:.*forfeits")
@pytest.mark.parametrize(
    ("rules", "reward"),
    [
        (Rules(), "seeds"),
        (Rules(2, 63, "standard"), "outcome"),
        *(slow(rules, ("seeds", "outcome")[i // 2 % 2]) for i, rules in enumerate(ALL_RULES)),
    ],
    ids=str,
)
def test_it_equals_the_engine_forfeits_included(rules, reward):
    env, ours = kalah(rules, reward=reward), BatchEnv(300, rules, reward=reward)
    boards, games = scattered_boards(rules, 300), np.arange(300)
    ours.reset(seed=0, boards=boards)
    state, step, live = states_of(env, boards), jax.jit(jax.vmap(env.step)), np.ones(300, bool)
    for turn in range(30):
        actions = ours.sample_actions()
        actions[5 * turn : 5 * turn + 5] = turn % rules.pits  # Some of these forfeit.
        before, expected = jax.device_get(state), ours.step(actions)
        state = jax.device_get(step(state, actions))
        paid = expected.reward * live
        assert (state.rewards[games, before.current_player] == paid).all()
        assert (state.rewards[games, 1 - before.current_player] == -paid).all()
        assert (state.observation == before.observation)[~live].all()
        assert (state.current_player == before.current_player)[~live].all()
        live &= ~expected.terminated
        assert (state.terminated == ~live).all()
        assert (state.observation == expected.observation)[live].all()
        assert (state.legal_action_mask == expected.action_mask | ~live[:, None]).all()
        assert (state.current_player == expected.player)[live].all()
    assert not live.all()


@pytest.mark.parametrize("rules", [Rules(2, 2), slow(Rules())], ids=str)
def test_it_passes_pgxs_own_test_but_for_the_list_of_ids(rules, monkeypatch):
    monkeypatch.setattr("pgx._src.api_test.EnvId", Literal["kalah"])
    # Its random player asks for axis 1 of a lone game's mask, which newer JAX refuses in any game.
    sample = jax.jit(lambda key, mask: jax.random.categorical(key, jnp.log(mask * 1.0)))
    monkeypatch.setattr("pgx._src.api_test.act_randomly", sample)
    pgx.api_test(kalah(rules), 3, use_key=False)


@pytest.mark.slow
def test_games_restart_under_scan_from_openings_and_every_move_is_counted():
    rules = Rules(3, 2)
    env = kalah(rules, reward="seeds", opening_sowings=(0, 1), counted=True)
    step = jax.vmap(auto_reset(env.step, env.init))

    def turn(state, key):
        actions = state.legal_action_mask.argmax(1)
        after = step(state, actions, jax.random.split(key, 1200))
        return after, (state, after.rewards, after.terminated)

    def run():
        return jax.lax.scan(turn, jax.vmap(env.init)(keys(1200)), keys(20))[1]

    with counting() as used:
        states, rewards, ended = jax.device_get(jax.jit(run)())
    assert (used.played, used.simulated) == (24_000, 0)

    first = jax.tree.map(lambda field: field[0], states)
    starts = [Board(rules), *map(Board(rules).play, range(3))]
    counts = [first.boards().count(start) for start in starts]
    assert chisquare(counts, [600, 200, 200, 200]).pvalue > 1e-3
    assert 500 < first._south.sum() < 700
    for game, board in enumerate(first.boards()[:30]):
        while not board.is_over:
            board = board.play(board.legal_actions[0])
        length = ended[:, game].argmax() + 1
        assert rewards[:length, game, first._south[game]].sum() == board.margin(0)
        assert jax.tree.map(lambda f, at=(length, game): f[at], states).boards()[0] in starts


def test_bad_input():
    env = Kalah(2, 2)
    state = env.init(jax.random.PRNGKey(0))
    many = jax.jit(jax.vmap(env.step, (None, 0)))(state, jnp.int32([-1, 2, 256, 0]))
    assert many.terminated.tolist() == [True, True, True, False]
    assert many.rewards[:, state.current_player].tolist() == [-1, -1, -1, 0]
    with pytest.raises(TypeError, match="whole pit number"):
        env.step(state, 1.0)
    with pytest.raises(ValueError, match=r"use jax\.vmap"):
        env.step(many, jnp.zeros(4, int))
    with pytest.raises(ValueError, match="one observation"):
        env.state_of(jnp.zeros(14))
    with pytest.raises(ValueError, match="reward"):
        Kalah(reward="dense")


def test_a_picture_shows_each_game(tmp_path):
    states_of(Kalah(), [TRAP, TRAP.swapped()]).save_svg(tmp_path / "two.svg")
    texts = list(ElementTree.parse(tmp_path / "two.svg").getroot().itertext())
    assert {"South to move", "North to move"} <= set(texts)


@pytest.mark.parametrize("rules", [Rules(3, 2), slow(Rules(3, 3))], ids=str)
def test_with_exact_values_mctx_never_blunders_but_with_a_discount_of_minus_one_it_does(rules):
    boards = [board for board in GameGraph(rules).positions if not board.is_over]
    env = kalah(rules, reward="seeds", counted=True)

    def still_to_gain(observations):
        cells = [tuple(row) for row in np.asarray(observations, int).tolist()]
        return np.float32([best_margin(c, 0, "empty") - c[3] + c[7] for c in cells])

    def apply(params, observations):
        shape = jax.ShapeDtypeStruct(observations.shape[:1], jnp.float32)
        return observations[:, :3] * 0, jax.pure_callback(still_to_gain, shape, observations)

    def recurrent_fn(is_right, *arguments):
        output, after = env.recurrent_fn(apply)(None, *arguments)
        usual = jnp.where(after.terminated, 0.0, -1.0)
        return output.replace(discount=jnp.where(is_right, output.discount, usual)), after

    @jax.jit
    def search(is_right, states):
        root, empty = env.root(apply, None, states), ~states.legal_action_mask
        return mctx.gumbel_muzero_policy(
            is_right, jax.random.key(0), root, recurrent_fn, 3, empty, gumbel_scale=0.0
        ).action

    def blunders(is_right):
        actions = search(is_right, states_of(env, boards)).tolist()
        margins = [move_margins(board.cells, board.player, "empty") for board in boards]
        best = [max(margin for margin in row if margin is not None) for row in margins]
        return int((np.sign(list(map(tuple.__getitem__, margins, actions))) < np.sign(best)).sum())

    with counting() as used:
        assert blunders(True) == 0
    assert used.played == 0
    assert len(boards) < used.simulated <= 3 * len(boards)
    assert blunders(False) > len(boards) / 100


def test_a_game_that_auto_reset_has_restarted_is_searched_as_a_new_one():
    env, last_move = Kalah(2, 2), Board.parse("0,1/3/1,0/3 S")

    def apply(params, observations):
        return observations[:, :2], observations[:, 0]

    @jax.jit
    def search(states):
        states = jax.vmap(auto_reset(env.step, env.init))(states, jnp.int32([1]), keys(1))
        root = env.root(apply, None, states)
        output, _ = env.recurrent_fn(apply)(None, None, jnp.int32([0]), root.embedding)
        return states.terminated, root.value, output.discount

    assert [part.item() for part in search(states_of(env, [last_move]))] == [True, 2, 1]


def test_an_uncounted_search_still_shows_that_a_model_was_used():
    env = Kalah(2, 2)
    expand = env.recurrent_fn(lambda _, seen: (seen[:, :2], seen[:, 0]))
    with counting() as used:
        jax.eval_shape(expand, None, None, jnp.zeros(1, int), states_of(env, [Board(env.rules)]))
    assert list(used.searches) == ["mctx"]


def test_a_missing_extra_names_the_command_and_the_package_needs_neither(python):
    printed = python("""
import importlib, sys, kalah_env
print(sorted({"jax", "torch", "pyspiel"} & set(sys.modules)))
sys.modules["jax"] = sys.modules["pyspiel"] = None
for name in ("pgx", "openspiel"):
    try:
        importlib.import_module(f"kalah_env.{name}")
    except ImportError as error:
        print(error)
""")
    assert printed.splitlines() == [
        "[]",
        "jax is not installed; in your clone of kalah-env, run: pip install '.[jax]'",
        "pyspiel is not installed; in your clone of kalah-env, run: pip install '.[openspiel]'",
    ]

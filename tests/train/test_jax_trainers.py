"""JAX functions are agents and models, and a trainer keeps pytrees."""

import functools
import pickle
from dataclasses import dataclass

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

from kalah_agents import TreeSearch, encode, make_agent
from kalah_env import Positions, Rules, counting
from kalah_train import Trainer, train
from tests.reference import ROOT, scattered_boards

RULES = Rules(3, 2)
POSITIONS = Positions.openings(37, RULES, (0, 8), seed=0)
WEIGHTS = np.float32(np.random.default_rng(0).integers(-20, 20, (8, 4)) / 64)


def apply(params, observations):
    heads = observations @ params["weights"]
    return heads[:, :3], heads[:, 3]


def in_numpy(positions):
    return apply({"weights": WEIGHTS}, positions.observation)


@pytest.mark.parametrize(
    "bind",
    [
        lambda params: Partial(apply, params),
        lambda params: functools.partial(jax.jit(apply), params),
        lambda params: jax.jit(lambda observations: apply(params, observations)),
    ],
)
def test_a_jax_function_is_an_agent_and_a_model(bind):
    function = bind({"weights": jnp.asarray(WEIGHTS)})
    best = np.where(POSITIONS.action_mask, in_numpy(POSITIONS)[0], -np.inf).argmax(1)
    assert make_agent(function).act_batch(POSITIONS).tolist() == best.tolist()
    travelled = pickle.loads(cloudpickle.dumps(make_agent(function)))
    assert travelled.act_batch(POSITIONS).tolist() == best.tolist()
    theirs, ours = (TreeSearch(m, 9, "margin").search(POSITIONS) for m in (function, in_numpy))
    np.testing.assert_array_equal(theirs.action_values, ours.action_values)


def test_a_function_of_a_board_that_holds_jax_arrays_still_gets_a_board():
    bot = functools.partial(lambda params, board: board.legal_actions[-1], jnp.zeros(3))
    assert make_agent(bot).act(POSITIONS[0]) == POSITIONS[0].legal_actions[-1]


@pytest.mark.parametrize(
    ("rules", "encoding"), [(Rules(), "pits-stores-v1"), (Rules(2, 63, "standard"), "pits-v1")]
)
def test_our_encoding_works_under_jit(rules, encoding):
    positions = Positions(scattered_boards(rules, 200))
    seen = np.vstack([positions.observation, positions.observation[:1] / 7])
    features = np.asarray(jax.jit(lambda seen: encode(seen, encoding, rules))(seen))
    np.testing.assert_allclose(features[:-1], encode(positions, encoding), rtol=1e-6)
    assert np.isnan(features[-1]).all()


@functools.partial(jax.tree_util.register_dataclass, data_fields=["sum", "key"], meta_fields=[])
@dataclass
class Moments:
    sum: jax.Array
    key: jax.Array


class Wanderer(Trainer):
    saved, value = ("params", "moments", "key"), "margin"

    def __init__(self, config):
        super().__init__(config)
        self.params, self.key = {"weights": jnp.zeros((8, 4))}, jax.random.key(config.seed)
        self.moments = [Moments(jnp.zeros((8, 4), jnp.bfloat16), self.key)] * 2

    @staticmethod
    @jax.jit
    def wander(params, moments, key):
        key, *parts = jax.random.split(key, 3)
        pairs = zip(moments, parts, strict=True)
        moments = [
            Moments(m.sum + jax.random.normal(m.key, (8, 4), m.sum.dtype), k) for m, k in pairs
        ]
        return {"weights": params["weights"] + (moments[0].sum - moments[1].sum) / 9}, moments, key

    def iterate(self, fraction):
        self.params, self.moments, self.key = self.wander(self.params, self.moments, self.key)
        return 1, {"weight": float(self.params["weights"].sum())}

    def policy(self):
        return Partial(apply, self.params)


def test_a_run_of_pytrees_resumes_as_an_unbroken_one_and_opens_again(tmp_path, brief):
    settings = {"pits": 3, "seeds": 2, "evaluations": 1}
    whole = train(Wanderer, tmp_path / "whole", steps=4, keep_checkpoints=True, **settings)
    train(Wanderer, tmp_path / "parts", steps=2, **settings)
    parts = train(Wanderer, tmp_path / "parts", steps=4, resume=True)
    assert parts.metrics[-1]["weight"] == whole.metrics[-1]["weight"] != 0
    last = max(
        path for path in (tmp_path / "whole").rglob("*.safetensors") if path.parent != whole.path
    )
    weights = make_agent(f"{last}:sims=4").model.func.args[0]["weights"]
    assert float(weights.sum()) == whole.metrics[-1]["weight"]


def test_weights_that_are_hidden_in_a_closure_are_asked_for(tmp_path):
    class Hidden(Wanderer):
        def policy(self):
            return jax.jit(lambda observations: apply(self.params, observations))

    with pytest.raises(TypeError, match=r"Partial\(apply, params\)"):
        train(Hidden, tmp_path, steps=1, pits=3, seeds=2)


@pytest.mark.slow
def test_the_mctx_example_learns_and_all_its_moves_are_counted(tmp_path, brief, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    with counting() as used:
        run = train(
            "gumbel_alphazero:GumbelZero", tmp_path, steps=40_000, pits=4, seeds=3, evaluations=1
        )
    first, last = (row["blunder_rate"] for row in run.metrics)
    assert last < first / 2
    assert run.metrics[-1]["sowings"] == run.steps
    assert used.simulated > 4 * run.steps

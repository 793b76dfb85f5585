"""Gumbel AlphaZero (Danihelka et al., 2022) on mctx, as a `Trainer`. From this folder:

kalah train gumbel_alphazero:GumbelZero --out runs/gumbel --steps 1000000
kalah eval runs/gumbel --allow-pickle
kalah benchmark kalah-4x3-v2 gumbel_alphazero:GumbelZero --out benchmarks/gumbel
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp
import mctx
from jax.tree_util import Partial
from pgx.experimental import auto_reset

from kalah_agents import encode, feature_count
from kalah_env.pgx import Kalah
from kalah_train import RunConfig, Trainer, setting


@dataclass(frozen=True, kw_only=True)
class GumbelConfig(RunConfig):
    width: int = setting(128, "Units in each of the two hidden layers.", 1, 4096)
    games: int = setting(256, "Games under way at once.", 1, 65_536)
    rollout: int = setting(8, "Moves per game between updates.", 1, 256)
    simulations: int = setting(8, "Simulations per move.", 1, 1000)
    updates: int = setting(8, "Updates per rollout.", 1, 1000)
    batch_size: int = setting(512, "Positions per update.", 1, 65_536)
    learning_rate: float = setting(4e-3, "First rate; it falls to 0.", 0, 1)
    value_scale: float = setting(0.01, "How far a seed of value shifts the policy target.", 0, 1)
    trace: float = setting(0.7, "Lambda: how far later searches correct a value target.", 0, 1)
    random_moves: float = setting(0.15, "Share of moves played at random.", 0, 1)


@partial(jax.jit, static_argnums=0)
def network(rules, params, observations):
    """Logits, and the seeds that the mover will still gain."""
    hidden = encode(observations, "pits-v1", rules)
    for weights, bias in params[:-1]:
        hidden = jax.nn.relu(hidden @ weights + bias)
    heads = hidden @ params[-1][0] + params[-1][1]
    return heads[:, :-1], 8 * heads[:, -1]


@partial(jax.jit, static_argnums=(0, 1))
def play(config, env, params, states, key):
    """A rollout of searched moves: the new states, and (observations, policies, values)."""
    apply = partial(network, config.rules)
    transform = partial(
        mctx.qtransform_completed_by_mix_value, value_scale=config.value_scale, rescale_values=False
    )

    def move(states, key):
        keys, legal = jax.random.split(key, 3 + config.games), states.legal_action_mask
        root, expand = env.root(apply, params, states), env.recurrent_fn(apply)
        found = mctx.gumbel_muzero_policy(
            params, keys[0], root, expand, config.simulations, ~legal, qtransform=transform
        )
        explores = jax.random.uniform(keys[1], (config.games,)) < config.random_moves
        actions = jnp.where(explores, jax.random.categorical(keys[2], jnp.log(legal)), found.action)
        after = jax.vmap(auto_reset(env.step, env.init))(states, actions, keys[3:])
        # The next value is the next mover's: it keeps its sign only after an extra turn.
        sign = jnp.where(after.current_player == states.current_player, 1, -1) * ~after.terminated
        policy, summary = found.action_weights, found.search_tree.summary()
        tried, played = summary.visit_counts > 0, (jnp.arange(config.games), actions)
        q = jnp.where(tried, summary.qvalues, root.value[:, None])
        reward = found.search_tree.children_rewards[:, 0][played]
        trace = config.trace * (policy * tried)[played]
        ply = (policy * q).sum(1), trace, reward, sign, q[played]
        return after, (states.observation, policy, ply)

    def correct(later, ply):
        """Tree backup: the next search tells us more about the move that was played."""
        value, trace, reward, sign, expected = ply
        value += trace * (reward + sign * later - expected)
        return value, value

    states, (seen, policy, plies) = jax.lax.scan(
        move, states, jax.random.split(key, config.rollout)
    )
    last = plies[0][-1]
    _, values = jax.lax.scan(correct, last, [part[:-1] for part in plies], reverse=True)
    return states, jax.tree.map(jnp.concatenate, (seen, policy, jnp.vstack([values, last])))


@partial(jax.jit, static_argnums=0)
def learn(config, params, moments, rows, batches, rate):
    """A step of Adam for each of `batches`, which are row numbers."""

    def loss_of(params, seen, policy, value):
        logits, predicted = network(config.rules, params, seen)
        logits = jnp.where(seen[:, : config.pits] > 0, logits, -1e9)
        errors = jnp.sqrt(4 + (predicted - value) ** 2)  # Like a square near 0, and then linear.
        return (errors - (policy * jax.nn.log_softmax(logits)).sum(1)).mean()

    def update(state, batch):
        params, (means, squares) = state
        loss, grads = jax.value_and_grad(loss_of)(params, *(part[batch] for part in rows))
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, grads)
        squares = jax.tree.map(lambda s, g: 0.99 * s + 0.01 * g**2, squares, grads)
        params = jax.tree.map(
            lambda p, m, s: p - rate * m / (s**0.5 + 1e-8), params, means, squares
        )
        return (params, (means, squares)), loss

    return jax.lax.scan(update, (params, moments), batches)


class GumbelZero(Trainer):
    Config, value, revision = GumbelConfig, "margin", 2
    saved = ("params", "moments", "states", "key")

    def __init__(self, config):
        super().__init__(config)
        sizes = feature_count(config.rules, "pits-v1"), config.width, config.width, config.pits + 1
        self.params = [
            (jnp.float32(self.rng.normal(0, (3 * n) ** -0.5, (n, m))), jnp.zeros(m))
            for n, m in pairwise(sizes)
        ]
        self.moments = jax.tree.map(jnp.zeros_like, (self.params, self.params))
        game = config.pits, config.seeds, config.capture
        self.env = Kalah(*game, reward="seeds", opening_sowings=(0, 10), counted=True)
        self.key, key = jax.random.split(jax.random.key(self.rng.integers(1 << 31)))
        self.states = jax.jit(jax.vmap(self.env.init))(jax.random.split(key, config.games))

    def iterate(self, fraction):
        config, (self.key, key) = self.config, jax.random.split(self.key)
        self.states, rows = play(config, self.env, self.params, self.states, key)
        batches = self.rng.choice(len(rows[0]), (config.updates, config.batch_size))
        rate = config.learning_rate * (1 - fraction)
        learnt, losses = learn(config, self.params, self.moments, rows, batches, rate)
        self.params, self.moments = learnt
        return len(rows[0]), {"loss": float(losses.mean())}

    def policy(self):
        return Partial(partial(network, self.config.rules), self.params)

"""Network-guided tree search over many positions at once.

Every value is a *future margin*: the seeds the mover will still gain, minus the opponent's. An edge
keeps its child's sign after an extra turn and flips it otherwise. A node's value leans towards its
best edges: the mean is too slow to see a refutation, and the maximum chases noise.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kalah_env import Positions
from kalah_env.engine.batch import OTHER, OWN, Floats, Ints
from kalah_env.engine.jit import kernel
from kalah_env.engine.sowing import PackedRules, move, seeds_in
from kalah_env.positions import positions_of

MAX_SIMULATIONS = 100_000
_NODES_AT_ONCE = 1 << 17
_SEEDS_PER_LOG_VISIT = 0.5


class Style(NamedTuple):
    """The defaults suit the few simulations of self-play."""

    exploration: float
    """PUCT's constant, in seeds."""
    prior_temperature: float = 2.0
    visit_power: float = 2.0
    greed: float = 0.0
    """An edge weighs `visits ** visit_power * exp(greed * value)` in its node's value."""


class Guess(NamedTuple):
    """What a network says of each position. Values are future margins, in seeds."""

    logits: Floats
    action_values: Floats
    value: Floats


Evaluator = Callable[[Positions], Guess]


class Trees(NamedTuple):
    """Indexed by [game, node] or [game, node, action]. Simulation n creates node n."""

    rows: Ints  # The mover's row and the other row.
    link: NDArray[np.int32]  # How the node was reached: the four fields below.
    child: NDArray[np.int32]  # 0 until the edge is tried.
    visits: NDArray[np.int32]
    prior: Floats
    value: Floats  # -inf for an illegal action.
    guessed: Floats  # The network's own value of the node.


_PARENT, _ACTION, _SWING, _SIGN = range(4)

Arrays = tuple[Any, ...]
"""The fields of `Trees` or `Guess`. Numba takes a plain tuple much faster than a named one."""


class Verdict(NamedTuple):
    """The search's view of each root action."""

    action_values: Floats
    visits: NDArray[np.int32]

    @property
    def best(self) -> Ints:
        """The most valuable action, with a bonus for visits, which make a value trustworthy."""
        trust = _SEEDS_PER_LOG_VISIT * np.log(self.visits + 0.01)
        return np.asarray((self.action_values + trust).argmax(axis=1))


@kernel
def _select(rules: PackedRules, arrays: Arrays, new: int, exploration: float, leaves: Ints) -> None:
    """Descend each tree by PUCT, make node `new`, and put its position in `leaves`."""
    trees = Trees(*arrays)
    for game in range(leaves.shape[1]):
        node = action = 0
        while True:
            total = 1
            for pit in range(rules[0]):
                total += trees.visits[game, node, pit]
            reach, best = exploration * math.sqrt(total), -math.inf
            for pit in range(rules[0]):
                visits = trees.visits[game, node, pit]
                # Every legal root move is tried once, so each gets a searched value.
                bonus = 1e3 if node == 0 and visits == 0 else 0.0
                bonus += reach * trees.prior[game, node, pit] / (1 + visits)
                if trees.value[game, node, pit] + bonus > best:
                    best, action = trees.value[game, node, pit] + bonus, pit
            trees.visits[game, node, action] += 1
            child = trees.child[game, node, action]
            if child == 0 or trees.rows[game, child, 0] == 0:
                break
            node = child
        own, other = trees.rows[game, node, 0], trees.rows[game, node, 1]
        next_own, next_other, gain, loss, again = move(rules, own, other, action)
        trees.child[game, node, action] = new
        trees.rows[game, new, 0], trees.rows[game, new, 1] = next_own, next_other
        trees.link[game, new, _PARENT], trees.link[game, new, _ACTION] = node, action
        trees.link[game, new, _SWING] = gain - loss
        trees.link[game, new, _SIGN] = 0 if next_own == 0 else 1 if again else -1
        leaves[OWN, game], leaves[OTHER, game] = next_own, next_other


@kernel
def _expand(arrays: Arrays, new: int, heads: Arrays, temperature: float) -> None:
    trees, guess = Trees(*arrays), Guess(*heads)
    games, pits = guess.logits.shape
    for game in range(games):
        own = trees.rows[game, new, 0]
        trees.guessed[game, new] = guess.value[game]
        highest, total = -math.inf, 0.0
        for pit in range(pits):
            if seeds_in(own, pit):
                highest = max(highest, guess.logits[game, pit])
        for pit in range(pits):
            legal = seeds_in(own, pit) > 0
            weight = math.exp((guess.logits[game, pit] - highest) / temperature) if legal else 0.0
            total += weight
            trees.prior[game, new, pit] = weight
            trees.value[game, new, pit] = guess.action_values[game, pit] if legal else -math.inf
        for pit in range(pits):
            trees.prior[game, new, pit] /= max(total, 1.0)


@kernel
def _back_up(arrays: Arrays, new: int, leaf_values: Floats, power: float, greed: float) -> None:
    trees = Trees(*arrays)
    for game in range(leaf_values.size):
        node, value = new, leaf_values[game]
        while node:
            value = trees.link[game, node, _SWING] + trees.link[game, node, _SIGN] * value
            node, action = trees.link[game, node, _PARENT], trees.link[game, node, _ACTION]
            trees.value[game, node, action] = value
            highest = -math.inf
            for pit in range(trees.value.shape[2]):
                if trees.visits[game, node, pit]:
                    highest = max(highest, trees.value[game, node, pit])
            total, weights = trees.guessed[game, node], 1.0
            for pit in range(trees.value.shape[2]):
                if trees.visits[game, node, pit]:
                    weight = float(trees.visits[game, node, pit]) ** power
                    weight *= math.exp(greed * (trees.value[game, node, pit] - highest))
                    total += weight * trees.value[game, node, pit]
                    weights += weight
            value = total / weights


def search(positions: Positions, evaluate: Evaluator, simulations: int, style: Style) -> Verdict:
    """Search unfinished positions, with one call of `evaluate` per simulation."""
    at_once = max(1, _NODES_AT_ONCE // (simulations + 1))
    parts = [
        _search(positions[first : first + at_once], evaluate, simulations, style)
        for first in range(0, len(positions), at_once)
    ]
    return Verdict(*map(np.concatenate, zip(*parts, strict=True)))


def _search(roots: Positions, evaluate: Evaluator, simulations: int, style: Style) -> Verdict:
    nodes = (len(roots), simulations + 1)
    edges = (*nodes, roots.rules.pits)
    trees = Trees(
        rows=np.empty((*nodes, 2), np.int64),
        link=np.empty((*nodes, 4), np.int32),
        child=np.zeros(edges, np.int32),
        visits=np.zeros(edges, np.int32),
        prior=np.empty(edges, np.float32),
        value=np.empty(edges, np.float32),
        guessed=np.empty(nodes, np.float32),
    )
    trees.rows[:, 0] = roots.packed[[OWN, OTHER]].T
    arrays = tuple(trees)
    exploration, temperature, power, greed = map(float, style)
    _expand(arrays, 0, tuple(_checked(evaluate(roots))), temperature)
    leaves = positions_of(roots.rules, np.zeros_like(roots.packed))
    for new in range(1, simulations + 1):
        _select(roots.rules.packed, arrays, new, exploration, leaves.packed)
        guess = _checked(evaluate(leaves))
        _expand(arrays, new, tuple(guess), temperature)
        _back_up(arrays, new, guess.value, power, greed)
    return Verdict(trees.value[:, 0].copy(), trees.visits[:, 0].copy())


def _checked(guess: Guess) -> Guess:
    if not math.isfinite(guess.logits.sum() + guess.action_values.sum()):
        raise ValueError("the network's output is not finite; it has diverged")
    return guess

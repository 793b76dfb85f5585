"""PUCT tree search over many positions at once (Rosin, 2011; Silver et al., 2017).

Every value is the mover's, in seeds: a future margin, or an outcome times `SEEDS_PER_OUTCOME`. An
edge keeps its child's sign after an extra turn and flips it otherwise.
"""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kalah_agents.models.model import Prediction
from kalah_env import Positions
from kalah_env.engine.batch import OTHER_STORE, OWN, OWN_STORE, PLAYER, Floats, Ints
from kalah_env.engine.jit import inline, kernel
from kalah_env.engine.sowing import PackedRules, play, seeds_in

MAX_SIMULATIONS = 100_000
SEEDS_PER_OUTCOME = 8.0


class SearchSettings(NamedTuple):
    """The constants of a `TreeSearch`. An outcome of 1 counts as 8 seeds."""

    exploration: float = 5.0
    """PUCT's constant, in seeds."""
    prior_temperature: float = 2.0
    """Logits are divided by this before they become priors."""
    visit_power: float = 2.0
    """In a "mean" backup an edge weighs `visits ** visit_power * exp(greed * value)`."""
    greed: float = 0.0
    """See `visit_power`."""
    backup: Literal["max", "mean"] = "max"
    """A node is worth its best edge, which keeps exact values exact, or its edges' weighted mean,
    which suits a model that predicts each action's value."""


class SearchResult(NamedTuple):
    """What a search found at each of `n` roots. Values are the mover's, of the model's kind."""

    action_values: Floats
    """[n, pits]: the value after each action; -inf where illegal."""
    visits: NDArray[np.int32]
    """[n, pits]: the simulations through each action. A row sums to `sims`."""
    actions: Ints
    """[n]: the most valuable action, with a bonus for visits, which make a value trustworthy."""

    @property
    def values(self) -> Floats:
        """[n]: the value of the chosen action."""
        return self.action_values[np.arange(len(self.actions)), self.actions]


class Trees(NamedTuple):
    """Indexed by [game, node] or [game, node, action]. Simulation n creates node n."""

    state: Ints  # [game, node, 5]
    link: NDArray[np.int32]  # [game, node, 4]: how the node was reached, by the fields below.
    child: NDArray[np.int32]  # 0 until the edge is tried.
    visits: NDArray[np.int32]
    prior: Floats
    value: Floats  # -inf for an illegal action.
    predicted: Floats  # [game, node]: the model's own value of the node.

    @classmethod
    def of(cls, roots: Positions, simulations: int) -> "Trees":
        nodes = (len(roots), simulations + 1)
        edges = (*nodes, roots.rules.pits)
        trees = cls(
            state=np.empty((*nodes, 5), np.int64),
            link=np.empty((*nodes, 4), np.int32),
            child=np.zeros(edges, np.int32),
            visits=np.zeros(edges, np.int32),
            prior=np.empty(edges, np.float32),
            value=np.empty(edges, np.float32),
            predicted=np.empty(nodes, np.float32),
        )
        trees.state[:, 0] = roots.packed.T
        return trees


_PARENT, _ACTION, _REWARD, _SIGN = range(4)  # The sign is 0 where the result is settled.

Arrays = tuple[Any, ...]
"""The fields of `Trees` or `Prediction`. Numba takes a plain tuple much faster than a named one."""


@inline
def _descend(trees: Trees, game: int, exploration: float) -> tuple[int, int]:
    """The node and action at which PUCT leaves the tree, or meets a settled result."""
    node = action = 0
    pits = trees.value.shape[2]
    while True:
        total = 1
        for pit in range(pits):
            total += trees.visits[game, node, pit]
        reach, best = exploration * math.sqrt(total), -math.inf
        for pit in range(pits):
            visits = trees.visits[game, node, pit]
            # Every legal root move is tried once, so each gets a searched value.
            bonus = 1e3 if node == 0 and visits == 0 else 0.0
            bonus += reach * trees.prior[game, node, pit] / (1 + visits)
            if trees.value[game, node, pit] + bonus > best:
                best, action = trees.value[game, node, pit] + bonus, pit
        trees.visits[game, node, action] += 1
        child = trees.child[game, node, action]
        if child == 0 or trees.link[game, child, _SIGN] == 0:
            return node, action
        node = child


@kernel
def select(
    rules: PackedRules, arrays: Arrays, new: int, exploration: float, majority: int, leaves: Ints
) -> int:
    """Make node `new` of each tree, put it in `leaves`, and count those that need the model.

    `majority` is the store that decides an outcome, or 0 for margins. A settled leaf is left out
    of `leaves`, so that a model sees only unfinished games, in batches of one size.
    """
    trees, unsettled = Trees(*arrays), 0
    for game in range(leaves.shape[1]):
        node, action = _descend(trees, game, exploration)
        row = trees.state[game, node]
        after = play(rules, (row[0], row[1], row[2], row[3], row[4]), action)
        sign = 1 if after[PLAYER] == row[PLAYER] else -1
        lead, settled = sign * (after[OWN_STORE] - after[OTHER_STORE]), after[OWN] == 0
        if majority:
            settled |= max(after[OWN_STORE], after[OTHER_STORE]) >= majority
            reward = int(SEEDS_PER_OUTCOME) * max(-1, min(lead, 1)) * settled
        else:
            reward = lead - row[OWN_STORE] + row[OTHER_STORE]
        trees.child[game, node, action] = new
        trees.link[game, new, _PARENT], trees.link[game, new, _ACTION] = node, action
        trees.link[game, new, _REWARD] = reward
        trees.link[game, new, _SIGN] = 0 if settled else sign
        for part in range(5):
            trees.state[game, new, part] = after[part]
            leaves[part, game] = trees.state[game, 0 if settled else new, part]
        unsettled += not settled
    return unsettled


@kernel
def expand(
    arrays: Arrays, new: int, heads: Arrays, temperature: float, unit: float, limit: float
) -> int:
    """Give node `new` its prediction. Returns the first game whose numbers are unusable, or -1."""
    trees, prediction = Trees(*arrays), Prediction(*heads)
    games, pits = prediction.logits.shape
    for game in range(games):
        if new and trees.link[game, new, _SIGN] == 0:
            continue
        own = trees.state[game, new, OWN]
        trees.predicted[game, new] = prediction.value[game] * unit
        usable = abs(prediction.value[game]) <= limit
        highest, total = -math.inf, 0.0
        for pit in range(pits):
            if seeds_in(own, pit):
                highest = max(highest, prediction.logits[game, pit])
                usable &= prediction.logits[game, pit] < math.inf
                usable &= abs(prediction.action_values[game, pit]) <= limit
        if not usable or highest == -math.inf:
            return int(game)
        for pit in range(pits):
            legal = seeds_in(own, pit) > 0
            logit, value = prediction.logits[game, pit], prediction.action_values[game, pit]
            weight = math.exp((logit - highest) / temperature) if legal else 0.0
            total += weight
            trees.prior[game, new, pit] = weight
            trees.value[game, new, pit] = value * unit if legal else -math.inf
        for pit in range(pits):
            trees.prior[game, new, pit] /= total
    return -1


@inline
def _mean_value(trees: Trees, game: int, node: int, power: float, greed: float) -> float:
    highest = -math.inf
    for pit in range(trees.value.shape[2]):
        if trees.visits[game, node, pit]:
            highest = max(highest, trees.value[game, node, pit])
    total, weights = trees.predicted[game, node], 1.0
    for pit in range(trees.value.shape[2]):
        if trees.visits[game, node, pit]:
            weight = float(trees.visits[game, node, pit]) ** power
            weight *= math.exp(greed * (trees.value[game, node, pit] - highest))
            total += weight * trees.value[game, node, pit]
            weights += weight
    return float(total / weights)


@inline
def _max_value(trees: Trees, game: int, node: int) -> float:
    """The best edge, tried or not. The prediction counts as one visit, against its noise."""
    highest, visits = -math.inf, 0
    for pit in range(trees.value.shape[2]):
        highest = max(highest, trees.value[game, node, pit])
        visits += trees.visits[game, node, pit]
    return float(highest + (trees.predicted[game, node] - highest) / (1 + visits))


@kernel
def back_up(arrays: Arrays, new: int, by_mean: bool, power: float, greed: float) -> None:
    trees = Trees(*arrays)
    for game in range(len(trees.value)):
        node = new
        value = trees.predicted[game, new] if trees.link[game, new, _SIGN] else 0.0
        while node:
            value = trees.link[game, node, _REWARD] + trees.link[game, node, _SIGN] * value
            node, action = trees.link[game, node, _PARENT], trees.link[game, node, _ACTION]
            trees.value[game, node, action] = value
            if by_mean:
                value = _mean_value(trees, game, node, power, greed)
            else:
                value = _max_value(trees, game, node)

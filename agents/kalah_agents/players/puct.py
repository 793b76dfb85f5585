"""PUCT tree search over many positions at once (Rosin, 2011; Silver et al., 2017).

Every value is the mover's, in seeds: a future margin, or an outcome times `SEEDS_PER_OUTCOME`. An
edge keeps its child's sign after an extra turn and flips it otherwise.
"""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kalah_agents.models.model import (
    Model,
    Prediction,
    ValueKind,
    are_probabilities,
    predict,
    warn_of_softmax,
)
from kalah_agents.players.agent import AgentError
from kalah_env import Positions
from kalah_env.engine.batch import OTHER_STORE, OWN, OWN_STORE, PLAYER, Floats, Ints
from kalah_env.engine.jit import inline, kernel
from kalah_env.engine.sowing import PackedRules, play, seeds_in
from kalah_env.positions import positions_of

MAX_SIMULATIONS = 100_000
SEEDS_PER_OUTCOME = 8.0
_NODES_AT_ONCE = 1 << 17
_SEEDS_PER_LOG_VISIT = 0.5
_SEEDS_FOR_ALL_VISITS = 1.5  # Under the two seeds by which exact margins differ.
_OVERSHOOT = 64  # Seeds by which a model that is still learning may exceed any real margin.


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
def _select(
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
def _expand(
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
def _back_up(arrays: Arrays, new: int, by_mean: bool, power: float, greed: float) -> None:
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


class _Search(NamedTuple):
    model: Model
    simulations: int
    settings: SearchSettings
    is_outcome: bool
    name: str
    is_first: bool

    def run(self, roots: Positions) -> tuple[Floats, NDArray[np.int32]]:
        nodes = (len(roots), self.simulations + 1)
        edges = (*nodes, roots.rules.pits)
        trees = Trees(
            state=np.empty((*nodes, 5), np.int64),
            link=np.empty((*nodes, 4), np.int32),
            child=np.zeros(edges, np.int32),
            visits=np.zeros(edges, np.int32),
            prior=np.empty(edges, np.float32),
            value=np.empty(edges, np.float32),
            predicted=np.empty(nodes, np.float32),
        )
        trees.state[:, 0] = roots.packed.T
        arrays, rules, by_mean = tuple(trees), roots.rules, self.settings.backup == "mean"
        exploration, _, power, greed = map(float, self.settings[:4])
        majority = (rules.total_seeds // 2 + 1) * self.is_outcome
        self._expand(arrays, 0, roots)
        for new in range(1, self.simulations + 1):
            leaves = np.empty_like(roots.packed)  # New each time, as a model may keep them.
            if _select(rules.packed, arrays, new, exploration, majority, leaves):
                self._expand(arrays, new, positions_of(rules, leaves))
            _back_up(arrays, new, by_mean, power, greed)
        return trees.value[:, 0].copy(), trees.visits[:, 0].copy()

    def _expand(self, arrays: Arrays, new: int, leaves: Positions) -> None:
        try:
            prediction = predict(self.model, leaves)
        except Exception as error:
            raise AgentError.at(self.name, leaves[0], error) from error
        if self.is_first and not new and are_probabilities(prediction.logits):
            warn_of_softmax(self.name)
        # Half precision rounds an outcome of 1 up a little.
        unit, limit = SEEDS_PER_OUTCOME, 1.01
        if not self.is_outcome:
            unit, limit = 1.0, float(leaves.rules.total_seeds + _OVERSHOOT)
        temperature = float(self.settings.prior_temperature)
        game = _expand(arrays, new, tuple(prediction), temperature, unit, limit)
        if game >= 0:
            legal = leaves.action_mask[game]
            values = np.append(prediction.value[game], prediction.action_values[game, legal])
            fault = self._fault(prediction.logits[game], values[~(np.abs(values) <= limit)])
            raise AgentError(
                f"agent {self.name!r} failed in {leaves[game]}: the model gave {fault}"
            )

    def _fault(self, logits: Floats, bad_values: Floats) -> str:
        if not bad_values.size:
            return f"logits that are NaN or not finite: {logits.tolist()}"
        if np.isnan(bad_values).any():
            return "NaN as a value"
        if self.is_outcome:
            return (
                f"the value {bad_values[0]:g}, out of an outcome's range of -1 to 1; "
                "for values in seeds, pass value='margin'"
            )
        return f"the value {bad_values[0]:g}, far out of the range of a margin in this game"


def search(
    positions: Positions,
    model: Model,
    simulations: int,
    settings: SearchSettings,
    value: ValueKind = "margin",
    name: str = "search",
    is_first: bool = False,
) -> SearchResult:
    """Search unfinished positions, with at most one call of `model` per simulation.

    If this `is_first` of the model's searches, a softmax at its end gets a warning.
    """
    job = _Search(model, simulations, settings, value == "outcome", name, is_first)
    at_once = max(1, _NODES_AT_ONCE // (simulations + 1))
    parts = [job.run(positions[i : i + at_once]) for i in range(0, len(positions), at_once)]
    values, visits = map(np.concatenate, zip(*parts, strict=True))
    if settings.backup == "mean":
        trust = _SEEDS_PER_LOG_VISIT * np.log(visits + 0.01)
    else:
        trust = _SEEDS_FOR_ALL_VISITS * visits / simulations
    actions = (values + trust).argmax(axis=1)
    return SearchResult(values / SEEDS_PER_OUTCOME if job.is_outcome else values, visits, actions)

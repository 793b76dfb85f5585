"""UCT with random play-outs (Kocsis and Szepesvári, 2006).

Several play-outs run side by side in the lanes of vector registers. Until its result is in, a
simulation counts as a loss, which steers the others elsewhere.
"""

import math

import numpy as np
from numpy.typing import NDArray

from kalah_agents.players.agent import Agent
from kalah_env import Positions, Rules
from kalah_env.checks import whole_number
from kalah_env.engine.batch import OTHER_STORE, OWN, OWN_STORE, PLAYER, Floats, Ints, read
from kalah_env.engine.chance import mix, mix32, random_pit
from kalah_env.engine.jit import inline, kernel
from kalah_env.engine.sowing import PITS, PackedRules, State, pick, play, seeds_in
from kalah_env.engine.versus import next_key, opponent_to_move, sow_in
from kalah_env.positions import live_positions
from kalah_env.usage import count_search

MAX_SIMULATIONS = 1_000_000
_EXPLORATION = 1.4
_LANES = 8
_SOWINGS_AT_ONCE = 4
_LEAF = 5 * _LANES  # `lanes` has a row for each part of a `State`, then one for the leaves.

Tree = NDArray[np.int32]
# A node's children lie side by side. Its score is for the player who moved into it.
_PARENT, _FIRST_CHILD, _CHILDREN, _PIT, _MOVER, _VISITS, _SCORE = range(7)
# Each node's mean score and 1 / sqrt(visits) are kept ready, as selection reads them most.
_MEAN, _RADIUS = range(2)
_UNTRIED = 1e6


@inline
def _expand(
    rules: PackedRules, tree: Tree, bounds: Floats, node: int, state: State, size: int
) -> int:
    tree[node, _FIRST_CHILD] = size
    for pit in range(rules[PITS] - 1, -1, -1):
        if seeds_in(state[OWN], pit):
            tree[size, _PARENT], tree[size, _PIT], tree[size, _MOVER] = node, pit, state[PLAYER]
            tree[size, _CHILDREN] = tree[size, _VISITS] = tree[size, _SCORE] = 0
            bounds[size, _MEAN], bounds[size, _RADIUS] = _UNTRIED, 0
            tree[node, _CHILDREN] += 1
            size += 1
    return size


@inline
def _select(tree: Tree, bounds: Floats, node: int) -> int:
    first: int = tree[node, _FIRST_CHILD]
    reach = _EXPLORATION * math.sqrt(math.log(np.float32(tree[node, _VISITS])))
    best, chosen = -math.inf, first
    for child in range(first, first + tree[node, _CHILDREN]):
        bound = bounds[child, _MEAN] + reach * bounds[child, _RADIUS]
        chosen, best = pick(bound > best, child, chosen), max(best, bound)
    return chosen


@inline
def _credit(tree: Tree, bounds: Floats, node: int, visits: int, score: int) -> None:
    tree[node, _VISITS] += visits
    tree[node, _SCORE] += score
    radius = np.float32(1) / np.sqrt(np.float32(tree[node, _VISITS]))
    bounds[node, _MEAN], bounds[node, _RADIUS] = tree[node, _SCORE] * radius * radius, radius


@inline
def _is_settled(state: State, half: int) -> bool:
    return (state[OWN] == 0) | (state[OWN_STORE] > half) | (state[OTHER_STORE] > half)


@kernel
def _play_on(rules: PackedRules, half: int, lanes: Ints, count: int, key: int) -> None:
    """A few random sowings in each lane. A settled game stands still."""
    for sowing in range(_SOWINGS_AT_ONCE):
        for lane in range(count):
            before = _in_lane(lanes, lane)
            after = play(rules, before, random_pit(before[OWN], mix32(key, sowing * _LANES + lane)))
            for part in range(5):
                lanes[part * _LANES + lane] = pick(
                    _is_settled(before, half), before[part], after[part]
                )


@inline
def _back_up(tree: Tree, bounds: Floats, node: int, final: State) -> None:
    result = max(-1, min(final[OWN_STORE] - final[OTHER_STORE], 1))
    while node:
        is_movers = tree[node, _MOVER] == final[PLAYER]
        _credit(tree, bounds, node, 0, 1 + pick(is_movers, result, -result))
        node = tree[node, _PARENT]


@inline
def _in_lane(lanes: Ints, lane: int) -> State:
    return (
        lanes[lane],
        lanes[_LANES + lane],
        lanes[2 * _LANES + lane],
        lanes[3 * _LANES + lane],
        lanes[4 * _LANES + lane],
    )


@kernel
def _search(
    rules: PackedRules,
    half: int,
    root: State,
    simulations: int,
    key: int,
    tree: Tree,
    bounds: Floats,
    lanes: Ints,
) -> int:
    tree[0, _CHILDREN] = tree[0, _VISITS] = 0
    size = _expand(rules, tree, bounds, 0, root, 1)
    for index in range(lanes.size):
        lanes[index] = 0
    finished = turn = 0
    while finished < simulations:
        for lane in range(_LANES):
            if not _is_settled(_in_lane(lanes, lane), half):
                continue
            if lanes[_LEAF + lane]:
                _back_up(tree, bounds, lanes[_LEAF + lane], _in_lane(lanes, lane))
                lanes[_LEAF + lane] = 0
                finished += 1
            if tree[0, _VISITS] == simulations:
                continue
            node, state, is_new = 0, root, False
            tree[0, _VISITS] += 1
            while state[OWN] and not is_new:
                if tree[node, _CHILDREN] == 0:
                    size = _expand(rules, tree, bounds, node, state, size)
                node = _select(tree, bounds, node)
                state, is_new = play(rules, state, tree[node, _PIT]), tree[node, _VISITS] == 0
                _credit(tree, bounds, node, 1, -1)
            for part in range(5):
                lanes[part * _LANES + lane] = state[part]
            lanes[_LEAF + lane] = node
        turn += 1
        _play_on(rules, half, lanes, lanes.size // 6, mix(key, turn))
    chosen = 1
    for child in range(2, 1 + tree[0, _CHILDREN]):
        if (tree[child, _VISITS], tree[child, _SCORE]) > (
            tree[chosen, _VISITS],
            tree[chosen, _SCORE],
        ):
            chosen = child
    return int(tree[chosen, _PIT])


@kernel
def _take_turns(
    rules: PackedRules,
    half: int,
    games: Ints,
    waiting: Ints,
    simulations: int,
    tree: Tree,
    bounds: Floats,
    lanes: Ints,
) -> int:
    sowings = 0
    for game in waiting:
        while opponent_to_move(games, game):
            root, key = read(games, game), next_key(games, game)
            pit = _search(rules, half, root, simulations, key, tree, bounds, lanes)
            sow_in(rules, games, game, pit)
            sowings += 1
    return sowings


class MctsAgent(Agent):
    """Plays the most visited move of a Monte Carlo tree search.

    Args:
        sims: Simulations for each move, up to a million.
        seed: Makes its play-outs repeatable.
    """

    _searches = _ours = True

    def __init__(self, sims: int = 1000, seed: int | None = None) -> None:
        super().__init__(seed)
        self.sims = whole_number("sims", sims, 1, MAX_SIMULATIONS)
        self.name = f"mcts:sims={sims}"

    def choose(self, positions: Positions) -> Ints:
        """The most visited action, shape (n,), in each of n `positions`."""
        rules = live_positions(positions).rules  # A finished root would never be left.
        count_search(f"mcts:sims={self.sims}", len(positions))
        half, arrays = rules.total_seeds // 2, self._arrays(rules)
        actions = [
            _search(rules.packed, half, board.packed, self.sims, self._key(), *arrays)
            for board in positions
        ]
        return np.array(actions, np.int64)

    def compiled_turns(self, rules: Rules, games: Ints, waiting: Ints) -> int:
        """As an environment's opponent, play whole turns in place; counts sowings (internal)."""
        half, arrays = rules.total_seeds // 2, self._arrays(rules)
        at_once = MAX_SIMULATIONS // self.sims  # Ctrl-C is only seen between kernel calls.
        parts = (waiting[first : first + at_once] for first in range(0, waiting.size, at_once))
        return sum(
            _take_turns(rules.packed, half, games, part, self.sims, *arrays) for part in parts
        )

    def _arrays(self, rules: Rules) -> tuple[Tree, Floats, Ints]:
        tree = np.empty((1 + (self.sims + 1) * rules.pits, 7), np.int32)
        return tree, np.empty((len(tree), 2), np.float32), np.empty(_LEAF + _LANES, np.int64)

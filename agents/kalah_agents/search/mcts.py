"""UCT with random play-outs."""

import math

import numpy as np
from numpy.typing import NDArray

from kalah_agents.agent import Agent
from kalah_env import Positions
from kalah_env.checks import whole_number
from kalah_env.engine.batch import OTHER_STORE, OWN, OWN_STORE, PLAYER, Ints
from kalah_env.engine.chance import mix, random_pit
from kalah_env.engine.jit import inline, kernel
from kalah_env.engine.sowing import PackedRules, State, play, seeds_in

MAX_SIMULATIONS = 1_000_000
_EXPLORATION = 1.4

Tree = NDArray[np.int32]
# A node's children lie side by side. Its score is for the player who moved into it.
_PARENT, _FIRST_CHILD, _CHILDREN, _PIT, _MOVER, _VISITS, _SCORE = range(7)


@inline
def _expand(rules: PackedRules, tree: Tree, node: int, state: State, size: int) -> int:
    tree[node, _FIRST_CHILD] = size
    for pit in range(rules[0] - 1, -1, -1):
        if seeds_in(state[OWN], pit):
            tree[size, _PARENT], tree[size, _PIT], tree[size, _MOVER] = node, pit, state[PLAYER]
            tree[size, _CHILDREN] = tree[size, _VISITS] = tree[size, _SCORE] = 0
            tree[node, _CHILDREN] += 1
            size += 1
    return size


@inline
def _select(tree: Tree, node: int) -> int:
    first: int = tree[node, _FIRST_CHILD]
    reach = _EXPLORATION * math.sqrt(math.log(tree[node, _VISITS] + 1))
    best, chosen = -math.inf, first
    for child in range(first, first + tree[node, _CHILDREN]):
        visits = tree[child, _VISITS]
        if visits == 0:
            return child
        bound = (tree[child, _SCORE] + reach * math.sqrt(visits)) / visits
        if bound > best:
            best, chosen = bound, child
    return chosen


@inline
def _play_out(rules: PackedRules, half: int, state: State, key: int) -> int:
    """South's result. A store past half the seeds settles it, so play can stop there."""
    sowing = 0
    while state[OWN] and max(state[OWN_STORE], state[OTHER_STORE]) <= half:
        state = play(rules, state, random_pit(state[OWN], mix(key, sowing)))
        sowing += 1
    result = max(-1, min(state[OWN_STORE] - state[OTHER_STORE], 1))
    return -result if state[PLAYER] else result


@kernel
def _search(
    rules: PackedRules, half: int, root: State, simulations: int, key: int, tree: Tree
) -> int:
    tree[0, _CHILDREN] = tree[0, _VISITS] = 0
    size = _expand(rules, tree, 0, root, 1)
    for simulation in range(simulations):
        node, state = 0, root
        while state[OWN] and (node == 0 or tree[node, _VISITS]):
            if tree[node, _CHILDREN] == 0:
                size = _expand(rules, tree, node, state, size)
            node = _select(tree, node)
            state = play(rules, state, tree[node, _PIT])
        result = _play_out(rules, half, state, mix(key, simulation))
        while node:
            tree[node, _VISITS] += 1
            tree[node, _SCORE] += -result if tree[node, _MOVER] else result
            node = tree[node, _PARENT]
        tree[0, _VISITS] += 1
    chosen = 1
    for child in range(2, 1 + tree[0, _CHILDREN]):
        if (tree[child, _VISITS], tree[child, _SCORE]) > (
            tree[chosen, _VISITS],
            tree[chosen, _SCORE],
        ):
            chosen = child
    return int(tree[chosen, _PIT])


class MctsAgent(Agent):
    """Plays the most visited move after `sims` simulations."""

    def __init__(self, sims: int = 1000, seed: int | None = None) -> None:
        super().__init__(seed)
        self.sims = whole_number("sims", sims, 1, MAX_SIMULATIONS)
        self.name = f"mcts:sims={sims}"

    def choose(self, positions: Positions) -> Ints:
        rules = positions.rules
        tree = np.empty((1 + (self.sims + 1) * rules.pits, 7), np.int32)
        half = rules.total_seeds // 2
        actions = [
            _search(rules.packed, half, board.packed, self.sims, self._key(), tree)
            for board in positions
        ]
        return np.array(actions, np.int64)

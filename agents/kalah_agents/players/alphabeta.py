"""Principal variation search with an n-tuple network's values at the leaves.

Values are the net seeds that the mover has still to gain, in `UNIT`s. The plain search returns
exactly what minimax to its depth would, whatever the transposition table holds. The selective one
looks further along extra turns and less far along moves that the tables rank low.
"""

from typing import Any

import numpy as np

from kalah_agents.models.ntuple import UNIT, Tables, table_value
from kalah_agents.solver.shallow import first_in_rank, ranks_by_gain
from kalah_env.engine.batch import OTHER, OWN, Ints
from kalah_env.engine.chance import mix
from kalah_env.engine.jit import inline, kernel
from kalah_env.engine.sowing import PITS, PackedRules, move, occupied, row_total, seeds_in
from kalah_env.engine.versus import opponent_to_move, sow_in

INFINITY = 1 << 14
UNLIMITED = 1 << 62
DEEPEST = 100
"""Iterative deepening ends here."""

# The search's state is one array, to keep calls cheap: these fields, then a transposition table
# whose slots hold two rows and what was found about them.
NODES_LEFT, SELECTIVE, BEST_PIT, DEPTH_DONE, VALUE, _SLOT_MASK = range(6)
_FIELDS, _SLOT = 6, 3

_RANK_OF_ZERO, _RANK_STEP = 128, UNIT // 2
_RANK_BY_VALUE_FROM = 4  # Nearer the leaves, looking up every move costs more than it saves.

# The selective search's constants, tuned on the validation set.
_RANKS_PER_REDUCTION, _MAX_REDUCTION = 4, 6
_FUTILITY_DEPTH = 8


def new_state(selective: bool, slot_bits: int = 17) -> Ints:
    """The state of one search, for one network and one thread at a time."""
    state = np.zeros(_FIELDS + (_SLOT << slot_bits), np.int64)
    state[SELECTIVE], state[_SLOT_MASK] = selective, (1 << slot_bits) - 1
    return state


@inline
def move_value(rules: PackedRules, tables: Tables, own: int, other: int, pit: int) -> int:
    """A move's net gain, plus the tables' value of the position after it."""
    own, other, gain, loss, again = move(rules, own, other, pit)
    rest = table_value(tables, own, other) if own else 0
    return UNIT * (gain - loss) + (rest if again else -rest)


@kernel
def best_move_value(rules: PackedRules, tables: Tables, own: int, other: int, beta: int) -> int:
    """The highest `move_value`, or the first that reaches `beta`."""
    best = -INFINITY
    ranks = ranks_by_gain(rules, own, other)
    while ranks and best < beta:
        pit = first_in_rank(rules, ranks)
        ranks &= ~(255 << 8 * pit)
        best = max(best, move_value(rules, tables, own, other, pit))
    return best


@inline
def _rank_of(value: int) -> int:
    return max(1, min(_RANK_OF_ZERO + value // _RANK_STEP, 255))


@inline
def _ranks_by_value(rules: PackedRules, tables: Tables, own: int, other: int) -> int:
    """A row that ranks the moves by `move_value`."""
    ranks = 0
    for pit in range(rules[PITS]):
        if seeds_in(own, pit):
            ranks |= _rank_of(move_value(rules, tables, own, other, pit)) << 8 * pit
    return ranks


@inline
def _recall(state: Ints, slot: int, own: int, other: int, depth: int) -> tuple[int, int, int]:
    """(the best pit or -1, lower bound, upper bound) from an earlier visit."""
    if state[slot] != own or state[slot + 1] != other:
        return -1, -INFINITY, INFINITY
    found = state[slot + 2]
    searched = found >> 8 & 255
    # A deeper result would make the plain search depend on what was asked before.
    if searched == depth or (state[SELECTIVE] and searched > depth):
        return found & 7, (found >> 16 & 0xFFFF) - INFINITY, (found >> 32) - INFINITY
    return found & 7, -INFINITY, INFINITY


@inline
def _likely_bounds(
    tables: Tables, own: int, other: int, depth: int, in_play: int
) -> tuple[int, int]:
    """Futility pruning: how far a search of this depth is likely to move the tables' value."""
    value = table_value(tables, own, other)
    margin = UNIT * (2 + depth) * min(in_play + 6, 30) // 30
    return value - margin, value + margin + UNIT


@kernel
def _search(
    rules: PackedRules,
    tables: Tables,
    state: Ints,
    own: int,
    other: int,
    depth: int,
    alpha: int,
    beta: int,
    ply: int,
) -> int:
    """The value `depth` sowings ahead, or a bound on it outside the window.

    At ply 0 it keeps `state[BEST_PIT]` up to date. It gives up when no nodes are left.
    """
    is_root, selective = ply == 0, state[SELECTIVE]
    in_play = row_total(own) + row_total(other)
    low, high = -UNIT * in_play, UNIT * in_play
    if low < beta and high > alpha:
        state[NODES_LEFT] -= 1
        if selective and depth <= _FUTILITY_DEPTH and beta - alpha == 1:
            low, high = _likely_bounds(tables, own, other, depth, in_play)
    if low >= beta or high <= alpha:
        return low if low >= beta else high
    if depth == 1 and not is_root:
        return best_move_value(rules, tables, own, other, beta)

    slot = _FIELDS + _SLOT * (mix(own, other) >> 32 & state[_SLOT_MASK])
    hint, low, high = _recall(state, slot, own, other, depth)
    if is_root:
        hint = state[BEST_PIT]
    elif low >= beta or high <= alpha or low == high:
        return low if low >= beta else high

    best, best_pit = -INFINITY, 0
    hinted = 255 << 8 * hint if hint >= 0 else 0
    ranks, is_ranked = hinted, False
    while best < beta and (ranks or not is_ranked):
        if not ranks:  # Ranking waits until the hinted move has failed to cut off.
            if selective or depth >= _RANK_BY_VALUE_FROM:
                ranks = _ranks_by_value(rules, tables, own, other) & ~hinted
            else:
                ranks = ranks_by_gain(rules, own, other) & ~hinted
            is_ranked = True
            continue
        pit = first_in_rank(rules, ranks)
        rank = seeds_in(ranks, pit)
        ranks &= ~(255 << 8 * pit)
        # Of equal moves at the root the last pit wins, in whatever order they are tried.
        floor = max(alpha, best - (is_root and pit > best_pit))
        next_own, next_other, gain, loss, again = move(rules, own, other, pit)
        gained = UNIT * (gain - loss)
        if next_own == 0 or depth == 1:
            value = move_value(rules, tables, own, other, pit)
        else:
            ahead = full = depth if selective and again else depth - 1
            ceiling = beta if best == -INFINITY else floor + 1
            if selective and best > -INFINITY and not is_root:
                reduction = max(0, _rank_of(floor) - rank) // _RANKS_PER_REDUCTION
                ahead = max(1, full - min(reduction, _MAX_REDUCTION))
            while True:
                low, high = floor - gained, ceiling - gained
                if not again:
                    low, high = -high, -low
                rest = _search(
                    rules, tables, state, next_own, next_other, ahead, low, high, ply + 1
                )
                if state[NODES_LEFT] < 0:
                    return 0
                value = gained + (rest if again else -rest)
                if value > floor and ahead < full:
                    ahead = full
                elif floor < value < beta and ceiling < beta:
                    ceiling = beta
                else:
                    break
        if value > (floor if is_root else best):
            best, best_pit = value, pit
            if is_root:
                state[BEST_PIT] = pit

    low, high = best if best > alpha else -INFINITY, best if best < beta else INFINITY
    state[slot], state[slot + 1] = own, other
    state[slot + 2] = best_pit | depth << 8 | low + INFINITY << 16 | high + INFINITY << 32
    return best


@kernel
def search_root(
    rules: PackedRules, tables: Tables, state: Ints, own: int, other: int, depth: int
) -> int:
    """Search one position, starting with `state[BEST_PIT]` unless that is -1."""
    bound: Any = np.int64(INFINITY)  # A kernel that calls itself takes no constants.
    return _search(rules, tables, state, own, other, depth, -bound, bound, 0 * bound)


@kernel
def best_pit(
    rules: PackedRules, tables: Tables, state: Ints, own: int, other: int, depth: int
) -> int:
    """The plain search's move. It takes the nodes from `state[NODES_LEFT]`, which must suffice."""
    state[BEST_PIT] = -1
    search_root(rules, tables, state, own, other, depth if row_total(occupied(own)) > 1 else 1)
    return int(state[BEST_PIT])


def choose_all(
    rules: PackedRules, tables: Tables, state: Ints, games: Ints, depth: int, actions: Ints
) -> None:
    """`best_pit` for each of the packed positions in `games`."""
    if depth == 1:  # Training looks no further, and so need not wait for the search to compile.
        _choose_by_value(rules, tables, games, actions)
    else:
        _choose_by_search(rules, tables, state, games, depth, actions)


@kernel
def _choose_by_value(rules: PackedRules, tables: Tables, games: Ints, actions: Ints) -> None:
    for game in range(actions.size):
        own, other, best = games[OWN, game], games[OTHER, game], -INFINITY
        for pit in range(rules[PITS]):
            if seeds_in(own, pit):
                value = move_value(rules, tables, own, other, pit)
                if value >= best:
                    best, actions[game] = value, pit


@kernel
def _choose_by_search(
    rules: PackedRules, tables: Tables, state: Ints, games: Ints, depth: int, actions: Ints
) -> None:
    state[NODES_LEFT] = UNLIMITED
    for game in range(actions.size):
        actions[game] = best_pit(rules, tables, state, games[OWN, game], games[OTHER, game], depth)


@kernel
def take_turns(
    rules: PackedRules, tables: Tables, state: Ints, games: Ints, waiting: Ints, depth: int
) -> int:
    """Play an environment's opponent in the games numbered in `waiting`, and count the sowings."""
    state[NODES_LEFT], sowings = UNLIMITED, 0
    for game in waiting:
        while opponent_to_move(games, game):
            pit = best_pit(rules, tables, state, games[OWN, game], games[OTHER, game], depth)
            sow_in(rules, games, game, pit)
            sowings += 1
    return sowings


@kernel
def deepen(
    rules: PackedRules, tables: Tables, state: Ints, own: int, other: int, nodes: int
) -> None:
    """Go on with iterative deepening from `state[DEPTH_DONE]`, for this many nodes."""
    state[NODES_LEFT] = nodes
    while state[DEPTH_DONE] < DEEPEST:
        value = search_root(rules, tables, state, own, other, state[DEPTH_DONE] + 1)
        if state[NODES_LEFT] < 0:
            break
        state[DEPTH_DONE], state[VALUE] = state[DEPTH_DONE] + 1, value

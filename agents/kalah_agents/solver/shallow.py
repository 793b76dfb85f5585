"""Alpha-beta to a set number of sowings, scored by store difference.

It is the search of the `minimax` yardstick, and gives the exact searches their first guess.
"""

import numpy as np

from kalah_env import Board, Positions
from kalah_env.engine.batch import OTHER, OTHER_STORE, OWN, OWN_STORE, Ints
from kalah_env.engine.jit import inline, kernel
from kalah_env.engine.sowing import PITS, PackedRules, Row, move, seeds_in
from kalah_env.positions import count_look_ahead

ILLEGAL = -1000
UNBOUNDED = 999


@inline
def _best_swing(rules: PackedRules, own: Row, other: Row, beta: int) -> int:
    """The last level of the search."""
    best = ILLEGAL
    for pit in range(rules[PITS] - 1, -1, -1):
        if seeds_in(own, pit):
            _, _, gain, loss, _ = move(rules, own, other, pit)
            best = max(best, gain - loss)
            if best >= beta:
                break
    return best


@inline
def ranks_by_gain(rules: PackedRules, own: Row, other: Row) -> int:
    """A row that ranks the moves: extra turns, then large gains. Empty pits get 0."""
    ranks = 0
    for pit in range(rules[PITS]):
        _, _, gain, _, again = move(rules, own, other, pit)
        rank = 127 if again else 1 + min(gain, 125)
        ranks |= (rank if seeds_in(own, pit) else 0) << 8 * pit
    return ranks


@inline
def first_in_rank(rules: PackedRules, ranks: int) -> int:
    """The pit with the highest of a row of `ranks`; of equals, the last."""
    best = 0
    for pit in range(rules[PITS]):
        best = max(best, seeds_in(ranks, pit) << 3 | pit)
    return best & 7


@kernel
def _swing(rules: PackedRules, own: Row, other: Row, depth: int, alpha: int, beta: int) -> int:
    """The change in the mover's store difference over the next `depth` sowings."""
    if depth == 1:
        return _best_swing(rules, own, other, beta)
    best = ILLEGAL
    ranks = ranks_by_gain(rules, own, other)
    while ranks and best < beta:
        pit = first_in_rank(rules, ranks)
        ranks &= ~(255 << 8 * pit)
        next_own, next_other, gain, loss, again = move(rules, own, other, pit)
        value = gain - loss
        if next_own:
            low, high = max(alpha, best) - value, beta - value
            if again:
                value += _swing(rules, next_own, next_other, depth - 1, low, high)
            else:
                value -= _swing(rules, next_own, next_other, depth - 1, -high, -low)
        best = max(best, value)
    return best


@kernel
def move_swing(
    rules: PackedRules, own: Row, other: Row, pit: int, depth: int, alpha: int, beta: int
) -> int:
    """The change in the mover's store difference over `depth` sowings, of which `pit` is first."""
    own, other, gain, loss, again = move(rules, own, other, pit)
    value = gain - loss
    if own == 0 or depth == 1:
        return value
    if again:
        return value + _swing(rules, own, other, depth - 1, alpha - value, beta - value)
    return value - _swing(rules, own, other, depth - 1, value - beta, value - alpha)


@kernel
def _score_moves(rules: PackedRules, games: Ints, depth: int, window: int, swings: Ints) -> None:
    for game in range(swings.shape[0]):
        own, other = games[OWN, game], games[OTHER, game]
        for pit in range(rules[PITS]):
            if seeds_in(own, pit):
                swings[game, pit] = move_swing(rules, own, other, pit, depth, -window, window)


def minimax_values(positions: Positions, depth: int) -> Ints:
    """The mover's store difference `depth` sowings after each action, shape (n, pits).

    An empty pit gets `ILLEGAL` or less.
    """
    count_look_ahead(f"minimax:depth={depth}", positions, depth)
    swings = np.full((len(positions), positions.rules.pits), 2 * ILLEGAL, np.int64)
    _score_moves(positions.rules.packed, positions.packed, depth, UNBOUNDED, swings)
    swings += positions.margin(positions.player)[:, None]
    return swings


def seeds_in_play(positions: Positions) -> Ints:
    """The seeds that are still in pits, shape (n,)."""
    stores = positions.packed[OWN_STORE] + positions.packed[OTHER_STORE]
    return np.asarray(positions.rules.total_seeds - stores)


def first_guesses(board: Board) -> list[int]:
    """A quick estimate of the mover's final margin after each action."""
    guesses: list[int] = minimax_values(Positions([board]), 6)[0].tolist()
    return guesses

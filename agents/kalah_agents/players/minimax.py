"""The fixed yardstick: alpha-beta to a set number of sowings, scored by store difference."""

from collections.abc import Iterable, Iterator

import numpy as np

from kalah_agents.players.agent import Agent, Doubles, evenly
from kalah_env import Board, Positions, Rules
from kalah_env.checks import whole_number
from kalah_env.engine.batch import OTHER, OWN, Ints
from kalah_env.engine.chance import mix
from kalah_env.engine.jit import inline, kernel
from kalah_env.engine.sowing import PITS, PackedRules, Row, move, seeds_in
from kalah_env.engine.versus import next_key, opponent_to_move, sow_in
from kalah_env.positions import count_look_ahead, live_positions

MAX_DEPTH = 20
ILLEGAL = -1000
_UNBOUNDED = 999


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
def _promise(rules: PackedRules, own: Row, other: Row) -> int:
    """A row that ranks the moves: extra turns, then large gains. Empty pits get 0."""
    promise = 0
    for pit in range(rules[PITS]):
        _, _, gain, _, again = move(rules, own, other, pit)
        rank = 127 if again else 1 + min(gain, 125)
        promise |= (rank if seeds_in(own, pit) else 0) << 8 * pit
    return promise


@inline
def _most_promising(rules: PackedRules, promise: int) -> int:
    best = 0
    for pit in range(rules[PITS]):
        best = max(best, seeds_in(promise, pit) << 3 | pit)
    return best & 7


@kernel
def _swing(rules: PackedRules, own: Row, other: Row, depth: int, alpha: int, beta: int) -> int:
    """The change in the mover's store difference over the next `depth` sowings."""
    if depth == 1:
        return _best_swing(rules, own, other, beta)
    best = ILLEGAL
    promise = _promise(rules, own, other)
    while promise and best < beta:
        pit = _most_promising(rules, promise)
        promise &= ~(255 << 8 * pit)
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
def _move_swing(
    rules: PackedRules, own: Row, other: Row, pit: int, depth: int, alpha: int, beta: int
) -> int:
    own, other, gain, loss, again = move(rules, own, other, pit)
    value = gain - loss
    if own == 0 or depth == 1:
        return value
    if again:
        return value + _swing(rules, own, other, depth - 1, alpha - value, beta - value)
    return value - _swing(rules, own, other, depth - 1, value - beta, value - alpha)


@kernel
def _best_pit(rules: PackedRules, games: Ints, game: int, depth: int, key: int, draw: int) -> int:
    own, other = games[OWN, game], games[OTHER, game]
    best, best_ticket, best_pit = -_UNBOUNDED, 0, 0
    promise = _promise(rules, own, other)
    while promise:
        pit = _most_promising(rules, promise)
        promise &= ~(255 << 8 * pit)
        # Ties go to the highest random ticket, so a lower ticket has to be strictly better.
        ticket = mix(key, 8 * draw + pit)
        to_beat = best - (ticket > best_ticket)
        value = _move_swing(rules, own, other, pit, depth, to_beat, _UNBOUNDED)
        if value > to_beat:
            best, best_ticket, best_pit = value, ticket, pit
    return best_pit


@kernel
def _choose(rules: PackedRules, games: Ints, depth: int, key: int, actions: Ints) -> None:
    for game in range(actions.size):
        actions[game] = _best_pit(rules, games, game, depth, key, game)


@kernel
def _take_turns(rules: PackedRules, games: Ints, waiting: Ints, depth: int) -> int:
    sowings = 0
    for game in waiting:
        while opponent_to_move(games, game):
            key = next_key(games, game)
            sow_in(rules, games, game, _best_pit(rules, games, game, depth, key, key & 0xFFFF))
            sowings += 1
    return sowings


@kernel
def _score_moves(rules: PackedRules, games: Ints, depth: int, window: int, swings: Ints) -> None:
    for game in range(swings.shape[0]):
        own, other = games[OWN, game], games[OTHER, game]
        for pit in range(rules[PITS]):
            if seeds_in(own, pit):
                swings[game, pit] = _move_swing(rules, own, other, pit, depth, -window, window)


def minimax_values(positions: Positions, depth: int) -> Ints:
    """The mover's store difference `depth` sowings after each action, shape (n, pits).

    An empty pit gets `ILLEGAL` or less.
    """
    count_look_ahead(f"minimax:depth={depth}", positions, depth)
    swings = np.full((len(positions), positions.rules.pits), 2 * ILLEGAL, np.int64)
    _score_moves(positions.rules.packed, positions.packed, depth, _UNBOUNDED, swings)
    swings += positions.margin(positions.player)[:, None]
    return swings


class MinimaxAgent(Agent):
    """Looks `depth` sowings ahead, extra moves included, and breaks ties uniformly.

    Args:
        depth: From 1 to 20. Each further sowing takes about 2.5 times as long.
        seed: Makes its choices among equal moves repeatable.

    >>> MinimaxAgent(depth=8).act(Board.parse("0,0,0,1,2,0/21/0,2,1,0,0,0/21 S"))
    4
    """

    _ours = True

    def __init__(self, depth: int = 4, seed: int | None = None) -> None:
        super().__init__(seed)
        self.depth = whole_number("depth", depth, 1, MAX_DEPTH)
        self.name, self._searches = f"minimax:depth={depth}", self.depth > 1

    def choose(self, positions: Positions) -> Ints:
        """A best action, shape (n,), in each of n `positions`."""
        count_look_ahead(f"minimax:depth={self.depth}", positions, self.depth)
        actions = np.empty(len(positions), np.int64)
        for part in self._parts(actions.size):
            games = np.ascontiguousarray(positions.packed[:, part])
            _choose(positions.rules.packed, games, self.depth, self._key(), actions[part])
        return actions

    def compiled_turns(self, rules: Rules, games: Ints, waiting: Ints) -> int:
        """As an environment's opponent, play whole turns in place; counts sowings (internal)."""
        parts = self._parts(waiting.size)
        return sum(_take_turns(rules.packed, games, waiting[part], self.depth) for part in parts)

    def _parts(self, count: int) -> Iterator[slice]:
        at_once = max(1, int(2e7 / 2.7**self.depth))  # Ctrl-C is only seen between kernel calls.
        return (slice(first, first + at_once) for first in range(0, count, at_once))

    def action_values(self, board: Board) -> tuple[int | None, ...]:
        """The store difference it expects for the mover after each action; None where illegal."""
        values = minimax_values(live_positions([board]), self.depth)[0].tolist()
        return tuple(value if value > ILLEGAL else None for value in values)

    def probabilities_batch(self, positions: Positions | Iterable[Board]) -> Doubles:
        """The same probability for each of the best actions: shape (n, pits)."""
        positions = self._playable(positions)
        values = np.empty((len(positions), positions.rules.pits), np.int64)
        for part in self._parts(len(positions)):
            values[part] = minimax_values(positions[part], self.depth)
        return evenly(values == values.max(axis=1, keepdims=True))


class GreedyAgent(MinimaxAgent):
    """Takes the most seeds now: `minimax:depth=1`. `seed` makes its tie-breaks repeatable."""

    _ours = True

    def __init__(self, seed: int | None = None) -> None:
        super().__init__(1, seed)
        self.name = "greedy"

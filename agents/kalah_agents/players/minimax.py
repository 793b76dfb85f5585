"""The fixed yardstick: alpha-beta to a set number of sowings, scored by store difference."""

from collections.abc import Iterable, Iterator

import numpy as np

from kalah_agents.players.agent import Agent, Doubles, evenly
from kalah_agents.solver.shallow import (
    ILLEGAL,
    UNBOUNDED,
    first_in_rank,
    minimax_values,
    move_swing,
    ranks_by_gain,
)
from kalah_env import Board, Positions, Rules
from kalah_env.checks import whole_number
from kalah_env.engine.batch import OTHER, OWN, Ints
from kalah_env.engine.chance import mix
from kalah_env.engine.jit import kernel
from kalah_env.engine.sowing import PackedRules
from kalah_env.engine.versus import next_key, opponent_to_move, sow_in
from kalah_env.positions import count_look_ahead, live_positions

MAX_DEPTH = 20


@kernel
def _best_pit(rules: PackedRules, games: Ints, game: int, depth: int, key: int, draw: int) -> int:
    own, other = games[OWN, game], games[OTHER, game]
    best, best_ticket, best_pit = -UNBOUNDED, 0, 0
    ranks = ranks_by_gain(rules, own, other)
    while ranks:
        pit = first_in_rank(rules, ranks)
        ranks &= ~(255 << 8 * pit)
        # Ties go to the highest random ticket, so a lower ticket has to be strictly better.
        ticket = mix(key, 8 * draw + pit)
        to_beat = best - (ticket > best_ticket)
        value = move_swing(rules, own, other, pit, depth, to_beat, UNBOUNDED)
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

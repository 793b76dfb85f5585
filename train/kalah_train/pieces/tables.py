"""Look-up tables that learn from compiled self-play.

The tables stand still while a batch of games is played, and each game has its own random numbers.
So threads can share out the games, and the result does not depend on how many there are.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kalah_agents.models.ntuple import LANES, UNIT, NTupleNetwork, Tables, block_indices, lane_index
from kalah_agents.players.alphabeta import INFINITY, best_move_value, move_value
from kalah_env import Positions, Rules
from kalah_env.engine.batch import OTHER, OWN, Ints
from kalah_env.engine.chance import mix
from kalah_env.engine.jit import inline, kernel
from kalah_env.engine.sowing import PITS, PackedRules, move, occupied, row_total, seeds_in
from kalah_env.positions import draw_key, live_positions
from kalah_env.usage import count_simulated, count_sowings

MAX_GAME_LENGTH = 256
"""Moves learnt from in one game. A longer game is cut there, and its end is estimated."""

# What is noted of each move: the position, the best and the chosen move's value, and its outcome.
_OWN, _OTHER, _TARGET, _CHOSEN, _GAINED, _SIGN = range(6)
FIELDS = 6
ENTRY, STEP_SIZE = range(2)


class TableLearner:
    """An `NTupleNetwork` that starts at zero, and learns by TD(lambda) from games against itself.

    The games run in compiled code, as an environment's steps would cost more than the learning.
    Their moves and look-aheads are counted as any others are.

    Args:
        rules: The game.
        caps: Which cells each table looks at, as `NTupleNetwork` takes them.
        threads: How many share out the games. It changes no result.

    >>> learner = TableLearner(Rules(2, 2), np.ones((16, 6), np.uint8))
    >>> starts, rng = Positions.openings(8, Rules(2, 2)), np.random.default_rng(0)
    >>> updates, error = learner.learn(starts, rng, rate=1, exploration=1, noise=0, trace=0.5)
    >>> bool(learner.network.entries.any())
    True
    """

    network: NTupleNetwork
    """The tables, which change in place."""

    def __init__(self, rules: Rules, caps: NDArray[np.uint8], threads: int = 1) -> None:
        shape = len(caps), int((caps + 1.0).prod(axis=1).max())
        self.network, self._threads = NTupleNetwork(rules, caps, np.zeros(shape, np.int8)), threads
        self._unrounded = np.zeros((*shape, 2), np.float32)
        self._unrounded[..., STEP_SIZE] = 1
        # Compile now, so that a budget of time goes to learning.
        self.learn(Positions.openings(1, rules)[:0], np.random.default_rng(0), 0, 0, 0, 0)

    def learn(
        self,
        starts: Positions,
        rng: np.random.Generator,
        rate: float,
        exploration: float,
        noise: float,
        trace: float,
    ) -> tuple[int, float]:
        """Play a game from each of `starts`, looking one move ahead, and learn from every move.

        Args:
            starts: Unfinished positions.
            rng: The source of its random choices.
            rate: The learning rate, which is shared out among the tables.
            exploration: The share of moves that are random.
            noise: Up to this many seeds are added to each move's value.
            trace: The lambda of the returns.

        Returns:
            The moves learnt from, and the sum of their squared errors in seeds.
        """
        rules, tables, count = self.network.rules, self.network.tables, len(starts)
        games = np.empty((count, MAX_GAME_LENGTH, FIELDS), np.int64)
        lengths = np.zeros(count, np.int64)
        given = rules.packed, tables, live_positions(starts, rules).packed, draw_key(rng)
        choices = float(exploration), round(noise * UNIT), float(trace)
        play = partial(_play_games, *given, *choices, games, lengths)
        edges = [count * part // self._threads for part in range(self._threads + 1)]
        with ThreadPoolExecutor(self._threads) as pool:
            others = pool.map(play, edges[1:-1], edges[2:])
            count_simulated(play(edges[0], edges[1]) + sum(others))
        count_sowings(int(lengths.sum()))
        return _update(tables, self._unrounded, games, lengths, float(rate))

    def state_dict(self) -> dict[str, Any]:
        """The entries before rounding and their step sizes, shape (groups, table size, 2)."""
        return {"unrounded": self._unrounded}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Continue from what `state_dict` gave."""
        self._unrounded[:] = state["unrounded"]
        self.network.entries[:] = np.rint(self._unrounded[..., ENTRY])


@inline
def _turn_value(
    rules: PackedRules, tables: Tables, own: int, other: int, pit: int
) -> tuple[int, int]:
    """A move's value, and the moves tried. Tables judge an extra turn badly, so it is played."""
    next_own, next_other, gain, _, again = move(rules, own, other, pit)
    if again:
        value = UNIT * gain + best_move_value(rules, tables, next_own, next_other, INFINITY)
        return value, 1 + row_total(occupied(next_own))
    return move_value(rules, tables, own, other, pit), 1


@kernel
def _play_games(
    rules: PackedRules,
    tables: Tables,
    starts: Ints,
    key: int,
    exploration: float,
    noise: int,
    trace: float,
    games: Ints,
    lengths: Ints,
    first: int,
    stop: int,
) -> int:
    """Play games `first` to `stop`, and note each position with its lambda-return.

    `games` has shape (n, `MAX_GAME_LENGTH`, `FIELDS`), and `starts` holds packed positions.
    Returns the moves tried in looking ahead.
    """
    tried = 0
    for game in range(first, stop):
        own, other, notes = starts[OWN, game], starts[OTHER, game], games[game]
        stream, length = mix(key, game), 0
        while own and length < MAX_GAME_LENGTH:
            bits = mix(stream, length)
            explores = (bits >> 32 & 0xFFFF) < exploration * 0x10000
            best = best_bid = -INFINITY
            choice = chosen = 0
            for pit in range(rules[PITS]):
                if seeds_in(own, pit):
                    value, moves = _turn_value(rules, tables, own, other, pit)
                    tried += moves
                    luck = mix(bits, pit) & 0xFFFF
                    bid = luck if explores else value + (luck * noise >> 16)
                    best = max(best, value)
                    if bid > best_bid:
                        best_bid, choice, chosen = bid, pit, value
            note = notes[length]
            note[_OWN], note[_OTHER], note[_TARGET], note[_CHOSEN] = own, other, best, chosen
            own, other, gain, loss, again = move(rules, own, other, choice)
            note[_GAINED], note[_SIGN] = UNIT * (gain - loss), 1 if again else -1
            length += 1
        lengths[game] = length
        # The best move's value, corrected by how much better the chosen move went than expected.
        for step in range(length - 2, -1, -1):
            note = notes[step]
            surprise = note[_GAINED] + note[_SIGN] * notes[step + 1, _TARGET] - note[_CHOSEN]
            note[_TARGET] += np.rint(trace * surprise)
    return tried


@kernel
def _update(
    tables: Tables, weights: NDArray[np.float32], games: Ints, lengths: Ints, rate: float
) -> tuple[int, float]:
    """Move each noted position's value towards its target: (updates, summed squared error).

    `weights` has shape (groups, size, 2): each entry before rounding, and its own step size, which
    falls as the fourth root of its number of updates. `tables` gets the rounded entries.
    """
    shares, entries = tables
    updates, squared_error = 0, 0.0
    for game in range(lengths.size):
        for step in range(lengths[game] - 1, -1, -1):
            own, other = games[game, step, _OWN], games[game, step, _OTHER]
            error = np.float32(games[game, step, _TARGET])
            for block in range(len(entries) // LANES):
                indices = block_indices(shares, own, other, block)
                for lane in range(LANES):
                    error -= weights[
                        np.uint64(block * LANES + lane), lane_index(indices, lane), ENTRY
                    ]
            change = np.float32(error * rate / len(entries))
            for block in range(len(entries) // LANES):
                indices = block_indices(shares, own, other, block)
                for lane in range(LANES):
                    group, index = np.uint64(block * LANES + lane), lane_index(indices, lane)
                    size = weights[group, index, STEP_SIZE]
                    weight = weights[group, index, ENTRY] + change * size
                    weight = max(np.float32(-127), min(weight, np.float32(127)))
                    weights[group, index, ENTRY] = weight
                    weights[group, index, STEP_SIZE] = size - np.float32(0.25) * size**5
                    entries[group, index] = np.rint(weight)
            updates += 1
            squared_error += float(error / UNIT) ** 2
    return updates, squared_error

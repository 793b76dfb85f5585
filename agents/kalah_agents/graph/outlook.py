"""The adversary's quick view of how a game will end under perfect play."""

import functools

import numpy as np

from kalah_agents.agent import Doubles
from kalah_agents.models.ntuple import UNIT, Tables, pretrained_tables, table_value
from kalah_agents.search.minimax import minimax_values
from kalah_agents.solver.endgame import (
    MAX_TABLE_SEEDS,
    Shares,
    build_table,
    table_index,
    table_layout,
    table_size,
)
from kalah_env import Positions, Rules
from kalah_env.engine.batch import OTHER, OTHER_STORE, OWN, OWN_STORE, Bools, Ints
from kalah_env.engine.jit import kernel

_TABLE_SIZE = 4_000_000  # Built in a moment, so that no result depends on the solver's cache.
_DEPTH = 4


def seeds_in_play(positions: Positions) -> Ints:
    stores = positions.packed[OWN_STORE] + positions.packed[OTHER_STORE]
    return np.asarray(positions.rules.total_seeds - stores)


def outlook(positions: Positions, seats: Ints) -> tuple[Doubles, Bools]:
    """The final margins that `seats` can expect, and which of them are exact.

    Late positions are in a small endgame table. The others get the values of the shipped look-up
    tables if the board has six pits, or else those of a short minimax search.
    """
    rules, in_play = positions.rules, seeds_in_play(positions)
    seeds, shares = _endgame_table(rules)
    gains, early = np.zeros(len(positions)), np.flatnonzero(in_play > seeds)
    _look_up(table_layout(rules.pits, seeds), shares, seeds, positions.packed, in_play, gains)
    if rules.pits == Rules().pits:
        _estimate(_shipped_tables(), positions.packed, early, gains)
    elif early.size:
        rest = positions[early]
        gains[early] = minimax_values(rest, _DEPTH).max(axis=1) - rest.margin(rest.player)
    margins = positions.margin(seats) + np.where(positions.player == seats, gains, -gains)
    return np.asarray(margins, np.float64), in_play <= seeds


@functools.lru_cache(maxsize=4)
def _endgame_table(rules: Rules) -> tuple[int, Shares]:
    sizes = range(min(rules.total_seeds, MAX_TABLE_SEEDS) + 1)
    seeds = max(each for each in sizes if table_size(rules.pits, each) <= _TABLE_SIZE)
    return seeds, build_table(rules.packed, seeds, int)


@functools.cache
def _shipped_tables() -> Tables:
    return pretrained_tables().tables


@kernel
def _look_up(
    layout: Ints, shares: Shares, seeds: int, games: Ints, in_play: Ints, gains: Doubles
) -> None:
    for game in range(gains.size):
        if 0 < in_play[game] <= seeds:
            share = shares[table_index(layout, games[OWN, game], games[OTHER, game])]
            gains[game] = 2 * share - in_play[game]


@kernel
def _estimate(tables: Tables, games: Ints, early: Ints, gains: Doubles) -> None:
    for game in early:
        gains[game] = table_value(tables, games[OWN, game], games[OTHER, game]) / UNIT

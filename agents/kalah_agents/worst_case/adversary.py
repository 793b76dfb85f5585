"""A lower bound on the worst case: games against a search that knows the policy.

The adversary takes the expectation over the policy's moves and the maximum over its own, as in
Timbers et al. (2022). It looks ahead a sowing at a time, so that the policy answers in batches.
At each step it follows only a beam of the likeliest and most promising lines, and estimates the
rest. Whatever it gets wrong, its games are real, so their mean cannot overstate the worst case.
"""

import functools
from typing import NamedTuple

import numpy as np

from kalah_agents.matches import PlayedGames, play_pairs
from kalah_agents.models.ntuple import UNIT, Tables, table_value
from kalah_agents.players.agent import Agent, Doubles
from kalah_agents.solver import endgame
from kalah_agents.solver.endgame import SOLVER, Shares, table_index
from kalah_agents.solver.prover import learnt_tables
from kalah_agents.solver.shallow import minimax_values, seeds_in_play
from kalah_agents.worst_case.listing import Advance
from kalah_agents.worst_case.policy import chances_of
from kalah_env import Positions, Rules
from kalah_env.engine.batch import OTHER, OWN, PLAYER, Bools, Ints
from kalah_env.engine.chance import mix
from kalah_env.engine.jit import kernel
from kalah_env.progress import progress_bar
from kalah_env.usage import count_search

_TABLE_SIZE = 4_000_000  # Built in a moment, so that no result depends on the solver's cache.
_DEPTH = 4
MAX_WIDTH = 1024
_LINES_AT_ONCE = 1 << 14
_UNLIKELY = 1e-3  # A move of the policy's that is rarer than this is not looked at.
_SEEDS_PER_LOG_CHANCE = 2.0
_STEPS_PER_SEED = 2 / 3  # A search's full steps for each seed in play, with some room to spare.
_TIE_BREAK = 1e-6  # Of lines with one outcome, it prefers the better margin.


def outlook(positions: Positions, seats: Ints) -> tuple[Doubles, Bools]:
    """The final margins that `seats` can expect, and which of them are exact.

    Late positions are in a small endgame table. The others get the values of the shipped look-up
    tables if the board has six pits, or else those of a short minimax search.
    """
    rules, in_play = positions.rules, seeds_in_play(positions)
    seeds, shares = _endgame_table(rules)
    gains, early = np.zeros(len(positions)), np.flatnonzero(in_play > seeds)
    layout, learnt = endgame.table_layout(rules.pits, seeds), learnt_tables(rules.pits)
    _look_up(layout, shares, seeds, learnt, positions.packed, in_play, gains)
    if early.size and not len(learnt[1]):
        rest = positions[early]
        gains[early] = minimax_values(rest, _DEPTH).max(axis=1) - rest.margin(rest.player)
    margins = positions.margin(seats) + np.where(positions.player == seats, gains, -gains)
    return np.asarray(margins, np.float64), in_play <= seeds


@functools.lru_cache(maxsize=4)
def _endgame_table(rules: Rules) -> tuple[int, Shares]:
    sizes = range(min(rules.total_seeds, endgame.MAX_TABLE_SEEDS) + 1)
    seeds = max(each for each in sizes if endgame.table_size(rules.pits, each) <= _TABLE_SIZE)
    return seeds, endgame.build_table(rules.packed, seeds, int)


@kernel
def _look_up(
    layout: Ints,
    shares: Shares,
    seeds: int,
    learnt: Tables,
    games: Ints,
    in_play: Ints,
    gains: Doubles,
) -> None:
    for game in range(gains.size):
        own, other = games[OWN, game], games[OTHER, game]
        if in_play[game] > seeds:
            gains[game] = table_value(learnt, own, other) / UNIT
        elif in_play[game]:
            gains[game] = 2 * shares[table_index(layout, own, other)] - in_play[game]


class _Level(NamedTuple):
    """The moves from one step's beam, sorted by the position that they are from."""

    parents: Ints
    actions: Ints
    chances: Doubles  # The policy's.
    is_own: Bools  # For each position of the beam: whether the adversary moves.
    values: Doubles  # Estimates for the adversary.
    followed: Ints  # The moves that make the next beam.


class Adversary(Agent):
    """Searches for a best response to `policy`, following `width` lines at each step.

    It follows at most `budget` lines in all, and tells `advance` of them.
    """

    _searches = _ours = True
    _oracle = SOLVER

    def __init__(
        self,
        policy: Agent,
        rules: Rules,
        payoff: str,
        width: int,
        budget: float = np.inf,
        advance: Advance = int,
    ) -> None:
        super().__init__()
        self.name, self.rules = f"adversary of {policy.name}", rules
        self.policy, self.payoff, self.width = policy, payoff, width
        self.deterministic = policy._knows_probabilities
        self._left, self._advance = budget, advance
        self.steps = 0.0  # What its searches so far need, at any width.

    def choose(self, positions: Positions) -> Ints:
        count_search("adversary", len(positions))
        actions = positions.action_mask.argmax(axis=1)
        choices = np.flatnonzero(positions.action_mask.sum(axis=1) > 1)
        roots, places = distinct(positions[choices])
        self.steps += _STEPS_PER_SEED * int(seeds_in_play(roots).sum())
        at_once = _LINES_AT_ONCE // max(self.width, 1)
        parts = [roots[first : first + at_once] for first in range(0, len(roots), at_once)]
        if parts:
            actions[choices] = np.concatenate(list(map(self._best_actions, parts)))[places]
        return np.asarray(actions)

    def _best_actions(self, beam: Positions) -> Ints:
        seats, roots, log_chances = beam.packed[PLAYER], np.arange(len(beam)), np.zeros(len(beam))
        levels = []
        while len(beam):
            is_own = beam.player == seats[roots]
            rows = beam.action_mask.astype(np.float64)
            if (theirs := np.flatnonzero(~is_own & (rows.sum(axis=1) > 1))).size:
                asked, places = distinct(beam[theirs])
                rows[theirs] = chances_of(self.policy, asked)[places]
            parents, actions = np.nonzero(rows > _UNLIKELY)
            chances, roots = rows[parents, actions], roots[parents]
            children = beam[parents].play(actions)
            margins, is_exact = outlook(children, seats[roots])
            values, is_open = margins, ~children.is_over
            if self.payoff == "outcome":
                values, is_open = _outcomes(children, seats[roots], margins, is_exact)
                has_win = np.bincount(parents, ~is_open & (margins > 0)) > 0
                is_open &= ~(is_own & has_win)[parents]
            log_chances = log_chances[parents] + np.log(chances)
            promise = margins + _SEEDS_PER_LOG_CHANCE * log_chances
            followed = _best_of_each(np.flatnonzero(is_open), roots, promise, self.width)
            if followed.size > self._left:
                followed = followed[:0]
            self._left -= followed.size
            self._advance(followed.size)
            levels.append(_Level(parents, actions, chances, is_own, values, followed))
            beam, roots, log_chances = children[followed], roots[followed], log_chances[followed]
        return _backed_up(levels)


def _outcomes(
    positions: Positions, seats: Ints, margins: Doubles, is_exact: Bools
) -> tuple[Doubles, Bools]:
    """The likely outcome for `seats`, and whether the policy's errors could raise it."""
    in_play, leads = seeds_in_play(positions), positions.margin(seats)
    is_sure = is_exact | (np.abs(leads) > in_play)
    values = np.where(is_sure, np.sign(margins), np.tanh(margins / (1 + in_play / 8)))
    is_open = ~is_sure | (np.sign(leads + in_play) > values)
    return values + _TIE_BREAK * margins, is_open


def _best_of_each(candidates: Ints, roots: Ints, promise: Doubles, width: int) -> Ints:
    """Up to `width` of the candidates for each root, those of most promise."""
    order = candidates[np.argsort(1e4 * roots[candidates] - promise[candidates], kind="stable")]
    ranks = np.arange(order.size) - np.searchsorted(roots[order], roots[order])
    return np.asarray(order[ranks < width])


def _backed_up(levels: list[_Level]) -> Ints:
    """The best action of each root."""
    values = np.empty(0)
    for level in reversed(levels):
        level.values[level.followed] = values
        firsts = np.searchsorted(level.parents, np.arange(level.is_own.size))
        weighted = np.add.reduceat(level.chances * level.values, firsts)
        expected = weighted / np.add.reduceat(level.chances, firsts)
        values = np.where(level.is_own, np.maximum.reduceat(level.values, firsts), expected)
    best = np.flatnonzero(level.values == values[level.parents])
    return np.asarray(level.actions[best[np.unique(level.parents[best], return_index=True)[1]]])


def distinct(positions: Positions) -> tuple[Positions, Ints]:
    """The different ones, by a 63-bit hash, and for each of `positions` its place among them."""
    keys = np.empty(len(positions), np.int64)
    _hash(positions.packed, keys)
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return positions[firsts], places


@kernel
def _hash(games: Ints, keys: Ints) -> None:
    for game in range(keys.size):
        keys[game] = 0
        for row in range(len(games)):
            keys[game] = mix(keys[game] ^ games[row, game], 1)


def play_adversary(
    policy: Agent, openings: Positions, payoff: str, budget: int, progress: bool
) -> tuple[Adversary, PlayedGames]:
    """Each opening from both seats, with the policy as the first agent.

    The games are first played without search, to see how wide a beam the `budget` allows.
    """
    adversary = functools.partial(Adversary, policy, openings.rules, payoff)
    trial = adversary(width=0)
    play_pairs((policy, trial), openings)
    width = min(int(budget / max(trial.steps, 1)), MAX_WIDTH)
    with progress_bar("Searching", budget, progress, unit=" positions", unit_scale=True) as bar:
        games = play_pairs((policy, adversary(width, budget, bar.update)), openings)
    return adversary(width), games

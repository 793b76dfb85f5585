"""Compiled passes over a listing: values backwards, and what can be reached forwards.

A set of seats is a number with bit 0 for South and bit 1 for North. Values are South's.
A policy's probabilities in position `game` are `chances[rows[game]]`, so positions can share them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kalah_agents.players.agent import Doubles
from kalah_agents.worst_case.listing import Counts, Indices, Listing
from kalah_env.engine.batch import Bools, Ints
from kalah_env.engine.jit import kernel

Payoffs = NDArray[np.int16]
Game = tuple[Indices, Counts, Ints, Indices, Doubles, int]
"""The first six arguments of `back_up` and `flow`."""


class PerfectPlay(NamedTuple):
    """For each position, under one payoff."""

    values: Payoffs
    actions: Counts  # A perfect move.
    at_risk: Counts  # The seats that can end with less than their perfect value.


def perfect_play(listing: Listing, payoff: str) -> PerfectPlay:
    count, unfinished = listing.player.size, listing.unfinished
    margins = listing.positions(np.arange(unfinished, count)).margin(0)
    ranges = np.empty((count, 3), np.int16)
    ranges[unfinished:] = (np.sign(margins) if payoff == "outcome" else margins)[:, None]
    actions, at_risk = np.zeros(count, np.uint8), np.zeros(count, np.uint8)
    _solve(listing.successors, listing.player, unfinished, ranges, actions, at_risk)
    return PerfectPlay(ranges[:, 1].copy(), actions, at_risk)


@kernel
def _solve(
    successors: Indices,
    player: Counts,
    unfinished: int,
    ranges: Payoffs,
    actions: Counts,
    at_risk: Counts,
) -> None:
    """`ranges` gets the lowest payoff of any play, that of perfect play, and the highest."""
    for game in range(unfinished - 1, -1, -1):
        sign, lowest, best, highest = 1 - 2 * player[game], 1000, -8000, -1000
        for pit in range(successors.shape[1]):
            child = successors[game, pit]
            if child >= 0:
                lowest, highest = min(lowest, ranges[child, 0]), max(highest, ranges[child, 2])
                best = max(best, 8 * sign * ranges[child, 1] + pit)
        value, actions[game] = sign * (best >> 3), best & 7
        ranges[game, 0], ranges[game, 1], ranges[game, 2] = lowest, value, highest
        at_risk[game] = (lowest < value) + 2 * (highest > value)


@kernel
def back_up(
    successors: Indices,
    player: Counts,
    games: Ints,
    rows: Indices,
    chances: Doubles,
    responders: int,
    values: Doubles,
    actions: Counts,
) -> None:
    """Set the values of `games`, which are in rising order, and the actions of the `responders`.

    The other seats play by `chances`. Of equally good actions, a responder takes the last.
    """
    for game in games[::-1]:
        if responders >> player[game] & 1:
            sign, best = 1 - 2 * player[game], -np.inf
            for pit in range(successors.shape[1]):
                child = successors[game, pit]
                if child >= 0 and sign * values[child] >= best:
                    best, actions[game] = sign * values[child], pit
            values[game] = sign * best
        else:
            total = 0.0
            for pit in range(successors.shape[1]):
                if chances[rows[game], pit] > 0:
                    total += chances[rows[game], pit] * values[successors[game, pit]]
            values[game] = total


@kernel
def flow(
    successors: Indices,
    player: Counts,
    games: Ints,
    rows: Indices,
    chances: Doubles,
    responders: int,
    actions: Counts,
    reach: Doubles,
) -> None:
    """Pass the `reach` of each of `games` on to its successors, as `back_up` played them."""
    for game in games:
        if reach[game] == 0:
            continue
        if responders >> player[game] & 1:
            reach[successors[game, actions[game]]] += reach[game]
        else:
            for pit in range(successors.shape[1]):
                if chances[rows[game], pit] > 0:
                    reach[successors[game, pit]] += reach[game] * chances[rows[game], pit]


@kernel
def explore(
    successors: Indices,
    player: Counts,
    seat: int,
    at_risk: Counts,
    rows: Indices,
    chances: Doubles,
    known: Bools,
    waiting: Bools,
    met: Bools,
    questions: Ints,
) -> int:
    """Follow the `waiting` positions as far as the `chances` of the policy in `seat` are `known`.

    Its opponent may play anything. Positions where the policy risks nothing are left out. Those
    whose chances are needed next stay waiting and go in `questions`; returns how many they are.
    """
    count, pits = 0, successors.shape[1]
    for game in range(waiting.size):
        if not waiting[game]:
            continue
        if at_risk[game] >> seat & 1:
            is_turn = player[game] == seat
            if is_turn and not known[rows[game]]:
                moves = last = 0
                for pit in range(pits):
                    if successors[game, pit] >= 0:
                        moves, last = moves + 1, pit
                if moves > 1:
                    questions[count] = game
                    count += 1
                    continue
                chances[rows[game], last] = 1
            met[game] = True
            for pit in range(pits):
                child = successors[game, pit]
                if child >= 0 and not met[child] and (not is_turn or chances[rows[game], pit] > 0):
                    waiting[child] = True
        waiting[game] = False
    return count


@kernel
def store_rows(answers: Doubles, rows: Indices, chances: Doubles) -> None:
    """`chances[rows] = answers`, several times faster."""
    for answer, row in enumerate(rows):
        for pit in range(answers.shape[1]):
            chances[row, pit] = answers[answer, pit]

"""Every position that a policy can meet: the moves it may play, and all of its opponent's."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from kalah_agents.solver.shallow import minimax_values, seeds_in_play
from kalah_agents.worst_case.listing import Advance
from kalah_env import Board, Positions
from kalah_env.engine.batch import OTHER, OWN, OWN_STORE, PLAYER, Bools, Ints
from kalah_env.positions import positions_of

BYTES_PER_POSITION = 250
"""A bound on what a walk keeps of each position, while its tables grow too."""

Moves = Callable[[Positions], Bools]
"""The actions that a policy may play in each position, shape (n, pits)."""
History = list[tuple[Ints, Ints]]
"""For each level of a walk, each position's parent in the level before and the action from it."""

_POSITIONS_AT_ONCE = 512
_RANKING_DEPTH = 4


@dataclass
class Walk:
    """What a walk found."""

    holds: bool | None = None
    """Whether every line reaches the goal; None if the budget ran out."""
    positions: int = 0
    """Undecided positions whose moves were followed."""
    line: list[int] = field(default_factory=list)
    """The actions of a line that puts the goal out of reach."""
    answers: list[tuple[Positions, Ints]] = field(default_factory=list)
    """The positions that the policy was asked, with its actions."""
    dropped: bool = False
    """Whether a narrow walk left out positions that could matter."""


def walk(
    policy: Moves,
    seat: int,
    start: Board,
    least_margin: int,
    budget: int,
    advance: Advance,
    width: int | None = None,
) -> Walk:
    """Whether `policy`, in `seat`, always ends at least `least_margin` ahead.

    It goes breadth first, meets each position once, and ends a line as soon as the seeds still in
    play cannot change the answer. It keeps at most `budget` positions, and tells `advance` how
    many more it has visited.

    With a `width` it goes on to ever worse lines. It then follows only that many positions of each
    level, those that look worst for the policy, and a single one once it has visited `budget`.
    """
    found, frontier = Walk(), Positions([start])
    worst, best = _margin_range(frontier, seat)
    if not worst[0] < least_margin <= best[0]:
        return Walk(holds=bool(worst[0] >= least_margin))
    seen = set(keys_of(frontier))
    history: History = []
    while len(frontier):
        level = []
        for first in range(0, len(frontier), _POSITIONS_AT_ONCE):
            part = frontier[first : first + _POSITIONS_AT_ONCE]
            allowed, is_turn = part.action_mask, part.player == seat
            if is_turn.any():
                allowed[is_turn] = policy(part[is_turn])
            parents, actions = allowed.nonzero()
            found.answers.append((part[parents[is_turn[parents]]], actions[is_turn[parents]]))
            found.positions += len(part)
            advance(len(part))
            children = part[parents].play(actions)
            worst, best = _margin_range(children, seat)
            if best.min() < least_margin:
                found.line = _retrace([*history, (parents + first, actions)], int(best.argmin()))
                found.holds, least_margin = False, int(best.min())
                if width is None:
                    return found
            undecided = np.flatnonzero(worst < least_margin)
            keyed = dict(zip(keys_of(children[undecided]), undecided.tolist(), strict=True))
            new = np.array([index for key, index in keyed.items() if key not in seen], np.int64)
            if width is None and len(seen) + new.size > budget:
                return found
            seen.update(keyed)
            level.append((children.packed[:, new], parents[new] + first, actions[new]))
        games, parents, actions = (np.concatenate(each, -1) for each in zip(*level, strict=True))
        frontier = positions_of(start.rules, np.ascontiguousarray(games))
        if width is not None and len(frontier) > (room := width if found.positions < budget else 1):
            values = minimax_values(frontier, _RANKING_DEPTH).max(axis=1)
            order = np.argsort(np.where(frontier.player == seat, values, -values), kind="stable")
            seen.difference_update(keys_of(frontier[order[room:]]))
            kept = order[:room]
            frontier, parents, actions = frontier[kept], parents[kept], actions[kept]
            found.dropped = True
        history.append((parents, actions))
    if not (found.line or found.dropped):
        found.holds = True
    return found


def only(actions: Ints, positions: Positions) -> Bools:
    """The `Moves` that allow nothing but `actions`."""
    return np.asarray(actions[:, None] == np.arange(positions.rules.pits))


def _margin_range(positions: Positions, seat: int) -> tuple[Ints, Ints]:
    """The final margins of `seat` if it gets none, and all, of the seeds in play."""
    margins, in_play = positions.margin(seat), seeds_in_play(positions)
    return margins - in_play, margins + in_play


def keys_of(positions: Positions) -> list[bytes]:
    """Each position as a short run of bytes. The other store follows from the rest."""
    games = positions.packed
    words = np.stack([games[OWN], games[OTHER], 2 * games[OWN_STORE] + games[PLAYER]], axis=1)
    keys: list[bytes] = words.view("V24").ravel().tolist()
    return keys


def _retrace(history: History, index: int) -> list[int]:
    """The actions that lead to position `index` of the last level."""
    line = []
    for parents, actions in reversed(history):
        line.append(int(actions[index]))
        index = int(parents[index])
    return line[::-1]

"""Every position that a policy can meet: the moves it may play, and all of its opponent's."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from kalah_env import Board, Positions
from kalah_env.engine.batch import OTHER, OTHER_STORE, OWN, OWN_STORE, PLAYER, Bools, Ints
from kalah_env.positions import positions_of

BYTES_PER_POSITION = 250
"""A bound on what a walk keeps of each position, while its tables grow too."""

Moves = Callable[[Positions], Bools]
"""The actions that a policy may play in each position, shape (n, pits)."""
History = list[tuple[Ints, Ints]]
"""For each level of a walk, each position's parent in the level before and the action from it."""

_POSITIONS_AT_ONCE = 512


@dataclass
class Walk:
    """What a walk found."""

    holds: bool | None = None
    """Whether every line reaches the goal; None if the budget ran out."""
    positions: int = 0
    """Undecided positions whose moves were followed."""
    line: list[int] = field(default_factory=list)
    """The actions of a shortest line that puts the goal out of reach."""
    answers: list[tuple[Positions, Ints]] = field(default_factory=list)
    """The positions that the policy was asked, with its actions."""


def walk(
    policy: Moves,
    seat: int,
    start: Board,
    least_margin: int,
    budget: int,
    advance: Callable[[int], object],
) -> Walk:
    """Whether `policy`, in `seat`, always ends at least `least_margin` ahead.

    It goes breadth first, meets each position once, and ends a line as soon as the seeds still in
    play cannot change the answer. It keeps at most `budget` positions, and tells `advance` how
    many more it has visited.
    """
    found, frontier = Walk(), Positions([start])
    worst, best = margin_range(frontier, seat)
    if not worst[0] < least_margin <= best[0]:
        return Walk(holds=bool(worst[0] >= least_margin))
    seen = set(keys_of(frontier))
    history: History = []
    while len(frontier):
        level = []
        for first, part in _parts(frontier):
            parents, actions = moves_from(part, seat, policy)
            turns = part.player[parents] == seat
            found.answers.append((part[parents[turns]], actions[turns]))
            found.positions += len(part)
            advance(len(part))
            children = part[parents].play(actions)
            worst, best = margin_range(children, seat)
            if best.min() < least_margin:
                found.line = retrace([*history, (parents + first, actions)], int(best.argmin()))
                found.holds = False
                return found
            undecided = np.flatnonzero(worst < least_margin)
            keyed = dict(zip(keys_of(children[undecided]), undecided.tolist(), strict=True))
            new = np.array([index for key, index in keyed.items() if key not in seen], np.int64)
            if len(seen) + new.size > budget:
                return found
            seen.update(keyed)
            level.append((children.packed[:, new], parents[new] + first, actions[new]))
        games, parents, actions = (np.concatenate(each, -1) for each in zip(*level, strict=True))
        history.append((parents, actions))
        frontier = positions_of(start.rules, np.ascontiguousarray(games))
    found.holds = True
    return found


def only(actions: Ints, positions: Positions) -> Bools:
    """The `Moves` that allow nothing but `actions`."""
    return np.asarray(actions[:, None] == np.arange(positions.rules.pits))


def moves_from(positions: Positions, seat: int, policy: Moves) -> tuple[Ints, Ints]:
    """(position, action) for each move that the policy may play, each of its opponent's."""
    allowed = positions.action_mask
    turns = np.flatnonzero(positions.player == seat)
    if turns.size:
        allowed[turns] = policy(positions[turns])
    parents, actions = allowed.nonzero()
    return parents, actions


def margin_range(positions: Positions, seat: int) -> tuple[Ints, Ints]:
    """The final margins of `seat` if it gets none, and all, of the seeds in play."""
    in_play = positions.rules.total_seeds - positions.packed[[OWN_STORE, OTHER_STORE]].sum(axis=0)
    margins = positions.margin(seat)
    return margins - in_play, margins + in_play


def keys_of(positions: Positions) -> list[bytes]:
    """Each position as a short run of bytes. The other store follows from the rest."""
    games = positions.packed
    words = np.stack([games[OWN], games[OTHER], 2 * games[OWN_STORE] + games[PLAYER]], axis=1)
    keys: list[bytes] = words.view("V24").ravel().tolist()
    return keys


def retrace(history: History, index: int) -> list[int]:
    """The actions that lead to position `index` of the last level."""
    line = []
    for parents, actions in reversed(history):
        line.append(int(actions[index]))
        index = int(parents[index])
    return line[::-1]


def _parts(positions: Positions) -> Iterator[tuple[int, Positions]]:
    for first in range(0, len(positions), _POSITIONS_AT_ONCE):
        yield first, positions[first : first + _POSITIONS_AT_ONCE]

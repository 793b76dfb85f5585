"""Which cells each table looks at."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from kalah_env import Rules

Group = dict[int, int]
"""The cap of each of a group's cells."""

_TABLE_SIZE = 1 << 15
# The caps of randomly drawn pits, and whose row total joins them (None for neither).
_DRAWN = (((13, 13, 1, 1, 1), 0), ((13, 13, 1, 1, 1), 1), ((13, 5, 3, 3, 1, 1, 1, 1), None))
_DRAWN_TOTAL_CAP = 15


def choose_groups(rules: Rules, count: int) -> NDArray[np.uint8]:
    """The caps of `count` groups, shape (count, 2 * pits + 2), as `NTupleNetwork` takes them.

    They depend on the rules alone, not on a run's seed.
    """
    caps = np.zeros((count, 2 * rules.pits + 2), np.uint8)
    for row, group in zip(caps, _groups(rules.pits), strict=False):
        group = {cell: min(cap, rules.total_seeds) for cell, cap in group.items()}
        while math.prod(cap + 1 for cap in group.values()) > _TABLE_SIZE:
            group[max(group, key=group.__getitem__)] -= 1
        row[list(group)] = list(group.values())
    return caps


def _groups(pits: int) -> Iterator[Group]:
    totals = pits, 2 * pits + 1
    facing = [(pit, 2 * pits - pit) for pit in range(pits)]
    # Extra turns: a whole row, with each pit counted until it overshoots the store.
    for first in (0, pits + 1):
        yield {first + pit: pits - pit + 1 for pit in range(pits)}
    # The final sweep: both totals.
    for pair in facing:
        yield dict.fromkeys(totals, 20) | dict.fromkeys(pair, 7)
    # Captures: where a sowing starts, where it ends, and the pits that face them.
    for one, another in itertools.combinations(facing, 2):
        yield dict.fromkeys(one + another, 9)
    rng, cells = np.random.default_rng(0), [cell for pair in facing for cell in pair]
    for caps, side in itertools.cycle(_DRAWN):
        group = dict(zip(rng.permutation(cells).tolist(), caps, strict=False))
        yield group if side is None else group | {totals[side]: _DRAWN_TOTAL_CAP}

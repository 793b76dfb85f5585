"""What a network sees. Stored weights depend on this: a change needs a new encoding name."""

import numpy as np

from kalah_env import Positions, Rules
from kalah_env.engine.batch import OTHER, OTHER_STORE, OWN, OWN_STORE, Floats, Ints
from kalah_env.engine.jit import kernel
from kalah_env.engine.sowing import PackedRules, seeds_in, sow

PITS_ONLY = "pits-v1"
"""Per pit, mover's first: its count one-hot and as a number, and what sowing it would capture."""
WITH_STORES = "pits-stores-v1"
"""The same, followed by the mover's store and the other store."""
ENCODINGS = (PITS_ONLY, WITH_STORES)


def feature_count(rules: Rules, encoding: str) -> int:
    return 2 * rules.pits * (2 * rules.pits + 8) + 2 * (encoding == WITH_STORES)


@kernel
def _encode(rules: PackedRules, games: Ints, store_scale: float, features: Floats) -> None:
    pits = rules[0]
    crowded = 2 * pits + 4  # Counts from here up share one slot.
    for game in range(features.shape[0]):
        own, other = games[OWN, game], games[OTHER, game]
        first = 0
        for _ in range(2):
            for pit in range(pits):
                seeds = seeds_in(own, pit)
                captured = sow(rules, own, other, pit)[3] if seeds else 0
                features[game, first + min(seeds, crowded)] = 1
                features[game, first + crowded + 1] = seeds / 8
                features[game, first + crowded + 2] = captured > 0
                features[game, first + crowded + 3] = captured / 4
                first += crowded + 4
            own, other = other, own
        if features.shape[1] > first:
            features[game, first] = games[OWN_STORE, game] * store_scale
            features[game, first + 1] = games[OTHER_STORE, game] * store_scale


def encode(positions: Positions, encoding: str) -> Floats:
    rules = positions.rules
    features = np.zeros((len(positions), feature_count(rules, encoding)), np.float32)
    _encode(rules.packed, positions.packed, 4 / rules.total_seeds, features)
    return features

"""What a network sees. Stored weights depend on this: a change needs a new encoding name."""

import math
import sys
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kalah_env import Positions, Rules
from kalah_env.checks import one_of
from kalah_env.engine.batch import OTHER, OTHER_STORE, OWN, OWN_STORE, Floats, Ints
from kalah_env.engine.elementwise import ArrayRules
from kalah_env.engine.jit import inline, kernel
from kalah_env.engine.sowing import PackedRules, seeds_in, sow
from kalah_env.rules import rules_or_default

Encoding = Literal["pits-v1", "pits-stores-v1"]
PITS_ONLY: Encoding = "pits-v1"
WITH_STORES: Encoding = "pits-stores-v1"
ENCODINGS = (PITS_ONLY, WITH_STORES)


def feature_count(rules: Rules | None = None, encoding: Encoding = WITH_STORES) -> int:
    """How many features `encode` gives a position of `rules`.

    >>> feature_count(Rules(), "pits-v1")
    240
    """
    pits = rules_or_default(rules).pits
    stores = 2 if one_of("encoding", encoding, ENCODINGS) == WITH_STORES else 0
    return 2 * pits * (2 * pits + 8) + stores


@inline
def _encode_rows(rules: PackedRules, own: int, other: int, features: Floats) -> None:
    pits = rules[0]
    crowded = 2 * pits + 4  # Counts from here up share one slot.
    first = 0
    for _ in range(2):
        for pit in range(pits):
            seeds = seeds_in(own, pit)
            captured = sow(rules, own, other, pit)[3] if seeds else 0
            features[first + min(seeds, crowded)] = 1
            features[first + crowded + 1] = seeds / 8
            features[first + crowded + 2] = captured > 0
            features[first + crowded + 3] = captured / 4
            first += crowded + 4
        own, other = other, own


@kernel
def _encode(
    rules: PackedRules, games: Ints, stores: bool, store_scale: float, features: Floats
) -> None:
    for game in range(features.shape[0]):
        _encode_rows(rules, games[OWN, game], games[OTHER, game], features[game])
        if stores:
            features[game, -2] = games[OWN_STORE, game] * store_scale
            features[game, -1] = games[OTHER_STORE, game] * store_scale


@kernel
def _pack(observations: Floats, total: int, games: Ints) -> int:
    """Fill `games`. Returns the first row that does not count `total` seeds, or -1."""
    half = observations.shape[1] // 2
    for game in range(len(observations)):
        counted = 0
        for cell in range(2 * half):
            if not 0 <= observations[game, cell] <= total:
                return game
            seeds = int(observations[game, cell])
            if seeds != observations[game, cell]:
                return game
            side = int(cell >= half)
            pit = cell - side * half
            if pit == half - 1:
                games[OWN_STORE + side, game] = seeds
            else:
                games[OWN + side, game] |= seeds << 8 * pit
            counted += seeds
        if counted != total:
            return game
    return -1


def check_cells(shape: tuple[int, ...], rules: Rules) -> None:
    if len(shape) != 2 or shape[1] != 2 * rules.pits + 2:
        raise ValueError(
            f"observations of {rules} have shape (n, {2 * rules.pits + 2}), not {tuple(shape)}"
        )


def games_of(observations: NDArray[Any], rules: Rules) -> Ints:
    check_cells(observations.shape, rules)
    games = np.zeros((5, len(observations)), np.int64)
    if (row := _pack(observations, rules.total_seeds, games)) >= 0:
        raise ValueError(
            f"{observations[row].tolist()} does not count the {rules.total_seeds} seeds of "
            f"{rules}; give the game's own rules, and observations that are not scaled"
        )
    return games


def encode_arrays(
    xp: Any, arange: Callable[[int], Any], cells: Any, rules: Rules, encoding: Encoding
) -> Any:
    """`encode` for float32 observations in `xp`, which is torch or `jax.numpy`.

    Raising an error would mean reading values back, so a row that is not seed counts gives NaN.
    """
    pits, crowded = rules.pits, 2 * rules.pits + 4
    sides = cells.reshape(-1, 2, pits + 1)
    own, turned = sides[:, :, :pits], xp.stack([sides[:, 1], sides[:, 0]], 1)
    views = [side[:, :, cell, None] for side in (sides, turned) for cell in range(pits + 1)]
    captured = ArrayRules.of(rules, xp.where).foresee(views, arange(pits))[2]
    slots, seeds, captured = arange(crowded + 4), own[..., None], captured[..., None]
    features = xp.where(seeds.clip(0, crowded) == slots, 1.0, 0.0)
    for slot, number in enumerate((seeds / 8, captured.clip(0, 1), captured / 4), crowded + 1):
        features = xp.where(slots == slot, number, features)
    features = features.reshape(-1, feature_count(rules, PITS_ONLY))
    if feature_count(rules, encoding) > features.shape[1]:
        features = xp.concatenate([features, sides[:, :, pits] * (4 / rules.total_seeds)], 1)
    faults = abs(cells - abs(xp.floor(cells))).sum(1) + abs(cells.sum(1) - rules.total_seeds)
    return xp.where(faults[:, None] == 0, features, math.nan)


def encode(
    positions: Positions | ArrayLike, encoding: Encoding = WITH_STORES, rules: Rules | None = None
) -> Floats:
    """The features that our own networks learn from. `Encoder` is the same as a torch module.

    Each pit, the mover's first, gives `2 * pits + 8` features: its count one-hot (large counts
    share the last slot), its count / 8, whether sowing it would capture, and that capture / 4.

    Args:
        positions: `Positions`, or the environments' observations, of shape `[n, 2 * pits + 2]`.
            They may be JAX arrays inside `jit`; one that is not seed counts then gives NaN.
        encoding: "pits-v1" is the pits alone. "pits-stores-v1" ends with the mover's store and the
            other, each over a quarter of all seeds.
        rules: The rules of observations; by default Kalah(6,4). `Positions` have their own.

    Returns:
        float32 of shape `[n, feature_count(rules, encoding)]`.

    >>> encode(Positions.openings(3)).shape
    (3, 242)
    """
    if isinstance(positions, Positions):
        rules, games = positions.rules, positions.packed
    else:
        rules, jax = rules_or_default(rules), sys.modules.get("jax")
        if jax is not None and isinstance(positions, jax.core.Tracer):
            check_cells(positions.shape, rules)
            cells = positions.astype(np.float32)
            return encode_arrays(jax.numpy, np.arange, cells, rules, encoding)  # type: ignore[no-any-return]
        games = games_of(np.ascontiguousarray(positions, np.float32), rules)
    features = np.zeros((games.shape[1], feature_count(rules, encoding)), np.float32)
    stores = features.shape[1] > 2 * rules.pits * (2 * rules.pits + 8)
    _encode(rules.packed, games, stores, 4 / rules.total_seeds, features)
    return features

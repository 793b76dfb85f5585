"""Random numbers for kernels, as a pure function of a key and a counter."""

from typing import Any

import numpy as np

from kalah_env.engine.jit import inline
from kalah_env.engine.sowing import occupied, row_total, running_totals


@inline
def mix(key: int, counter: int) -> int:
    """63 random bits, by the SplitMix64 finaliser."""
    bits: Any = np.uint64(key) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits = np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))
    return bits  # type: ignore[no-any-return]


@inline
def mix32(key: int, counter: int) -> int:
    """32 random bits, using only the multiplications that vector units have."""
    bits = (key + counter) & 0xFFFFFFFF
    bits = ((bits ^ bits >> 16) * 0x21F0AAAD) & 0xFFFFFFFF
    bits = ((bits ^ bits >> 15 ^ key >> 32) * 0x735A2D97) & 0xFFFFFFFF
    return bits ^ bits >> 15


@inline
def random_pit(row: int, bits: int) -> int:
    """A uniformly chosen non-empty pit of a row that has one."""
    filled_so_far = running_totals(occupied(row))
    choice = ((bits & 0xFFFFFFFF) * (filled_so_far >> 56 & 15)) >> 32
    # Bit 4 of a byte comes on where the running count exceeds the choice.
    beyond = (filled_so_far + (15 - choice) * 0x0101010101010101) >> 4
    return 8 - row_total(beyond & 0x0101010101010101)

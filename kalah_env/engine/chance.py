"""Random numbers for kernels, as a pure function of a key and a counter."""

from typing import Any

import numpy as np

from kalah_env.engine.jit import inline
from kalah_env.engine.sowing import Row, occupied, running_totals


@inline
def mix(key: int, counter: int) -> int:
    """63 random bits, by the SplitMix64 finaliser (Steele, Lea and Flood, 2014)."""
    bits: Any = np.uint64(key) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits = np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))
    return bits  # type: ignore[no-any-return]


@inline
def mix32(key: int, counter: int) -> int:
    """32 random bits, using only the multiplications that vector units have."""
    # The constants were found by Wellons's Hash Prospector.
    bits = (key + counter) & 0xFFFFFFFF
    bits = ((bits ^ bits >> 16) * 0x21F0AAAD) & 0xFFFFFFFF
    bits = (((bits ^ bits >> 15 ^ key >> 32) & 0xFFFFFFFF) * 0x735A2D97) & 0xFFFFFFFF
    return bits ^ bits >> 15


@inline
def below(bound: int, bits: int) -> int:
    """A number from 0 to `bound` - 1, from 32 random bits, with no division (Lemire, 2019)."""
    return ((bits & 0xFFFFFFFF) * bound) >> 32


@inline
def random_pit(row: Row, bits: int) -> int:
    """A uniformly chosen non-empty pit of a row, or 0 if it has none."""
    filled_so_far = running_totals(occupied(row))
    choice = below(filled_so_far >> 56 & 15, bits)
    # Bit 4 of a byte comes on where the running count exceeds the choice.
    # Each half of the row is taken by itself, as vector units multiply only 32 bits.
    offset = ((15 - choice) & 15) * 0x01010101
    low, high = filled_so_far + offset, (filled_so_far >> 32 & 0xFFFFFFFF) + offset
    beyond = (low & 0x10101010) + (high & 0x10101010)
    return -(beyond * 0x01010101 >> 28) & 7

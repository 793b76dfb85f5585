"""A table of what searches have learnt about positions.

A bucket is one cache line: three positions in full, so no two are ever confused, and a 32-bit
note on each. A note's top byte says how much it is worth keeping.
"""

import numpy as np

from kalah_env.engine.batch import Ints
from kalah_env.engine.jit import inline

_BUCKET_WORDS = 8
_NOTE = 0xFFFFFFFF


def new_memory(size_bytes: int) -> Ints:
    words = max(size_bytes // 64, 1) * _BUCKET_WORDS
    padded = np.zeros(words + _BUCKET_WORDS, np.int64)
    start = -padded.ctypes.data % 64 // 8
    return padded[start : start + words]


@inline
def bucket_of(memory: Ints, own: int, other: int) -> int:
    bits = np.uint64(own) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(other)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    bucket = ((bits >> np.uint64(32)) * np.uint64(memory.size >> 3)) >> np.uint64(32)
    return np.int64(bucket) * _BUCKET_WORDS  # type: ignore[return-value]


@inline
def _note(memory: Ints, bucket: int, slot: int) -> int:
    word: int = memory[np.uint64(bucket + 6 + (slot >> 1))]
    return (word >> 32 * (slot & 1)) & _NOTE


@inline
def _holds(memory: Ints, bucket: int, slot: int, own: int, other: int) -> bool:
    first = bucket + 2 * slot
    same: bool = (memory[np.uint64(first)] == own) & (memory[np.uint64(first + 1)] == other)
    return same


@inline
def recall(memory: Ints, bucket: int, own: int, other: int) -> int:
    """The position's note, or 0."""
    note = 0
    for slot in range(3):
        note |= _note(memory, bucket, slot) * _holds(memory, bucket, slot, own, other)
    return note


@inline
def remember(memory: Ints, bucket: int, own: int, other: int, note: int) -> None:
    """Replace the position's note or, if it has none, the bucket's least valuable one."""
    chosen, lowest = 0, _NOTE
    for slot in range(3):
        worth = -1 if _holds(memory, bucket, slot, own, other) else _note(memory, bucket, slot)
        if worth < lowest:
            chosen, lowest = slot, worth
    memory[bucket + 2 * chosen], memory[bucket + 2 * chosen + 1] = own, other
    word, shift = bucket + 6 + (chosen >> 1), 32 * (chosen & 1)
    memory[word] = memory[word] & ~(_NOTE << shift) | note << shift

"""The transposition table: what searches have learnt about positions.

A bucket is one cache line: three positions in full, so no two are ever confused, a 32-bit entry
for each, and a version. An entry's top byte says how much it is worth keeping.

Threads share the table under a sequence lock (Boehm, "Can seqlocks get along with programming
language memory models?", 2012): the version is odd during a write. Nobody waits, as a reader that
meets a writer finds nothing, and a second writer drops its entry.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from kalah_env.engine.batch import Ints
from kalah_env.engine.jit import inline, kernel

_SLOTS = 3
_BUCKET_WORDS = 8
_ENTRY_WORDS, _VERSION_WORD = 6, 7  # The third entry is the low half of the version's word.
_ENTRY_BITS = 0xFFFFFFFF
_WRITING = 1 << 32


def _compare_and_swap(typing_context: Any, array: Any, index: Any, old: Any, new: Any) -> Any:
    """Set `array[index]` to `new` if it is `old`, in one step, and say whether it was."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = context.make_array(signature.args[0])(context, builder, args[0])
        address = builder.gep(words.data, [args[1]])
        return builder.extract_value(builder.cmpxchg(address, *args[2:], "acquire"), 1)

    return types.boolean(array, types.int64, types.int64, types.int64), generate


def _fence(ordering: str) -> Any:
    def define(typing_context: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            builder.fence(ordering)

        return types.void(), generate

    return intrinsic(define)


compare_and_swap: Callable[[Any, int, int, int], bool] = intrinsic(_compare_and_swap)
acquire_fence: Callable[[], None] = _fence("acquire")
release_fence: Callable[[], None] = _fence("release")


def new_transpositions(size_bytes: int) -> Ints:
    """An empty table of about this size, aligned to a cache line."""
    words = max(size_bytes // 64, 1) * _BUCKET_WORDS
    padded = np.zeros(words + _BUCKET_WORDS, np.int64)
    start = -padded.ctypes.data % 64 // 8
    return padded[start : start + words]


def capacity(table: Ints) -> int:
    """How many positions the table can hold."""
    return table.size // _BUCKET_WORDS * _SLOTS


@inline
def bucket_of(table: Ints, own: int, other: int) -> int:
    """Where the position's bucket starts. The range is cut as in Lemire's "fastrange"."""
    bits = np.uint64(own) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(other)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    bucket = ((bits >> np.uint64(32)) * np.uint64(np.uint32(table.size >> 3))) >> np.uint64(32)
    return np.int64(bucket) * _BUCKET_WORDS  # type: ignore[return-value]


@inline
def _entry(table: Ints, bucket: int, slot: int) -> int:
    word: int = table[np.uint64(bucket + _ENTRY_WORDS + (slot >> 1))]
    return (word >> 32 * (slot & 1)) & _ENTRY_BITS


@inline
def _holds(table: Ints, bucket: int, slot: int, own: int, other: int) -> bool:
    first = bucket + 2 * slot
    same: bool = (table[np.uint64(first)] ^ own) | (table[np.uint64(first + 1)] ^ other) == 0
    return same


@inline
def probe(table: Ints, bucket: int, own: int, other: int) -> int:
    """The position's entry, or 0."""
    version = table[np.uint64(bucket + _VERSION_WORD)]
    acquire_fence()
    entry = 0
    for slot in range(_SLOTS):
        entry |= _entry(table, bucket, slot) * _holds(table, bucket, slot, own, other)
    acquire_fence()
    return entry if table[np.uint64(bucket + _VERSION_WORD)] == version & ~_WRITING else 0


@inline
def store(table: Ints, bucket: int, own: int, other: int, entry: int) -> None:
    """Replace the position's entry or, if it has none, the bucket's least valuable one."""
    lock = bucket + _VERSION_WORD
    version = table[np.uint64(lock)] & ~_WRITING
    if not compare_and_swap(table, lock, version, version | _WRITING):
        return
    release_fence()
    lowest = 1 << 62
    for slot in range(_SLOTS):
        worth = (_entry(table, bucket, slot) + 1) * (not _holds(table, bucket, slot, own, other))
        lowest = min(lowest, worth << 2 | slot)
    slot = lowest & 3
    table[np.uint64(bucket + 2 * slot)], table[np.uint64(bucket + 2 * slot + 1)] = own, other
    word, shift = np.uint64(bucket + _ENTRY_WORDS + (slot >> 1)), 32 * (slot & 1)
    table[word] = table[word] & ~(_ENTRY_BITS << shift) | entry << shift
    release_fence()
    table[np.uint64(lock)] += _WRITING


@kernel
def spread_out(table: Ints, old_size: int) -> None:
    """Move the entries of a table that has grown from `old_size` words to their new buckets.

    None moves down, so going from the top leaves those still to be moved alone.
    """
    for bucket in range(old_size - _BUCKET_WORDS, -1, -_BUCKET_WORDS):
        held = _take(table, bucket, 0), _take(table, bucket, 1), _take(table, bucket, 2)
        table[bucket + _ENTRY_WORDS] = table[bucket + _VERSION_WORD] = 0
        for own, other, entry in held:
            if own:
                store(table, bucket_of(table, own, other), own, other, entry)


@inline
def _take(table: Ints, bucket: int, slot: int) -> tuple[int, int, int]:
    own, other = table[bucket + 2 * slot], table[bucket + 2 * slot + 1]
    table[bucket + 2 * slot] = table[bucket + 2 * slot + 1] = 0
    return own, other, _entry(table, bucket, slot)

"""Large output arrays without the page faults of fresh memory."""

import math
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

_BUFFERS_REMEMBERED = 24


class Recycler:
    """Like `np.empty`, but reuses the memory of earlier arrays once nothing refers to them."""

    def __init__(self) -> None:
        self._lent: list[tuple[memoryview, weakref.ref[NDArray[Any]]]] = []

    def __call__(self, shape: int | tuple[int, ...], dtype: "np.dtype[Any]") -> NDArray[Any]:
        size = dtype.itemsize * (shape if isinstance(shape, int) else math.prod(shape))
        for index, (memory, borrower) in enumerate(self._lent):
            if memory.nbytes == size and borrower() is None:
                del self._lent[index]
                break
        else:
            memory = np.empty(size, np.uint8).data
        # Every view of the result keeps `owner` alive, so its death means that all are gone.
        owner = np.frombuffer(memory, dtype)
        self._lent = [*self._lent[-_BUFFERS_REMEMBERED:], (memory, weakref.ref(owner))]
        return owner.reshape(shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return Recycler, ()

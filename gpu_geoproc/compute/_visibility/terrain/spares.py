"""Large arrays that are used again once nothing refers to them.

The system clears each fresh page, which takes about as long as reading a DEM into it.
"""

from __future__ import annotations

import weakref
from collections import deque
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

from ..._arrays import Array


class Spares:
    """It never holds more arrays than were once in use together."""

    def __init__(self) -> None:
        self._free: deque[Array] = deque()

    def empty(self, count: int, dtype: DTypeLike) -> Array:
        size, block = count * np.dtype(dtype).itemsize, np.zeros(0, np.uint8)
        with suppress(IndexError):
            block = self._free.pop()
        if len(block) < size:
            del block
            block = np.empty(size, np.uint8)
        # Through a memoryview, every view of the result keeps the result itself alive.
        array = np.frombuffer(block.data, dtype, count)
        weakref.finalize(array, self._free.append, block)
        return array

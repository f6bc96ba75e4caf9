"""Tables of a whole grid: in memory, or in temporary files if they pass the budget."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
from numpy.typing import DTypeLike

from ...runtime.scratch import explaining_disk_errors, scratch_file
from .._arrays import Array
from ..grid import Window

_WHAT = "The grid's tables"


class MemoryTable:
    """A table in memory."""

    def __init__(self, shape: tuple[int, int], dtype: DTypeLike = np.float64) -> None:
        self.values = np.empty(shape, dtype)

    def read(self, window: Window) -> Array:
        """Return a view of the window, so that writing to it changes the table."""
        return self.values[window.within()]

    def write(self, window: Window, values: Array) -> None:
        self.values[window.within()] = values


class RowTable(MemoryTable):
    """A table in memory that has one value for each row."""

    def __init__(self, rows: int) -> None:
        super().__init__((rows, 1))

    def read(self, window: Window) -> Array:
        return self.values[window.top : window.bottom]

    def write(self, window: Window, values: Array) -> None:
        self.values[window.top : window.bottom] = values


class FileTable:
    """A table in a temporary file, which is read and written row by row."""

    def __init__(self, shape: tuple[int, int], dtype: DTypeLike, files: ExitStack) -> None:
        self._columns = shape[1]
        self._dtype = np.dtype(dtype)
        size = shape[0] * shape[1] * self._dtype.itemsize
        advice = "Make room there, or raise GPU_GEOPROC_MEMORY_MB."
        self._file = files.enter_context(scratch_file(size, _WHAT, advice))

    def read(self, window: Window) -> Array:
        values = np.empty(window.shape, self._dtype)
        with explaining_disk_errors(_WHAT):
            for row in self._rows(window, values):
                self._file.readinto(row.data)
        return values

    def write(self, window: Window, values: Array) -> None:
        whole = np.ascontiguousarray(np.broadcast_to(values, window.shape), self._dtype)
        with explaining_disk_errors(_WHAT):
            for row in self._rows(window, whole):
                self._file.write(row.data)
            self._file.flush()

    def _rows(self, window: Window, values: Array) -> Iterator[Array]:
        for number, row in enumerate(values, window.top):
            self._file.seek((number * self._columns + window.left) * self._dtype.itemsize)
            yield row


Table = MemoryTable | FileTable

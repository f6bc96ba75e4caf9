"""Counts of cells, for warnings about a raster that is read piece by piece."""

from __future__ import annotations

import numpy as np

from .._arrays import Array
from ..grid import Window

BLOCK = 256
"""Windows that are whole blocks of this side are counted fastest."""


class CellCount:
    """A count of cells that takes each once, however often its window is read."""

    def __init__(self) -> None:
        self.count = 0
        self.first: tuple[int, int] | None = None
        """The row and column of the first cell that was counted."""
        self._counted: dict[Window, Array] = {}  # Each block has a bit for each cell.
        self._full = np.packbits(np.ones((BLOCK, BLOCK), bool))

    def add(self, window: Window, chosen: Array) -> None:
        if not chosen.any():
            return
        if self.first is None:
            row, column = divmod(int(chosen.argmax()), window.shape[1])
            self.first = window.top + row, window.left + column
        top, left = window.top // BLOCK * BLOCK, window.left // BLOCK * BLOCK
        for corner in Window(top, left, window.bottom, window.right).tiles(BLOCK, BLOCK):
            block = Window(corner.top, corner.left, corner.top + BLOCK, corner.left + BLOCK)
            part = block & window
            before = self._counted.get(block)
            if before is self._full or not (new := chosen[part.within(window)]).any():
                continue
            if before is None and part == block and new.all():
                self.count = self.count + block.cells
                self._counted[block] = self._full
                continue
            cells = np.zeros(block.shape, bool)
            if before is not None:
                cells = np.unpackbits(before).view(bool).reshape(block.shape)
            self.count += int(np.count_nonzero(new & ~cells[part.within(block)]))
            cells[part.within(block)] |= new
            self._counted[block] = self._full if cells.all() else np.packbits(cells)

"""The part of a DEM that is held in memory, and the bands of rows that sight lines need."""

from __future__ import annotations

import weakref
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike

from ..._arrays import Array
from ...grid import Window

# This marks a height that is missing. It is so low that any share of it in a crossing keeps that
# crossing from blocking.
VOID = -1e30
ANY_HEIGHT = -1e20  # A height above this was not interpolated from a void.
TOLERANCE = 1e-6
"""The metres that terrain must rise above a sight line to block it."""


@dataclass(frozen=True)
class Patch:
    """The heights within `window`, where each row holds only its own span of columns.

    A look outside the spans gives some other cell's height, never an error.
    """

    window: Window
    heights: Array
    starts: Array
    """The cell at (row, column) is heights[starts[row - window.top] + column]."""
    spans: Array
    """Each row's first column, and the column after its last."""
    voids: Array | None = None
    """A mask of the cells without data, laid out as `heights`, or None if there are none. Their
    heights are the terrain's void level."""
    bare: Array | None = None
    """The ground under the screens, or None without any. It is laid out as `heights`, which then
    holds their tops."""
    masks: bool = False
    """Whether a target is left out where a screen rises above it."""

    @property
    def ground(self) -> Patch:
        """The patch without its screens, which is what eyes and targets stand on."""
        return self if self.bare is None else replace(self, heights=self.bare, bare=None)

    def has_target(self, window: Window, target_height: float) -> Array:
        """Return a mask of the cells that no screen above the target leaves out."""
        if not self.masks or self.bare is None:
            return np.ones(window.shape, bool)
        depths = np.subtract(self.block(window), self.ground.block(window), dtype=np.float64)
        return depths <= target_height + TOLERANCE

    def with_data(self, window: Window, inside: Array | None = None) -> Array | None:
        """Take the voids out of a mask of the window's cells, where None stands for all of them."""
        if self.voids is None:
            return inside
        has_data = ~replace(self, heights=self.voids).block(window)
        if inside is not None:
            return has_data & inside
        return None if has_data.all() else has_data

    def is_void(self, rows: Array, columns: Array) -> Array:
        if self.voids is None:
            return np.zeros(np.broadcast(rows, columns).shape, bool)
        return self.voids.take(self._indexes(rows, columns))

    def bands(self) -> list[tuple[Window, slice]]:
        """Return the rectangles that the patch holds, each with its slice of `heights`."""
        edges = np.flatnonzero(np.diff(self.spans, axis=0).any(axis=1)) + 1
        bands = []
        for top, bottom in pairwise([0, *edges.tolist(), len(self.spans)]):
            left, right = self.spans[top].tolist()
            band = Window(top, left, bottom, right).shifted(self.window.top, 0)
            start = int(self.starts[top]) + left
            bands.append((band, slice(start, start + band.cells)))
        return bands

    def at(self, rows: Array, columns: Array) -> Array:
        return self.heights.take(self._indexes(rows, columns))

    def _indexes(self, rows: Array, columns: Array) -> Array:
        return self.starts.take(rows - self.window.top) + columns

    def block(self, window: Window) -> Array:
        """Return the window's heights, which may be a view and so must not be written to."""
        if self.starts[0] == -self.window.left:  # The patch is one rectangle, without padding.
            return self.heights.reshape(self.window.shape)[window.within(self.window)]
        starts = self.starts[window.within(self.window)[0]] + window.left
        return np.lib.stride_tricks.sliding_window_view(self.heights, window.shape[1])[starts]


def corridor(first: Window, second: Window, most_cells: float) -> list[Window] | None:
    """Return bands of rows that hold every sight line between two windows.

    Return None if that takes more than `most_cells`. The result is one rectangle where that is
    small enough and wastes little.
    """
    box = first | second
    # Tall bands are read in fewer calls, and short ones hold less that is not needed.
    rows = 256 if 2**24 < most_cells < np.inf and box.shape[0] > 2048 else 64
    tops = np.arange(box.top // rows * rows, box.bottom, rows)
    # The sight lines cover what the first window passes over as it slides into the second. Find
    # the part of that slide in which it touches each band.
    since, until = np.zeros(len(tops)), np.ones(len(tops))
    for start, end, limit in (
        (first.top, second.top, tops + rows + 2),
        (-first.bottom, -second.bottom, 2 - tops),
    ):
        if end > start:
            until = np.minimum(until, (limit - start) / (end - start))
        elif end < start:
            since = np.maximum(since, (limit - start) / (end - start))
    moments = np.stack([since, until])
    lefts = np.floor(first.left + moments * (second.left - first.left)).min(axis=0) - 2
    rights = np.ceil(first.right + moments * (second.right - first.right)).max(axis=0) + 2
    bands = [
        box & Window(top, int(left), top + rows, int(right))
        for top, left, right in zip(tops.tolist(), lefts, rights, strict=True)
    ]
    cells = sum(band.cells for band in bands)
    if box.cells <= min(most_cells, 2 * cells):
        return [box]
    return bands if cells <= most_cells else None


class ArrayPool:
    """A pool of large arrays, each of which is used again once nothing refers to it.

    The system clears each fresh page, which takes about as long as reading a DEM into it. The pool
    never holds more arrays than were once in use together.
    """

    def __init__(self) -> None:
        self._free: deque[Array] = deque()

    def empty(self, count: int, dtype: DTypeLike) -> Array:
        size = count * np.dtype(dtype).itemsize
        block = np.zeros(0, np.uint8)
        with suppress(IndexError):
            block = self._free.pop()
        if len(block) < size:
            del block
            block = np.empty(size, np.uint8)
        # Through a memoryview, every view of the result keeps the result itself alive.
        array = np.frombuffer(block.data, dtype, count)
        weakref.finalize(array, self._free.append, block)
        return array

"""A raster on another grid: each cell takes the value at its centre, or the greatest in it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from ..arrays import Array, paired
from ..grid import Grid, Window

_SLIVER = 1e-3  # Of a cell. Grids that are meant to line up differ by their rounding.
_LATTICE = 8  # Only every so many corners are reprojected.
_CELLS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Nearest:
    """With the arguments of `Greatest`."""

    grid: Grid
    source: Grid
    read: Callable[[Window], Array]
    most_cells: int
    to_source: Callable[[Array], Array] | None = None

    def __call__(self, window: Window) -> Array:
        centres = paired(*self.grid.centres(*window.indexes()))
        places = self.source.position(*(self.to_source(centres) if self.to_source else centres).T)
        # A centre on the line between two cells takes the same one, whatever the rounding.
        rows, columns = np.floor(np.array(places) + 0.5 + 1e-6)
        is_there, values = self.source.window.holds(rows, columns), np.full(window.shape, np.nan)
        if not is_there.any():
            return values
        rows, columns = rows[is_there].astype(np.int64), columns[is_there].astype(np.int64)
        if (held := Window.around(rows, columns)).cells <= self.most_cells or window.cells == 1:
            values.reshape(-1)[is_there] = self.read(held)[rows - held.top, columns - held.left]
        else:
            for part in window.quarters():
                values[part.within(window)] = self(part)
        return values


@dataclass(frozen=True)
class Greatest:
    """`read` gives windows of `source` with NaN for no value, each of about `most_cells` at most.
    `to_source` takes points from the map of `grid` to that of `source`, if they differ. Where the
    grids are turned against each other, a cell stands for the box round it."""

    grid: Grid
    source: Grid
    read: Callable[[Window], Array]
    dtype: np.dtype[Any]
    most_cells: int
    to_source: Callable[[Array], Array] | None = None

    def __call__(self, window: Window) -> Array:
        if self._are_parallel:
            return self._of(window)
        values = np.empty(window.shape, self.dtype)
        for tile in window.tiles(256, _CELLS_AT_ONCE // 256):
            values[tile.within(window)] = self._of(tile)
        return values

    @property
    def _are_parallel(self) -> bool:
        return not (self.to_source or self.grid.is_rotated or self.source.is_rotated)

    def _of(self, window: Window) -> Array:
        sizes = self.source.window.shape
        (top, bottom), (left, right) = map(_overlapped, self._corners(window), sizes)
        has_rows, has_columns = top <= bottom, left <= right
        if not self._are_parallel:
            has_rows = has_columns = has_rows & has_columns
        if not (has_rows.any() and has_columns.any()):
            return np.full(window.shape, np.nan, self.dtype)
        held = Window.around(
            np.append(top[has_rows], bottom[has_rows]),
            np.append(left[has_columns], right[has_columns]),
        )
        if held.cells > self.most_cells and window.cells > 1:
            values = np.empty(window.shape, self.dtype)
            for part in window.quarters():
                values[part.within(window)] = self._of(part)
            return values

        values, (height, width) = self.read(held), held.shape
        rows = _steps(top - held.top, bottom - held.top, height)
        columns = _steps(left - held.left, right - held.left, width)
        if self._are_parallel:
            for axis, steps in enumerate((rows, columns)):
                if len(steps) > 1 or not np.array_equal(steps[0].ravel(), range(held.shape[axis])):
                    values = reduce(np.fmax, (values.take(step.ravel(), axis) for step in steps))
        else:
            cells = product([row * width for row in rows], columns)
            values = reduce(np.fmax, (values.take(start + column) for start, column in cells))
        if not (has_rows.all() and has_columns.all()):
            values[~(has_rows & has_columns)] = np.nan
        return values

    def _corners(self, window: Window) -> tuple[Array, Array]:
        """The rows and columns of the source at the corners of the window's cells."""
        if not self.to_source:
            rows, columns = window.grown(1, 1).indexes()
            return self.source.position(*self.grid.centres(rows[1:] - 0.5, columns[:, 1:] - 0.5))
        # The lattice keeps its place on the grid, so no cell depends on the window that it is in.
        top, left, bottom, right = (side // _LATTICE for side in vars(window).values())
        nodes = (_LATTICE * n - 0.5 for n in Window(top, left, bottom + 2, right + 2).indexes())
        x, y = np.broadcast_arrays(*self.grid.centres(*nodes))
        places = np.reshape(self.source.position(*self.to_source(paired(x, y)).T), (2, *x.shape))
        for axis, corners in (
            (1, np.arange(window.top, window.bottom + 1)[:, None] - top * _LATTICE),
            (2, np.arange(window.left, window.right + 1) - left * _LATTICE),
        ):
            before, after = (places.take(corners.ravel() // _LATTICE + n, axis) for n in (0, 1))
            places = before + (after - before) * (corners % _LATTICE / _LATTICE)
        return places[0], places[1]


def _overlapped(corners: Array, count: int) -> tuple[Array, Array]:
    """Along one axis of the source, the first and the last of its `count` cells that each cell
    overlaps. The last is less than the first if there is none."""
    low = high = corners
    if corners.shape[0] > 1:
        low, high = np.minimum(low[:-1], low[1:]), np.maximum(high[:-1], high[1:])
    if corners.shape[1] > 1:
        low, high = np.minimum(low[:, :-1], low[:, 1:]), np.maximum(high[:, :-1], high[:, 1:])
    sliver = _SLIVER * np.minimum(high - low, 1)
    first = np.nan_to_num(np.floor(low + 0.5 + sliver), nan=count).clip(0, count)
    last = np.nan_to_num(np.floor(high + 0.5 - sliver), nan=-1).clip(-1, count - 1)
    return first.astype(np.int64), last.astype(np.int64)


def _steps(first: Array, last: Array, count: int) -> list[Array]:
    """Indexes that run from first to last, and stay there until the longest run has ended."""
    first, last = first.clip(0, count - 1), last.clip(0, count - 1)
    return [np.minimum(first + step, last) for step in range(int((last - first).max()) + 1)]

"""A raster on another grid: each cell takes the value at its centre, or the greatest in it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from .._arrays import Array, paired
from ..grid import Grid, Window

# Grids that are meant to line up may differ by this share of a cell, through rounding.
SLIVER = 1e-3
_LATTICE = 8  # Only every eighth row and column is reprojected, and the rest interpolated.
_CELLS_AT_ONCE = 1 << 16

PointTransform = Callable[[Array], Array] | None
"""A function that takes points from one raster's map to another's, or None if they are one map."""


@dataclass(frozen=True)
class NearestResampler:
    """Nearest-neighbour resampling from `source` onto windows of `grid`.

    `read` gives a window of `source`, of `most_cells` at most. `to_source` takes points from the
    map of `grid` to that of `source`, if they differ. Cells outside the source are NaN.
    """

    grid: Grid
    source: Grid
    read: Callable[[Window], Array]
    most_cells: int
    to_source: PointTransform = None

    def __call__(self, window: Window) -> Array:
        centres = paired(*self.grid.centres(*window.indexes()))
        places = self.source.position(*(self.to_source(centres) if self.to_source else centres).T)
        # A centre on the line between two cells takes the same one, whatever the rounding.
        rows, columns = np.floor(np.array(places) + 0.5 + 1e-6)
        is_there = self.source.window.holds(rows, columns)
        values = np.full(window.shape, np.nan)
        if not is_there.any():
            return values
        rows, columns = rows[is_there].astype(np.int64), columns[is_there].astype(np.int64)
        if (held := Window.around(rows, columns)).cells <= self.most_cells or window.cells == 1:
            values.reshape(-1)[is_there] = self.read(held)[held.local(rows, columns)]
        else:
            for part in window.quarters():
                values[part.within(window)] = self(part)
        return values


@dataclass(frozen=True)
class MaximumResampler:
    """Resampling by maximum from `source` onto windows of `grid`.

    Each cell takes the greatest of the source's cells whose centres it holds, or else the one under
    its own centre. Where the grids are turned against each other, a cell stands for the box round
    it.

    `read` gives `bands` tables for a window of `source`, with NaN for no value, each of about
    `most_cells` at most. `to_source` takes points from the map of `grid` to that of `source`, if
    they differ.
    """

    grid: Grid
    source: Grid
    read: Callable[[Window], Array]
    bands: int
    dtype: np.dtype[Any]
    most_cells: int
    to_source: PointTransform = None

    def __call__(self, window: Window) -> Array:
        if self._are_parallel:
            return self._resample(window)
        return self._joined(window, window.tiles(256, _CELLS_AT_ONCE // 256))

    @property
    def _are_parallel(self) -> bool:
        return not (self.to_source or self.grid.is_rotated or self.source.is_rotated)

    def _joined(self, window: Window, parts: Iterable[Window]) -> Array:
        values = np.empty((self.bands, *window.shape), self.dtype)
        for part in parts:
            values[(..., *part.within(window))] = self._resample(part)
        return values

    def _resample(self, window: Window) -> Array:
        with_last = replace(window, bottom=window.bottom + 1, right=window.right + 1)
        corners = positions(self.grid, with_last, self.source, self.to_source, -0.5)
        (top, bottom), (left, right) = map(_source_spans, corners, self.source.shape)
        has_rows, has_columns = top <= bottom, left <= right
        if not self._are_parallel:
            has_rows = has_columns = has_rows & has_columns
        if not (has_rows.any() and has_columns.any()):
            return np.full((self.bands, *window.shape), np.nan, self.dtype)
        held = Window.around(
            np.append(top[has_rows], bottom[has_rows]),
            np.append(left[has_columns], right[has_columns]),
        )
        if held.cells > self.most_cells and window.cells > 1:
            return self._joined(window, window.quarters())

        values = self.read(held)
        height, width = held.shape
        rows = _steps(top - held.top, bottom - held.top, height)
        columns = _steps(left - held.left, right - held.left, width)
        if self._are_parallel:
            for axis, steps in enumerate((rows, columns), 1):
                if len(steps) > 1 or not np.array_equal(
                    steps[0].ravel(), range(values.shape[axis])
                ):
                    values = reduce(np.fmax, (values.take(step.ravel(), axis) for step in steps))
        else:
            cells = product([row * width for row in rows], columns)
            flat = values.reshape(-1, held.cells)
            values = reduce(np.fmax, (flat.take(start + column, 1) for start, column in cells))
        if not (has_rows.all() and has_columns.all()):
            values[:, ~(has_rows & has_columns)] = np.nan
        return values


def positions(
    grid: Grid, window: Window, other: Grid, to_other: PointTransform, shift: float = 0
) -> tuple[Array, Array]:
    """Return the rows and columns of the other grid at the centres of the window's cells.

    A `shift` of -0.5 gives their first corners instead. Both arrays broadcast to the window's
    shape.
    """
    if not to_other:
        return other.position(*grid.centres(*(index + shift for index in window.indexes())))
    # The lattice keeps its place on the grid, so no cell depends on the window that it is in.
    top, left, bottom, right = (side // _LATTICE for side in vars(window).values())
    nodes = (_LATTICE * n + shift for n in Window(top, left, bottom + 2, right + 2).indexes())
    x, y = np.broadcast_arrays(*grid.centres(*nodes))
    places = np.reshape(other.position(*to_other(paired(x, y)).T), (2, *x.shape))
    # Columns are filled in first, while there are few rows. Each step swaps the axes.
    for first, count in ((window.left, window.shape[1]), (window.top, window.shape[0])):
        places = places.swapaxes(1, 2).copy()
        filled = np.diff(places, axis=1)[:, :, None] * (np.arange(_LATTICE)[:, None] / _LATTICE)
        filled += places[:, :-1, None]
        places = filled.reshape(2, -1, places.shape[2])[:, first % _LATTICE :][:, :count]
    return places[0], places[1]


def _source_spans(corners: Array, count: int) -> tuple[Array, Array]:
    """Return the first and last of the source's `count` cells that each cell takes on one axis.

    The last is less than the first if there is none.
    """
    low = high = corners
    if corners.shape[0] > 1:
        low, high = np.minimum(low[:-1], low[1:]), np.maximum(high[:-1], high[1:])
    if corners.shape[1] > 1:
        low, high = np.minimum(low[:, :-1], low[:, 1:]), np.maximum(high[:, :-1], high[:, 1:])
    middle = np.floor((low + high) / 2 + 0.5 - SLIVER)
    first = np.minimum(np.ceil(low - SLIVER), middle)
    last = np.maximum(np.ceil(high - SLIVER) - 1, middle)
    first, last = np.nan_to_num(first, nan=count), np.nan_to_num(last, nan=-1)
    return first.clip(0, count).astype(np.int64), last.clip(-1, count - 1).astype(np.int64)


def _steps(first: Array, last: Array, count: int) -> list[Array]:
    """Return indexes that run from first to last, and stay there until the longest run ends."""
    first, last = first.clip(0, count - 1), last.clip(0, count - 1)
    return [np.minimum(first + step, last) for step in range(int((last - first).max()) + 1)]

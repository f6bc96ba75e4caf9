"""One observer's exact visibility in NumPy, without marching most sight lines.

Within an octant, x counts rings outward and y cells along a ring, so a direction is t = y / x in
0..1. Terrain at a crossing is seen at the slope (height - tolerance) / x, and in terms of t and
that slope every row or column segment is a straight line. Directions are cut into bins so narrow
that a ring has at most one cell in each, so a ring's least and greatest slope in a bin lie at the
bin's edges or at that cell. Sweeping outward keeps both as bounds of the horizon. A cell under the
lower is hidden, one over the upper is visible, and the rest are marched, only over the rings that
might reach their line. Bins whose terrain stays under the lower bound are skipped altogether.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from ...runtime.progress import checkpoint
from ..arrays import Array, slices
from ..grid import Window
from .ground import Eyes, Ground
from .pieces import TOLERANCE
from .terrain import ANY_HEIGHT, VOID, Patch

_RINGS = 32  # Rings in one step of the sweep.
_BINS = 1024  # Bins in one block of a step.
_MARCHED = 60_000  # Crossings in one block of marching.
_MOST_BOUNDS = 8e6  # Stored upper bounds for one octant.


@dataclass(frozen=True)
class Octant:
    patch: Patch
    ground: Ground
    eye: Eyes
    row_sign: int
    column_sign: int
    rings_are_rows: bool

    def cells(self, x: Array, y: Array) -> tuple[Array, Array]:
        down, across = (x, y) if self.rings_are_rows else (y, x)
        return int(self.eye["row"]) + self.row_sign * down, int(
            self.eye["column"]
        ) + self.column_sign * across

    def extent(self, window: Window) -> tuple[int, int, int, int]:
        """The first and last x, then y, of the window's cells on this octant's side."""
        spans = []
        for sign, origin, low, high in (
            (self.row_sign, int(self.eye["row"]), window.top, window.bottom - 1),
            (self.column_sign, int(self.eye["column"]), window.left, window.right - 1),
        ):
            near, far = sorted((sign * (low - origin), sign * (high - origin)))
            spans.append((max(near, 0), far))
        (x0, x1), (y0, y1) = spans if self.rings_are_rows else spans[::-1]
        return max(x0, y0, 1), x1, y0, min(y1, x1)

    def heights(self, x: Array, y: Array) -> Array:
        """Above the eye, after curvature."""
        rows, columns = self.cells(x, y)
        return lowered(self.patch.at(rows, columns), self.ground, self.eye, rows, columns)

    def block(self, x: Array, y: Array) -> Array:
        """`heights` for a run of rings by a run of cells along them."""
        rows, columns = self.cells(x[:, None], y[None])
        heights = self.patch.block(Window.around(rows, columns))[
            :: self.row_sign, :: self.column_sign
        ]
        upright = heights if self.rings_are_rows else heights.T
        return lowered(upright, self.ground, self.eye, rows, columns)


def lowered(heights: Array, ground: Ground, eye: Eyes, rows: Array, columns: Array) -> Array:
    relative = np.subtract(heights, eye["elevation"], dtype=np.float64, order="C")
    if np.any(eye["curvature"]):
        drop = ground.squared_distances(eye, rows, columns)
        drop *= eye["curvature"]
        relative -= drop
    return relative


def sweep(patch: Patch, ground: Ground, eye: Eyes, window: Window, measure: bool) -> Array:
    """Over the window: whether a target is visible, or with `measure` the least height above
    ground at which it is. Cells beyond the greatest distance may hold anything."""
    result = np.zeros(window.shape, np.float64 if measure else bool)
    for orientation in product((1, -1), (1, -1), (True, False)):
        octant = Octant(patch, ground, eye, *orientation)
        x0, x1, y0, y1 = octant.extent(window)
        if x0 <= x1 and y0 <= y1:
            for x, y, values in _Sweep(octant, (x0, x1, y0, y1), measure).results():
                rows, columns = octant.cells(x, y)
                result[rows - window.top, columns - window.left] = values
    row, column = int(eye["row"]), int(eye["column"])
    result[(window & Window(row, column, row + 1, column + 1)).within(window)] = not measure
    return result


class _Sweep:
    """Bin b holds the directions above (b - 1) / bins and up to b / bins; bin 0 is the axis."""

    def __init__(self, octant: Octant, extent: tuple[int, int, int, int], measure: bool) -> None:
        self._octant, self._measure = octant, measure
        self._x0, self._x1, self._y0, self._y1 = extent
        self._lift = 0.0 if measure else float(octant.eye["target_height"])
        # A power of two makes every edge's position on a ring exact.
        self._bins = 1 << (self._x1 - 1).bit_length()
        self._first = self._y0 * self._bins // self._x1
        last = min(self._bins, -(-self._y1 * self._bins // self._x0))
        self._numbers = np.arange(self._first, last + 1)
        self._lower = np.full(len(self._numbers), ANY_HEIGHT)
        self._upper = self._lower.copy()
        size = len(self._numbers) * self._x1
        self._group = next(
            (rings for rings in (4, 8, 16) if size / rings <= _MOST_BOUNDS / rings**0.5 / 4), _RINGS
        )
        # The upper bound of each group of rings alone, which says where to march.
        groups = -(-self._x1 // _RINGS) * _RINGS // self._group
        self._tops = np.full((len(self._numbers), groups), VOID, np.float32)

    def results(self) -> Iterator[tuple[Array, Array, Array | bool]]:
        doubts: list[tuple[Array, ...]] = []
        for start in range(1, self._x1 + 1, _RINGS):
            checkpoint()
            for x, y, slope, lower, upper in self._step(
                np.arange(start - 1, min(start + _RINGS, self._x1 + 1))
            ):
                clear = slope >= upper
                if not self._measure:
                    yield x[clear], y[clear], True
                doubts.append((x[~clear], y[~clear], slope[~clear], lower[~clear]))
            if doubts and (
                sum(len(doubt[0]) for doubt in doubts) > 4000 or start + _RINGS > self._x1
            ):
                yield from self._settle(*map(np.concatenate, zip(*doubts, strict=True)))
                doubts = []

    def _step(self, rings: Array) -> Iterator[tuple[Array, ...]]:
        """Sweeps rings[1:]. Gives the cells not shown hidden, with their slopes and bounds."""
        octant, eye = self._octant, self._octant.eye
        low = np.maximum(self._numbers - 1, 0) * rings[0] // self._bins
        high = np.minimum(self._numbers * rings[-1] // self._bins + 1, min(self._y1, rings[-1]))
        alive = low <= high
        if eye["max_distance"] < np.inf and low[0] <= self._y1:
            nearest = octant.cells(rings[:1], np.minimum(low, self._y1))
            alive &= (
                octant.ground.squared_distances(eye, *nearest) <= (1.01 * eye["max_distance"]) ** 2
            )
        if not alive.any():
            return
        offset, end = int(low[0]), int(high[alive].max())

        # The last two columns stand for whatever lies beyond.
        slopes = np.full((len(rings), end - offset + 3), VOID)
        heights = octant.block(rings, np.arange(offset, end + 1))
        heights -= TOLERANCE
        np.multiply(heights, 1 / np.maximum(rings, 1)[:, None], out=slopes[:, :-2])
        if rings[0] == 0:
            slopes[0] = VOID

        active = np.flatnonzero(alive)
        if not self._measure:
            spans = np.column_stack([low[active], high[active] + 1]).ravel() - offset
            highest = np.maximum.reduceat(slopes.max(axis=0), spans)[::2]
            active = active[highest + (self._lift + TOLERANCE) / rings[1] >= self._lower[active]]
        for block in slices(len(active), _BINS):
            yield self._bound(rings[1:, None], slopes, offset, active[block])

    def _bound(self, x: Array, slopes: Array, offset: int, active: Array) -> tuple[Array, ...]:
        """Advances the bounds of the active bins over the rings x, a column."""
        # Each bin is a pair of neighbouring edges; the pairs between two runs of bins are dummies.
        edges = np.union1d(active - 1, active)
        real = np.flatnonzero(np.isin(edges[1:], active, kind="table"))
        t = np.maximum(edges + self._first, 0) / self._bins
        share = x * t
        y = share.astype(np.int64)
        share -= y
        width, flat = slopes.shape[1], slopes.ravel()
        index = np.minimum(y, offset + width - 2)
        index += (np.arange(len(x)) * width - offset)[:, None]
        corner = flat[width:].take(index)

        along_ring = flat[width + 1 :].take(index)
        along_ring -= corner
        along_ring *= share
        along_ring += corner
        # Since the last ring, an edge has crossed line y if it is now less than t past it.
        between = flat.take(index)
        between -= corner
        share *= share < t
        share *= x - 1
        share /= np.maximum(y, 1)
        between *= share
        between += corner
        either = np.where(share > 0, np.maximum(between, along_ring), along_ring)

        has_cell = y[:, 1:] > y[:, :-1]
        has_cell[:, 0] |= edges[0] + self._first < 0
        cell = np.where(has_cell, corner[:, 1:], along_ring[:, 1:])
        lower, upper = np.empty((2, len(x) + 1, len(edges) - 1))
        lower[0], upper[0] = np.inf, np.inf
        lower[0, real], upper[0, real] = self._lower[active], self._upper[active]
        np.minimum(np.minimum(along_ring[:, :-1], along_ring[:, 1:]), cell, out=lower[1:])
        np.maximum(np.maximum(either[:, :-1], either[:, 1:]), cell, out=upper[1:])

        tops = np.stack(
            [
                upper[ring : ring + self._group].max(axis=0)
                for ring in range(1, len(upper), self._group)
            ]
        )
        first_group = (x[0, 0] - 1) // self._group
        rounded_up = tops[:, real] + np.abs(tops[:, real]) * 2e-7 + 1e-30
        self._tops[active, first_group : first_group + len(tops)] = rounded_up.T
        lower, upper = _running_max(lower), _running_max(upper)
        self._lower[active], self._upper[active] = lower[-1, real], upper[-1, real]

        cell += (self._lift + TOLERANCE) / x
        has_cell &= cell >= (
            np.where(np.isinf(lower[0]), np.inf, ANY_HEIGHT) if self._measure else lower[:-1]
        )
        found = np.flatnonzero(has_cell)
        ring = found // cell.shape[1]
        xs, ys = x[ring, 0], y.ravel()[found + ring + 1]
        wanted = (xs >= self._x0) & (ys >= self._y0)
        found = found[wanted]
        return xs[wanted], ys[wanted], *(values.ravel()[found] for values in (cell, lower, upper))

    def _settle(
        self, x: Array, y: Array, slope: Array, lower: Array
    ) -> Iterator[tuple[Array, Array, Array]]:
        if not len(x):
            return
        bins = -(-y * self._bins // x) - self._first
        last_groups = (x - 2) // self._group
        groups = int(last_groups.max()) + 1
        # The horizon is at least `lower`, so rings that stay under it do not matter either.
        floor = np.maximum(slope, lower)
        floor = (floor - np.abs(floor) * 2e-7).astype(np.float32)
        horizon = slope.copy()
        for block in slices(len(x), 2e6 / groups):
            cell, group = np.divmod(
                np.flatnonzero(self._tops[bins[block], :groups] >= floor[block, None]), groups
            )
            cell += block.start
            before = group <= last_groups[cell]
            cell, group = cell[before], group[before]
            for pairs in slices(len(cell), _MARCHED / self._group):
                checkpoint()
                these = cell[pairs]
                firsts = np.flatnonzero(np.diff(these, prepend=-1))
                steepest = np.maximum.reduceat(
                    self._march(x[these], y[these], group[pairs]), firsts
                )
                horizon[these[firsts]] = np.maximum(horizon[these[firsts]], steepest)
        yield x, y, (horizon - slope) * x if self._measure else horizon <= slope

    def _march(self, x: Array, y: Array, group: Array) -> Array:
        """The steepest crossing on each line, from one group's first ring to the next group's."""
        heights = self._octant.heights
        ring = np.minimum(group * self._group + np.arange(1, self._group + 2)[:, None], x - 1)
        position = ring * y / x
        line = position.astype(np.int64)
        share = position - line
        corner = heights(ring, line)
        steepest = (
            corner + share * (heights(ring, line + (share > 0)) - corner) - TOLERANCE
        ) / ring

        crossed = np.flatnonzero((share > 0) & (share < (y - 0.5) / x))
        ring, line, corner, pair = (
            ring.ravel()[crossed],
            line.ravel()[crossed],
            corner.ravel()[crossed],
            crossed % len(x),
        )
        at = line * x[pair] / y[pair]
        between = (corner + (ring - at) * (heights(ring - 1, line) - corner) - TOLERANCE) / at
        steepest.ravel()[crossed] = np.maximum(steepest.ravel()[crossed], between)
        return steepest.max(axis=0)


def _running_max(table: Array) -> Array:
    """Down each column, in place. NumPy's own is slow on wide tables, and a loop on narrow ones."""
    if table.shape[1] < 200:
        return np.maximum.accumulate(table, out=table)
    for row in range(1, len(table)):
        np.maximum(table[row], table[row - 1], out=table[row])
    return table

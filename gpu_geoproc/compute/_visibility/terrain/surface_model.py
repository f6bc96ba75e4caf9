"""Resampling of a surface model onto a DEM's grid, by what it adds to the ground.

The ground is taken off on the surface's own grid, so a slope leaves nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from ....runtime.errors import InputError
from ..._arrays import Array, paired
from ..._raster.resampling import SLIVER, MaximumResampler, PointTransform, positions
from ..._raster.tiling import sample_windows
from ...geodesy.scale import places_over
from ...grid import Grid, Window
from .agreement import MARGIN, SurfaceAgreement, SurfaceComparison
from .dem import Terrain

_MOST_CELLS_READ = 1 << 18  # This many cells stay in the cache through all the steps.
_SAMPLED_BLOCKS = 6  # The agreement is fitted on this many blocks along each side.


@dataclass(frozen=True)
class SurfaceModel:
    """A surface model on its own grid, with the transforms between its map and the DEM's.

    `read` gives metres for a window of `grid`, with NaN for none.
    """

    grid: Grid
    read: Callable[[Window], Array]
    dtype: np.dtype[Any]
    from_dem: PointTransform = None
    to_dem: PointTransform = None


class RegriddedSurface:
    """A surface model on the DEM's grid.

    Called with a window of the DEM, it returns the elevations of the cover there, or NaN. It keeps
    up to `memory` bytes of them, since the same cells are read several times.
    """

    def __init__(self, surface: SurfaceModel, terrain: Terrain, memory: int = 0) -> None:
        self._surface = surface
        self._terrain = terrain
        self.dtype = np.result_type(surface.dtype, terrain.dtype)
        overlap = _overlap(surface, terrain.grid)
        size, self._is_aligned = _cell_size(surface, terrain.grid, overlap)
        self._span = max(round(size), 1)
        self._side = int(np.clip(2048 * size, 64, 512))
        self._tile = lru_cache(memory // self.dtype.itemsize // self._side**2)(self._elevations)
        blocks = sample_windows(overlap, int(np.clip(256 * size, 8, 64)), _SAMPLED_BLOCKS)
        sample = np.hstack([np.reshape(self._compared(block), (6, -1)) for block in blocks])
        self.agreement = SurfaceAgreement.of(
            SurfaceComparison(*sample[:, ~np.isnan(sample).any(axis=0)])
        )

    def __call__(self, window: Window) -> Array:
        if self._is_aligned:
            return self._greatest(lambda part: self._surface.read(part)[None], 1)(window)[0]
        found = np.empty(window.shape, self.dtype)
        side = self._side
        for row, column in np.ndindex(*(np.subtract(window.shape, 1) // side + 2)):
            top, left = (window.top // side + row) * side, (window.left // side + column) * side
            tile = Window(top, left, top + side, left + side) & self._terrain.grid.window
            if (part := tile & window).cells:
                found[part.within(window)] = self._tile(tile)[part.within(tile)]
        return found

    def _greatest(self, read: Callable[[Window], Array], bands: int) -> MaximumResampler:
        grid = self._terrain.grid
        surface = self._surface
        return MaximumResampler(
            grid, surface.grid, read, bands, self.dtype, _MOST_CELLS_READ, surface.from_dem
        )

    def _elevations(self, window: Window) -> Array:
        held = window.grown(MARGIN, MARGIN) & self._terrain.grid.window
        return self.agreement.tops(self._compared(held))[window.within(held)]

    def _compared(self, window: Window) -> SurfaceComparison:
        span = self._span
        whole = self._terrain.grid.window
        around = window.grown(2 * span, 2 * span)
        near = np.full(around.shape, np.nan, self.dtype)
        near[(around & whole).within(around)] = self._terrain.read(around & whole)
        ground = near[window.within(around)]
        if self._is_aligned:
            added = (highest := self(window)) - ground
            return SurfaceComparison(ground, highest, added, added, *np.zeros((2, *window.shape)))
        highest, most, deepest = self._greatest(self._with_added, 3)(window)
        # Among voids there is no ground to interpolate.
        is_unknown = np.isnan(most)
        plain = highest - ground
        least, most = np.where(is_unknown, plain, -deepest), np.where(is_unknown, plain, most)
        return SurfaceComparison(ground, highest, least, most, *_relief(near, span))

    def _with_added(self, window: Window) -> Array:
        """Return a window of the surface, what it adds to the ground, and the negative of that."""
        surface = self._surface
        bands = np.empty((3, *window.shape), self.dtype)
        bands[0] = surface.read(window)
        places = positions(surface.grid, window, self._terrain.grid, surface.to_dem)
        np.subtract(bands[0], _ground_at(self._terrain, *places), out=bands[1])
        inner = [p.clip(0, n - 1) for p, n in zip(places, self._terrain.grid.shape, strict=True)]
        if not all(map(np.array_equal, places, inner)):
            # In the DEM's outer half cells, the ground may as well be level as slope on.
            level = bands[0] - _ground_at(self._terrain, *inner)
            bands[1] = np.clip(0, np.minimum(bands[1], level), np.maximum(bands[1], level))
        np.negative(bands[1], out=bands[2])
        return bands


def _overlap(surface: SurfaceModel, grid: Grid) -> Window:
    """Return a window of the DEM that holds what the surface covers of it."""
    places = places_over((-0.5, -0.5, surface.grid.rows - 0.5, surface.grid.columns - 0.5))
    points = paired(*surface.grid.centres(*places.T))
    cells = np.array(grid.position(*(surface.to_dem(points) if surface.to_dem else points).T))
    # A map of the world does not fit on a local one, so the DEM's middle is tried on it too.
    middle = Window.around(*np.array([grid.shape]).T // 2)
    is_under = surface.grid.window.holds(*positions(grid, middle, surface.grid, surface.from_dem))
    window = grid.window
    if np.isfinite(cells).all():
        window &= Window.around(*np.rint(cells).clip(-1, 2**31))
    if not window.cells and not is_under.all():
        raise InputError(
            "The surface model lies outside the DEM, and would hide nothing. Check both CRSs, or "
            "leave SURFACE unset."
        )
    return window if window.cells else grid.window


def _cell_size(surface: SurfaceModel, grid: Grid, overlap: Window) -> tuple[float, bool]:
    """Return the side of the surface's cells in those of the DEM, and whether they coincide."""
    row, column = (overlap.top + overlap.bottom) // 2, (overlap.left + overlap.right) // 2
    square = Window(row, column, row + 2, column + 2)
    places = np.array(np.broadcast_arrays(*positions(grid, square, surface.grid, surface.from_dem)))
    steps = np.array([places[:, 1, 0], places[:, 0, 1]]) - places[:, 0, 0]
    if not np.isfinite(steps).all():
        return 1, False
    drift = np.abs(np.abs(steps) - np.eye(2)).max() * max(overlap.shape)
    is_aligned = not surface.from_dem and np.abs(places - places.round()).max() + drift < SLIVER
    return abs(float(np.linalg.det(steps))) ** -0.5, bool(is_aligned)


def _ground_at(terrain: Terrain, rows: Array, columns: Array) -> Array:
    """Interpolate the DEM bilinearly.

    Beyond its outer cell centres, its slope runs on.
    """
    starts, shares = [], []
    for places, count in zip((rows, columns), terrain.grid.shape, strict=True):
        start = np.fmin(np.fmax(places, 0), max(count - 2, 0)).astype(np.intp)
        starts.append(start)
        shares.append((places - start).astype(terrain.dtype))
    held = Window.around(*starts).grown(1, 1) & terrain.grid.window
    heights = np.pad(terrain.read(held), (0, 1), "edge")
    row, column = held.local(starts[0], starts[1])

    def between(first: Array, second: Array, axis: int) -> Array:
        return first + shares[axis] * (second - first)

    if row.shape[1] == 1 and column.shape[0] == 1:
        row, column = row.ravel(), column.ravel()
        across = between(heights.take(column, 1), heights.take(column + 1, 1), 1)
        return between(across[row], across[row + 1], 0)
    width = heights.shape[1]
    cell = row * width + column
    a, b, c, d = (heights.reshape(-1)[step:].take(cell) for step in (0, 1, width, width + 1))
    return between(between(a, b, 1), between(c, d, 1), 0)


def _relief(heights: Array, span: int) -> list[Array]:
    """Return the metres by which the ground slopes and bends within `span` cells of each cell.

    The heights have a margin of twice that.
    """

    def neighbours(table: Array) -> list[Array]:
        rows, columns = np.subtract(table.shape, 2 * span)
        steps = (0, span, 2 * span)
        return [table[r : r + rows, c : c + columns] for r in steps for c in steps]

    _, up, _, left, own, right, _, down, _ = neighbours(heights)
    rises = [np.nan_to_num(side - own) for side in (up, down, left, right)]
    slope = sum(map(np.abs, rises)) / 2
    bend = np.abs(rises[0] + rises[1]) + np.abs(rises[2] + rises[3])
    return [reduce(np.maximum, neighbours(table)) for table in (slope, bend)]

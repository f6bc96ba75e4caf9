"""A DEM, and the parts of it that are held in memory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.errors import InputError
from ..arrays import Array, offsets_of, slices
from ..geodesy import WGS84, Ellipsoid, Frame
from ..grid import Grid, Window
from .ground import Ground
from .spares import Spares

# A void is terrain so low that any share of it in a crossing keeps that crossing from blocking.
VOID = -1e30
ANY_HEIGHT = -1e20  # A height above this was not interpolated from a void.
_BEYOND_ANY_HEIGHT = 1e12
_CELLS_READ_AT_ONCE = 1 << 18
_BLOCKS_READ_AT_ONCE = 256

Parts = list[tuple[Window, Array]]


@dataclass(frozen=True)
class Terrain:
    """A DEM that is read window by window. Make one with `Terrain.from_array`."""

    grid: Grid
    ground: Ground
    read: Callable[[Window], Array]
    """A new array of metres, with NaN for voids."""
    dtype: np.dtype[Any]
    frame: Frame | None = None
    """Gives true north on a projected grid. Without it, north is up the map."""
    fill: Callable[[Parts], bool | None] | None = None
    """A faster way to read much: sets each array to its window's heights, as `mark_voids` leaves
    them. It returns False if it knows that none is a void."""

    @classmethod
    def from_array(
        cls,
        heights: ArrayLike,
        cell: float | tuple[float, float] | Grid = 1.0,
        *,
        frame: Frame | None = None,
    ) -> Terrain:
        """A DEM that is held in memory.

        Parameters
        ----------
        heights : (rows, columns) array_like
            In metres. NaN and masked cells are voids.
        cell : float, (float, float) or Grid, default 1
            The width and height of north-up cells in metres, or the grid that they lie on.
        frame : Frame, optional
            With one, such as `geodesy.LONLAT`, the grid is measured on the ellipsoid.

        Returns
        -------
        Terrain
            It reads from `heights`, without a copy.

        Examples
        --------
        >>> Terrain.from_array([[1, 2, 3]], 30).grid.window.shape
        (1, 3)
        """
        array = np.asanyarray(heights) if np.ma.is_masked(heights) else np.asarray(heights)
        if array.ndim != 2 or not array.size:
            raise InputError(f"The DEM must be a table of heights, not the shape {array.shape}.")
        if not isinstance(cell, Grid):
            width, height = np.broadcast_to(cell, 2).tolist()
            cell = Grid(len(array), array.shape[1], (0, width, 0, 0, 0, -height))
        dtype = np.result_type(array.dtype, np.float32)
        ground = geodetic_ground(cell, frame) if frame else planar_ground(cell, 1.0, WGS84)

        def read(window: Window) -> Array:
            return np.ma.filled(array[window.within()].astype(dtype), np.nan)

        return cls(cell, ground, read, dtype)

    def heights_at(self, rows: Array, columns: Array) -> Array:
        """The heights of single cells. It reads only the blocks that hold them."""
        heights = np.empty(len(rows))
        blocks = rows // 256 * (self.grid.columns // 256 + 1) + columns // 256
        order = np.argsort(blocks, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1) if len(rows) else []
        for batch in slices(len(groups), _BLOCKS_READ_AT_ONCE):
            windows = [Window.around(rows[group], columns[group]) for group in groups[batch]]
            parts = [(window, np.empty(window.shape, self.dtype)) for window in windows]
            (self.fill or self._fill)(parts)
            for group, (window, held) in zip(groups[batch], parts, strict=True):
                heights[group] = held[rows[group] - window.top, columns[group] - window.left]
        return np.where(np.abs(heights) < _BEYOND_ANY_HEIGHT, heights, np.nan)

    def surface_at(self, rows: Array, columns: Array) -> Array:
        """Bilinear between cell centres; beside a void, the height of the point's own cell."""
        own = self.heights_at(*(np.floor(axis + 0.5).astype(np.int64) for axis in (rows, columns)))
        if not (rows % 1).any() and not (columns % 1).any():
            return own
        blend = np.zeros(len(rows))
        for row, row_share in ((np.floor(rows), 1 - rows % 1), (np.ceil(rows), rows % 1)):
            for column, share in (
                (np.floor(columns), 1 - columns % 1),
                (np.ceil(columns), columns % 1),
            ):
                blend += (
                    row_share
                    * share
                    * self.heights_at(row.astype(np.int64), column.astype(np.int64))
                )
        return np.where(np.isnan(blend), own, blend)

    def patch(self, bands: list[Window], spares: Spares | None = None) -> Patch:
        window = Window(
            bands[0].top, min(b.left for b in bands), bands[-1].bottom, max(b.right for b in bands)
        )
        padding = window.shape[1] * (len(bands) > 1)
        offsets = offsets_of([band.cells for band in bands]) + padding
        heights = (spares or np).empty(offsets[-1] + padding, self.dtype)
        heights[:padding] = heights[offsets[-1] :] = VOID
        arrays = zip(bands, np.split(heights, offsets)[1:-1], strict=True)
        has_voids = (self.fill or self._fill)(
            [(band, array.reshape(band.shape)) for band, array in arrays]
        )
        spans = np.repeat([(b.left, b.right) for b in bands], [b.shape[0] for b in bands], axis=0)
        starts = offsets_of(spans[:, 1] - spans[:, 0])[:-1] - spans[:, 0] + padding
        return Patch(window, heights, starts, spans, has_voids is not False)

    def _fill(self, parts: Parts) -> bool:
        has_voids = False
        for band, heights in parts:
            width = band.shape[1]
            for strip in band.tiles(max(1, _CELLS_READ_AT_ONCE // width), width):
                heights[strip.within(band)] = self.read(strip)
                has_voids |= mark_voids(heights[strip.within(band)])
        return has_voids


def mark_voids(heights: Array) -> bool:
    """In place, NaN and absurd heights become `VOID`. Returns whether there were any."""
    if max(heights.max(), -heights.min()) < _BEYOND_ANY_HEIGHT:
        return False
    heights[~(np.abs(heights) < _BEYOND_ANY_HEIGHT)] = VOID
    return True


def planar_ground(grid: Grid, unit: float, ellipsoid: Ellipsoid) -> Ground:
    """`unit` is metres in one map unit."""
    _, xc, xr, _, yc, yr = grid.transform
    width, height = float(np.hypot(xc, yc)), float(np.hypot(xr, yr))
    if not width * height > 0 or abs(xc * xr + yc * yr) > 1e-9 * width * height:
        raise InputError("The DEM's cells are not rectangles. Resample it with Warp (reproject).")
    return Ground(ellipsoid, width * unit, height * unit)


def geodetic_ground(grid: Grid, frame: Frame) -> Ground:
    if grid.is_rotated or not frame.x_range:
        raise InputError(
            "The DEM's grid is rotated against the meridians. Resample it with Warp (reproject)."
        )
    _, latitudes = frame.locate(*grid.centres(np.arange(grid.rows), np.zeros(1)))
    if not (np.abs(latitudes) <= 90 + 1e-9).all():
        raise InputError(
            "The DEM's CRS is in degrees, but its rows lie beyond latitude 90, so they are "
            "probably "
            "metres. Assign the right CRS."
        )
    width = grid.transform[1] * 360 / (frame.x_range[1] - frame.x_range[0])
    return Ground(frame.ellipsoid, width, latitudes=latitudes.clip(-90, 90))


@dataclass(frozen=True)
class Patch:
    """Heights within `window`, where each row holds only its span of columns. A look outside the
    spans gives some other cell's height, never an error."""

    window: Window
    heights: Array
    starts: Array
    """The cell at (row, column) is heights[starts[row - window.top] + column]."""
    spans: Array
    has_voids: bool = True
    """False only if there is none."""

    def at(self, rows: Array, columns: Array) -> Array:
        return self.heights.take(self.starts.take(rows - self.window.top) + columns)

    def block(self, window: Window) -> Array:
        """The window's heights. It may be a view, so it must not be written to."""
        if self.starts[0] == -self.window.left:  # One rectangle, without padding.
            return self.heights.reshape(self.window.shape)[window.within(self.window)]
        starts = self.starts[window.within(self.window)[0]] + window.left
        return np.lib.stride_tricks.sliding_window_view(self.heights, window.shape[1])[starts]


def corridor(first: Window, second: Window, most_cells: float) -> list[Window] | None:
    """Bands of rows that hold every sight line between two windows, or None if that takes more
    than `most_cells`. It is one rectangle where that is small enough and wastes little."""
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

"""A DEM that is read window by window."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ....runtime.errors import InputError
from ....runtime.progress import Monitor
from ..._arguments.missing_codes import blank_usual_voids, code_in_raster, undeclared_void
from ..._arrays import Array, offsets_of, slices
from ..._raster.ground import Ground
from ..._raster.placing import grid_and_ground
from ...geodesy import Frame
from ...geodesy.crs import Crs, CrsLike, metres_up
from ...grid import Grid, Window
from .area import by_block
from .heights import check_z_factor, require_earthly, unknown_unit
from .patch import ANY_HEIGHT, TOLERANCE, VOID, ArrayPool, Patch
from .voids import VoidLevel

LEAST_SCREEN = 2 - 1e-3
"""The least metres of cover that make a screen. Cover under 2 m, such as crops, is ground, and the
millimetre allows for the rounding of float32."""
_BEYOND_ANY_HEIGHT = 1e12
_CELLS_READ_AT_ONCE = 1 << 18
_BLOCKS_READ_AT_ONCE, _BLOCKS_IN_RUN = 256, 32

Parts = list[tuple[Window, Array]]


class Screen(Protocol):
    """Something that stands on the ground and blocks sight lines. screens.py has the kinds."""

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type that holds its elevations exactly."""

    @property
    def has_low_cover(self) -> bool:
        """Whether it may rise above the ground by less than `LEAST_SCREEN`."""

    def raise_tops(self, window: Window, bare: Array, tops: Array, voids: Array | None) -> None:
        """Raise `tops` in place to the screen's own elevations.

        `bare` is the ground, which is at the void level wherever the mask `voids` is true.
        """


@dataclass(frozen=True)
class Terrain:
    """A DEM that is read window by window. Make one with `Terrain.from_array`."""

    grid: Grid
    ground: Ground
    read: Callable[[Window], Array]
    """A function that returns a window's heights as a new array of metres, with NaN for voids."""
    dtype: np.dtype[Any]
    frame: Frame | None = None
    """The frame that gives true north on a projected grid. Without it, north is up the map."""
    fill: Callable[[Parts], bool | None] | None = None
    """A faster way to read much. It sets each array to its window's heights, as `mark_voids` leaves
    them, and returns False if it knows that none is a void."""
    screens: tuple[Screen, ...] = ()
    """What sight lines must clear besides the DEM. Eyes and targets still stand on the DEM."""
    masks: bool = False
    """Whether a target is left out where a screen rises above it."""
    targets_on_top: bool = False
    """Whether targets stand on top of the screens. Observers still stand on the bare ground."""
    void_level: VoidLevel = field(default_factory=VoidLevel, compare=False, repr=False)

    @classmethod
    def from_array(
        cls,
        heights: ArrayLike,
        cell: float | tuple[float, float] | Grid = 1.0,
        *,
        frame: Frame | None = None,
        crs: CrsLike = None,
        z_factor: float | None = None,
    ) -> Terrain:
        """Make a terrain from a DEM that is held in memory.

        Parameters
        ----------
        heights : (rows, columns) array_like
            NaN and masked cells are voids, and so are the usual codes for no data, such as -9999.
        cell : float, (float, float), Affine or Grid, default 1
            The width and height of north-up cells in metres, or where the cells lie on a map.
        frame : Frame, optional
            With one, such as `geodesy.LONLAT`, the grid is measured on the ellipsoid.
        crs : str, int or CRS, optional
            The CRS of that map, and by default the grid's. It gives the cells' size on the ground,
            and true north.
        z_factor : float, optional
            The metres in one unit of `heights`. By default it comes from a vertical CRS, or is 1.
            On a CRS in feet it needs one or the other.

        Returns
        -------
        Terrain
            A terrain that reads from `heights`, without a copy.

        Examples
        --------
        >>> Terrain.from_array([[1, 2, 3]], 30).grid.window.shape
        (1, 3)
        """
        array = np.asanyarray(heights) if np.ma.is_masked(heights) else np.asarray(heights)
        if array.ndim != 2 or not array.size:
            raise InputError(
                f"The DEM must be a table of heights, not the shape {array.shape}. "
                "Give one band, such as dataset.read(1, masked=True)."
            )
        if code := code_in_raster(array):
            Monitor().warn(undeclared_void("DEM", code))
            array = np.ma.masked_values(array, code, 1e-7, copy=False)
        grid, ground = grid_and_ground(array, cell, frame, crs, "DEM")
        check_z_factor(z_factor)
        system = Crs(grid.crs)
        known = z_factor or metres_up(crs) or grid.z_factor
        if not known and system.is_projected and system.unit != 1:
            raise unknown_unit("DEM", "`z_factor`")
        must_be_earthly = not known and grid.crs is not None and ground.ellipsoid.is_earth
        factor = known or 1
        dtype = np.result_type(array.dtype, np.float32 if abs(factor) == 1 else np.float64)
        compass = system.frame() if system.is_projected and ground.latitudes is None else None

        def read(window: Window) -> Array:
            values = np.ma.filled(array[window.within()].astype(dtype), np.nan)
            blank_usual_voids(values)
            if must_be_earthly:
                lowest, highest = (edge.reduce(values, None) for edge in (np.fmin, np.fmax))
                require_earthly(lowest, highest, "DEM", "`z_factor`")
            return values if factor == 1 else values * factor

        return cls(grid, ground, read, dtype, compass)

    def with_void_height(self, height: float) -> Terrain:
        """Return the same DEM with ground at `height` metres in its voids, which are then analysed.

        >>> sea = Terrain.from_array([[3, np.nan]]).with_void_height(0)
        >>> sea.read(sea.grid.window).tolist()
        [[3.0, 0.0]]
        """
        if not abs(height) < _BEYOND_ANY_HEIGHT:
            raise InputError(f"The void height is {height:g}. Give an elevation in metres.")
        is_exact = float(self.dtype.type(height)) == height
        dtype = self.dtype if is_exact else np.dtype(np.float64)

        def fill(parts: Parts) -> bool:
            if self._fill(parts) is not False:
                for _, heights in parts:
                    heights[heights < ANY_HEIGHT] = height
            return False

        def read(window: Window) -> Array:
            fill([(window, heights := np.empty(window.shape, dtype))])
            return heights

        return replace(self, read=read, fill=fill, dtype=dtype)

    @property
    def cell_bytes(self) -> int:
        """The bytes that one cell of a patch takes."""
        return self.dtype.itemsize + (self._top_dtype.itemsize if self.screens else 0)

    @property
    def _has_low_cover(self) -> bool:
        return any(screen.has_low_cover for screen in self.screens)

    @property
    def _top_dtype(self) -> np.dtype[Any]:
        return np.result_type(self.dtype, *(screen.dtype for screen in self.screens))

    @property
    def height_in_voids(self) -> float:
        """The elevation at which voids block."""

        def read(window: Window) -> Array:
            self._fill([(window, heights := np.empty(window.shape, self.dtype))])
            return np.where(heights > ANY_HEIGHT, heights, np.nan)

        return self.void_level.find(self.grid.window, read, self.ground.ellipsoid.is_earth)

    def with_targets_on_top(self) -> Terrain:
        """Return the same terrain with its targets on the screens."""
        return replace(self, masks=False, targets_on_top=bool(self.screens))

    def screen_heights(self, rows: Array, columns: Array) -> Array:
        """Return how far the screens rise above the ground in scattered cells, with 0 on a void."""
        if not self.screens:
            return np.zeros(len(rows))
        bare, tops = self._ground_and_tops(rows, columns)
        return np.nan_to_num(tops - bare)

    def _ground_and_tops(self, rows: Array, columns: Array) -> Array:
        found = np.empty((2, len(rows)))
        screened = replace(self, targets_on_top=False)
        for group in by_block(rows, columns):
            cells = rows[group], columns[group]
            patch = screened.patch([Window.around(*cells)])
            levels = patch.ground.at(*cells), patch.at(*cells)
            found[:, group] = np.where(patch.is_void(*cells), np.nan, levels)
        return found

    def is_masked(self, rows: Array, columns: Array, heights: Array | float) -> Array:
        """Return whether targets this high in scattered cells lie under a masking screen."""
        if not self.masks:
            return np.zeros(len(rows), bool)
        return self.screen_heights(rows, columns) > heights + TOLERANCE

    def heights_at(self, rows: Array, columns: Array) -> Array:
        """Return the ground's elevation in scattered cells, or NaN on a void.

        Only the blocks that hold them are read.
        """
        if self._has_low_cover:
            return self._ground_and_tops(rows, columns)[0]
        heights = np.empty(len(rows))
        groups, joined = by_block(rows, columns), 1
        # Where most blocks are wanted, long runs of them are read in far fewer calls.
        if len(runs := by_block(rows, columns, 256 * _BLOCKS_IN_RUN)) < len(groups) / 16:
            groups, joined = runs, _BLOCKS_IN_RUN
        for batch in slices(len(groups), _BLOCKS_READ_AT_ONCE // joined):
            windows = [Window.around(rows[group], columns[group]) for group in groups[batch]]
            parts = [(window, np.empty(window.shape, self.dtype)) for window in windows]
            self._fill(parts)
            for group, (window, held) in zip(groups[batch], parts, strict=True):
                heights[group] = held[window.local(rows[group], columns[group])]
        return np.where(np.abs(heights) < _BEYOND_ANY_HEIGHT, heights, np.nan)

    def surface_at(self, rows: Array, columns: Array) -> Array:
        """Interpolate the ground bilinearly between cell centres.

        Beside a void, a point takes the height of its own cell.
        """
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

    def patch(self, bands: list[Window], pool: ArrayPool | None = None) -> Patch:
        """Read consecutive bands of rows into a patch, with voids levelled and screens on."""
        window = Window(
            bands[0].top, min(b.left for b in bands), bands[-1].bottom, max(b.right for b in bands)
        )
        # With a row of padding at each end, a look outside the spans stays inside the array.
        padding = window.shape[1] if len(bands) > 1 else 0
        offsets = offsets_of([band.cells for band in bands]) + padding
        size = offsets[-1] + padding
        heights = pool.empty(size, self.dtype) if pool else np.empty(size, self.dtype)
        heights[:padding] = heights[offsets[-1] :] = VOID

        def parts_of(cells: Array) -> Parts:
            arrays = zip(bands, np.split(cells, offsets)[1:-1], strict=True)
            return [(band, array.reshape(band.shape)) for band, array in arrays]

        voids = None
        if self._fill(parts_of(heights)) is not False:
            voids = heights < ANY_HEIGHT
            voids[:padding] = voids[offsets[-1] :] = False
            if voids.any():
                np.copyto(heights, self.height_in_voids, "same_kind", voids)
            else:
                voids = None
        spans = np.repeat([(b.left, b.right) for b in bands], [b.shape[0] for b in bands], axis=0)
        starts = offsets_of(spans[:, 1] - spans[:, 0])[:-1] - spans[:, 0] + padding
        if not self.screens:
            return Patch(window, heights, starts, spans, voids)
        tops = heights.astype(self._top_dtype)
        masks = [None] * len(bands) if voids is None else [mask for _, mask in parts_of(voids)]
        for (band, bare), (_, top), mask in zip(
            parts_of(heights), parts_of(tops), masks, strict=True
        ):
            for screen in self.screens:
                screen.raise_tops(band, bare, top, mask)
        if self.targets_on_top:
            return Patch(window, tops, starts, spans, voids)
        if self._has_low_cover:
            _stand_on_low_cover(heights, tops)
        return Patch(window, tops, starts, spans, voids, heights, self.masks)

    def _fill(self, parts: Parts) -> bool | None:
        """Fill the parts by `fill` if there is one, and otherwise by `read`."""
        if self.fill:
            return self.fill(parts)
        has_voids = False
        for band, heights in parts:
            for strip in band.strips(_CELLS_READ_AT_ONCE):
                heights[strip.within(band)] = self.read(strip)
                has_voids |= mark_voids(heights[strip.within(band)])
        return has_voids


def _stand_on_low_cover(bare: Array, tops: Array) -> None:
    """Raise the ground, in place, onto any cover that is lower than `LEAST_SCREEN`."""
    for run in slices(len(bare), 1 << 16):
        cover = tops[run] - bare[run]
        if (is_low := (cover > 0) & (cover < LEAST_SCREEN)).any():
            np.copyto(bare[run], tops[run], "same_kind", is_low)
            # The ground may have fewer digits, and no sliver of a screen must be left on it.
            np.copyto(tops[run], bare[run], where=is_low)


def mark_voids(heights: Array) -> bool:
    """Replace NaN and absurd heights by `VOID` in place, and return whether there were any."""
    if max(heights.max(), -heights.min()) < _BEYOND_ANY_HEIGHT:
        return False
    heights[~(np.abs(heights) < _BEYOND_ANY_HEIGHT)] = VOID
    return True

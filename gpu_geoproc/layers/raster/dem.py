"""Opens a raster layer as terrain, with heights in metres and NaN for voids."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...compute._arguments.missing_codes import (
    blank_usual_voids,
    is_code_among,
    undeclared_void,
    usual_codes,
)
from ...compute._arrays import Array, Bounds
from ...compute._raster.tiling import sample_windows
from ...compute._visibility.terrain.dem import Terrain, mark_voids
from ...compute._visibility.terrain.heights import require_earthly
from ...compute.grid import Window
from ...runtime.job import Job
from ...runtime.progress import Monitor
from ..crs.coordinates import CoordinateSpace
from ..origin import RasterOrigin
from . import height_units
from .ground import ground_of
from .source import Finish, Parts, RasterSource
from .study_area import cells_under

_MOST_WARNINGS = 3


def open_terrain(
    origin: RasterOrigin,
    space: CoordinateSpace,
    band: int,
    z_factor: float | None,
    job: Job,
    focus: Callable[[], Bounds | None] = lambda: None,
) -> Terrain:
    """Open a band of a DEM, to be read window by window.

    `focus` returns the bounds of the part of the map that is studied. A continent's mosaic has no
    one scale, but that part of it may.
    """
    source = RasterSource(origin, band, job)
    space.require_crs()
    grid = source.grid
    reader = HeightReader(source, space, job.monitor, "DEM", given=z_factor)
    bounds = None if space.is_curved else focus()
    used = cells_under(bounds, grid, 0) & grid.window if bounds else grid.window
    ground = ground_of(grid, space, job.monitor, used=used if used.cells else None)
    frame = space.frame if space.is_on_a_globe and ground.latitudes is None else None
    return Terrain(grid, ground, reader.read, reader.dtype, frame, reader.fill)


class HeightReader:
    """Reads heights in metres, and blanks the nodata codes that the raster does not declare.

    A height is the raster's value times a Z factor, plus the layer's offset. `given` is the user's
    own Z factor, and `assumed` is one for a raster that declares no unit. If nothing gives a
    factor, the values are taken for metres. `noun` names the raster in messages.
    """

    def __init__(
        self,
        source: RasterSource,
        space: CoordinateSpace,
        monitor: Monitor,
        noun: str,
        given: float | None = None,
        assumed: float | None = None,
    ) -> None:
        factor = height_units.z_factor(source, space, monitor, noun, given, assumed)
        self._source = source
        self._must_be_earthly = factor is None and space.ellipsoid.is_earth
        self._factor = factor = factor or 1.0
        self._offset = offset = source.origin.z_offset
        self._monitor = monitor
        self._noun = noun
        self.dtype = source.dtype if (abs(factor), offset) == (1, 0) else np.dtype(np.float64)
        self._void_codes: list[float] = []
        # Reading threads add to these, and the caller's thread acts on them.
        self._found_codes: set[float] = set()
        self._suspects: set[float] = set()
        self._reported: set[float] = set()
        self._judged: set[float] = set()

    def read(self, window: Window) -> Array:
        """Return a window's heights in metres, with NaN for voids."""
        heights = np.empty(window.shape, self.dtype)
        self._read([(window, heights)], self._to_metres)
        return heights

    def fill(self, parts: Parts) -> bool:
        """Fill each array with its window's heights, and return whether any has a void.

        Voids are marked as `mark_voids` leaves them. This serves as `Terrain.fill`.
        """
        marked: list[bool] = []

        def finish(heights: Array) -> None:
            marked.append(not self._to_metres(heights) and mark_voids(heights))

        self._read(parts, finish)
        return any(marked)

    def _read(self, parts: Parts, finish: Finish) -> None:
        """Fill the arrays, and do so again whenever a suspect value proves to be a nodata code."""
        self._source.fill(parts, finish)
        while suspects := self._suspects - self._judged:
            self._judged |= suspects
            if codes := [code for code in suspects if self._is_void_code(code)]:
                self._void_codes += codes
                self._found_codes.update(codes)
                self._source.fill(parts, finish)
        unreported = sorted(self._found_codes - self._reported)
        for code in unreported[: _MOST_WARNINGS - len(self._reported)]:
            self._reported.add(code)
            self._monitor.warn(undeclared_void(self._noun, code))

    def _is_void_code(self, code: float) -> bool:
        """Return whether a value marks voids, judged from a sample of the whole raster.

        A few cells cannot tell a nodata code from a real depth.
        """
        blocks = map(self._source.read, sample_windows(self._source.grid.window, 256, 6))
        return is_code_among(code, np.concatenate([block.ravel() for block in blocks]))

    def _to_metres(self, heights: Array) -> bool:
        """Convert values to metres in place, and return True if there is certainly no void."""
        for known in self._void_codes:
            heights[heights == known] = np.nan
        lowest = heights.min()
        has_no_void = not np.isnan(lowest)
        if not has_no_void:
            lowest = np.fmin.reduce(heights, axis=None)
        highest = np.fmax.reduce(heights, axis=None)
        if void := blank_usual_voids(heights, (lowest, highest)):
            has_no_void = False
            self._found_codes.add(void)
            lowest, highest = (edge.reduce(heights, axis=None) for edge in (np.fmin, np.fmax))
        for code in set(usual_codes((lowest, highest))) - self._judged:
            self._suspects.add(code)
            lowest, highest = (0 if edge == code else edge for edge in (lowest, highest))
        if self._must_be_earthly:
            require_earthly(lowest, highest, self._noun, "Z_FACTOR")
        if self._factor != 1:
            heights *= self._factor
        if self._offset:
            heights += self._offset
        return has_no_void and (self._factor, self._offset) == (1, 0)

"""A raster source as terrain: heights in metres, with voids."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...compute.arrays import Array
from ...compute.grid import Window
from ...compute.missing_codes import likely_code
from ...compute.raster.terrain import Terrain, mark_voids
from ...runtime.errors import InputError
from ...runtime.job import Job
from ...runtime.progress import Monitor
from ..crs import Space
from ..origin import RasterOrigin
from ..reprojection import Bounds
from . import height_units
from .ground import ground_of
from .source import Finish, Parts, RasterSource, code_warning
from .study_area import cells_under

_USUAL_VOIDS = (-9999, -32767, -32768, -99999)
_GREATEST_HEIGHT = 1e9
_DEEPEST_SEA, _HIGHEST_PEAK = -11_100, 9000
_MOST_WARNINGS = 3


def open_terrain(
    origin: RasterOrigin,
    space: Space,
    band: int,
    z_factor: float | None,
    job: Job,
    focus: Callable[[], Bounds | None] = lambda: None,
) -> Terrain:
    """`focus` gives the part of the map that is studied. A continent's mosaic has no one scale, but
    that part of it may."""
    source = RasterSource(origin, band, job)
    space.require_crs()
    grid = source.grid
    factor = height_units.z_factor(z_factor, origin, source, space, job.monitor)
    reader = Heights(source, factor, origin.z_offset, space, job.monitor)
    bounds = None if space.is_curved else focus()
    used = cells_under(bounds, grid, 0) & grid.window if bounds else grid.window
    ground = ground_of(grid, space, job.monitor, used=used if used.cells else None)
    frame = space.frame if space.is_on_a_globe and ground.latitudes is None else None
    return Terrain(grid, ground, reader.read, reader.dtype, frame, reader.fill)


class Heights:
    """A `factor` of None means that the raster declares no unit, and metres are assumed."""

    def __init__(
        self,
        source: RasterSource,
        factor: float | None,
        offset: float,
        space: Space,
        monitor: Monitor,
        noun: str = "DEM",
    ) -> None:
        self._source = source
        self._must_be_earthly = factor is None and space.ellipsoid.is_earth
        self._factor = factor = factor or 1.0
        self._offset = offset
        self._monitor = monitor
        self._noun = noun
        self.dtype = source.dtype if (abs(factor), offset) == (1, 0) else np.dtype(np.float64)
        # Reading threads add to the warnings, and the caller's thread gives them.
        self._warnings: set[str] = set()
        self._warned: set[str] = set()

    def read(self, window: Window) -> Array:
        """NaN for voids."""
        heights = np.empty(window.shape, self.dtype)
        self._read([(window, heights)], self._to_metres)
        return heights

    def fill(self, parts: Parts) -> bool:
        """See `Terrain.fill`."""
        marked: list[bool] = []

        def finish(heights: Array) -> None:
            marked.append(not self._to_metres(heights) and mark_voids(heights))

        self._read(parts, finish)
        return any(marked)

    def _read(self, parts: Parts, finish: Finish) -> None:
        self._source.fill(parts, finish)
        for warning in sorted(self._warnings - self._warned)[: _MOST_WARNINGS - len(self._warned)]:
            self._warned.add(warning)
            self._monitor.warn(warning)

    def _to_metres(self, heights: Array) -> bool:
        """In place. True if there is certainly no void."""
        lowest = heights.min()
        is_whole = not np.isnan(lowest)
        lowest = lowest if is_whole else np.fmin.reduce(heights, axis=None)
        highest = np.fmax.reduce(heights, axis=None)
        if lowest <= max(_USUAL_VOIDS) or highest > _GREATEST_HEIGHT:
            is_whole = False
            is_void = np.isin(heights, _USUAL_VOIDS) | (np.abs(heights) > _GREATEST_HEIGHT)
            if is_void.any():
                self._warnings.add(
                    f"The {self._noun} holds {heights[is_void][0]:g} without declaring it as no "
                    "data. Such cells are taken as voids."
                )
                heights[is_void] = np.nan
                lowest, highest = (edge.reduce(heights, axis=None) for edge in (np.fmin, np.fmax))
        if self._must_be_earthly and (lowest < _DEEPEST_SEA or highest > _HIGHEST_PEAK):
            raise InputError(
                f"The {self._noun} holds {highest if highest > _HIGHEST_PEAK else lowest:g}, which "
                "is no height on Earth in metres. Set Z_FACTOR to the metres in its unit, such as "
                "0.3048 for feet or 0.01 for centimetres. If the value means no data, add it under "
                "the layer's Transparency."
            )
        if code := likely_code(heights, (float(lowest), float(highest))):
            self._warnings.add(code_warning(f"The {self._noun}", code, "a height"))
        if self._factor != 1:
            heights *= self._factor
        if self._offset:
            heights += self._offset
        return is_whole and (self._factor, self._offset) == (1, 0)

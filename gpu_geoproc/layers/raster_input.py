"""A raster layer as a grid, and as terrain that is read window by window."""

from __future__ import annotations

import numpy as np
from osgeo import gdal

from ..compute.arrays import Array
from ..compute.grid import Grid, Window
from ..compute.viewshed.terrain import Terrain, geodetic_ground, planar_ground
from ..runtime.errors import InputError
from ..runtime.job import Job
from .crs import Space
from .gdal_errors import reading
from .origin import RasterOrigin

_METRES_IN = {
    **dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1.0),
    **dict.fromkeys(("ft", "foot", "feet", "international foot"), 0.3048),
    **dict.fromkeys(("us survey foot", "us survey feet", "us-ft", "ftus", "foot_us"), 1200 / 3937),
    **dict.fromkeys(("cm", "centimetre", "centimeter"), 0.01),
    **dict.fromkeys(("dm", "decimetre", "decimeter"), 0.1),
    **dict.fromkeys(("mm", "millimetre", "millimeter"), 0.001),
    **dict.fromkeys(("km", "kilometre", "kilometer"), 1000.0),
}
_USUAL_VOIDS = (-9999, -32767, -32768, -99999)
_BEYOND_ANY_HEIGHT = 1e9
_CELLS_IN_STRIP = 1 << 24


def grid_of(origin: RasterOrigin) -> Grid:
    """The file's own grid where there is a file, since QGIS shows a south-up one resampled."""
    if origin.path is None:
        return Grid(*origin.shape, origin.transform)
    with reading(origin.path):
        dataset = gdal.OpenEx(origin.path, gdal.OF_RASTER)
        transform = dataset.GetGeoTransform(can_return_null=True)
    if transform is None:
        raise InputError(
            f"The raster '{origin.name}' is not on a map grid. Georeference or warp it first."
        )
    return Grid(dataset.RasterYSize, dataset.RasterXSize, transform)


def open_terrain(
    origin: RasterOrigin, space: Space, band: int, z_factor: float | None, job: Job
) -> Terrain:
    if origin.path is None:
        raise InputError(
            f"{space.owner} is not a file that GDAL reads. Export it as a GeoTIFF first."
        )
    space.require_crs()
    grid, reader = grid_of(origin), _Reader(origin, origin.path, band, job)
    reader.use_z_factor(z_factor, space)
    if space.is_curved:
        job.monitor.info("Method: geodesic. Heights and distances are metres on the ground.")
        return Terrain(grid, geodetic_ground(grid, space.frame), reader.read, reader.dtype)

    job.monitor.info("Method: planar. Heights and distances are metres on the grid.")
    corners = grid.centres(
        np.array([0, 0, grid.rows - 1]), np.array([0, grid.columns - 1, grid.columns // 2])
    )
    if doubt := space.doubt_about(np.column_stack(corners)):
        job.monitor.warn(doubt)
    if (error := space.scale_error(np.column_stack(corners))) > 0.01:
        job.monitor.warn(
            f"The DEM's CRS stretches or shrinks distances by up to {error:.1%}. Warp it to a "
            "local CRS."
        )
    ground = planar_ground(grid, space.unit, space.ellipsoid)
    return Terrain(
        grid, ground, reader.read, reader.dtype, space.frame if space.is_on_a_globe else None
    )


class _Reader:
    def __init__(self, origin: RasterOrigin, path: str, band: int, job: Job) -> None:
        self._path, self._job, self._cached, self._warned = path, job, 0, False
        self._threads = {"GDAL_NUM_THREADS": str(job.threads)}
        with reading(path), gdal.config_options(self._threads):
            self._dataset = gdal.OpenEx(path, gdal.OF_RASTER)
        if not 1 <= band <= self._dataset.RasterCount:
            raise InputError(
                f"The DEM has no band {band}. Choose one from 1 to {self._dataset.RasterCount}."
            )
        self._band = self._dataset.GetRasterBand(band)
        self._scale, self._offset = self._band.GetScale() or 1.0, self._band.GetOffset() or 0.0
        self._nodata = self._band.GetNoDataValue() if origin.uses_nodata[band - 1] else None
        self._user_voids = origin.user_voids[band - 1]
        self._has_mask = not self._band.GetMaskFlags() & (gdal.GMF_ALL_VALID | gdal.GMF_NODATA)
        self._factor = 1.0

    @property
    def dtype(self) -> np.dtype[np.floating]:
        """float32 where it holds every height exactly."""
        is_short = (
            self._band.DataType == gdal.GDT_Float32
            or gdal.GetDataTypeSize(self._band.DataType) <= 16
        )
        return np.dtype(
            np.float32
            if is_short and (self._scale, self._offset, self._factor) == (1, 0, 1)
            else np.float64
        )

    def use_z_factor(self, given: float | None, space: Space) -> None:
        reference = self._dataset.GetSpatialRef()
        unit = self._band.GetUnitType().strip()
        declared = _METRES_IN.get(unit.lower())
        if not unit and reference and reference.IsCompound():
            unit, declared = "its vertical CRS's unit", reference.GetTargetLinearUnits("VERT_CS")
        if given is not None and not 0 < abs(given) < np.inf:
            raise InputError(
                "The Z factor must not be 0. Leave it unset to use the DEM's own unit."
            )
        self._factor = given or declared or 1.0
        if given is None and declared not in (None, 1):
            self._job.monitor.info(f"The DEM's heights are in {unit}: Z factor {self._factor:.7g}.")
        elif (
            given is None
            and declared is None
            and (unit or (space.unit != 1 and not space.is_geographic))
        ):
            self._job.monitor.warn(
                "The DEM declares no known unit for its heights, so they are taken as metres. "
                "If they are feet, set the Z factor to 0.3048."
            )

    def read(self, window: Window) -> Array:
        heights = np.empty(window.shape, self.dtype)
        cells = min(_CELLS_IN_STRIP, self._job.memory // 64)
        for strip in window.tiles(max(256, cells // window.shape[1] // 256 * 256), window.shape[1]):
            self._job.check_cancelled()
            with (
                self._job.timing("reading"),
                reading(self._path),
                gdal.config_options(self._threads),
            ):
                self._fill(
                    heights[strip.within(window)], (strip.left, strip.top, *strip.shape[::-1])
                )
                # GDAL's block cache would otherwise hold a second copy, outside the budget.
                self._cached += strip.cells
                if self._cached > cells:
                    self._cached = 0
                    self._dataset.FlushCache()
        return heights

    def _fill(self, heights: Array, area: tuple[int, ...]) -> None:
        self._band.ReadAsArray(*area, buf_obj=heights)
        if self._nodata is not None:
            with np.errstate(over="ignore"):
                nodata = (
                    np.float32(self._nodata)
                    if self._band.DataType == gdal.GDT_Float32
                    else self._nodata
                )
            np.copyto(heights, np.nan, where=heights == nodata)
        if self._has_mask:
            np.copyto(heights, np.nan, where=self._band.GetMaskBand().ReadAsArray(*area) == 0)
        if (self._scale, self._offset) != (1, 0):
            heights *= self._scale
            heights += self._offset
        for low, high in self._user_voids:
            np.copyto(heights, np.nan, where=~((heights < low) | (heights > high)))
        lowest, highest = (edge.reduce(heights, axis=None) for edge in (np.fmin, np.fmax))
        if lowest <= max(_USUAL_VOIDS) or highest > _BEYOND_ANY_HEIGHT:
            self._drop_undeclared_voids(heights)
        if self._factor != 1:
            heights *= self._factor

    def _drop_undeclared_voids(self, heights: Array) -> None:
        is_void = np.isin(heights, _USUAL_VOIDS) | (np.abs(heights) > _BEYOND_ANY_HEIGHT)
        if is_void.any() and not self._warned:
            self._warned = True
            self._job.monitor.warn(
                f"The DEM holds {heights[is_void][0]:g} without declaring it as no data. Such "
                "cells are taken as voids."
            )
        heights[is_void] = np.nan

"""A raster layer as a grid, and as terrain that is read window by window."""

from __future__ import annotations

import numpy as np

from ...compute.grid import Grid
from ...compute.viewshed.terrain import Terrain, geodetic_ground, planar_ground
from ...runtime.errors import InputError
from ...runtime.job import Job
from ..crs import Space
from ..gdal_errors import reading
from ..origin import RasterOrigin
from .dem_reader import DemReader


def grid_of(origin: RasterOrigin) -> Grid:
    """The file's own grid where there is a file, since QGIS shows a south-up one resampled."""
    if origin.path is None:
        return Grid(*origin.shape, origin.transform)
    with reading(origin.path):
        dataset = origin.open()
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
    grid, reader = grid_of(origin), DemReader(origin, band, z_factor, space, job)
    if space.is_curved:
        job.monitor.info("Method: geodesic. Heights and distances are metres on the ground.")
        ground = geodetic_ground(grid, space.frame)
        return Terrain(grid, ground, reader.read, reader.dtype, fill=reader.fill)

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
    frame = space.frame if space.is_on_a_globe else None
    return Terrain(grid, ground, reader.read, reader.dtype, frame, reader.fill)

"""A surface model or a layer of obstacles, as screens on a DEM's grid."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...compute.arrays import Array, owners_of, paired
from ...compute.edges.paths import Paths
from ...compute.geodesy.curves import Curves
from ...compute.grid import Grid
from ...compute.raster.resampling import Greatest
from ...compute.raster.screens import Obstacles, Surface
from ...compute.wkb import Wkb
from ...runtime.job import Job
from ..crs import Space
from ..origin import RasterOrigin
from ..reprojection import boxes_of, nearest_lap, paths_on
from . import height_units
from .dem import Heights
from .source import RasterSource

_NOUN = "surface model"


def open_surface(
    origin: RasterOrigin, own: Space, grid: Grid, space: Space, z_factor: float | None, job: Job
) -> Surface:
    """On the DEM's `grid` and `space`. `z_factor` is for a surface that declares no unit."""
    source = RasterSource(origin, 1, job)
    factor = height_units.z_factor(None, origin, source, own, job.monitor, _NOUN, z_factor)
    heights = Heights(source, factor, origin.z_offset, job.monitor, _NOUN)
    middle = _middle(grid)
    there = own.reproject(middle, space)
    # One of them may count its longitudes from 0 to 360.
    lapped = nearest_lap(there, _middle(source.grid)[0, 0], own.world_width)

    def to_source(points: Array) -> Array:
        moved = own.reproject(points, space)
        return nearest_lap(moved, np.nan_to_num(lapped[0, 0]), own.world_width)

    is_same_map = own.crs == space.crs and np.array_equal(lapped, middle)
    most_cells = min(job.memory // 256, 1 << 23)
    read = Greatest(
        grid,
        source.grid,
        heights.read,
        heights.dtype,
        most_cells,
        None if is_same_map else to_source,
    )
    return Surface(read, heights.dtype)


def place_obstacles(
    geometries: Wkb, heights: Array, own: Space, grid: Grid, space: Space
) -> Obstacles:
    """A feature with a vertex that has no place on the DEM's map is left out."""
    paths = Paths.of(geometries)
    cell = float(np.hypot(grid.transform[1], grid.transform[4])) * space.unit
    traced = paths_on(space, Curves(paths.points, owners_of(paths.sizes)), own, cell / 100)
    boxes, sizes = boxes_of(traced), np.bincount(traced.owners)
    points = traced.points
    if width := space.world_width:
        laps = np.rint((boxes[:, ::2].mean(axis=1) - _middle(grid)[0, 0]) / width)
        points = points - [width, 0] * laps[traced.owners, None]
    is_lost = np.isin(paths.rows, paths.rows[~np.isfinite(boxes).all(axis=1)])
    placed = replace(paths, points=points, sizes=sizes)[np.flatnonzero(~is_lost)]
    return Obstacles(placed, heights, grid)


def _middle(grid: Grid) -> Array:
    return paired(*grid.centres(np.array([grid.rows // 2]), np.array([grid.columns // 2])))

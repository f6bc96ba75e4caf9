"""Places a surface model or a layer of obstacles on a DEM's grid, to block sight lines."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...compute._arrays import Array
from ...compute._edge_search.paths import Paths
from ...compute._visibility.terrain.dem import Terrain
from ...compute._visibility.terrain.screens import Obstacles, Surface
from ...compute._visibility.terrain.surface_model import SurfaceModel
from ...compute.grid import Grid
from ...compute.wkb import Wkb
from ...runtime.job import Job
from ..crs.coordinates import CoordinateSpace
from ..crs.reprojection import boxes_of, paths_on, wrapped_near
from ..origin import RasterOrigin
from .dem import HeightReader
from .ground import mapping_onto, middle_of
from .source import RasterSource


def open_surface(
    origin: RasterOrigin,
    own: CoordinateSpace,
    terrain: Terrain,
    space: CoordinateSpace,
    z_factor: float | None,
    job: Job,
) -> Surface:
    """Open a surface model, to be resampled onto the terrain's grid as it is read.

    `own` is the surface's map, and `space` the terrain's. `z_factor` is used if the surface
    declares no unit.
    """
    source = RasterSource(origin, 1, job)
    heights = HeightReader(source, own, job.monitor, "surface model", assumed=z_factor)
    middle = middle_of(terrain.grid)[0, 0]

    def to_dem(points: Array) -> Array:
        return wrapped_near(space.reproject(points, own), middle, space.world_width)

    from_dem = mapping_onto(source.grid, own, terrain.grid, space)
    model = SurfaceModel(
        source.grid, heights.read, heights.dtype, from_dem, to_dem if from_dem else None
    )
    return Surface.of(model, terrain, job.monitor, job.memory // 16)


def place_obstacles(
    geometries: Wkb, heights: Array, own: CoordinateSpace, grid: Grid, space: CoordinateSpace
) -> Obstacles:
    """Reproject obstacles from their `own` map onto the DEM's, to within a hundredth of a cell.

    A feature with a vertex that has no place on the DEM's map is left out.
    """
    paths = Paths.of(geometries)
    cell = float(np.hypot(grid.transform[1], grid.transform[4])) * space.unit
    traced = paths_on(space, paths.curves, own, cell / 100)
    boxes = boxes_of(traced)
    points = traced.points
    if width := space.world_width:  # Move each path by whole worlds, to lie nearest to the DEM.
        laps = np.rint((boxes[:, ::2].mean(axis=1) - middle_of(grid)[0, 0]) / width)
        points = points - [width, 0] * laps[traced.owners, None]
    is_lost = np.isin(paths.rows, paths.rows[~np.isfinite(boxes).all(axis=1)])
    placed = replace(paths, points=points, sizes=np.bincount(traced.owners))
    return Obstacles(placed[np.flatnonzero(~is_lost)], heights, grid)

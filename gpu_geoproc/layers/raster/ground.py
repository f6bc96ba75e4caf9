"""Relates a raster's cells to metres on the ground, and to other layers' maps."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...compute._arrays import Array, paired
from ...compute._raster.ground import Ground
from ...compute._raster.placing import geodetic_ground, planar_ground, projected_ground
from ...compute.geodesy.unit_checks import refuse_degrees
from ...compute.grid import Grid, Window
from ...runtime.progress import Monitor
from ..crs.coordinates import CoordinateSpace
from ..crs.reprojection import wrapped_near


def ground_of(
    grid: Grid,
    space: CoordinateSpace,
    monitor: Monitor,
    noun: str = "DEM",
    used: Window | None = None,
) -> Ground:
    """Return the model that measures a grid's cells in metres, as suits its CRS.

    `used` is the part of the grid that is measured on, and by default all of it.
    """
    monitor.info(f"The {noun} is measured in metres on the ground.")
    if space.is_projected:
        refuse_degrees(grid.bounds, space.owner, "")
    if space.is_curved:
        return geodetic_ground(grid, space.frame, noun)
    corners = grid.centres(
        np.array([0, 0, grid.rows - 1]), np.array([0, grid.columns - 1, grid.columns // 2])
    )
    if doubt := space.degrees_warning(np.column_stack(corners)):
        monitor.warn(doubt)
    if not space.is_on_a_globe:
        return planar_ground(grid, space.unit, space.ellipsoid, noun)
    return projected_ground(grid, used or grid.window, space.frame, space.unit, noun)


def mapping_onto(
    source: Grid, own: CoordinateSpace, grid: Grid, space: CoordinateSpace
) -> Callable[[Array], Array] | None:
    """Return a function that takes points from the map of `grid` to that of `source`.

    `space` is the map of `grid`, and `own` that of `source`. If they are one map, None is returned.
    """
    middle = middle_of(grid)
    there = own.reproject(middle, space)
    # One of the rasters may count its longitudes from 0 to 360.
    lapped = wrapped_near(there, middle_of(source)[0, 0], own.world_width)

    def to_source(points: Array) -> Array:
        moved = own.reproject(points, space)
        return wrapped_near(moved, np.nan_to_num(lapped[0, 0]), own.world_width)

    return None if own.crs == space.crs and np.array_equal(lapped, middle) else to_source


def positions_on(grid: Grid, space: CoordinateSpace, points: Array) -> tuple[Array, Array]:
    """Return the fractional rows and columns of points on the grid's map.

    The raster may count its longitudes from 0 to 360, or lie across the antimeridian.
    """
    return grid.position(*wrapped_near(points, sum(grid.bounds[::2]) / 2, space.world_width).T)


def middle_of(grid: Grid) -> Array:
    """Return the centre of the grid's middle cell, as an array of one point."""
    return paired(*grid.centres(np.array([grid.rows // 2]), np.array([grid.columns // 2])))

"""The size of a raster's cells on the ground, found from its grid and CRS."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ...runtime.errors import InputError
from .._arrays import paired
from ..geodesy import Ellipsoid, Frame
from ..geodesy.crs import Crs, CrsLike
from ..geodesy.scale import MOST_STRETCH, places_over, stretch_at
from ..grid import Grid, Window
from .ground import Ground


def grid_and_ground(
    values: object, cell: Any, frame: Frame | None, crs: CrsLike, noun: str
) -> tuple[Grid, Ground]:
    """Return the grid that a caller's table lies on, and its cells' size on the ground."""
    system = Crs.of(crs, cell)
    grid = cell if isinstance(cell, Grid) else Grid.of_array(values, cell, noun)
    if system.definition is not None:
        if not (isinstance(cell, Grid) or hasattr(cell, "to_gdal")):
            raise InputError(
                "A cell size does not say where the raster lies in its CRS. Give its Affine "
                "transform or its Grid in place of the size."
            )
        grid = replace(grid, crs=system.definition)
    elif hasattr(cell, "to_gdal") and not frame and _looks_like_degrees(grid):
        raise InputError(
            f"The {noun}'s transform seems to be in degrees. Give `crs=`, or the cell size in "
            "place of the transform if it is in metres."
        )
    if isinstance(values, np.ndarray) and values.ndim == 2 and values.shape != grid.shape:
        raise InputError(
            f"The shape of the {noun} is {values.shape}, and the grid's is {grid.shape}. "
            "Give the grid or the transform of the part that was read."
        )
    if frame or system.is_geographic or system.is_world_mercator:
        return grid, geodetic_ground(grid, system.frame(frame), noun)
    if system.is_projected:
        return grid, projected_ground(grid, grid.window, system.frame(), system.unit, noun)
    return grid, planar_ground(grid, system.unit, system.ellipsoid, noun)


def _looks_like_degrees(grid: Grid) -> bool:
    west, south, east, north = grid.bounds
    return abs(grid.transform[1]) < 0.1 and max(-west, east) < 361 and max(-south, north) < 91


def planar_ground(grid: Grid, unit: float, ellipsoid: Ellipsoid, noun: str = "DEM") -> Ground:
    """Return the cells' size on a plane, where one map unit is `unit` metres."""
    _, xc, xr, _, yc, yr = grid.transform
    width, height = float(np.hypot(xc, yc)), float(np.hypot(xr, yr))
    if not width * height > 0 or abs(xc * xr + yc * yr) > 1e-9 * width * height:
        raise InputError(
            f"The {noun}'s cells are not rectangles. Resample it with Warp (reproject)."
        )
    return Ground(ellipsoid, width * unit, height * unit)


def projected_ground(grid: Grid, used: Window, frame: Frame, unit: float, noun: str) -> Ground:
    """Return the cells' size on the ground, good to 1% over the window that is used."""
    on_map = planar_ground(grid, unit, frame.ellipsoid, noun)
    columns, rows = places_over((used.left, used.top, used.right - 1, used.bottom - 1)).T
    places = paired(*grid.centres(rows, columns))
    if stretch_at(places, frame, unit) <= MOST_STRETCH:
        return on_map
    if ground := _along_meridians(grid, frame):
        return ground

    # Each matrix turns a step of one column and one row into metres east and north.
    cells = frame.metres_per_unit(places, 10 / unit) @ np.reshape(grid.transform, (2, 3))[:, 1:]
    cells = cells[np.isfinite(cells).all(axis=(1, 2))]
    sides = np.linalg.norm(cells, axis=1)
    width, height = np.sqrt(sides.min(axis=0) * sides.max(axis=0))
    error = np.abs(np.linalg.svd(cells / [width, height], compute_uv=False) - 1).max()
    if error > MOST_STRETCH:
        raise InputError(
            f"The {noun}'s CRS skews its cells on the ground, or changes their size, by "
            f"{error:.1%}. Run Warp (reproject) on it, with a local CRS such as its UTM zone, or "
            "with EPSG:4326 for a large area."
        )
    return Ground(frame.ellipsoid, float(width), float(height))


def _along_meridians(grid: Grid, frame: Frame) -> Ground | None:
    """Return the exact ground for a cylindrical projection, or None for any other.

    There the columns are evenly spaced meridians, and the rows are parallels.
    """
    rows, columns = (np.linspace(-0.25, size - 0.75, 3) for size in grid.shape)
    places = paired(*grid.centres(rows[:, None], columns))
    longitudes, latitudes = frame.to_lonlat(places).T.reshape(2, 3, 3)
    left, right = np.diff(longitudes[0]) / np.diff(columns)
    slants = np.ptp(longitudes, axis=0).max() + np.ptp(latitudes, axis=1).max()
    if not (slants < 1e-6 * abs(left) and abs(right - left) < 1e-6 * abs(left)):
        return None
    latitudes = frame.to_lonlat(paired(*grid.centres(np.arange(grid.rows), np.zeros(1))))[:, 1]
    return Ground(frame.ellipsoid, float(left), latitudes=latitudes)


def geodetic_ground(grid: Grid, frame: Frame, noun: str = "DEM") -> Ground:
    """Return the ground of a grid whose columns are meridians and whose rows are parallels."""
    if grid.is_rotated or not frame.x_range:
        raise InputError(
            f"The {noun}'s grid is rotated against the meridians. Resample it with Warp "
            "(reproject)."
        )
    _, latitudes = frame.locate(*grid.centres(np.arange(grid.rows), np.zeros(1)))
    if not (np.abs(latitudes) <= 90 + 1e-9).all():
        raise InputError(
            f"The {noun}'s CRS is in degrees, but its rows lie beyond latitude 90, so they are "
            "probably metres. Assign the right CRS."
        )
    width = grid.transform[1] * 360 / frame.world_width
    return Ground(frame.ellipsoid, width, latitudes=latitudes.clip(-90, 90))

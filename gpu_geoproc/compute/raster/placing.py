"""From a raster's grid and CRS to its cells' size on the ground."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ...runtime.errors import InputError
from ...runtime.progress import Monitor
from ..arrays import Array, as_floats
from ..geodesy import Ellipsoid, Frame
from ..geodesy.crs import Crs, CrsLike
from ..grid import Grid
from ..missing_codes import likely_code
from .ground import Ground

_SIDE_OF_SAMPLE = 1000


def grid_and_ground(
    values: object, cell: Any, frame: Frame | None, crs: CrsLike, noun: str
) -> tuple[Grid, Ground]:
    """Where a caller's table lies, and its cells' size on the ground."""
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
    if isinstance(values, np.ndarray) and values.ndim == 2 and values.shape != grid.window.shape:
        raise InputError(
            f"The shape of the {noun} is {values.shape}, and the grid's is {grid.window.shape}. "
            "Give the grid or the transform of the part that was read."
        )
    if isinstance(values, np.ndarray) and values.ndim == 2:
        _warn_of_code(values, noun)
    if frame or system.is_geographic or system.is_world_mercator:
        return grid, geodetic_ground(grid, system.frame(frame), noun)
    return grid, planar_ground(grid, system.unit, system.ellipsoid, noun)


def _warn_of_code(values: Array, noun: str) -> None:
    """rasterio returns the nodata value as a number, unless it is asked for a mask."""
    rows, columns = (1 + side // _SIDE_OF_SAMPLE for side in values.shape)
    if code := likely_code(as_floats(values[::rows, ::columns])):
        Monitor().warn(
            f"The {noun} holds {code:g}, far from its other values, and that is taken as a value. "
            "If it means no data, read the raster with dataset.read(1, masked=True)."
        )


def _looks_like_degrees(grid: Grid) -> bool:
    west, south, east, north = grid.bounds
    return abs(grid.transform[1]) < 0.1 and max(-west, east) < 361 and max(-south, north) < 91


def planar_ground(grid: Grid, unit: float, ellipsoid: Ellipsoid, noun: str = "DEM") -> Ground:
    """`unit` is metres in one map unit."""
    _, xc, xr, _, yc, yr = grid.transform
    width, height = float(np.hypot(xc, yc)), float(np.hypot(xr, yr))
    if not width * height > 0 or abs(xc * xr + yc * yr) > 1e-9 * width * height:
        raise InputError(
            f"The {noun}'s cells are not rectangles. Resample it with Warp (reproject)."
        )
    return Ground(ellipsoid, width * unit, height * unit)


def geodetic_ground(grid: Grid, frame: Frame, noun: str = "DEM") -> Ground:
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
    width = grid.transform[1] * 360 / (frame.x_range[1] - frame.x_range[0])
    return Ground(frame.ellipsoid, width, latitudes=latitudes.clip(-90, 90))

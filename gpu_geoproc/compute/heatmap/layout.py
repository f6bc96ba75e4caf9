"""The default extent and cell of a heat map."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...runtime.errors import InputError
from ...runtime.progress import Monitor
from .._arrays import Array, Bounds, bounds_of, paired
from .._interpolation.targets import cell_length
from .._raster.extents import joint_bounds
from ..geodesy.cpu import Geodesics
from ..grid import Grid, round_size
from .problem import Options
from .radius import CELLS_IN_RADIUS

_MOST_DEFAULT_CELLS = 100_000_000
_MOST_RADII_IN_CELL = 4  # A disc then holds a cell's centre one time in five.


def reached_bounds(
    points: Array, radius: float, options: Options, is_geographic: bool, monitor: Monitor
) -> Bounds:
    """Return the bounds of all that kernels of this radius could reach from points of the map."""
    metric, frame = options.metric, options.frame
    width = 0 if metric.is_planar else frame.world_width
    x, y = points.T
    west, south, east, north = joint_bounds(x, x, y, width)
    if metric.is_planar:
        return west - radius, south - radius, east + radius, north + radius

    # Circles are drawn round the box's corners and the middles of its sides.
    rim = paired(np.linspace(west, east, 3)[None], np.linspace(south, north, 3)[:, None])
    lon, lat = frame.to_lonlat(rim).T[..., None]
    around = Geodesics(metric.surface).direct(lon, lat, np.arange(0.0, 360, 2), np.array(radius))
    moves = frame.from_lonlat(paired(*around[:2])).reshape(len(rim), -1, 2) - rim[:, None]
    if width:
        moves[..., 0] = (moves[..., 0] + width / 2) % width - width / 2
    reached = (rim[:, None] + 1.001 * moves).reshape(-1, 2)
    grown = np.array(bounds_of(np.vstack([rim, reached[np.isfinite(reached).all(axis=1)]])))
    if is_geographic:
        # A disc that holds a pole reaches every longitude.
        for side, pole in ((1, -1), (3, 1)):
            to_pole = metric.distance(lon, lat, lon, np.full(lat.shape, 90.0 * pole))
            if to_pole.min() <= radius or abs(grown[side]) > width / 4:
                grown[[0, side, 2]] = -width / 2, pole * width / 4, width / 2
    elif width and grown[1] < width / 2 and grown[3] > -width / 2:
        # Mercator has no end towards the poles.
        if np.abs(grown[[1, 3]]).max() > width / 2:
            monitor.warn("The map ends at 85° of latitude. For more, give an extent.")
        grown[[1, 3]] = grown[[1, 3]].clip(-width / 2, width / 2)
    if width and grown[2] - grown[0] > width:
        grown[[0, 2]] = -width / 2, width / 2
    west, south, east, north = grown.tolist()
    return west, south, east, north


def refined_for_radius(
    grid: Grid, radius: float, options: Options, suitable: Callable[[], float]
) -> Grid:
    """Return the grid of the default size, with finer cells if a kernel could miss them.

    `suitable` gives the radius to advise, in the caller's units.
    """
    cells_in_radius = radius / cell_length(grid, options.metric, options.frame)
    cell = round_size(grid.transform[1] * np.fmin(cells_in_radius / CELLS_IN_RADIUS, 1))
    finer = Grid.covering(grid.bounds, cell)
    if finer.window.cells > _MOST_DEFAULT_CELLS:
        raise InputError(
            f"To show so small a radius over this extent takes {finer.window.cells:,} cells. A "
            f"RADIUS of {suitable():,.10g} suits these points. Or give a smaller EXTENT, or a "
            f"PIXEL_SIZE of {cell:g} to have all those cells."
        )
    return finer if cell < grid.transform[1] else grid


def check_cell(grid: Grid, radii: Array, options: Options, monitor: Monitor) -> None:
    """Refuse cells that are much wider than every radius, and warn if they are wider than some."""
    cell = cell_length(grid, options.metric, options.frame)
    if len(radii) and (ratio := cell / radii.max()) > _MOST_RADII_IN_CELL:
        raise InputError(
            f"A cell is {ratio:,.0f} times as wide as the radius, so most points would leave no "
            "trace. Give a larger RADIUS, or 0 for one that suits, or a smaller PIXEL_SIZE."
        )
    if count := np.count_nonzero(radii < cell):
        monitor.warn(
            f"The cells are larger than the radius of {count:,} point(s), which may then reach no "
            "cell's centre. Raise the radius, or lower the pixel size."
        )

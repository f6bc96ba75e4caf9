"""Surface models and obstacles, which block sight lines without raising eyes or targets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.errors import InputError
from ...runtime.progress import Monitor
from ..arrays import Array, as_floats, as_values, paired, require_finite
from ..edges.paths import Paths
from ..edges.plan import as_geometries
from ..geodesy.crs import Crs
from ..grid import Grid, Window
from ..public import public
from .burning import Footprints
from .counts import BLOCK, CellCount
from .patch import ANY_HEIGHT, TOLERANCE
from .terrain import Screen, Terrain

_CELLS_AT_ONCE = 1 << 21
# Models of one place differ by their rounding, such as to whole centimetres.
_ROUNDING_METRES = 0.011


@public
@dataclass(frozen=True)
class ScreenOptions:
    """What stands on a DEM. A sight line must clear the highest of the DEM and these.

    Parameters
    ----------
    surface : (rows, columns) array_like, optional
        The elevations of a surface model on the DEM's grid, in metres. NaN where there is none.
    obstacles : sequence of Shapely geometries or Wkb, optional
        Polygons and lines on the DEM's map. A polygon covers the cells whose centres it holds, and
        a line an unbroken chain of cells.
    obstacle_heights : array_like, default 0
        In metres above the ground: one, or one for each obstacle.
    mask_obstacles : bool, default True
        Leaves out the cells whose screen rises above the target.

    Examples
    --------
    >>> ScreenOptions(surface=[[0, 20, 0]]).mask_obstacles
    True
    """

    surface: ArrayLike | None = None
    obstacles: Any = None
    obstacle_heights: ArrayLike = 0.0
    mask_obstacles: bool = True


@public
def screened(terrain: Terrain, options: ScreenOptions) -> Terrain:
    """A DEM with woods, buildings or walls on it. Eyes and targets still stand on the ground.

    Parameters
    ----------
    terrain : Terrain
        The bare ground.
    options : ScreenOptions
        What stands on it.

    Returns
    -------
    Terrain
        For any of the visibility functions.

    Examples
    --------
    >>> from gpu_geoproc.compute.viewshed import Observers, viewshed
    >>> wood = screened(Terrain.from_array([[0] * 4], 10), ScreenOptions([[0, 0, 20, 0]]))
    >>> viewshed(wood, Observers(0, 0)).tolist()
    [[1.0, 1.0, nan, 0.0]]
    """
    screens: list[Screen] = [*terrain.screens]
    if options.surface is not None:
        surface = Terrain.from_array(options.surface)
        if (shape := surface.grid.window.shape) != terrain.grid.window.shape:
            raise InputError(
                f"The surface has the shape {shape}, and the DEM {terrain.grid.window.shape}. "
                "Resample it to the DEM's grid."
            )
        if not _rises_anywhere(surface, terrain):
            Monitor().warn(
                "The surface rises nowhere above the DEM. If it holds heights above the ground, "
                "add the DEM to it."
            )
        screens.append(Surface(surface.read, surface.dtype))
    if options.obstacles is not None:
        Crs.of(terrain.grid.crs, options.obstacles)  # It refuses obstacles in another CRS.
        paths = Paths.of(as_geometries(options.obstacles, "obstacles"))
        screens.append(Obstacles(paths, options.obstacle_heights, terrain.grid))
        if paths.count and not as_floats(options.obstacle_heights, 0).any():
            Monitor().warn("No obstacle has a height, so none blocks. Give `obstacle_heights`.")
    return replace(terrain, screens=tuple(screens), masks=options.mask_obstacles and bool(screens))


def _rises_anywhere(surface: Terrain, terrain: Terrain) -> bool:
    tiles = terrain.grid.window.tiles(1024, 1024)
    return any((surface.read(tile) > terrain.read(tile)).any() for tile in tiles)


class Surface:
    """`read` gives a window's elevations, with NaN for none. Of the ground that has been read,
    `uncovered` counts the cells without a surface, and `sunken` those where it lies lower."""

    def __init__(self, read: Callable[[Window], Array], dtype: np.dtype[Any]) -> None:
        self._read, self.dtype = read, dtype
        self.uncovered, self.sunken = CellCount(), CellCount()
        self.deepest = 0.0
        """The most metres by which it lies below the ground."""

    def raise_tops(self, window: Window, bare: Array, tops: Array) -> None:
        width = window.shape[1]
        for strip in window.tiles(max(_CELLS_AT_ONCE // width // BLOCK, 1) * BLOCK, 1 << 13):
            elevations, where = self._read(strip), strip.within(window)
            depths = bare[where] - elevations
            if not (deepest := depths.max()) <= _ROUNDING_METRES:
                self.uncovered.add(strip, np.isnan(elevations) & (bare[where] > ANY_HEIGHT))
                self.sunken.add(strip, depths > _ROUNDING_METRES)
                deepest = np.fmax.reduce(depths, None, initial=0)
            self.deepest = max(self.deepest, float(deepest))
            np.fmax(tops[where], elevations, out=tops[where])


class MaskCount:
    """As a terrain's last screen, it counts the cells with ground that are `read`, and those that
    are `masked` for a target of this height. It raises none."""

    dtype = np.dtype(np.float32)

    def __init__(self, target_height: float) -> None:
        self._target_height = target_height
        self.read, self.masked = CellCount(), CellCount()

    def raise_tops(self, window: Window, bare: Array, tops: Array) -> None:
        for strip in window.tiles(BLOCK, 1 << 12):
            ground, top = bare[strip.within(window)], tops[strip.within(window)]
            has_ground = ground > ANY_HEIGHT
            self.read.add(strip, has_ground)
            self.masked.add(strip, has_ground & (top - ground > self._target_height + TOLERANCE))


class Obstacles:
    """`paths` are on the DEM's map, and `heights` are metres above the ground."""

    dtype = np.dtype(np.float64)

    def __init__(self, paths: Paths, heights: ArrayLike, grid: Grid) -> None:
        self._heights = as_values(as_floats(heights, 0), paths.count, "obstacle heights")
        if (self._heights < 0).any():
            raise InputError(
                f"An obstacle's height is {self._heights.min():g}. Give metres above the ground, "
                "0 or more."
            )
        rows, columns = grid.position(*require_finite(paths.points, "obstacles' coordinates").T)
        self._footprints = Footprints(replace(paths, points=paired(columns, rows)))
        self.on_grid = np.zeros(paths.count, bool)
        """Which obstacles reach the DEM."""
        self.on_grid[paths.rows[self._footprints.near(grid.window)]] = True
        areas = self._footprints.areas()
        self.are_small = self.on_grid & (areas > 0) & (areas < 1 - 1e-6)
        """Which are polygons under one cell in area, and so may cover none."""

    def raise_tops(self, window: Window, bare: Array, tops: Array) -> None:
        ground, top = bare.reshape(-1), tops.reshape(-1)
        for cells, features in self._footprints.cells(window, self._heights):
            top[cells] = np.maximum(top[cells], ground[cells] + self._heights[features])

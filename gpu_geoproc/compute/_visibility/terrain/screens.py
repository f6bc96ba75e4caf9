"""Surface models and obstacles, which block sight lines without raising eyes or targets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ....runtime.errors import InputError
from ....runtime.progress import Monitor
from ..._arguments.public import public
from ..._arrays import Array, as_floats, as_values, paired, require_finite
from ..._edge_search.paths import Paths
from ..._edge_search.plan import as_geometries
from ..._raster.burning import Footprints
from ..._raster.counts import BLOCK, CellCount
from ...geodesy.crs import Crs
from ...grid import Grid, Window
from .agreement import ROUNDING_METRES
from .dem import LEAST_SCREEN, Screen, Terrain
from .patch import TOLERANCE
from .surface_model import RegriddedSurface, SurfaceModel

_CELLS_AT_ONCE = 1 << 21
_KEPT_BYTES = 1 << 27


@public
@dataclass(frozen=True)
class ScreenOptions:
    """What stands on a DEM. A sight line must clear the highest of the DEM and these.

    Cover under 2 m is ground, so eyes and targets stand on it.

    Parameters
    ----------
    surface : (rows, columns) array_like or Terrain, optional
        The elevations of a surface model on the DEM's grid, in metres, with NaN where there is
        none. A `Terrain` may have any grid on the DEM's map.
    obstacles : sequence of Shapely geometries or Wkb, optional
        Polygons and lines on the DEM's map. A polygon covers the cells whose centres it holds, and
        a line an unbroken chain of cells.
    obstacle_heights : array_like, default 0
        The heights in metres above the ground: one, or one for each obstacle.
    mask_obstacles : bool, default True
        Whether to leave out the cells whose screen rises above the target.

    Examples
    --------
    >>> ScreenOptions(surface=[[0, 20, 0]]).mask_obstacles
    True
    """

    surface: ArrayLike | Terrain | None = None
    obstacles: Any = None
    obstacle_heights: ArrayLike = 0.0
    mask_obstacles: bool = True


@public
def screened(terrain: Terrain, options: ScreenOptions) -> Terrain:
    """Put woods, buildings or walls on a DEM.

    Eyes and targets still stand on the ground.

    Parameters
    ----------
    terrain : Terrain
        The bare ground.
    options : ScreenOptions
        What stands on it.

    Returns
    -------
    Terrain
        The screened terrain, which any of the visibility functions takes.

    Examples
    --------
    >>> from gpu_geoproc.compute.viewshed import Observers, viewshed
    >>> wood = screened(Terrain.from_array([[0] * 4], 10), ScreenOptions([[0, 0, 20, 0]]))
    >>> viewshed(wood, Observers(0, 0)).tolist()
    [[1.0, 1.0, nan, 0.0]]
    """
    screens: list[Screen] = [*terrain.screens]
    if options.surface is not None:
        screens.append(Surface.of(_model_of(options.surface, terrain), terrain, Monitor()))
    if options.obstacles is not None:
        Crs.of(terrain.grid.crs, options.obstacles)  # It refuses obstacles in another CRS.
        paths = Paths.of(as_geometries(options.obstacles, "obstacles"))
        screens.append(Obstacles(paths, options.obstacle_heights, terrain.grid))
        if paths.count and not as_floats(options.obstacle_heights, 0).any():
            Monitor().warn("No obstacle has a height, so none blocks. Give `obstacle_heights`.")
    return replace(terrain, screens=tuple(screens), masks=options.mask_obstacles and bool(screens))


def _model_of(surface: ArrayLike | Terrain, terrain: Terrain) -> SurfaceModel:
    if isinstance(surface, Terrain):
        Crs.of(terrain.grid.crs, surface.grid)  # It refuses a surface in another CRS.
        return SurfaceModel(surface.grid, surface.read, surface.dtype)
    table = Terrain.from_array(surface)
    if table.grid.shape != terrain.grid.shape:
        raise InputError(
            f"The surface has the shape {table.grid.shape}, and the DEM {terrain.grid.shape}. "
            "Resample it to the DEM's grid, or give it as a Terrain with its own."
        )
    return SurfaceModel(terrain.grid, table.read, table.dtype)


class Surface:
    """A surface model as a screen.

    `read` gives a window's elevations, with NaN for none. Among the ground that has been read,
    `uncovered` counts the cells without a surface, and `sunken` those where it lies lower.
    """

    has_low_cover = True

    def __init__(self, read: Callable[[Window], Array], dtype: np.dtype[Any]) -> None:
        self._read = read
        self.dtype = dtype
        self.uncovered, self.sunken = CellCount(), CellCount()
        self.deepest = 0.0
        """The most metres by which the surface lies below the ground."""

    @classmethod
    def of(
        cls, model: SurfaceModel, terrain: Terrain, monitor: Monitor, memory: int = _KEPT_BYTES
    ) -> Surface:
        """Bring a surface model onto the DEM's grid, and warn if the two agree poorly."""
        regridded = RegriddedSurface(model, terrain, min(memory, _KEPT_BYTES))
        if (doubt := regridded.agreement.usual_doubt) > LEAST_SCREEN:
            monitor.warn(
                f"On bare slopes the surface model and the DEM disagree by about {doubt:.2g} m, so "
                f"a lone tree or house under {doubt + LEAST_SCREEN:.2g} m may not screen. If "
                "either was warped, warp it again with bilinear resampling."
            )
        return cls(regridded, regridded.dtype)

    def raise_tops(self, window: Window, bare: Array, tops: Array, voids: Array | None) -> None:
        width = window.shape[1]
        for strip in window.tiles(max(_CELLS_AT_ONCE // width // BLOCK, 1) * BLOCK, 1 << 13):
            elevations = self._read(strip)
            where = strip.within(window)
            depths = bare[where] - elevations
            if voids is not None:
                depths[voids[where]] = 0
            if not (deepest := depths.max()) <= ROUNDING_METRES:
                self.uncovered.add(strip, np.isnan(depths))
                self.sunken.add(strip, depths > ROUNDING_METRES)
                deepest = np.fmax.reduce(depths, None, initial=0)
            self.deepest = max(self.deepest, float(deepest))
            np.fmax(tops[where], elevations, out=tops[where])


class MaskCount:
    """A counter of masked cells, which goes last among a terrain's screens and raises nothing.

    It counts the cells with ground that are `read`, and those that are `masked` for a target of
    this height.
    """

    dtype = np.dtype(np.float32)
    has_low_cover = False

    def __init__(self, target_height: float) -> None:
        self._most_cover = max(target_height + TOLERANCE, LEAST_SCREEN)
        self.read, self.masked = CellCount(), CellCount()

    def raise_tops(self, window: Window, bare: Array, tops: Array, voids: Array | None) -> None:
        for strip in window.tiles(BLOCK, 1 << 12):
            where = strip.within(window)
            has_ground = np.ones(strip.shape, bool) if voids is None else ~voids[where]
            self.read.add(strip, has_ground)
            self.masked.add(strip, has_ground & (tops[where] - bare[where] > self._most_cover))


class Obstacles:
    """Polygons and lines as a screen.

    `paths` are on the DEM's map, and `heights` are metres above the ground.
    """

    dtype = np.dtype(np.float64)

    def __init__(self, paths: Paths, heights: ArrayLike, grid: Grid) -> None:
        self._heights = as_values(as_floats(heights, 0), paths.count, "obstacle heights")
        if (self._heights < 0).any():
            raise InputError(
                f"An obstacle's height is {self._heights.min():g}. Give metres above the ground, "
                "0 or more."
            )
        self.has_low_cover = bool(((self._heights > 0) & (self._heights < LEAST_SCREEN)).any())
        rows, columns = grid.position(*require_finite(paths.points, "obstacles' coordinates").T)
        self._footprints = Footprints(replace(paths, points=paired(columns, rows)))
        self.on_grid = np.zeros(paths.count, bool)
        """A mask of the obstacles that reach the DEM."""
        self.on_grid[paths.rows[self._footprints.near(grid.window)]] = True
        areas = self._footprints.areas()
        self.are_small = self.on_grid & (areas > 0) & (areas < 1 - 1e-6)
        """A mask of the polygons that are under one cell in area, and so may cover none."""

    def raise_tops(self, window: Window, bare: Array, tops: Array, voids: Array | None) -> None:
        ground, top = bare.reshape(-1), tops.reshape(-1)
        for cells, features in self._footprints.cells(window, self._heights):
            top[cells] = np.maximum(top[cells], ground[cells] + self._heights[features])

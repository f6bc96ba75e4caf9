"""The public function for cost distance."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from ...runtime.job import Job
from .._arguments.public import public
from .._arrays import Array, as_floats
from .._edge_search.paths import Paths, as_multilines
from .._edge_search.plan import as_geometries
from .._geometry.inner_points import inner_points
from .._raster.placing import grid_and_ground
from ..geodesy.crs import Crs, CrsLike
from .surface import CostField


@dataclass(frozen=True)
class CostSurface:
    """The least costs from some sources.

    Parameters
    ----------
    costs : (rows, columns) ndarray
        The least accumulated cost, with NaN where no path leads.
    allocation : (rows, columns) ndarray of int, or None
        The index of the source that each cell's path starts from, or -1.
    paths : ndarray of Shapely geometries, or None
        The path from a source to each target, which is empty if there is none.
    """

    costs: Array
    allocation: Array | None
    paths: Any


@public
def cost_distance(
    sources: ArrayLike,
    cost: ArrayLike,
    cell: Any = 1.0,
    *,
    barriers: ArrayLike | None = None,
    limit: float | None = None,
    allocation: bool = False,
    targets: ArrayLike | None = None,
    crs: CrsLike = None,
    job: Job | None = None,
) -> CostSurface:
    """Find the least accumulated cost from the sources to each cell, in any direction.

    Parameters
    ----------
    sources : array_like
        Shapely geometries of any kind, or (n, 2) coordinates of points, on the grid's map.
    cost : (rows, columns) array_like
        The cost of each metre. NaN and masked cells cannot be crossed.
    cell : float, Affine or Grid, default 1
        The cells' size, or where they lie, as in `viewshed.Terrain.from_array`.
    barriers : array_like, optional
        Shapely lines or polygons. No path enters a cell that they touch.
    limit : float, optional
        The greatest cost.
    allocation : bool, default False
        Whether each cell's source is wanted too.
    targets : array_like, optional
        The places to draw paths to.
    crs : str, int or CRS, optional
        By default the grid's own. Metres are then true on the ground.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    CostSurface
        The back ends agree to 1e-4 of each cost.

    Examples
    --------
    >>> from gpu_geoproc.compute.grid import Grid
    >>> found = cost_distance([[5, 5]], [[1, 1, 3]], Grid.covering((0, 0, 30, 10), 10))
    >>> found.costs.round(3).tolist()
    [[0.0, 10.0, 30.0]]
    """
    job = job or Job()
    values = as_floats(cost)
    grid, ground = grid_and_ground(values, cell, None, crs, "cost raster")
    system = Crs.of(crs, grid, sources, barriers, targets)
    lap = system.frame().world_width if ground.latitudes is not None else 0
    with job.stage(0, 0.05):
        field = CostField(grid, ground, lambda window: values[window.within()], lap, job)
    if barriers is not None:
        field.block(Paths.of(as_geometries(barriers, "barriers")))
    with job.stage(0.05, 1):
        field.solve(Paths.of(as_geometries(sources, "sources")), limit)
    paths = None
    if targets is not None:
        drawn = field.paths(inner_points(as_geometries(targets, "targets")))[0]
        paths = system.attached_to(as_multilines(drawn))
    return CostSurface(field.totals(grid.window), field.allocation() if allocation else None, paths)

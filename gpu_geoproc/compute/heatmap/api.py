"""The public functions of heat maps."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.costs import KernelCost
from ...runtime.job import Job
from ...runtime.work import Work
from .._arguments.public import public
from .._arrays import Array, allocate_result
from .._interpolation.targets import (
    Tile,
    cell_length,
    grid_tiles,
    in_metric_coordinates,
    warn_if_grid_misses_points,
)
from ..geodesy.crs import Crs, CrsLike
from ..grid import Grid, Window
from . import compiled, cpu, launchers, layout
from .problem import UNREACHED, HeatmapProblem, Options, as_events
from .radius import suitable_radius

_BYTES_PER_CELL = 100


@public
def on_grid(
    points: ArrayLike,
    grid: Grid,
    radius: ArrayLike,
    weights: ArrayLike = 1.0,
    options: Options = Options(),
    *,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Array:
    """Sum the points' kernels at the centre of each cell.

    Parameters
    ----------
    points : (n, 2) array_like
        Places on the map. One that is missing, or has no radius or weight, is left out.
    grid : Grid
        The cells, on the same map. `default_grid` gives the grid that the tool would use.
    radius : float or (n,) array_like
        How far a kernel reaches, its rim included, in the metric's units. One 0 for all takes a
        radius that suits the points.
    weights : float or (n,) array_like, default 1
        What each point counts for.
    options : Options, optional
        By default quartic kernels that peak at their weight, on the plane.
    crs : str, int or CRS, optional
        By default the inputs' own. Distances are then true on the ground, in its unit, or in
        metres if that is degrees.
    job : Job, optional
        The back end, memory budget and monitor. By default they follow the environment.

    Returns
    -------
    (rows, columns) ndarray
        The sums, with NaN where no kernel reaches.

    Examples
    --------
    >>> from gpu_geoproc.compute.grid import Grid
    >>> on_grid([[0.5, 0.5]], Grid.covering((0, 0, 4, 1), 1), 2).round(4).tolist()
    [[1.0, 0.5625, 0.0, nan]]
    """
    job = job or Job()
    heat = allocate_result(grid.shape)
    for window, tile in iter_tiles(points, grid, radius, weights, options, crs=crs, job=job):
        heat[window.within()] = tile
    warn_if_grid_misses_points(heat, grid, points, job)
    return heat


@public
def iter_tiles(
    points: ArrayLike,
    grid: Grid,
    radius: ArrayLike,
    weights: ArrayLike = 1.0,
    options: Options = Options(),
    *,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Iterator[tuple[Window, Array]]:
    """Yield the result of `on_grid` in tiles that fit the memory budget.

    Parameters
    ----------
    points, grid, radius, weights, options, crs, job
        As in `on_grid`.

    Yields
    ------
    window : Window
        The tile's place on the grid. Each cell comes once.
    tile : ndarray
        The sums in that window.

    Examples
    --------
    >>> from gpu_geoproc.compute.grid import Grid
    >>> [tile.tolist() for _, tile in iter_tiles([[1, 1]], Grid.covering((0, 0, 2, 2), 2), 5, 7)]
    [[[7.0]]]
    """
    job = job or Job()
    system = Crs.of(crs, points, grid)
    system.check_distances(options.metric, job.monitor, radius=radius)
    options = system.options(options)
    on_map, radii, heights = as_events(points, radius, weights, options, job.monitor)
    problem = HeatmapProblem.of(on_map, grid, radii, heights, options)
    layout.check_cell(grid, radii, options, job.monitor)
    _choose_backend(problem, job)
    work: Work[Tile, Array] = Work(
        problem,
        numpy=cpu.HeatmapSolver,
        gpu=launchers.HeatmapSolver,
        compiled=compiled.HeatmapSolver,
        queue=job.profile.queue,
    )
    results = job.run(work, grid_tiles(grid, _BYTES_PER_CELL, job), grid.window.cells)
    return ((piece.window, _with_gaps(sums)) for piece, sums in results)


@public
def default_grid(
    points: ArrayLike,
    radius: ArrayLike,
    options: Options = Options(),
    *,
    crs: CrsLike = None,
    job: Job | None = None,
) -> Grid:
    """Lay out the tool's grid: all that the kernels reach, in cells that show each one.

    Parameters
    ----------
    points, radius, options, crs, job
        As in `on_grid`.

    Returns
    -------
    Grid
        About 1,000 cells across, or more for a small radius. Over 100 million are refused.

    Examples
    --------
    >>> default_grid([[0, 0], [9_800, 0]], 100).shape
    (20, 1000)
    """
    monitor = (job or Job()).monitor
    system = Crs.of(crs, points)
    system.check_distances(options.metric, monitor, radius=radius)
    options = system.options(options)
    on_map, radii, _ = as_events(points, radius, 1.0, options, monitor)
    is_geographic = system.is_geographic or options.frame.is_lonlat
    bounds = layout.reached_bounds(on_map, float(radii.max()), options, is_geographic, monitor)

    def suitable() -> float:
        places = in_metric_coordinates(on_map, options.metric, options.frame, "points")
        return suitable_radius(places, options.metric)

    grid = layout.refined_for_radius(Grid.covering(bounds), float(radii.min()), options, suitable)
    return replace(grid, crs=system.definition)


def _with_gaps(sums: Array) -> Array:
    """Set the cells that no kernel reached to NaN. Only the bits tell -0.0 from 0.0."""
    sums[sums.view(np.int64) == np.array(UNREACHED).view(np.int64)] = np.nan
    return sums


def _choose_backend(problem: HeatmapProblem, job: Job) -> None:
    grid, metric = problem.grid, problem.options.metric
    cell = float(np.fmax(cell_length(grid, metric, problem.options.frame), 1e-9))
    pairs = sum(
        len(discs.radii)
        * min(np.pi * (discs.radii[::100].mean() / cell + 8) ** 2, grid.window.cells)
        for discs in problem.classes
    )
    slowness = 1 if metric.is_planar else 4
    cells = grid.window.cells
    seconds = 1.2e-10 * slowness * pairs + 1e-8 * slowness * cells
    share = 0.5 if problem.may_cancel else 0.004 * slowness
    instructions = 40 * slowness * pairs + 1000 * cells
    cost = KernelCost(
        seconds, instructions, share, is_vectorised=True, folders=("heatmap", "_point_search")
    )
    job.choose_backend(
        4e-9 * slowness**2 * pairs + 2e-7 * cells, calls="short", may_travel=True, cost=cost
    )

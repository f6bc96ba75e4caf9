"""Chooses the back end of an IDW job, and cuts it into tiles or blocks of points."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...runtime.costs import KernelCost, blas_seconds_per_product
from ...runtime.job import Job
from ...runtime.work import Solver, Work
from .._arrays import Array, thinned
from .._interpolation.targets import Tile, grid_tiles
from .._point_search import kernel_cost
from .._point_search.compiled import takes
from .._raster.tiling import tiles
from ..grid import Grid, Window
from . import compiled, cpu, far_field_cpu, launchers
from .problem import IdwProblem

_BYTES_PER_TARGET = 120
_BYTES_PER_FIELD = 50
_DEGREES_OF_SHORT_ARCS = 10
_PRODUCTS_PER_PAIR = 6  # NumPy's far field takes four for a squared distance, and two for the sums.


def choose_backend(job: Job, problem: IdwProblem, targets: int, runs: int = 1) -> None:
    if problem.is_far_field:
        seconds, cost = _far_field_cost(problem, targets, runs)
        job.choose_backend(seconds, calls="short", may_travel=True, cost=cost)
    else:
        seconds, cost = _search_cost(problem, targets, runs)
        job.choose_backend(seconds, calls="long", may_travel=True, cost=cost)


def work_of(problem: IdwProblem, job: Job) -> Work[Any, Array]:
    queue = job.profile.queue
    if problem.is_far_field:
        return Work(
            problem,
            numpy=far_field_cpu.FarFieldSolver,
            gpu=launchers.FarFieldSolver,
            compiled=compiled.FarFieldSolver,
            queue=queue,
        )
    return Work(
        problem,
        numpy=cpu.NeighbourhoodIdwSolver,
        gpu=launchers.NeighbourhoodIdwSolver,
        compiled=_compiled_solver(problem),
        queue=queue,
    )


def _compiled_solver(problem: IdwProblem) -> Solver[Any, Array] | None:
    """Return the solver of a neighbourhood on a CPU with kernels, or None if NumPy is faster.

    SciPy finds very many nearest samples, and GEOS the barriers, faster than the kernels do.
    """
    if len(problem.barriers):
        return None
    if takes(problem.neighbourhood):
        return compiled.NearestIdwSolver
    return None if problem.neighbourhood.count else launchers.NeighbourhoodIdwSolver


def _far_field_cost(problem: IdwProblem, targets: int, runs: int) -> tuple[float, KernelCost]:
    """Estimate the seconds in NumPy, and the kernels' cost, of IDW over all samples."""
    samples = len(problem.points)
    power = problem.options.power
    pairs = runs * samples * min(targets, 2e4)
    targets *= runs
    # One pair takes these nanoseconds in NumPy and compiled, and these instructions on a GPU.
    if problem.options.metric.is_planar:
        numpy, kernel, instructions = 1.8, 0.2, 20 if power <= 3 else 150
    elif np.ptp(thinned(problem.points, 2000), axis=0).max() < _DEGREES_OF_SHORT_ARCS:
        numpy, kernel, instructions = 45, 0.4, 46 if power <= 3 else 200
    else:
        numpy, kernel, instructions = 45, 10, 800
    if power != 2:
        numpy *= 6
    numpy += 1e9 * _PRODUCTS_PER_PAIR * blas_seconds_per_product()
    if power not in (1, 2, 3):
        kernel += 1.2
    seconds = 2.5e-8 * targets + 1e-9 * kernel * pairs
    share = 0.025 if instructions < 100 else 0.46
    cost = KernelCost(
        seconds,
        instructions * pairs + 2000 * targets,
        share,
        is_vectorised=True,
        folders=("idw", "geodesy"),
    )
    return 5e-8 * targets + 1e-9 * numpy * pairs, cost


def _search_cost(problem: IdwProblem, targets: int, runs: int) -> tuple[float, KernelCost]:
    """Estimate the seconds in NumPy, and the kernels' cost, of IDW over a neighbourhood."""
    neighbourhood, metric = problem.neighbourhood, problem.options.metric
    targets *= runs
    each = len(problem.points) if neighbourhood.is_everything else neighbourhood.count or 50
    pairs = targets * each
    seconds = 1e-6 * targets + pairs * (5e-8 + metric.seconds_per_pair)
    speed_up = 4 if takes(neighbourhood) else 1.5 if metric.is_planar else 5
    by_kernel = seconds / speed_up if _compiled_solver(problem) else None
    return seconds, kernel_cost("idw", metric, targets, pairs, by_kernel)


def bytes_per_target(problem: IdwProblem, job: Job) -> int:
    # With a thread for each target, each keeps its own list of the nearest distances.
    nearest = 8 * problem.neighbourhood.count if job.profile.has_thread_per_item else 0
    return _BYTES_PER_TARGET + _BYTES_PER_FIELD * (problem.fields - 1) + nearest


def tiles_of(problem: IdwProblem, grid: Grid, job: Job) -> Iterator[Tile]:
    area = grid.window
    bytes_each = bytes_per_target(problem, job)
    if job.profile.has_thread_per_item:
        return grid_tiles(grid, bytes_each, job)
    most_cells: float = job.profile.tile_side**2
    if not problem.is_far_field:
        return map(Tile, tiles(area, job.piece_memory, bytes_each, most_cells=most_cells))
    # Each piece visits every sample once, so there should be few.
    most_cells = max(most_cells, area.cells / (2 * job.workers))
    large = tiles(area, job.piece_memory, bytes_each, most_cells=most_cells)
    return map(Tile, large if job.workers == 1 else _balanced(large, problem, grid, job))


def _balanced(
    large: Iterator[Window], problem: IdwProblem, grid: Grid, job: Job
) -> Iterator[Window]:
    """Split further the windows that hold a cluster, since the work lies where the samples are."""
    rows, columns = grid.position(*thinned(problem.on_map, 2000).T)

    def balanced(window: Window) -> Iterator[Window]:
        is_large = max(window.shape) > job.profile.tile_side
        if is_large and window.holds(rows, columns).mean() > 0.5 / job.workers:
            for quarter in window.quarters():
                yield from balanced(quarter)
        else:
            yield window

    return (part for window in large for part in balanced(window))

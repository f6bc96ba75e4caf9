"""Chooses the back end of an IDW job, and cuts it into tiles or blocks of points."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...runtime.backend import CallLength
from ...runtime.costs import KernelCost
from ...runtime.job import Job
from ...runtime.work import Work
from .._arrays import Array, thinned
from .._interpolation.targets import Tile, grid_tiles
from .._point_search import kernel_cost
from .._raster.tiling import tiles
from ..grid import Grid, Window
from . import compiled, cpu, far_field_cpu, launchers
from .problem import Problem

_BYTES_PER_TARGET = 120
_BYTES_PER_FIELD = 50
_DEGREES_OF_SHORT_ARCS = 10


def choose_backend(job: Job, problem: Problem, targets: int, runs: int = 1) -> None:
    is_far_field = problem.is_far_field
    seconds, cost = (_far_field_cost if is_far_field else _search_cost)(problem, targets, runs)
    calls: CallLength = "short" if is_far_field else "long"
    job.choose_backend(seconds, calls=calls, may_travel=True, cost=cost)


def work_of(problem: Problem, job: Job) -> Work[Any, Array]:
    queue = job.profile.queue
    if problem.is_far_field:
        return Work(
            problem,
            numpy=far_field_cpu.FarField,
            gpu=launchers.FarField,
            compiled=compiled.FarField,
            queue=queue,
        )
    on_cpu = launchers.Neighbours if _kernels_are_faster(problem) else None
    return Work(
        problem, numpy=cpu.Neighbours, gpu=launchers.Neighbours, compiled=on_cpu, queue=queue
    )


def _kernels_are_faster(problem: Problem) -> bool:
    """On a CPU, SciPy finds the nearest samples, and GEOS the barriers, faster than the kernels."""
    return not (problem.neighbourhood.count or len(problem.barriers))


def _far_field_cost(problem: Problem, targets: int, runs: int) -> tuple[float, KernelCost]:
    """Seconds in NumPy, and what the kernels take."""
    samples, power = len(problem.points), problem.options.power
    pairs, targets = runs * samples * min(targets, 2e4), runs * targets
    # For each pair: nanoseconds in NumPy and compiled, and the GPU's instructions.
    if problem.options.metric.is_planar:
        numpy, kernel, instructions = 1.8, 0.2, 20 if power <= 3 else 150
    elif np.ptp(problem.points[:: 1 + samples // 2000], axis=0).max() < _DEGREES_OF_SHORT_ARCS:
        numpy, kernel, instructions = 45, 0.4, 80
    else:
        numpy, kernel, instructions = 45, 10, 800
    numpy *= 1 if power == 2 else 6
    kernel += 0 if power in (1, 2, 3) else 1.2
    seconds = 2.5e-8 * targets + 1e-9 * kernel * pairs
    share = 0.05 if instructions == 20 else 0.46
    cost = KernelCost(seconds, instructions * pairs + 2000 * targets, share, is_vectorised=True)
    return 5e-8 * targets + 1e-9 * numpy * pairs, cost


def _search_cost(problem: Problem, targets: int, runs: int) -> tuple[float, KernelCost]:
    neighbourhood, metric, targets = problem.neighbourhood, problem.options.metric, runs * targets
    each = len(problem.points) if neighbourhood.is_everything else neighbourhood.count or 50
    pairs = targets * each
    seconds = 1e-6 * targets + pairs * (5e-8 + metric.seconds_per_pair)
    speed_up = 1.5 if metric.is_planar else 5
    by_kernel = seconds / speed_up if _kernels_are_faster(problem) else None
    return seconds, kernel_cost(metric, targets, pairs, by_kernel)


def bytes_per_target(problem: Problem, job: Job) -> int:
    """With a thread for each target, each keeps its nearest distances."""
    nearest = 8 * problem.neighbourhood.count * job.profile.has_thread_per_item
    return _BYTES_PER_TARGET + _BYTES_PER_FIELD * (problem.fields - 1) + nearest


def tiles_of(problem: Problem, grid: Grid, job: Job) -> Iterator[Tile]:
    area, bytes_each = grid.window, bytes_per_target(problem, job)
    if job.profile.has_thread_per_item:
        return grid_tiles(grid, bytes_each, job)
    most_cells: float = job.profile.tile_side**2
    if not problem.is_far_field:
        return map(Tile, tiles(area, job.piece_memory, bytes_each, most_cells=most_cells))
    # Each piece visits every sample once, so there should be few.
    most_cells = max(most_cells, area.cells / (2 * job.workers))
    large = tiles(area, job.piece_memory, bytes_each, most_cells=most_cells)
    return map(Tile, large if job.workers == 1 else _balanced(large, problem, grid, job))


def _balanced(large: Iterator[Window], problem: Problem, grid: Grid, job: Job) -> Iterator[Window]:
    """The work lies where the samples are, so a window that holds a cluster is cut further."""
    rows, columns = grid.position(*thinned(problem.on_map, 2000).T)

    def balanced(window: Window) -> Iterator[Window]:
        inside = (window.top <= rows) & (rows < window.bottom)
        inside &= (window.left <= columns) & (columns < window.right)
        if max(window.shape) > job.profile.tile_side and inside.mean() > 0.5 / job.workers:
            for quarter in window.quarters():
                yield from balanced(quarter)
        else:
            yield window

    return (part for window in large for part in balanced(window))

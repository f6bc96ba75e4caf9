"""Chooses the back end of an IDW job, and cuts it into tiles or blocks of points."""

from __future__ import annotations

from collections.abc import Iterator

from ...runtime.backend import CallLength
from ...runtime.job import Job
from ..arrays import Array, slices
from ..grid import Grid, Window
from ..raster.tiling import tiles
from .problem import PointBlock, Problem

_BYTES_PER_TARGET = 120


def choose_backend(job: Job, problem: Problem, targets: int, runs: int = 1) -> None:
    calls: CallLength = "short" if problem.solver == "FarField" else "long"
    job.choose_backend(runs * problem.cpu_seconds(targets), calls=calls, may_travel=True)


def _bytes_per_target(problem: Problem, job: Job) -> int:
    """With a thread for each target, each keeps its nearest distances."""
    return _BYTES_PER_TARGET + 8 * problem.neighbourhood.count * job.profile.has_thread_per_item


def point_blocks(problem: Problem, places: Array, order: Array, job: Job) -> Iterator[PointBlock]:
    """The places whose indexes are in `order`."""
    most = job.piece_memory / _bytes_per_target(problem, job)
    for rows in slices(len(order), min(most, max(256, job.share_of(len(order))))):
        yield PointBlock(order[rows], places[order[rows]])


def windows(problem: Problem, grid: Grid, job: Job) -> Iterator[Window]:
    area, profile = grid.window, job.profile
    bytes_each = _bytes_per_target(problem, job)
    most_cells: float = profile.tile_side**2
    if profile.has_thread_per_item:
        most_cells = min(most_cells, max(4 * job.share_of(area.cells) - 1, 128**2))
        return tiles(area, job.piece_memory, bytes_each, most_cells=most_cells, least=1)
    if problem.solver != "FarField":
        return tiles(area, job.piece_memory, bytes_each, most_cells=most_cells)
    # Each piece visits every sample once, so there should be few.
    most_cells = max(most_cells, area.cells / (2 * job.workers))
    large = tiles(area, job.piece_memory, bytes_each, most_cells=most_cells)
    return large if job.workers == 1 else _balanced(large, problem, grid, job)


def _balanced(large: Iterator[Window], problem: Problem, grid: Grid, job: Job) -> Iterator[Window]:
    """The work lies where the samples are, so a window that holds a cluster is cut further."""
    rows, columns = grid.position(*problem.on_map[:: 1 + len(problem.on_map) // 2000].T)

    def balanced(window: Window) -> Iterator[Window]:
        inside = (window.top <= rows) & (rows < window.bottom)
        inside &= (window.left <= columns) & (columns < window.right)
        if max(window.shape) > job.profile.tile_side and inside.mean() > 0.5 / job.workers:
            for quarter in window.quarters():
                yield from balanced(quarter)
        else:
            yield window

    return (part for window in large for part in balanced(window))

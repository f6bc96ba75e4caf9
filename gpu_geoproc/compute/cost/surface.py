"""Solves a cost surface on a grid, for the tool and the Python function alike."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...runtime.costs import KernelCost
from ...runtime.errors import InputError
from ...runtime.job import Job
from ...runtime.work import Work
from .._arrays import Array, join_columns, paired, thinned
from .._edge_search.paths import OPEN, Paths
from .._raster.burning import Footprints
from .._raster.ground import Ground
from ..grid import Grid, Window, round_size
from . import cpu, launchers
from .front import Seeds
from .seeding import find_starts
from .stencil import CostGrid
from .tracing import Ways

_BYTES_PER_CELL = 48
_CELLS_AT_ONCE = 1 << 20
_WIDEST_RATIO = 1e12  # A cost may be this many times the usual one, and float32 still squares it.
_LEAST_TOTAL = 1e-12  # Less is only what `stencil.above` has added across ground that is free.
# These are for each cell.
_NUMPY_SECONDS, _COMPILED_SECONDS, _GPU_INSTRUCTIONS = 5e-6, 1.5e-7, 2e4


def require_room(grid: Grid, job: Job) -> None:
    """Refuse a grid that is over the budget. Any cell may depend on any other, so all are held."""
    most = job.memory / _BYTES_PER_CELL
    if (cells := grid.window.cells) > most:
        size = round_size(1.5 * abs(grid.transform[1]) * (cells / most) ** 0.5)
        raise InputError(
            f"The grid has {cells:,} cells, and the working memory holds {most:,.0f}. Give a "
            f"smaller EXTENT or a PIXEL_SIZE such as {size:g}, or raise the working memory to "
            f"{cells * _BYTES_PER_CELL / 2**20:,.0f} MB."
        )


class CostField:
    """The least costs from some sources over a grid. Its paths' points are on the grid's map.

    `read` gives a window's costs for each metre, with NaN where nothing passes. `lap` is the
    world's width on that map, or 0.
    """

    def __init__(
        self, grid: Grid, ground: Ground, read: Callable[[Window], Array], lap: float, job: Job
    ) -> None:
        require_room(grid, job)
        self._grid, self._lap, self._job = grid, lap, job
        costs = np.empty(grid.shape, np.float32)
        for strip in grid.window.strips(_CELLS_AT_ONCE):
            job.progress(strip.top / grid.rows)
            values = read(strip)
            if (least := np.fmin.reduce(values, None)) < 0:
                raise InputError(
                    f"The cost raster holds {least:g}, and a cost cannot be negative. If that "
                    "stands for no data, set it as the raster's nodata value."
                )
            with np.errstate(over="ignore"):
                costs[strip.within()] = np.where(np.isnan(values), np.inf, values)
        sample = thinned(costs.ravel(), 10_000)
        sample = sample[(sample > 0) & (sample < np.inf)]
        usual = float(np.median(sample)) if len(sample) else 1.0
        costs /= np.float32(usual)
        costs[costs > _WIDEST_RATIO] = np.inf
        widths, heights = ground.cell_sizes(np.arange(grid.rows))
        self._metres = metres = float(heights.mean())
        self._unit = usual * metres
        span = grid.columns * abs(grid.transform[1])
        wraps = bool(lap) and abs(span - lap) < 0.01 * abs(grid.transform[1])
        widths, heights = (
            (each / metres).clip(1e-6).astype(np.float32) for each in (widths, heights)
        )
        self._costs = CostGrid(costs, widths, heights, wraps)

    def _on_grid(self, paths: Paths) -> Paths:
        """Return the paths in columns and rows, repeated in each lap of the world."""
        columns = []
        for shift in (0, -self._lap, self._lap) if self._lap else (0,):
            rows, across = self._grid.position(paths.points[:, 0] + shift, paths.points[:, 1])
            columns.append((paired(across, rows), paths.sizes, paths.rows, paths.roles))
        points, sizes, rows, roles = join_columns(columns)
        return Paths(points, sizes, rows, roles, paths.count).finite().in_order()

    def block(self, barriers: Paths) -> None:
        """Close each cell that a line or an outline touches, or whose centre is in a polygon."""
        barriers, window = self._on_grid(barriers), self._grid.window
        outlines = replace(barriers, roles=np.full(len(barriers.roles), OPEN))
        for paths in (barriers.rings(), outlines):
            if len(paths.sizes):
                for cells, _ in Footprints(paths).cells(window, np.zeros(paths.count)):
                    self._costs.costs.ravel()[cells] = np.inf

    def solve(self, sources: Paths, limit: float | None) -> None:
        job, cells = self._job, self._grid.window.cells
        if limit is not None and not limit >= 0:
            raise InputError("MAX_COST is below 0. Give 0 or more, or leave it unset.")
        cost = KernelCost(
            cells * _COMPILED_SECONDS, cells * _GPU_INSTRUCTIONS, 0, True, folders=("cost",)
        )
        job.choose_backend(cells * _NUMPY_SECONDS, most_threads=1, cost=cost)
        placed = self._on_grid(sources)
        with job.stage(0, 0.1):
            starts = find_starts(self._costs, placed, job) if len(placed.sizes) else None
        if starts is None or not len(starts.cells):
            raise InputError(
                "No source lies on a cell that can be crossed. Check the CRSs, the extent, the "
                "barriers and the cost raster's nodata."
            )
        self._has_limit = limit is not None
        scaled = np.inf if limit is None else limit / self._unit * (1 + 1e-6)
        work: Work[Seeds, Array] = Work(
            self._costs,
            numpy=cpu.CostSolver,
            gpu=launchers.CostSolver,
            compiled=launchers.CostSolver,
            stays_here=True,
        )
        with job.stage(0.1, 1):
            [(_, totals)] = job.run(work, [Seeds(starts.cells, starts.totals, scaled)], 1)
        totals[totals > scaled] = np.inf
        self._totals, self._ways = totals, Ways(self._costs, totals, starts)
        if lost := len(np.setdiff1d(sources.rows, starts.sources)):
            job.monitor.warn(
                f"{lost:,} source(s) are off the grid, shut in by cells that cannot be crossed, or "
                "nowhere the nearest. No path starts from them."
            )

    def totals(self, window: Window) -> Array:
        """Return a window's least costs, with NaN where no path leads."""
        return self._in_cost_units(self._totals[window.within()])

    def _in_cost_units(self, totals: Array) -> Array:
        found = np.where(totals < _LEAST_TOTAL, 0, totals.astype(np.float64) * self._unit)
        return np.where(found < np.inf, found, np.nan)

    def allocation(self) -> Array:
        return self._ways.allocation()

    def _position(self, points: Array) -> tuple[Array, Array]:
        x, y = points.T
        if self._lap:
            x = x - self._lap * np.rint((x - sum(self._grid.bounds[::2]) / 2) / self._lap)
        return self._grid.position(x, y)

    def reasons(self, targets: Array) -> Array:
        """Return what to say of each target if it has no path."""
        cells = np.rint(np.nan_to_num(self._position(targets), nan=-1)).T
        is_on_grid = ((cells >= 0) & (cells < self._grid.shape)).all(axis=1)
        is_closed = np.zeros(len(targets), bool)
        is_closed[is_on_grid] = self._costs.costs[tuple(cells[is_on_grid].astype(int).T)] == np.inf
        causes = {
            "target has no location": np.isnan(targets[:, 0]),
            "target is off the grid": ~is_on_grid,
            "target is on a barrier or a cell without data": is_closed,
        }
        rest = "no path within the maximum cost" if self._has_limit else "no path reaches its cell"
        return np.select(list(causes.values()), list(causes), rest).astype(object)

    def paths(self, targets: Array) -> tuple[Paths, Array, Array, Array]:
        """Return the path from a source to each target, with that source, its cost and its metres.

        A target without one has the source -1, and NaN.
        """
        grid = self._grid
        rows, columns = self._position(targets)
        paths, sources = self._ways.paths(paired(columns, rows))
        is_reached = sources >= 0
        cells = np.rint([rows[is_reached], columns[is_reached]]).astype(np.int64)
        totals = np.full(len(targets), np.nan)
        totals[is_reached] = self._in_cost_units(self._totals[tuple(cells)])

        edges, path = paths.straight_edges()
        steps, middles = edges[:, 1] - edges[:, 0], np.rint(edges[:, :, 1].mean(axis=1))
        widths, heights = self._costs.sizes_at(middles.astype(np.int64))
        lengths = np.hypot(steps[:, 0] * widths, steps[:, 1] * heights) * self._metres
        metres = np.where(is_reached, np.bincount(paths.rows[path], lengths, len(targets)), np.nan)
        # Reversing all the points turns each path round, and the order of the paths too.
        points = paired(*grid.centres(paths.points[::-1, 1], paths.points[::-1, 0]))
        turned = Paths(points, paths.sizes[::-1], paths.rows[::-1], paths.roles, paths.count)
        return turned[np.arange(len(paths.sizes))[::-1]], sources, totals, metres

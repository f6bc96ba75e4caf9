"""Starts the cells near each source from the cost of the straight line to it.

The stencil errs where the front bends sharply, by about 0.1 ln(r / r0) cells at r cells from a
point. With exact starts out to r0 = 20, that is under 0.2% from 100 cells on.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...runtime.job import Job
from .._arrays import Array, Columns, join_records, run_starts
from .._edge_search import plan
from .._edge_search.grid import nearest_cells
from .._edge_search.paths import Paths
from .._edge_search.placement import Placement
from .._edge_search.queries import EdgeIndex, QueryBatch
from .._edge_search.shapes import IndexedShapes, IndexedTargets
from ..geodesy import PLANAR
from ..grid import Grid, Window
from .stencil import CostGrid

_RADIUS = 20
_MOST_GROWTH = 8
_STRETCH_STEP = 0.05  # Rows whose cells' shapes differ by less than this share one search.
_BLOCK = 128


@dataclass(frozen=True)
class Starts(Columns):
    """Cells by flat index, each with its total, its source, and the nearest point of that."""

    cells: Array
    totals: Array
    sources: Array
    feet: Array
    """The columns and rows of those points, where cell centres are whole numbers."""


def line_costs(grid: CostGrid, starts: Array, ends: Array) -> Array:
    """Return the cost of straight lines between columns and rows, through each cell in turn.

    A line may end in a cell that nothing passes, as a source on a river bank does.
    """
    height, width = grid.costs.shape
    steps = ends - starts
    widths, heights = grid.sizes_at(np.rint((starts[:, 1] + ends[:, 1]) / 2).astype(np.int64))
    lengths = np.hypot(steps[:, 0] * widths, steps[:, 1] * heights)
    (x, y), (x_sign, y_sign) = np.rint(starts).astype(np.int64).T, np.sign(steps).astype(np.int64).T
    with np.errstate(divide="ignore", invalid="ignore"):
        per_x, per_y = 1 / np.abs(steps.T)
        next_x = np.where(x_sign, (0.5 + x_sign * (x - starts[:, 0])) * per_x, np.inf)
        next_y = np.where(y_sign, (0.5 + y_sign * (y - starts[:, 1])) * per_y, np.inf)
    sums, done = np.zeros((2, len(starts)))
    last, at = np.full(len(starts), np.inf), np.arange(len(starts))
    while len(at):
        column, row = x[at] % width if grid.wraps else x[at], y[at]
        is_on_grid = (column >= 0) & (column < width) & (row >= 0) & (row < height)
        costs = np.where(is_on_grid, grid.costs.take(row * width + column, mode="clip"), np.inf)
        leaves = np.minimum(np.minimum(next_x[at], next_y[at]), 1)
        is_over = leaves > 1 - 1e-9
        last[at] = costs = np.where(is_over & (costs == np.inf), last[at], costs)
        is_blocked = costs == np.inf
        sums[at] += np.where(is_blocked, 0, costs) * (leaves - done[at])
        lengths[at[is_blocked]], sums[at[is_blocked]] = 1, np.inf
        done[at] = leaves
        at = at[~(is_over | is_blocked)]
        is_across = next_x[at] <= next_y[at]
        for some, place, sign, ahead, per in (
            (at[is_across], x, x_sign, next_x, per_x),
            (at[~is_across], y, y_sign, next_y, per_y),
        ):
            place[some] += sign[some]
            ahead[some] += per[some]
    return sums * lengths


@dataclass(frozen=True)
class _StartQuery(QueryBatch):
    """A window to start, on a plane whose cells are 1 high and `stretch` wide."""

    grid: CostGrid
    window: Window
    stretch: float

    def answer(self, *indexes: EdgeIndex) -> Starts:
        stretch, (height, width) = self.stretch, self.grid.costs.shape
        plane = Grid(height, width, (-stretch / 2, stretch, 0, -0.5, 0, 1))
        found = nearest_cells(indexes[0], plane, self.window, _radius(stretch), True)
        is_near = (found.targets >= 0) & (self.grid.costs[self.window.within()] < np.inf)
        rows, columns = self.window.unravel(np.flatnonzero(is_near))
        centres = np.column_stack([columns, rows]).astype(np.float64)
        feet = np.asarray(found.feet)[is_near] / [stretch, 1]
        feet = np.where(found.distances[is_near, None] > 0, feet, centres)
        totals = line_costs(self.grid, centres, feet).astype(np.float32)
        cells = rows.astype(np.int64) * width + columns
        sources = found.targets[is_near].astype(np.int32)
        return Starts(cells, totals, sources, feet)[totals < np.inf]


def _radius(stretch: float) -> float:
    """Return the starts' radius in rows. Oblong cells err more, and so need a longer one."""
    return _RADIUS * min(stretch, 1) * min(max(stretch, 1 / stretch) ** 1.5, _MOST_GROWTH)


def find_starts(grid: CostGrid, sources: Paths, job: Job) -> Starts:
    """Return the starts, sorted by cell. The sources' points are columns and rows."""
    empty = Starts(
        np.zeros(0, np.int64), np.zeros(0, np.float32), np.zeros(0, np.int32), np.zeros((0, 2))
    )
    found = join_records([empty, *_starts_by_window(grid, sources, job)])
    return found[np.argsort(found.cells, kind="stable")]


def _starts_by_window(grid: CostGrid, sources: Paths, job: Job) -> Iterator[Starts]:
    rows, columns = grid.costs.shape
    stretches = (grid.widths / grid.heights).astype(np.float64).clip(1e-3, 1e3)
    classes = np.rint(np.log(stretches / stretches[0]) / _STRETCH_STEP).astype(np.int64)
    tops = run_starts(classes - classes.min()).tolist()
    lows, highs = sources.bounds()
    for top, bottom in zip(tops, [*tops[1:], rows], strict=True):
        stretch = float(stretches[(top + bottom) // 2])
        margin = _radius(stretch) / np.array([stretch, 1]) + 1
        (west, north), (east, south) = (lows - margin).T, (highs + margin).T
        is_near = (south >= top) & (north < bottom) & (east >= 0) & (west < columns)
        # A polygon is searched with all its rings, or its inside could not be told.
        near = sources[np.flatnonzero(np.isin(sources.rows, sources.rows[is_near]))]
        if not len(near.sizes):
            continue
        shapes = IndexedShapes.of_paths(
            replace(near, points=near.points * [stretch, 1]), PLANAR, Placement()
        )
        boxes = [side[is_near] for side in (west, north, east, south)]
        queries = (
            _StartQuery(grid, w, stretch)
            for w in Window(top, 0, bottom, columns).tiles(_BLOCK, _BLOCK)
            if (
                (boxes[0] < w.right)
                & (boxes[1] < w.bottom)
                & (boxes[2] >= w.left)
                & (boxes[3] >= w.top)
            ).any()
        )
        # The search is too small a part of the work to compile a card's kernels for.
        work = replace(
            plan.work_on(job, IndexedTargets.of(shapes, PLANAR)), gpu=None, stays_here=True
        )
        yield from (found for _, found in job.run(work, queries))

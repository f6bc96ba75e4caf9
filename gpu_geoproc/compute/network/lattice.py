"""A square lattice along some roads, whose points know their nearest place on any road."""

from __future__ import annotations

import numpy as np

from ...runtime.errors import InputError
from ...runtime.job import Job
from .._arrays import Array, dots, join_columns, owners_of, paired, ranges, squares
from .._edge_search import plan
from .._edge_search.grid import nearest_cells
from .._edge_search.paths import OPEN, Paths
from .._edge_search.placement import Placement
from .._edge_search.queries import EdgeIndex, QueryBatch
from .._edge_search.shapes import IndexedShapes, IndexedTargets
from ..geodesy import PLANAR
from ..grid import Grid, Window
from .reach import SLIVER_METRES

_BLOCK_BITS = 6
_BLOCK = 1 << _BLOCK_BITS
_BLOCKS_IN_PIECE = 16
_BYTES_PER_POINT = 150
_MOST_SHARE_OF_WIDTH = 0.7  # With a wider step, the band along one road would fall into dots.
_TILED_SHARE = 0.05
STEPS = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])
"""The steps in rows and columns to a point's four neighbours, anticlockwise from the east."""


class _BlockQuery(QueryBatch):
    """Blocks that lie side by side. The answer has the nearest edge to each point, or -1."""

    def __init__(self, grid: Grid, window: Window, limit: float) -> None:
        self.grid, self.window, self.limit = grid, window, limit

    def answer(self, *indexes: EdgeIndex) -> Array:
        return nearest_cells(indexes[0], self.grid, self.window, self.limit, False).targets


def _blocks_under(points: Array, side: float, margin: float) -> Array:
    """Return the sorted rows and columns of the blocks within a margin of some points."""
    reach = int(np.ceil(margin / (side / 4))) + 1
    quarters = np.unique(np.floor(points[:, ::-1] / (side / 4)).copy().view(complex))
    around = np.append(np.arange(-reach, reach, 4), reach)
    near = quarters[:, None] + (around[:, None] + 1j * around).ravel()
    blocks = np.unique(np.floor(near.view(float) / 4).view(complex))
    return blocks.view(float).reshape(-1, 2).astype(np.int64)


def _densified(paths: Paths, step: float) -> Array:
    """Return points along the paths that are at most a step apart."""
    edges = paths.straight_edges()[0]
    vectors = edges[:, 1] - edges[:, 0]
    counts = (np.sqrt(squares(vectors)) // step).astype(np.int64)
    owners = owners_of(counts)
    shares = ranges(np.ones_like(counts), counts) / (counts[owners] + 1)
    return np.vstack([paths.points, edges[owners, 0] + shares[:, None] * vectors[owners]])


class RoadLattice:
    """The points within `width` of the roads, in the blocks that lie along the `reached` ones.

    `edges` are those of all roads on a plane, and `positions` has their ends as in
    `RoadVertices.run`. The points are `step` apart, or more if the budget needs that. They are
    sorted by the position of their nearest road. Rows run north, and columns east.
    """

    def __init__(
        self, edges: Array, positions: Array, reached: Paths, width: float, step: float, job: Job
    ) -> None:
        self._choose_blocks(reached, width, step, job)
        limit = width + 1.5 * self.step
        corners = self._blocks[:, ::-1] * _BLOCK * self.step
        low, high = corners.min(axis=0) - limit, corners.max(axis=0) + _BLOCK * self.step + limit
        is_near = np.ones(len(edges), bool)
        for axis in range(2):
            a, b = edges[:, 0, axis], edges[:, 1, axis]
            is_near &= (np.maximum(a, b) >= low[axis]) & (np.minimum(a, b) <= high[axis])
        near = np.flatnonzero(is_near)
        rows, columns, found = self._nearest_edges(edges[near], limit, job)

        edge, points = near[found], paired(columns, rows) * self.step
        starts, vectors = edges.take(edge, 0).swapaxes(0, 1)
        vectors -= starts
        shares = (dots(points - starts, vectors) / np.maximum(squares(vectors), 1e-300)).clip(0, 1)
        first, last = positions.take(edge, 1)
        # Two pieces share the position at which they meet, so a point keeps clear of that.
        along = np.maximum(first + shares * (last - first), first + 2 * SLIVER_METRES)
        along = np.minimum(along, last - 2 * SLIVER_METRES)
        order = np.argsort(along)
        self.positions, self.points = along.take(order), points.take(order, 0)
        self.feet = (starts + shares[:, None] * vectors).take(order, 0)
        self.rows, self.columns = rows.take(order), columns.take(order)
        self.neighbours = self._neighbours()
        """Four rows with each point's neighbours. A last point, its own neighbour, is for none."""

    def _choose_blocks(self, reached: Paths, width: float, step: float, job: Job) -> None:
        most = job.memory / _BYTES_PER_POINT / _BLOCK**2
        while True:
            side = _BLOCK * step
            self.step = step
            self._blocks = _blocks_under(_densified(reached, side / 4), side, width + 2 * step)
            if len(self._blocks) <= max(most, 16):
                return
            if step >= _MOST_SHARE_OF_WIDTH * width:
                raise InputError(
                    "The service areas are too large to draw so close to the roads. Give a larger "
                    "WIDTH or smaller COSTS, or raise the working memory."
                )
            step = min(
                step * max(1.2, (len(self._blocks) / most) ** 0.5), _MOST_SHARE_OF_WIDTH * width
            )

    def _nearest_edges(self, edges: Array, limit: float, job: Job) -> list[Array]:
        """Return the rows and columns of the points within the limit, and each one's edge."""
        # An edge to each target tells which edge is nearest, which a whole piece would not.
        count = len(edges)
        rows = np.arange(count)
        paths = Paths(edges.reshape(-1, 2), np.full(count, 2), rows, np.full(count, OPEN), count)
        targets = IndexedTargets.of(IndexedShapes.of_paths(paths, PLANAR, Placement()), PLANAR)
        low, high = self._blocks.min(axis=0) * _BLOCK, (self._blocks.max(axis=0) + 1) * _BLOCK
        south, west = (low - 0.5) * self.step
        height, width = (high - low).tolist()
        grid = Grid(height, width, (west, self.step, 0, south, 0, self.step))

        is_start = np.ones(len(self._blocks), bool)
        is_start[1:] = (np.diff(self._blocks, axis=0) != [0, 1]).any(axis=1)
        starts = np.flatnonzero(is_start | (self._blocks[:, 1] % _BLOCKS_IN_PIECE == 0))
        queries = [
            _BlockQuery(grid, Window(top, left, top + _BLOCK, left + size * _BLOCK), limit)
            for (top, left), size in zip(
                (self._blocks[starts] * _BLOCK - low).tolist(),
                np.diff(starts, append=len(is_start)).tolist(),
                strict=True,
            )
        ]
        plan.choose_backend(job, PLANAR, len(is_start) * _BLOCK**2 * _TILED_SHARE)
        parts = []
        for query, found in job.run(plan.work_on(job, targets), queries, len(queries)):
            row, column = np.nonzero(found >= 0)
            top, left = low + np.array([query.window.top, query.window.left])
            parts.append((row + top, column + left, found[row, column]))
        return list(join_columns(parts))

    def _neighbours(self) -> Array:
        """Look the neighbours up in a table with a square of numbers for each block."""
        count, (low, high) = len(self.rows), (self._blocks.min(axis=0), self._blocks.max(axis=0))
        width = high[1] - low[1] + 3
        keys = (self._blocks[:, 0] - low[0] + 1) * width + self._blocks[:, 1] - low[1] + 1
        own = ((self.rows >> _BLOCK_BITS) - low[0] + 1) * width + (self.columns >> _BLOCK_BITS)
        blocks = np.searchsorted(keys, own - low[1] + 1)
        # Each square has a ring for its neighbours' numbers. The last stands for no block.
        numbers = np.full((len(keys) + 1, _BLOCK + 2, _BLOCK + 2), count, np.int32)
        rows, columns = (self.rows & _BLOCK - 1) + 1, (self.columns & _BLOCK - 1) + 1
        cells = (blocks * (_BLOCK + 2) + rows) * (_BLOCK + 2) + columns
        numbers.ravel()[cells] = np.arange(count)
        for view, step in ((numbers, width), (numbers.swapaxes(1, 2), 1)):
            for ring, edge, wanted in ((-1, 1, keys + step), (0, -2, keys - step)):
                found = np.searchsorted(keys, wanted)
                is_there = keys.take(found, mode="clip") == wanted
                view[:-1, ring] = view[np.where(is_there, found, -1), edge]
        table = np.full((4, count + 1), count, np.int32)
        for way, step in enumerate(STEPS @ [_BLOCK + 2, 1]):
            table[way, :-1] = numbers.take(cells + step)
        return table

"""The nearest edge to every cell of a tile, on the plane, in NumPy.

It is the twin of grid.cpp. Neighbouring cells share their candidates, and each block's quarters
thin out its list, as in a quadtree.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...runtime.progress import checkpoint
from .._arrays import Array, offsets_of, owners_of, paired, ranges
from ..grid import Grid, Window
from .queries import EdgeIndex, NearestCells, QueryRows, containing_rows
from .surfaces import PlanarSurface
from .trees import point_boxes, squared_gaps

_PLANE = PlanarSurface()
_PATCH_CELLS = 4
_PAIRS_AT_ONCE = 8192
# With more edges for each cell than this, neighbours have little to share.
_MOST_EDGES_PER_CELL = 4


@dataclass(frozen=True)
class _CellBlocks:
    """Squares of cells, each with the next `counts` of the edges as its candidates."""

    side: int
    rows: Array
    columns: Array
    counts: Array
    edges: Array

    def __getitem__(self, some: Array) -> _CellBlocks:
        counts = self.counts[some]
        edges = self.edges[ranges(offsets_of(self.counts)[some], counts)]
        return _CellBlocks(self.side, self.rows[some], self.columns[some], counts, edges)

    def quarters(self, window: Window) -> _CellBlocks:
        half, whole = self.side // 2, np.arange(len(self.rows)).repeat(4)
        rows = (self.rows[:, None] + [0, 0, half, half]).ravel()
        columns = (self.columns[:, None] + [0, half, 0, half]).ravel()
        is_in = (rows < window.bottom) & (columns < window.right)
        parents = self[whole[is_in]]
        return _CellBlocks(half, rows[is_in], columns[is_in], parents.counts, parents.edges)


class _TileSearch:
    def __init__(self, index: EdgeIndex, grid: Grid, window: Window, limit: float) -> None:
        self._index, self._grid, self._window, self._limit = index, grid, window, limit
        self._tie = index.targets.metric.tie
        self._step = np.hypot(*np.abs(grid.transform).reshape(2, 3)[:, 1:].sum(axis=1))
        """The most that a step of a row and a column covers."""
        self._corners = self._centres(*window.corners())
        self._margin = 2 * self._tie + 1e-13 * np.abs(self._corners).max()
        self._reach, self.edges, self._owners = self._gather_candidates()

    def _centres(self, rows: Array, columns: Array) -> Array:
        return paired(*self._grid.centres(rows, columns))

    def _gather_candidates(self) -> tuple[float, Array, Array]:
        """Return a distance that no cell's result exceeds, the edges in it, and their targets."""
        index, corners = self._index, self._corners
        shapes, trees = index.targets.shapes, index.targets.shapes.trees
        middle = corners.mean(axis=0, keepdims=True)
        half = np.hypot(*(corners - middle).T).max() * 1.0001
        nearest = index.nearest(QueryRows.at_places(middle, self._limit + half), 1, False)[
            0
        ].distances
        reach = min(nearest.min(initial=np.inf) + half, self._limit) + self._margin
        box = point_boxes(corners).min(axis=0, keepdims=True)
        queries = QueryRows.at_places(middle, reach + half)
        rows = np.sort(index.within(queries, index.totals(queries).counts, False).targets)
        rows = rows[~index.targets.is_copy[rows]]
        counts = shapes.sizes[rows].astype(np.int64)
        firsts = rows if trees.edge_starts is None else trees.edge_starts[rows]
        edges = trees.edge(ranges(firsts, counts), _PLANE)
        is_near = squared_gaps(_PLANE.boxes(edges), box) <= _PLANE.reach(np.asarray(reach)) ** 2
        return reach - self._margin, edges[is_near], rows.repeat(counts)[is_near]

    def solve(self, with_feet: bool) -> NearestCells:
        shape = self._window.shape
        cells = NearestCells(
            np.full(shape, np.nan), np.full(shape, -1), np.zeros((*shape, 2)) if with_feet else None
        )
        for patches in self._patches():
            self._fill(patches, cells)
        if self._index.targets.shapes.areas:
            self._fill_areas(cells)
        return cells

    def _patches(self) -> Iterator[_CellBlocks]:
        """Quarter and thin out the tile, and yield the smallest blocks that have candidates."""
        window, count = self._window, len(self.edges)
        side = max(_PATCH_CELLS, 1 << int(max(window.shape) - 1).bit_length())
        rows, columns, counts = np.array([[window.top], [window.left], [count]])
        waiting = [_CellBlocks(side, rows, columns, counts, np.arange(count))] if count else []
        while waiting:
            checkpoint()
            blocks = waiting.pop()
            if len(blocks.edges) > _PAIRS_AT_ONCE and len(blocks.rows) > 1:
                waiting += [blocks[half] for half in np.array_split(np.arange(len(blocks.rows)), 2)]
            elif not len((blocks := self._thin_out(blocks)).rows):
                continue
            elif blocks.side > _PATCH_CELLS:
                waiting.append(blocks.quarters(window))
            else:
                yield blocks

    def _squared_distances(self, edges: Array, x: Array, y: Array) -> Array:
        """Measure from a column of points to each edge, exactly as `PlanarSurface.feet` does."""
        ax, ay, bx, by = np.ascontiguousarray(self.edges.take(edges, 0).reshape(-1, 4).T)
        dx, dy, px, py = bx - ax, by - ay, x - ax, y - ay
        whole, along, across = dx * dx + dy * dy, px * dx + py * dy, px * dy - py * dx
        beside = across * across * (1 / np.where(whole > 0, whole, 1))
        ahead = np.where(along < whole, beside, (x - bx) ** 2 + (y - by) ** 2)
        return np.where(along <= 0, px * px + py * py, ahead)

    def _thin_out(self, blocks: _CellBlocks) -> _CellBlocks:
        """Drop the candidates that are nearest to no cell of their block, or out of range.

        The places that are nearer to one point than to an edge are convex. So an edge that the
        centre's nearest point beats at all four corners is beaten in the whole block.
        """
        block, last = owners_of(blocks.counts), blocks.side - 1
        down, across = last * np.array([[0.5, 0, 0, 1, 1], [0.5, 0, 1, 0, 1]])[..., None]
        x, y = self._grid.centres(blocks.rows + down, blocks.columns + across)
        apart = self._squared_distances(blocks.edges, x.take(block, 1), y.take(block, 1))
        starts = offsets_of(blocks.counts)[:-1]
        is_best = apart[0] == np.minimum.reduceat(apart[0], starts)[block]
        best = np.maximum.reduceat(np.where(is_best, blocks.edges, 0), starts)
        feet, _ = _PLANE.feet(paired(x[0], y[0]), self.edges[best])
        beaten = (
            np.hypot(x[1:] - feet[:, 0], y[1:] - feet[:, 1]) * (1 + 1e-12) + self._margin
        ) ** 2
        in_range = _PLANE.reach(np.asarray(self._limit + self._step * blocks.side / 2))
        is_kept = (apart[1:] <= beaten.take(block, 1)).any(axis=0) & (apart[0] <= in_range**2)
        counts = np.bincount(block[is_kept], minlength=len(starts))
        at = counts > 0
        return _CellBlocks(
            blocks.side, blocks.rows[at], blocks.columns[at], counts[at], blocks.edges[is_kept]
        )

    def _fill(self, patches: _CellBlocks, cells: NearestCells) -> None:
        """Write the nearest candidate of each cell of the patches. The lowest target wins a tie."""
        window = self._window
        patch = owners_of(patches.counts)
        down, across = np.indices((patches.side, patches.side)).reshape(2, -1, 1)
        rows = np.minimum(patches.rows + down, window.bottom - 1)
        columns = np.minimum(patches.columns + across, window.right - 1)
        x, y = self._grid.centres(rows, columns)
        apart = self._squared_distances(patches.edges, x.take(patch, 1), y.take(patch, 1))
        starts = offsets_of(patches.counts)[:-1]
        least = np.minimum.reduceat(apart, starts, axis=1)
        bounds = np.maximum(np.minimum(np.sqrt(least) + self._tie, self._limit) ** 2, least)
        is_tied, owners = apart <= bounds.take(patch, 1), self._owners[patches.edges]
        firsts = np.minimum.reduceat(np.where(is_tied, owners, owners.max()), starts, axis=1)
        wins = is_tied & (owners == firsts.take(patch, 1))
        distances = np.sqrt(np.minimum.reduceat(np.where(wins, apart, np.inf), starts, axis=1))
        at = window.local(rows, columns)
        is_found = distances <= self._limit
        cells.distances[at] = np.where(is_found, distances, np.nan)
        cells.targets[at] = np.where(is_found, firsts, -1)
        if cells.feet is not None:
            cell, pair = np.nonzero(wins)
            of = cell, patch[pair]
            feet, lengths = _PLANE.feet(paired(x[of], y[of]), self.edges[patches.edges[pair]])
            # The nearest is written last, and of equal ones that farthest west.
            order = np.lexsort((feet[:, 1], feet[:, 0], lengths))[::-1]
            cells.feet[at[0][of][order], at[1][of][order]] = feet[order]

    def _fill_areas(self, cells: NearestCells) -> None:
        """Give the distance 0 to the cells that lie inside a target's area.

        A block that no edge comes near lies in the same areas as its first cell, so only that is
        tested.
        """
        window = self._window
        clearances = np.fmin(cells.distances, self._reach)
        holders, is_open = np.full(window.shape, -1), np.ones(window.shape, bool)
        for side in (64, 16, 4, 2, 1):
            firsts = np.s_[::side, ::side]
            reach = self._step * (side - 1) + self._margin
            is_asked = is_open[firsts] & ((clearances[firsts] > reach) | (side == 1))
            rows, columns = np.nonzero(is_asked)
            points = self._centres(window.top + side * rows, window.left + side * columns)
            found = np.full(is_asked.shape, -1)
            found[rows, columns] = containing_rows(self._index, points)
            spread = np.ix_(*(np.arange(size) // side for size in window.shape))
            holders = np.maximum(holders, found[spread])
            is_open &= ~is_asked[spread]
        is_held = (holders >= 0) & ~((cells.distances <= self._tie) & (cells.targets < holders))
        cells.distances[is_held], cells.targets[is_held] = 0, holders[is_held]


def nearest_on_grid(
    index: EdgeIndex, grid: Grid, window: Window, limit: float, with_feet: bool
) -> NearestCells | None:
    """Search a tile, or return None if its cells have too many edges near them to share work."""
    tile = _TileSearch(index, grid, window, limit)
    is_worth_it = len(tile.edges) <= _MOST_EDGES_PER_CELL * window.cells
    return tile.solve(with_feet) if is_worth_it else None


def nearest_cells(
    index: EdgeIndex, grid: Grid, window: Window, limit: float, with_feet: bool
) -> NearestCells:
    """Search a tile on any back end, however many edges lie near it."""
    found = index.on_grid(grid, window, limit, with_feet)
    return found or _TileSearch(index, grid, window, limit).solve(with_feet)

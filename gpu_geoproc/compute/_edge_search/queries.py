"""The queries that the edge search takes, its results, and the interface of its back ends."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np

from ...runtime.work import Piece
from .._arrays import Array, Columns, ranks_in_sorted
from .._point_search.ties import with_ties_broken
from ..grid import Grid, Window
from .samples import MOST_WANTED
from .shapes import EdgeTrees, IndexedShapes, IndexedTargets

LEFT_OPEN = -2  # This must equal LEFT_OPEN in globe_grid.cpp.


@dataclass(frozen=True)
class QueryRows:
    """The rows of some shapes to search from, each with its distance limit. All have a place."""

    shapes: IndexedShapes
    rows: Array
    limits: Array
    own: Array | None = None
    """For each query, the target that is the query itself, or -1."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, some: Array | slice) -> QueryRows:
        own = None if self.own is None else self.own[some]
        return QueryRows(self.shapes, self.rows[some], self.limits[some], own)

    def suit_edge_tree(self, targets: IndexedTargets, count: int) -> bool:
        """Return whether the nearest targets are best found in the tree of single edges.

        A large shape, or a search for many, would meet each line there again and again.
        """
        are_points = self.shapes.trees.boxes is None
        return targets.by_edge is not None and are_points and count < MOST_WANTED

    @classmethod
    def all_of(cls, shapes: IndexedShapes, limit: Array | float) -> QueryRows:
        """Make a query of every row that has a place."""
        rows = np.flatnonzero(shapes.sizes)
        limits = np.broadcast_to(np.asarray(limit, np.float64), shapes.sizes.shape)
        return cls(shapes, rows, limits[rows])

    @classmethod
    def at_places(cls, places: Array, limit: Array | float) -> QueryRows:
        """Make a query of every place that is finite. On the plane, a place is a point."""
        is_placed = np.isfinite(places[:, 0]) & np.isfinite(places[:, 1])
        shapes = IndexedShapes(EdgeTrees(places), is_placed.view(np.int8), places, places)
        return cls.all_of(shapes, limit)


@dataclass(frozen=True)
class ShortestLinks:
    """Pairs of a query and a target, with the shortest line between each."""

    queries: Array
    """The index of each link's query in its `QueryRows`."""
    targets: Array
    distances: Array
    ends: Array | None = None
    """The place on the query and that on the target, as (n, 2, axes), if they were asked for."""

    def __len__(self) -> int:
        return len(self.queries)

    def __getitem__(self, some: Array) -> ShortestLinks:
        ends = None if self.ends is None else self.ends[some]
        return ShortestLinks(self.queries[some], self.targets[some], self.distances[some], ends)

    @classmethod
    def join(cls, parts: Sequence[ShortestLinks]) -> ShortestLinks:
        ends = [part.ends for part in parts if part.ends is not None]
        return cls(
            np.concatenate([part.queries for part in parts]),
            np.concatenate([part.targets for part in parts]),
            np.concatenate([part.distances for part in parts]),
            np.concatenate(ends) if ends else None,
        )

    @property
    def ranks(self) -> Array:
        """Each link's position among those of its query, if the links are sorted by query."""
        return ranks_in_sorted(self.queries)

    def distinct(self) -> ShortestLinks:
        """Keep one link of each pair."""
        return self[first_of_each_pair(self.queries, self.targets)]

    def renumbered(self, numbers: Array) -> ShortestLinks:
        """Replace each query's index by its entry in `numbers`."""
        return ShortestLinks(numbers[self.queries], self.targets, self.distances, self.ends)

    def ranked(self, tie: float) -> ShortestLinks:
        """Sort by query and then nearest first. Within the `tie`, the lower target comes first."""
        order = np.lexsort((self.distances, self.queries))
        return self[with_ties_broken(order, self.queries[order], self.distances, self.targets, tie)]


def first_of_each_pair(queries: Array, targets: Array) -> Array:
    """Return the index of each pair's first occurrence, in the order of the queries."""
    # NumPy 1 counts in 32 bits on Windows, where the shift would leave only the targets.
    return np.unique(queries.astype(np.int64) << 32 | targets, return_index=True)[1]


@dataclass(frozen=True)
class RangeTotals(Columns):
    """The count of each query's targets in range, and totals as in `IndexedTargets.node_totals`."""

    counts: Array
    sums: Array
    leasts: Array


@dataclass(frozen=True)
class NearestCells:
    """For each cell of a window, the distance or NaN, and the nearest target or -1."""

    distances: Array
    targets: Array
    feet: Array | None
    """The nearest place on that target, where the distance is above 0."""


class EdgeIndex(Protocol):
    """The searches among one set of targets, which every back end implements."""

    targets: IndexedTargets

    def nearest(
        self, queries: QueryRows, count: int, with_ends: bool
    ) -> tuple[ShortestLinks, Array]:
        """Return up to `count` ranked links for each query, and which queries left out a tie."""

    def within(self, queries: QueryRows, counts: Array, with_ends: bool) -> ShortestLinks:
        """Return all the links within each query's limit, in any order.

        `counts` must be those that `totals` gives, since a kernel cannot grow its output.
        """

    def totals(self, queries: QueryRows) -> RangeTotals: ...

    def on_grid(
        self, grid: Grid, window: Window, limit: float, with_feet: bool
    ) -> NearestCells | None:
        """Find the nearest target to each cell, on a plane that is the grid's and the areas' map.

        Return None if this back end has no faster way than `nearest` here.
        """


@runtime_checkable
class GlobeIndex(Protocol):
    """An `EdgeIndex` that has a faster way than `nearest` for a grid on the ellipsoid."""

    def on_globe(
        self, places: Array, anchors: Array | None, limit: float, with_feet: bool
    ) -> NearestCells:
        """Find the nearest target to each of the (rows, columns, 3) places of a tile's cells.

        `anchors` are the cells' centres on the areas' map. A cell whose target is `LEFT_OPEN` is
        too far from all targets for this search, or has no place.
        """


def containing_rows(index: EdgeIndex, points: Array) -> Array:
    """Return the lowest target that contains or touches each point of the plane, or -1."""
    queries = QueryRows.at_places(points, 0)
    rows = np.full(len(points), -1)
    links, _ = index.nearest(queries, 1, False)
    rows[queries.rows[links.queries]] = links.targets
    return rows


class QueryBatch(Piece):
    """A batch of spatial queries. Subclasses run them, so one solver serves every family."""

    def answer(self, *indexes: EdgeIndex) -> Any:
        """Run the queries, given an index for each set of targets that `work_on` was given."""
        raise NotImplementedError


class QuerySolver:
    """The solver of `QueryBatch` pieces. Each back end's subclass names its `EdgeIndex`."""

    INDEX: ClassVar[type]

    def __init__(self, shared: Sequence[IndexedTargets]) -> None:
        self._indexes: list[EdgeIndex] = list(map(self.INDEX, shared))

    def __call__(self, batch: QueryBatch) -> Any:
        return batch.answer(*self._indexes)

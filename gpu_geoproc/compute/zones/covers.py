"""Point-in-polygon tests, on polygons as a map draws them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...runtime.job import Job
from .._arrays import Array, slices
from .._edge_search import plan
from .._edge_search.paths import Paths
from .._edge_search.placement import Placement
from .._edge_search.queries import EdgeIndex, QueryBatch, containing_rows
from .._edge_search.shapes import NOT_ZERO, IndexedShapes, IndexedTargets
from ..geodesy import PLANAR

_POINTS_AT_ONCE = 20_000


def in_all_laps(paths: Paths, x_range: tuple[float, float] | None) -> tuple[Paths, Array]:
    """Copy each row into every lap in which it meets the range of a map that repeats sideways.

    Return the copies, and the original row of each.
    """
    if not x_range or not len(paths.sizes):
        return paths, np.arange(paths.count)
    west, east = x_range
    low, high = paths.bounds()
    width = east - west
    firsts = np.floor((low[:, 0] - west) / width)
    lasts = np.ceil((high[:, 0] - east) / width)
    laps = np.arange(firsts.min(), max(lasts.max(), firsts.max()) + 1)
    path, lap = np.nonzero((firsts[:, None] <= laps) & (laps <= lasts[:, None]))
    copies = paths.rows[path] * len(laps) + lap
    order = np.argsort(copies, kind="stable")
    distinct, rows = np.unique(copies[order], return_inverse=True)
    moved = paths[path[order]]
    moved.points[:, 0] -= width * laps[lap[order]].repeat(moved.sizes)
    return Paths(moved.points, moved.sizes, rows, moved.roles, len(distinct)), distinct // len(laps)


def polygon_index(rings: Paths, winding_mask: int = NOT_ZERO) -> IndexedTargets:
    """Index rings for point-in-polygon tests, by the non-zero or the even-odd winding rule."""
    return IndexedTargets.of(
        IndexedShapes.of_paths(rings, PLANAR, Placement(), winding_mask), PLANAR
    )


@dataclass(frozen=True)
class _PointInPolygonBatch(QueryBatch):
    points: Array

    def answer(self, *indexes: EdgeIndex) -> Array:
        return containing_rows(indexes[0], self.points)


def find_containing_rows(areas: IndexedTargets, points: Array, job: Job) -> Array:
    """Run `containing_rows` on the job's back end, in pieces."""
    if not len(areas.order) or not len(points):
        return np.full(len(points), -1)
    pieces = (_PointInPolygonBatch(points[some]) for some in slices(len(points), _POINTS_AT_ONCE))
    return np.concatenate([rows for _, rows in job.run(plan.work_on(job, areas), pieces)])

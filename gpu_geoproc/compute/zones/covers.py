"""Polygons as a map draws them, and which of them holds a point."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...runtime.job import Job
from .._arrays import Array, slices
from .._edge_search import plan
from .._edge_search.paths import Paths
from .._edge_search.placement import Placement
from .._edge_search.queries import EdgeIndex, QueryBatch, QueryRows
from .._edge_search.shapes import NOT_ZERO, IndexedShapes, IndexedTargets
from ..geodesy import PLANAR

_POINTS_AT_ONCE = 20_000


def in_all_laps(paths: Paths, x_range: tuple[float, float] | None) -> tuple[Paths, Array]:
    """On a map that repeats sideways, a copy of each row for every lap in which it meets the
    range. Also the row that each copy is of.
    """
    if not x_range or not len(paths.sizes):
        return paths, np.arange(paths.count)
    (west, east), starts = x_range, paths.offsets[:-1]
    width = east - west
    firsts = np.floor((np.minimum.reduceat(paths.points[:, 0], starts) - west) / width)
    lasts = np.ceil((np.maximum.reduceat(paths.points[:, 0], starts) - east) / width)
    laps = np.arange(firsts.min(), max(lasts.max(), firsts.max()) + 1)
    path, lap = np.nonzero((firsts[:, None] <= laps) & (laps <= lasts[:, None]))
    copies = paths.rows[path] * len(laps) + lap
    order = np.argsort(copies, kind="stable")
    distinct, rows = np.unique(copies[order], return_inverse=True)
    moved = paths[path[order]]
    moved.points[:, 0] -= width * laps[lap[order]].repeat(moved.sizes)
    return Paths(moved.points, moved.sizes, rows, moved.roles, len(distinct)), distinct // len(laps)


def indexed(rings: Paths, winding_mask: int = NOT_ZERO) -> IndexedTargets:
    return IndexedTargets.of(
        IndexedShapes.of_paths(rings, PLANAR, Placement(), winding_mask), PLANAR
    )


def held_by(index: EdgeIndex, points: Array) -> Array:
    """The lowest row that holds each point, or -1."""
    seekers, rows = (
        QueryRows.all_of(IndexedShapes.of_points(points, PLANAR, Placement()), 0),
        np.full(len(points), -1),
    )
    links, _ = index.nearest(seekers, 1, False)
    rows[seekers.rows[links.seekers]] = links.targets
    return rows


@dataclass(frozen=True)
class _Holding(QueryBatch):
    points: Array

    def answer(self, *indexes: EdgeIndex) -> Array:
        return held_by(indexes[0], self.points)


def holders(areas: IndexedTargets, points: Array, job: Job) -> Array:
    if not len(areas.order) or not len(points):
        return np.full(len(points), -1)
    pieces = (_Holding(points[some]) for some in slices(len(points), _POINTS_AT_ONCE))
    return np.concatenate([rows for _, rows in job.run(plan.work_on(job, areas), pieces)])

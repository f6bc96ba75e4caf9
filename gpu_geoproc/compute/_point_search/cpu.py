"""Finds neighbours with SciPy's k-d tree, fetching more candidates until none can be missing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ...runtime.progress import checkpoint
from .._arrays import Array, morton_order, slices
from ..geodesy import Metric
from . import Neighbourhood, kd_trees

# A block of this many pairs hides NumPy's overhead, and still stays in the cache.
_BLOCK_PAIRS = 200_000

Screen = Callable[[Array, Array], Array]
"""A function from queries (g, m) and their groups' candidates (g, k) to the pairs to leave out."""


@dataclass(frozen=True)
class CandidateBlock:
    """A block of g groups of m queries, each group with k candidates."""

    queries: Array
    """The indexes of the queries, as (g, m)."""
    settled: Array
    """Whether all of a query's neighbours are here, as (g, m). If not, it is in a later block."""
    candidates: Array
    """The indexes of each group's candidate points, as (g, k)."""
    distances: Array
    """The (g, m, k) distances, which are infinite where the candidate is not a neighbour."""


class PointIndex:
    def __init__(self, metric: Metric, points: Array, neighbourhood: Neighbourhood) -> None:
        self._metric, self._points, self._neighbourhood = metric, points, neighbourhood
        self._x, self._y = np.ascontiguousarray(points.T)
        if not neighbourhood.is_everything:
            from scipy.spatial import cKDTree

            # Along a Z curve, points and queries alike find what they need in the cache.
            self._order = morton_order(points)
            space = metric.embed(*points.take(self._order, axis=0).T)
            self._tree = cKDTree(space, balanced_tree=False)

    def search(
        self,
        queries: Array,
        own: Array | None = None,
        groups: Array | None = None,
        screen: Screen | None = None,
    ) -> Iterator[CandidateBlock]:
        """Yield blocks of candidates until every query is settled.

        `own` names for each query a point that it must not find. `groups` holds rows of close
        queries, which share one descent of the tree.
        """
        count, total = self._neighbourhood.count, len(self._points)
        todo = morton_order(queries)[:, None] if groups is None else groups
        narrowest = count + (1 if own is None else 2) if count else 16
        width = narrowest if todo.shape[1] == 1 else 3 * narrowest
        while len(todo):
            width = total if self._neighbourhood.is_everything else min(width, total)
            todo = _split_groups(todo, _BLOCK_PAIRS // width)
            # Dense samples favour single queries, unless barriers are tested for each group.
            disband = bool(count) and todo.shape[1] > 1 and screen is None and width < total
            unsettled = []
            for block in slices(len(todo), _BLOCK_PAIRS / (width * todo.shape[1])):
                checkpoint()
                found = self._attempt(queries, todo[block], width, own, screen)
                yield found
                if disband:
                    unsettled.append(found.queries[~found.settled][:, None])
                else:
                    found_all = found.settled.all(axis=1)
                    unsettled.append(found.queries[~found_all])
            todo = np.concatenate(unsettled)
            width = narrowest if disband else 3 * width

    def _attempt(
        self, queries: Array, rows: Array, width: int, own: Array | None, screen: Screen | None
    ) -> CandidateBlock:
        """Measure `width` candidates for each group, and find which queries that settles."""
        neighbourhood, metric = self._neighbourhood, self._metric
        points = queries[rows]
        candidates, separations, offsets = self._candidates(points, width)
        left_out = np.isinf(separations)[:, None]
        if own is not None:
            left_out = left_out | (candidates[:, None] == own[rows][..., None])
        if screen is not None:
            left_out = left_out | screen(rows, candidates)

        if metric.is_planar and rows.shape[1] == 1 and width < len(self._points):
            distances = separations[:, None].copy()
        elif metric.kind == "geodesic":
            distances = self._geodesics(points, candidates, left_out)
        else:
            x, y = self._x[candidates][:, None], self._y[candidates][:, None]
            distances = metric.distance(points[..., :1], points[..., 1:], x, y)
        if left_out.any():
            np.copyto(distances, np.inf, where=left_out)

        bound = self._bound(distances, metric.tie)
        if not neighbourhood.is_everything:
            np.copyto(distances, np.inf, where=distances > bound[..., None])
        settled = np.ones(rows.shape, bool)
        if width < len(self._points):
            unseen = separations[:, -1:] - offsets
            settled = np.isinf(unseen) | (unseen > metric.reach(bound))
        return CandidateBlock(rows, settled, candidates, distances)

    def _candidates(self, points: Array, width: int) -> tuple[Array, Array, Array]:
        """Return the points nearest to each group's middle.

        With them come their separations from it, which are infinite for padding, and the queries'
        own.
        """
        shape = (len(points), width)
        if width == len(self._points):
            return np.broadcast_to(np.arange(width), shape), np.zeros(shape), np.zeros(0)
        space = self._metric.embed(points[..., 0], points[..., 1])
        middle = (space[:, 0] + space[:, -1]) / 2
        away = space - middle[:, None]
        offsets = np.sqrt(np.einsum("gmd,gmd->gm", away, away)) * (1 + 1e-12)
        farthest = float(self._metric.reach(self._neighbourhood.limit) + offsets.max())
        separations, candidates = kd_trees.query(self._tree, middle, width, farthest)
        return self._order.take(candidates, mode="clip"), separations, offsets

    def _bound(self, distances: Array, tie: float) -> Array:
        """Return how far each query's neighbourhood extends, with ties."""
        count, limit = self._neighbourhood.count, self._neighbourhood.limit
        if not count:
            return np.full(distances.shape[:2], limit)
        return np.minimum(np.partition(distances, count - 1)[..., count - 1] + tie, limit)

    def _geodesics(self, points: Array, candidates: Array, left_out: Array) -> Array:
        """Measure only the pairs whose chords allow them to be neighbours: geodesics are slow."""
        metric = self._metric
        x, y = self._x[candidates], self._y[candidates]
        away = metric.embed(points[..., :1], points[..., 1:]) - metric.embed(x, y)[:, None]
        chords = np.sqrt(np.einsum("gmkd,gmkd->gmk", away, away))
        longest = 2 * metric.ellipsoid.a * np.arcsin(np.minimum(chords / 2, 1)) + metric.tie
        np.copyto(longest, np.inf, where=left_out)
        wanted = ~left_out & (chords <= metric.reach(self._bound(longest, metric.tie))[..., None])
        g, m, k = np.nonzero(wanted)
        distances = np.full(wanted.shape, np.inf)
        distances[wanted] = metric.distance(points[g, m, 0], points[g, m, 1], x[g, k], y[g, k])
        return distances


def _split_groups(groups: Array, most: int) -> Array:
    """Split each group into equal parts of at most `most` queries, and at least one."""
    size = groups.shape[1]
    part = next(n for n in range(min(size, max(most, 1)), 0, -1) if size % n == 0)
    return groups.reshape(-1, part)

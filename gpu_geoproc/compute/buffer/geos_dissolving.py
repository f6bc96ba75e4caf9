"""Dissolves polygons with GEOS, as a tree of merges along a Z-order curve.

Each merge unions only the polygons that touch, so the many that stand alone cost next to nothing.
That test needs Shapely geometries, so the kernel, which works on WKB, has a tree of its own in
`dissolving.py`. GEOS takes four times as long in that one on buildings, which is why there are two.

The merges of one round run on all threads.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import shapely
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from ...runtime.job import Job
from ...runtime.work import Piece, Work
from .._arrays import Array, join_columns, thinned
from .._geometry.polygons import collect, geos_failure_explained, polygon_parts, union_rows, z_order
from .overlay_limits import refuse_costly_union

# A merge takes the GIL a hundred times whatever its size, so the first round should have few. But a
# merge cannot be cancelled, so its polygons are bounded too. Neither figure depends on the threads,
# so that the result does not.
_FIRST_MERGES = 16
_FIRST_POLYGONS = (128, 1280)
_BRANCHES = 4
_FAILURE = "The polygons cannot be dissolved"
# With more overlapping boxes than this for each polygon, testing them costs more than it saves.
_CROWDED = 12


@dataclass(frozen=True)
class GeosMerge(Piece):
    """Neighbouring polygons that are to be unioned, group by group."""

    polygons: Array
    groups: Array
    sources: Array
    """The earlier merge that each polygon came from. Polygons from one source are disjoint."""

    @property
    def size(self) -> float:
        return len(self.polygons)

    def union(self) -> tuple[Array, Array]:
        """Return each group's union as disjoint polygons, and the group of each."""
        clusters, labels = self._clusters()
        group_of = np.empty(clusters, np.int64)
        group_of[labels] = self.groups
        with geos_failure_explained(_FAILURE):
            parts, cluster = polygon_parts(union_rows(self.polygons, labels, clusters))
        return parts, group_of[cluster]

    def _clusters(self) -> tuple[int, Array]:
        """Label the polygons of one group that touch alike, and return the count and the labels.

        Where many overlap, polygons that are only near each other share a label too.
        """
        polygons, groups, count = self.polygons, self.groups, len(self.polygons)
        tree = shapely.STRtree(polygons)
        sample = thinned(polygons, 16)
        if np.median(np.bincount(tree.query(sample)[0])) > 2 * _CROWDED:
            distinct, labels = np.unique(groups, return_inverse=True)
            return len(distinct), labels
        first, second = tree.query(polygons)
        keep = (self.sources[first] < self.sources[second]) & (groups[first] == groups[second])
        first, second = first[keep], second[keep]
        if len(first) < _CROWDED * count:
            # The larger of each pair is indexed once, which spares a long outline many scans.
            vertices = shapely.get_num_coordinates(polygons)
            larger = np.where(vertices[first] > vertices[second], first, second)
            shapely.prepare(polygons[larger])
            keep = shapely.intersects(polygons[larger], polygons[first + second - larger])
            shapely.destroy_prepared(polygons[larger])
            first, second = first[keep], second[keep]
        touching = coo_matrix((np.ones(len(first), bool), (first, second)), (count, count))
        return connected_components(touching, directed=False)


def merge_solver(_shared: None) -> Callable[[GeosMerge], tuple[Array, Array]]:
    return GeosMerge.union


def union_by_group(geometries: Array, groups: Array, count: int, job: Job) -> Array:
    """Return the union of the valid polygons of each of `count` groups, as multipolygons."""
    polygons, rows = polygon_parts(geometries)
    with geos_failure_explained(_FAILURE):
        refuse_costly_union(groups[rows], polygons.take)
    order = z_order(polygons)
    order = order[np.argsort(groups[rows[order]], kind="stable")]
    polygons, groups = polygons[order], groups[rows[order]]

    work: Work[GeosMerge, tuple[Array, Array]] = Work(None, merge_solver, queue=4)
    width = int(np.clip(-(-len(polygons) // _FIRST_MERGES), *_FIRST_POLYGONS))
    sources = np.arange(len(polygons))
    done = 0.0
    finished = [(polygons[:0], groups[:0])]
    while len(polygons):
        numbers, starts = np.unique(sources // width, return_index=True)
        merges = map(GeosMerge, *(np.split(a, starts[1:]) for a in (polygons, groups, sources)))
        start = done
        done += 0.6 * (1 - done)  # The first round does most of the work.
        with job.stage(start, done):
            results = [result for _, result in job.run(work, merges, len(polygons))]
        polygons, groups = join_columns(results)
        sources = np.repeat(numbers, [len(parts) for parts, _ in results])
        width = _BRANCHES

        last_source = np.empty(count, np.int64)
        last_source[groups] = sources
        spread = np.isin(groups, groups[sources != last_source[groups]])
        finished.append((polygons[~spread], groups[~spread]))
        polygons, groups, sources = polygons[spread], groups[spread], sources[spread]
    polygons, groups = join_columns(finished)
    return collect(polygons, groups, count)

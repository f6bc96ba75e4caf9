"""Dissolving, as a tree of merges along a Z curve.

Each merge unions only the polygons that touch, so the many that stand alone cost next to nothing.
The merges of one round run on all threads.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import shapely
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from ...runtime.job import Job
from ...runtime.work import Piece, Work
from .._arrays import Array
from .._geometry.polygons import collect, geos_failure_explained, polygon_parts, union_rows, z_order
from .meshes import refuse_mesh

# A merge takes the GIL a hundred times whatever its size, so there should be few. But it cannot be
# cancelled. Neither figure follows the threads, so that the result does not.
_FIRST_MERGES, _FIRST_POLYGONS = 16, (128, 1280)
_BRANCHES = 4
_FAILURE = "The polygons cannot be dissolved"
_CROWDED = 12  # Overlapping boxes for each polygon, past which testing costs more than it saves.


@dataclass(frozen=True)
class Merge(Piece):
    polygons: Array
    groups: Array
    sources: Array
    """Polygons from one source are known to be apart."""

    @property
    def size(self) -> float:
        return len(self.polygons)

    def union(self) -> tuple[Array, Array]:
        """Each group's union as disjoint polygons, with the group of each."""
        clusters, labels = self._clusters()
        group_of = np.empty(clusters, np.int64)
        group_of[labels] = self.groups
        with geos_failure_explained(_FAILURE):
            parts, cluster = polygon_parts(union_rows(self.polygons, labels, clusters))
        return parts, group_of[cluster]

    def _clusters(self) -> tuple[int, Array]:
        """Polygons of one group that touch get one label. Where many overlap, near ones do too."""
        polygons, groups, count = self.polygons, self.groups, len(self.polygons)
        tree, sample = shapely.STRtree(polygons), polygons[:: 1 + count // 16]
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


class Unions:
    def __init__(self, shared: None) -> None:
        pass

    def __call__(self, merge: Merge) -> tuple[Array, Array]:
        return merge.union()


def union_by_group(geometries: Array, groups: Array, count: int, job: Job) -> Array:
    polygons, rows = polygon_parts(geometries)
    with geos_failure_explained(_FAILURE):
        refuse_mesh(groups[rows], polygons.take)
    order = z_order(polygons)
    order = order[np.argsort(groups[rows[order]], kind="stable")]
    polygons, groups = polygons[order], groups[rows[order]]

    work: Work[Merge, tuple[Array, Array]] = Work(None, Unions, queue=4)
    width = int(np.clip(-(-len(polygons) // _FIRST_MERGES), *_FIRST_POLYGONS))
    sources, done = np.arange(len(polygons)), 0.0
    finished = [(polygons[:0], groups[:0])]
    while len(polygons):
        numbers, starts = np.unique(sources // width, return_index=True)
        merges = map(Merge, *(np.split(a, starts[1:]) for a in (polygons, groups, sources)))
        # The first round does most of the work.
        with job.stage(done, done := done + 0.6 * (1 - done)):
            results = [result for _, result in job.run(work, merges, len(polygons))]
        polygons, groups = (np.concatenate(column) for column in zip(*results, strict=True))
        sources, width = np.repeat(numbers, [len(parts) for parts, _ in results]), _BRANCHES

        last_source = np.empty(count, np.int64)
        last_source[groups] = sources
        spread = np.isin(groups, groups[sources != last_source[groups]])
        finished.append((polygons[~spread], groups[~spread]))
        polygons, groups, sources = polygons[spread], groups[spread], sources[spread]
    polygons, groups = (np.concatenate(column) for column in zip(*finished, strict=True))
    return collect(polygons, groups, count)

"""The edges that can be nearest to a place outside all the polygons.

An edge that two zones have in common would tie over a whole area, where no cell can be proved to
belong to one of them. So each is kept once, for the lowest zone, or not at all if there are
polygons on both its sides.
"""

from __future__ import annotations

import numpy as np

from ..arrays import Array, offsets_of, owners_of, ranges
from ..edges.paths import OPEN, Paths
from ..edges.placement import straight_edges
from .ground import as_keys


def outer_edges(paths: Paths) -> Paths:
    """The rows of the paths are zones, and the result has no rings."""
    edges, path = straight_edges(paths)
    for axis in (0, 1):
        edges, source = _cut_where_collinear(edges, axis)
        path = path[source]
    is_kept = _is_needed(edges, path, paths.roles[path] != OPEN)
    edges, path = edges[is_kept], path[is_kept]

    is_first = np.ones(len(edges), bool)
    is_first[1:] = (path[1:] != path[:-1]) | (edges[1:, 0] != edges[:-1, 1]).any(axis=1)
    firsts = np.flatnonzero(is_first)
    points = np.insert(edges[:, 1], firsts, edges[firsts, 0], axis=0)
    sizes = np.diff(firsts, append=len(edges)) + 1
    return Paths(points, sizes, paths.rows[path[firsts]], np.full(len(sizes), OPEN), paths.count)


def _cut_where_collinear(edges: Array, axis: int) -> tuple[Array, Array]:
    """Edges along this axis that overlap are cut at each other's ends, so that the overlaps become
    equal edges. Also the edge that each part is of."""
    steps = edges[:, 1] - edges[:, 0]
    along = np.flatnonzero((steps[:, 1 - axis] == 0) & (steps[:, axis] != 0))
    stops, ends = np.unique(as_keys(edges[along][..., [1 - axis, axis]]), return_inverse=True)
    first, last = ends.reshape(-1, 2).T
    counts = np.ones(len(edges), np.int64)
    counts[along] = np.abs(last - first)
    source = owners_of(counts)
    parts, at = edges[source], ranges(offsets_of(counts)[along], counts[along])
    whole = owners_of(counts[along])
    way, rank = np.sign(last - first)[whole], at - offsets_of(counts)[along][whole]
    for end in (0, 1):
        parts[at, end, axis] = stops.imag[first[whole] + way * (rank + end)]
    return parts, source


def _is_needed(edges: Array, paths: Array, is_ring: Array) -> Array:
    keys = as_keys(edges)
    is_back = keys[:, 1] < keys[:, 0]
    low, high = np.where(is_back, keys[:, ::-1].T, keys.T)
    order = np.lexsort((high, low))
    is_new = np.ones(len(order), bool)
    is_new[1:] = (np.diff(low[order]) != 0) | (np.diff(high[order]) != 0)
    starts = np.flatnonzero(is_new)
    # A ring has its inside on the left. One that runs back along itself has none there.
    forth, back = (
        np.maximum.reduceat(np.where(is_ring & way, paths, -1)[order], starts)
        for way in (~is_back, is_back)
    )
    is_needed = np.zeros(len(edges), bool)
    is_needed[order[starts[(forth < 0) | (back < 0) | (forth == back)]]] = True
    return is_needed

"""Where a zone is narrower than the tolerance, as at a sharp tip, it is traced as a row of specks.
These go to their neighbours.
"""

from __future__ import annotations

import numpy as np
import shapely
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from .._arrays import Array, as_keys
from .._geometry.polygons import curves_of

ERASED = -2
# A speck's mean depth behind its neighbour, as a share of the tolerance.
_DEEPEST_SHARE = 0.3
# A canal between erased banks is narrow too, but meets its neighbour only at its end.
_LEAST_SHARE_OF_OUTLINE = 0.25


def without_specks(faces: Array, zones: Array, is_fixed: Array, tolerance: float) -> Array:
    """The zone of each face. A zone keeps its largest part, and those with a fixed face. The
    tolerance is in map units.
    """
    pairs, lengths = _shared_edges(faces)
    is_inner = zones[pairs[:, 0]] == zones[pairs[:, 1]]
    links = coo_matrix((lengths[is_inner], tuple(pairs[is_inner].T)), (len(faces), len(faces)))
    count, parts = connected_components(links, directed=False)
    areas, part_zones = np.bincount(parts, shapely.area(faces)), np.zeros(count, np.int64)
    part_zones[parts] = zones
    may_go = np.bincount(parts, is_fixed | (zones == ERASED)) == 0
    order = np.lexsort((-areas, part_zones))
    may_go[order[np.unique(part_zones[order], return_index=True)[1]]] = False

    pairs, lengths = parts[pairs[~is_inner]], np.tile(lengths[~is_inner], 2)
    shared = coo_matrix((lengths, (pairs.T.ravel(), pairs.T[::-1].ravel())), (count, count))
    shared.sum_duplicates()
    part, neighbour, length = shared.row, shared.col, shared.data
    may_join = (
        may_go[part]
        & (part_zones[neighbour] != ERASED)
        & (areas[part] <= _DEEPEST_SHARE * tolerance * length)
        & (length >= _LEAST_SHARE_OF_OUTLINE * np.bincount(part, length, count)[part])
    )
    may_join &= ~np.isin(neighbour, part[may_join]) | (areas[neighbour] > areas[part])
    joins = np.flatnonzero(may_join)
    taker = np.arange(count)
    joins = joins[np.argsort(length[joins], kind="stable")]
    taker[part[joins]] = neighbour[joins]  # The longest border is written last.
    while (taker != taker[taker]).any():
        taker = taker[taker]
    return np.asarray(part_zones[taker][parts])


def _shared_edges(faces: Array) -> tuple[Array, Array]:
    """The two faces beside each edge, and its length."""
    rings, face = shapely.get_rings(faces, return_index=True)
    curves = curves_of(rings)
    starts, ends = (as_keys(curves.points[curves.edges + end]) for end in (0, 1))
    order = np.argsort(starts + ends)
    firsts = np.flatnonzero(
        (starts[order[1:]] == ends[order[:-1]]) & (ends[order[1:]] == starts[order[:-1]])
    )
    edges = order[firsts[:, None] + [0, 1]]
    return face[curves.owners[curves.edges[edges]]], np.abs(ends - starts)[edges[:, 0]]

"""The edges that can be nearest to a place outside all the polygons.

A stretch that two zones have in common would tie over a whole area, where no cell can be proved to
belong to one of them. So each is kept once, for the lowest zone, or not at all if there are
polygons on both its sides.
"""

from __future__ import annotations

import numpy as np
import shapely

from ...runtime.progress import checkpoint
from ..arrays import Array, as_keys, slices
from ..edges.paths import OPEN, Paths
from ..edges.placement import straight_edges

_EDGES_AT_ONCE = 2048
# In gaps. Edges that run together for less than this only meet.
_LEAST_OVERLAP = 8


def outer_edges(paths: Paths, gap: float) -> Paths:
    """The rows of the paths are zones, and the result has no rings. Edges that run within `gap`
    map units of each other count as one."""
    edges, path = straight_edges(paths)
    is_kept = _is_needed(edges, path, paths.roles[path] != OPEN)
    edges, source = _without_overlaps(edges[is_kept], gap)
    path = path[is_kept][source]

    is_first = np.ones(len(edges), bool)
    is_first[1:] = (path[1:] != path[:-1]) | (edges[1:, 0] != edges[:-1, 1]).any(axis=1)
    firsts = np.flatnonzero(is_first)
    points = np.insert(edges[:, 1], firsts, edges[firsts, 0], axis=0)
    sizes = np.diff(firsts, append=len(edges)) + 1
    return Paths(points, sizes, paths.rows[path[firsts]], np.full(len(sizes), OPEN), paths.count)


def _without_overlaps(edges: Array, gap: float) -> tuple[Array, Array]:
    """What is left of each edge beside the earlier ones, and the edge that each part is of."""
    lines = shapely.linestrings(edges)
    tree, found = shapely.STRtree(lines), [np.zeros((0, 3))]
    for some in slices(len(edges), _EDGES_AT_ONCE):
        checkpoint()
        end, other = tree.query(shapely.points(edges[some].reshape(-1, 2)), "dwithin", gap)
        earlier, later = np.sort([some.start + end // 2, other], axis=0)
        found.append(_overlaps(edges, later[earlier < later], earlier[earlier < later], gap))
    overlaps = np.vstack(found)

    # Counting +1 where an overlap starts and -1 where it stops, the rest of an edge has 0.
    numbers, ones = np.arange(len(edges)), np.ones(len(overlaps))
    owners = np.concatenate([numbers, np.tile(overlaps[:, 0].astype(np.int64), 2), numbers])
    shares = np.concatenate([0 * numbers, *overlaps[:, 1:].T, 0 * numbers + 1])
    changes = np.concatenate([0 * numbers - 1, ones, -ones, 0 * numbers + 1])
    order = np.lexsort((shares, owners))
    starts = np.flatnonzero(changes[order].cumsum() == -1)
    source, shares = owners[order[starts]], shares[order[starts[:, None] + [0, 1]]][..., None]
    a, b = edges[source, :1], edges[source, 1:]
    parts = np.where(shares == 1, b, a + shares * (b - a))
    is_whole = (shares[..., 0] == [0, 1]).all(axis=1)
    is_kept = is_whole | (np.abs(parts[:, 1] - parts[:, 0]).max(axis=1) > 2 * gap)
    return parts[is_kept], source[is_kept]


def _overlaps(edges: Array, later: Array, earlier: Array, gap: float) -> Array:
    """Rows of a later edge, and the shares of it between which the earlier one runs along it."""
    keys = as_keys(edges)
    origins, steps = keys[later, :1], np.diff(keys[later])
    with np.errstate(invalid="ignore", divide="ignore"):
        # Dividing by the step turns and scales the plane so that the later edge runs from 0 to 1.
        ends = (keys[earlier] - origins) / steps
        shares = np.sort(ends.real).clip(0, 1)
        slopes = np.diff(ends.imag) / np.diff(ends.real)
        offsets = np.abs((ends.imag[:, :1] + slopes * (shares - ends.real[:, :1])) * steps)
        is_long = np.abs(np.diff(shares) * steps)[:, 0] > _LEAST_OVERLAP * gap
    return np.column_stack([later, shares])[is_long & (offsets <= gap).all(axis=1)]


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

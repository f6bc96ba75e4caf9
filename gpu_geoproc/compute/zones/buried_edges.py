"""Leaves out the edges that lie buried where many polygons overlap.

Their rings cross with the square of their number. Yet an edge inside another polygon is never the
nearest to a place outside, and one inside a polygon of a lower row bounds no zone either.
"""

from __future__ import annotations

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ...runtime.job import Job
from .._arrays import Array, as_sort_keys, slices, thinned
from .._edge_search.paths import SHELL, Paths
from .._geometry.polygons import EMPTY, union_of
from .sites import lines_from_edges

# Polygons are stacked if a shell's box meets more than this many others on average. Neighbours on a
# map meet about ten.
_STACKED = 40
_SAMPLE = 500
_EDGES_AT_ONCE = 20_000
_PIECES = 64  # An edge that is only partly buried is tested in this many pieces.
# An edge may be part of a union's outline if it is within this share of the largest coordinate.
_ROUNDING = 1e-12


def without_interior_edges(paths: Paths, job: Job) -> Paths:
    """Return the paths without the edges that lie inside a stack of their polygons."""
    if not _are_stacked(paths):
        return paths
    edges, path = paths.straight_edges()
    areas = _areas(paths, job)[1]
    while len(areas) > 1:
        areas = _merged_in_pairs(areas, job)
    exposed = np.flatnonzero(~_are_inside(edges, areas[0], job))
    parts, sources = [], []
    for some in slices(len(exposed), _EDGES_AT_ONCE / _PIECES):
        found, edge = _outside_parts(edges[exposed[some]], areas[0], job)
        parts.append(found)
        sources.append(exposed[some][edge])
    return lines_from_edges(np.concatenate(parts), path[np.concatenate(sources)], paths)


def without_covered_edges(rings: Paths, job: Job) -> Paths:
    """Return the rings as lines, without the edges that a stack's lower rows cover or repeat."""
    if not _are_stacked(rings):
        return rings
    edges, path = rings.straight_edges()
    kept = np.sort(
        np.unique(np.sort(as_sort_keys(edges)).view(float), axis=0, return_index=True)[1]
    )
    rows, areas = _areas(rings, job)
    numbers = np.searchsorted(rows, rings.rows[path])
    # In each round, every second run of rows is held against the union of the run before it.
    while len(areas) > 1:
        starts = np.searchsorted(numbers[kept], np.arange(len(areas) + 1))
        is_buried = []
        for run in range(len(areas)):
            above = areas[run - 1] if run % 2 else EMPTY
            is_buried.append(_are_inside(edges[kept[starts[run] : starts[run + 1]]], above, job))
        kept = kept[~np.concatenate(is_buried)]
        numbers = numbers // 2
        areas = _merged_in_pairs(areas, job)
    return lines_from_edges(edges[kept], path[kept], rings)


def _are_stacked(paths: Paths) -> bool:
    is_shell = paths.roles == SHELL
    if np.count_nonzero(is_shell) <= _STACKED:
        return False
    low, high = paths.bounds()
    boxes = shapely.box(*low[is_shell].T, *high[is_shell].T)
    sample = thinned(boxes, _SAMPLE)
    tree = shapely.STRtree(boxes)
    return bool(np.mean([len(tree.query(box)) for box in sample]) > _STACKED)


def _areas(paths: Paths, job: Job) -> tuple[Array, Array]:
    """Return the rows that have rings, and for each an area that it certainly covers."""
    rings = paths.rings()
    rows, starts = np.unique(rings.rows, return_index=True)
    filled = np.full(len(rings.sizes), shapely.Polygon())
    whole = rings[rings.sizes >= 4].curves
    filled[rings.sizes >= 4] = shapely.polygons(
        shapely.linearrings(whole.points, indices=whole.owners)
    )
    areas = np.full(len(rows), EMPTY)
    for row, some in enumerate(np.split(np.arange(len(filled)), starts[1:])):
        job.check_cancelled()
        if shapely.is_valid(filled[some]).all():
            is_shell = rings.roles[some] == SHELL
            shells, holes = union_of(filled[some[is_shell]]), union_of(filled[some[~is_shell]])
            areas[row] = shells if holes.is_empty else shells.difference(holes)
    return rows, areas


def _merged_in_pairs(areas: Array, job: Job) -> Array:
    merged = []
    for pair in slices(len(areas), 2):
        job.check_cancelled()
        merged.append(union_of(areas[pair]))
    return np.array(merged)


def _outside_parts(edges: Array, area: BaseGeometry, job: Job) -> tuple[Array, Array]:
    """Cut from the edges most of what is inside the area. Return the parts and the edge of each."""
    points = np.linspace(edges[:, 0], edges[:, 1], _PIECES + 1, axis=1)
    pieces = np.stack([points[:, :-1], points[:, 1:]], axis=2).reshape(-1, 2, 2)
    is_kept = ~_are_inside(pieces, area, job).reshape(-1, _PIECES)
    edge, point = np.nonzero(np.diff(is_kept, prepend=False, append=False))
    return points[edge, point].reshape(-1, 2, 2), edge[::2]


def _are_inside(edges: Array, area: BaseGeometry, job: Job) -> Array:
    """Return a mask of the edges that lie inside the area, and clear of its outline."""
    is_inside = np.zeros(len(edges), bool)
    if area.is_empty:
        return is_inside
    outline = area.boundary
    margin = _ROUNDING * np.abs(area.bounds).max()
    shapely.prepare([area, outline])
    for some in slices(len(edges), _EDGES_AT_ONCE):
        job.check_cancelled()
        at = some.start + np.flatnonzero(shapely.contains_xy(area, *edges[some, 0].T))
        is_inside[at] = ~shapely.dwithin(outline, shapely.linestrings(edges[at]), margin)
    return is_inside

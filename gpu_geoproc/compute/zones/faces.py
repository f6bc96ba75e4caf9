"""Turns borders into polygons.

The borders, the features' own rings and the eraser's are noded together, once. Each face then goes
to one zone, so neighbours share their vertices and nothing lies between them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import shapely
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from ...runtime.errors import InputError
from ...runtime.job import Job
from .._arrays import Array, as_sort_keys, owners_of, sample_indices
from .._edge_search.paths import SHELL, Paths
from .._edge_search.shapes import ODD, IndexedTargets
from .._edge_search.trees import point_boxes
from .._geometry.crossings import self_crossings
from .._geometry.overlaps import overlapping_pairs, roughly
from .._geometry.polygons import EMPTY, curves_of
from .borders import Borders
from .cells import scale_at
from .covers import find_containing_rows, polygon_index
from .zone_map import NO_ZONE, ZoneMap

# This many crossings take about 2 GB. An edge that two neighbours share also counts as one.
_MOST_CROSSINGS = 1_000_000
# The pairs of rings whose boxes overlap may number _MOST_PAIRS, plus _NEIGHBOURS for each ring.
_MOST_PAIRS, _NEIGHBOURS = 20_000_000, 50
_SAMPLED = 2000
ERASED = -2
# The greatest mean depth of a sliver behind its neighbour, as a share of the tolerance.
_DEEPEST_SHARE = 0.3
# A canal between erased banks is narrow too, but meets its neighbour only at its end.
_LEAST_SHARE_OF_OUTLINE = 0.25


@dataclass(frozen=True)
class PolygonCover:
    """Polygons on the zones' map."""

    rings: Paths
    labels: Callable[[Array], Array]
    """A function that returns the label of the polygon that covers each map point, or -1."""


def require_nodable(rings: Paths) -> None:
    """Raise an `InputError` if noding the rings would take too much time or memory.

    Noding compares each pair of rings whose boxes overlap, makes a vertex and a face for each
    crossing, and cannot be cancelled.
    """
    curves, count = rings.curves, len(rings.sizes)
    most = _MOST_CROSSINGS + len(curves.points)
    [crossings] = self_crossings(curves, np.zeros(count, int), np.array([most]))
    if crossings > most:
        raise InputError(
            f"The polygons' edges cross each other about {crossings:,.0f} times, and zones "
            f"take {most:,}. Run Fix geometries and Dissolve on the input (INPUT, ERASE) "
            "first, or convert it to lines."
        )
    most = _MOST_PAIRS + _NEIGHBOURS * count
    if count**2 / 2 <= most:
        return
    sample = rings[sample_indices(count, _SAMPLED)]
    boxes = np.minimum.reduceat(point_boxes(sample.points), sample.offsets[:-1])
    # One mainland in the sample would stand for hundreds round all its islands.
    if (pairs := overlapping_pairs(boxes, count, share=0.99)) > most:
        raise InputError(
            f"About {roughly(pairs)} pairs of polygons lie inside or close along each other, and "
            f"zones take {most:,}. Run Dissolve on the input (INPUT, ERASE) first, or "
            "keep fewer of them."
        )


def polygons_of(
    borders: Borders,
    box: Array,
    covers: tuple[PolygonCover, PolygonCover | None],
    count: int,
    zone_map: ZoneMap,
    job: Job,
) -> Array:
    """Polygonize the borders, and return the area of each of `count` zones.

    The covers are the features' own polygons, labelled by zone, and the polygons to erase.
    """
    land, eraser = covers
    rings = [_lines(cover.rings.points, cover.rings.sizes) for cover in covers if cover]
    outline = np.array([shapely.box(*box).exterior])
    lines = np.hstack([_lines(borders.points, borders.sizes), outline, *rings])
    lines = lines[shapely.intersects(shapely.envelope(lines), shapely.box(*box))]
    noded = shapely.union_all(lines)
    job.progress(0.4)
    faces = shapely.get_parts(shapely.polygonize([noded]))
    job.progress(0.6)

    points = shapely.get_coordinates(shapely.point_on_surface(faces))
    with job.stage(0, 0):
        zones = land.labels(points)
        is_open = zones < 0
        zones[is_open] = find_containing_rows(_zone_index(borders, count), points[is_open], job)
        zones[((points < box[:2]) | (points > box[2:])).any(axis=1)] = ERASED
        if eraser:
            zones[eraser.labels(points) >= 0] = ERASED
    zones = _without_slivers(
        faces, zones, ~is_open, zone_map.tolerance / scale_at(points, zone_map)
    )
    job.progress(0.7)
    return _dissolved(faces[zones >= 0], zones[zones >= 0], count, job)


def _lines(points: Array, sizes: Array) -> Array:
    if not len(sizes):
        return np.zeros(0, object)
    return np.asarray(shapely.linestrings(points, indices=owners_of(sizes)))


def _zone_index(borders: Borders, count: int) -> IndexedTargets:
    """Index each zone's borders for point-in-polygon tests.

    A point is in a zone if a ray from it crosses that zone's borders an odd number of times.
    """
    line, side = np.nonzero(borders.sides != NO_ZONE)
    shells = np.full(len(borders.sizes), SHELL)
    paths = Paths(borders.points, borders.sizes, shells, shells, count)[line]
    rows = borders.sides[line, side]
    return polygon_index(Paths(paths.points, paths.sizes, rows, paths.roles, count).in_order(), ODD)


def _dissolved(faces: Array, zones: Array, count: int, job: Job) -> Array:
    """Return the union of each zone's faces."""
    order = np.argsort(zones, kind="stable")
    polygons = np.full(count, EMPTY)
    faces, zones = faces[order], zones[order]
    polygons[zones] = faces
    starts = np.searchsorted(zones, np.arange(count + 1))
    for zone in np.flatnonzero(np.diff(starts) > 1):
        job.progress(0.7 + 0.3 * starts[zone] / len(faces))
        polygons[zone] = shapely.coverage_union_all(faces[starts[zone] : starts[zone + 1]])
    return polygons


def _without_slivers(faces: Array, zones: Array, is_fixed: Array, tolerance: float) -> Array:
    """Return the zone of each face, after giving slivers to their neighbours.

    Where a zone is narrower than the tolerance, as at a sharp tip, it is traced as a row of
    slivers. A zone keeps its largest part, and those with a fixed face. The tolerance is in map
    units.
    """
    pairs, lengths = _shared_edges(faces)
    is_inner = zones[pairs[:, 0]] == zones[pairs[:, 1]]
    links = coo_matrix((lengths[is_inner], tuple(pairs[is_inner].T)), (len(faces), len(faces)))
    count, parts = connected_components(links, directed=False)
    areas = np.bincount(parts, shapely.area(faces))
    part_zones = np.zeros(count, np.int64)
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
    return part_zones[taker][parts]


def _shared_edges(faces: Array) -> tuple[Array, Array]:
    """Return the two faces beside each shared edge, and its length."""
    rings, face = shapely.get_rings(faces, return_index=True)
    curves = curves_of(rings)
    starts, ends = as_sort_keys(curves.edge_ends(curves.edges)).T
    order = np.argsort(starts + ends)
    firsts = np.flatnonzero(
        (starts[order[1:]] == ends[order[:-1]]) & (ends[order[1:]] == starts[order[:-1]])
    )
    edges = order[firsts[:, None] + [0, 1]]
    return face[curves.owners[curves.edges[edges]]], np.abs(ends - starts)[edges[:, 0]]

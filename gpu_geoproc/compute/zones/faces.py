"""Turns borders into polygons.

The borders, the features' own rings and the eraser's are noded together, once. Each face then goes
to one zone, so neighbours share their vertices and nothing lies between them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import shapely

from ...runtime.errors import InputError
from ...runtime.job import Job
from .._arrays import Array, owners_of
from .._edge_search.paths import SHELL, Paths
from .._edge_search.shapes import ODD, IndexedTargets
from .._edge_search.trees import point_boxes
from .._geometry.crossings import self_crossings
from .._geometry.overlaps import overlapping_pairs, roughly, sampled
from .._geometry.polygons import EMPTY
from .borders import Borders
from .cells import scale_at
from .covers import holders, indexed
from .ground import NO_ZONE, Ground
from .specks import ERASED, without_specks

# These take about 2 GB. An edge that two neighbours share also counts as a crossing.
_MOST_CROSSINGS = 1_000_000
# Beyond those that any ring may have with its neighbours.
_MOST_PAIRS, _NEIGHBOURS = 20_000_000, 50
_SAMPLED = 2000


@dataclass(frozen=True)
class Cover:
    """Rings on the zones' map, and for any points of that map the label that covers each, or -1."""

    rings: Paths
    labels: Callable[[Array], Array]


def require_nodable(rings: Paths) -> None:
    """Noding compares each pair of rings whose boxes overlap, makes a vertex and a face for each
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
    sample = rings[sampled(count, _SAMPLED)]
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
    covers: tuple[Cover, Cover | None],
    count: int,
    ground: Ground,
    job: Job,
) -> Array:
    """The covers are the features' own polygons, labelled by zone, and what is erased."""
    land, eraser = covers
    rings = [_lines(cover.rings.points, cover.rings.sizes) for cover in covers if cover]
    lines = np.hstack([_lines(borders.points, borders.sizes), shapely.box(*box).exterior, *rings])
    lines = lines[shapely.intersects(shapely.envelope(lines), shapely.box(*box))]
    noded = shapely.union_all(lines)
    job.progress(0.4)
    faces = shapely.get_parts(shapely.polygonize([noded]))
    job.progress(0.6)

    points = shapely.get_coordinates(shapely.point_on_surface(faces))
    with job.stage(0, 0):
        zones = land.labels(points)
        is_open = zones < 0
        zones[is_open] = holders(_enclosed(borders, count), points[is_open], job)
        zones[((points < box[:2]) | (points > box[2:])).any(axis=1)] = ERASED
        if eraser:
            zones[eraser.labels(points) >= 0] = ERASED
    zones = without_specks(faces, zones, ~is_open, ground.tolerance / scale_at(points, ground))
    job.progress(0.7)
    return _dissolved(faces[zones >= 0], zones[zones >= 0], count, job)


def _lines(points: Array, sizes: Array) -> Array:
    if not len(sizes):
        return np.zeros(0, object)
    return np.asarray(shapely.linestrings(points, indices=owners_of(sizes)))


def _enclosed(borders: Borders, count: int) -> IndexedTargets:
    """A point is in a zone if a ray from it crosses that zone's borders an odd number of times."""
    line, side = np.nonzero(borders.sides != NO_ZONE)
    shells = np.full(len(borders.sizes), SHELL)
    paths = Paths(borders.points, borders.sizes, shells, shells, count)[line]
    rows = borders.sides[line, side]
    return indexed(Paths(paths.points, paths.sizes, rows, paths.roles, count).in_order(), ODD)


def _dissolved(faces: Array, zones: Array, count: int, job: Job) -> Array:
    order, polygons = np.argsort(zones, kind="stable"), np.full(count, EMPTY)
    faces, zones = faces[order], zones[order]
    polygons[zones] = faces
    starts = np.searchsorted(zones, np.arange(count + 1))
    for zone in np.flatnonzero(np.diff(starts) > 1):
        job.progress(0.7 + 0.3 * starts[zone] / len(faces))
        polygons[zone] = shapely.coverage_union_all(faces[starts[zone] : starts[zone + 1]])
    return polygons

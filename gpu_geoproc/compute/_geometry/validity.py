"""Judges and mends geometry with GEOS, in calls that are short enough for a cancel to wait for.

GEOS compares each pair of edges whose boxes overlap. In a spiky polygon that is most pairs.
"""

from __future__ import annotations

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ...runtime.errors import InputError
from ...runtime.progress import checkpoint
from .._arrays import Array, as_sort_keys, is_run_start, weighted_slices
from ..geodesy.curves import Curves
from .crossings import self_crossings
from .overlaps import overlapping_edges
from .polygons import curves_of, polygons_in

_MOST_PAIRS = 1e8  # GEOS takes about two seconds for this many pairs of edges.
_FEW_VERTICES = 100
_FEW_CROSSINGS, _MOST_CROSSINGS = 500, 100_000


def validity_faults(shapes: Array) -> dict[int, str]:
    """Return what is wrong with each invalid shape.

    A polygon that is too intricate for GEOS is invalid only if a sample of its edges cross.
    """
    worst_pairs = shapely.get_num_coordinates(shapes) ** 2.0 / 2
    faults = {}
    is_affordable = np.ones(len(shapes), bool)
    for row in np.flatnonzero(worst_pairs > _MOST_PAIRS).tolist():
        checkpoint()
        rings = _rings_of(shapes[row])
        if overlapping_edges(rings) > _MOST_PAIRS:
            is_affordable[row] = False
            if crossings := _crossings(rings):
                faults[row] = f"its rings cross about {crossings:,.0f} times"
    asked = np.flatnonzero(is_affordable)
    for part in weighted_slices(worst_pairs[asked], _MOST_PAIRS):
        checkpoint()
        invalid = asked[part][~shapely.is_valid(shapes[asked[part]])]
        for row, reason in zip(invalid, shapely.is_valid_reason(shapes[invalid]), strict=True):
            faults[int(row)] = reason or "a ring or line has too few points"
    return faults


def mended(polygon: BaseGeometry, owner: str) -> BaseGeometry:
    """Return an invalid polygon as a valid geometry. `owner` names its layer in a refusal."""
    if shapely.get_num_coordinates(polygon) <= _FEW_VERTICES:
        return shapely.make_valid(polygon)
    rings = _rings_of(polygon)
    crossings = _crossings(rings)
    if crossings > _MOST_CROSSINGS or overlapping_edges(rings) > _MOST_PAIRS:
        raise InputError(
            f"{owner} has a polygon that crosses itself about {max(crossings, 1):,.0f} times, and "
            "is too tangled to mend. Check the order of its vertices, or simplify it first."
        )
    if crossings <= _FEW_CROSSINGS:
        return shapely.make_valid(polygon)
    # make_valid takes minutes for a scribble. Like it, keep the faces inside an odd number of laps.
    faces = shapely.get_parts(shapely.polygonize([shapely.union_all(shapely.get_rings(polygon))]))
    shapely.prepare(polygon)
    inner = shapely.get_coordinates(shapely.point_on_surface(faces))
    return shapely.geometrycollections(faces[shapely.intersects_xy(polygon, *inner.T)])


def _rings_of(shape: BaseGeometry) -> Curves:
    """Return a shape's rings without repeated vertices.

    An edge without length would seem to cross the next.
    """
    rings = curves_of(shapely.get_rings(polygons_in(shape)))
    is_new = is_run_start(rings.owners)
    is_new[1:] |= np.diff(as_sort_keys(rings.points)) != 0
    return Curves(rings.points[is_new], rings.owners[is_new])


def _crossings(rings: Curves) -> float:
    """Estimate how often the rings cross themselves and each other.

    The sample has about a thousand edges at most, since their boxes may all overlap.
    """
    limit = max(_FEW_CROSSINGS, len(rings.points) ** 2 / 25_000)
    rows = np.zeros(rings.owners[-1] + 1, np.int64)
    return float(self_crossings(rings, rows, np.array([limit]))[0])

"""Scribbles: polygons whose rings self-intersect thousands of times, such as a closed GPS track.

Mending one would make a vertex of every crossing, and the buffer would then swallow nearly all of
them. So its rings are swept as lines, and only the gaps in that band are tested for being inside.
"""

from __future__ import annotations

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ...runtime.errors import InputError
from .._arrays import Array
from .._geometry.crossings import self_crossings
from .._geometry.polygons import curves_of, polygons_in

# GEOS mends this many crossings in two or three seconds.
_MOST_MENDED = 5000


def find_scribbles(polygons: Array, rows: Array, needs_area: Array) -> Array:
    """Return a mask of the polygons whose row has a scribble.

    Raise an `InputError` if such a row `needs_area`, that is, if the polygon's own edge is part of
    the result.
    """
    rings, polygon = shapely.get_rings(polygons, return_index=True)
    crossings = self_crossings(curves_of(rings), polygon, np.full(len(polygons), _MOST_MENDED))
    suspects = np.flatnonzero(crossings > _MOST_MENDED)
    scribbles = suspects[~shapely.is_valid(polygons[suspects])]
    if needs_area[rows[scribbles]].any():
        raise InputError(
            f"A polygon's rings cross themselves about {crossings[scribbles].max():,.0f} times, "
            f"and at most {_MOST_MENDED:,} crossings are mended. Run Fix geometries first, or use "
            "a distance above 0 (DISTANCE) without Outside only (SIDE, OUTSIDE_ONLY)."
        )
    return np.isin(rows, rows[scribbles])


def area_beyond(
    band: BaseGeometry, polygons: Array, x_range: tuple[float, float] | None
) -> BaseGeometry:
    """Return the part of the polygons that the band round their rings leaves uncovered.

    A place is inside a polygon if a ray from it crosses the rings an odd number of times, as it
    would be after mending.
    """
    gaps = polygons_in(shapely.envelope(band).difference(band))
    points = shapely.get_coordinates(shapely.point_on_surface(gaps))
    is_inside = np.zeros(len(gaps), bool)
    shifts = np.ptp(x_range) * np.arange(-1, 2) if x_range else [0]
    for shift in shifts:
        tree = shapely.STRtree(np.asarray(shapely.points(points[:, 0] + shift, points[:, 1])))
        is_inside[tree.query(polygons, "intersects")[1]] = True
    return shapely.MultiPolygon(list(gaps[is_inside]))

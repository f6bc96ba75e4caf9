"""Polygons whose rings cross themselves thousands of times, such as a GPS track that was closed.

Mending one would make a vertex of every crossing, and the buffer would then swallow nearly all of
them. So its rings are swept as lines, and only the gaps in that band are asked whether they are
inside.
"""

from __future__ import annotations

import numpy as np
import shapely

from ...runtime.errors import InputError
from .._arrays import Array
from .._geometry.crossings import self_crossings
from .._geometry.polygons import curves_of, polygon_parts

# GEOS mends so many crossings in two or three seconds.
_MOST_MENDED = 5000


def among(polygons: Array, rows: Array, needs_area: Array) -> Array:
    """Mark the polygons of each row that has a scribble. A row that `needs_area`, because the
    polygon's own edge is part of the result, is refused.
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
    band: shapely.Geometry, polygons: Array, x_range: tuple[float, float] | None
) -> shapely.Geometry:
    """The part of the polygons that the band round their rings leaves uncovered. A place is inside
    a polygon if a ray from it crosses the rings an odd number of times, as after mending.
    """
    gaps, _ = polygon_parts(np.array([shapely.envelope(band).difference(band)]))
    points = shapely.get_coordinates(shapely.point_on_surface(gaps))
    is_inside = np.zeros(len(gaps), bool)
    for shift in np.ptp(x_range) * np.arange(-1, 2) if x_range else [0]:
        tree = shapely.STRtree(shapely.points(points[:, 0] + shift, points[:, 1]))
        is_inside[tree.query(polygons, "intersects")[1]] = True
    return shapely.MultiPolygon(list(gaps[is_inside]))

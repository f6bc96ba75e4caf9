"""The buffer of one small geometry, for which a job's threads and plans would take far longer."""

from __future__ import annotations

import shapely
from shapely.geometry.base import BaseGeometry

from .pieces import Options
from .tangles import FEWEST_VERTICES

_PLAIN_TYPES = (shapely.Point, shapely.LineString, shapely.Polygon)
_MOST_SEGMENTS = 100


def quick_buffer(shape: object, distance: object, options: Options) -> BaseGeometry | None:
    """Return GEOS's buffer as a multipolygon, or None unless it can have none of GEOS's faults.

    `geos_faults._risks` finds none where a shape grows, has no loop, and gets no hole.
    """
    is_plain = options.side == "both" and not (options.frame or options.tolerance)
    if not (is_plain and isinstance(distance, int | float)):
        return None
    if not (0 < distance < 1e15 and options.segments <= _MOST_SEGMENTS):
        return None
    if not isinstance(shape, _PLAIN_TYPES) or shapely.get_num_coordinates(shape) >= FEWEST_VERTICES:
        return None
    if shapely.is_closed(shape) or shapely.get_num_interior_rings(shape) or not shape.is_valid:
        return None
    try:
        made = shapely.buffer(
            shape,
            distance,
            quad_segs=options.segments,
            cap_style=options.cap,
            join_style=options.join,
            mitre_limit=options.mitre_limit,
        )
    except shapely.errors.GEOSException:
        return None
    if type(made) is not shapely.Polygon or made.is_empty or shapely.get_num_interior_rings(made):
        return None
    return shapely.multipolygons([made]) if made.is_valid else None

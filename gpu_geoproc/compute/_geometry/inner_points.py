"""The point from which a feature of any geometry travels."""

from __future__ import annotations

import numpy as np

from ...runtime.errors import InputError
from .. import wkb
from .._arrays import Array


def inner_points(geometries: wkb.Wkb) -> Array:
    """Return a point on each geometry, or NaN. A polygon's lies inside it."""
    xyz, is_other = geometries.points()
    points = xyz[:, :2].copy()
    if is_other.any():
        import shapely

        from .tidy import readable

        shapes = readable(geometries[np.flatnonzero(is_other)])
        multipoints = shapes[shapely.get_type_id(shapes) == shapely.GeometryType.MULTIPOINT]
        boxes = shapely.bounds(multipoints)
        if count := int((boxes[:, 2:] > boxes[:, :2]).any(axis=1).sum()):
            raise InputError(
                f"{count:,} feature(s) are multipoints in several places, and a route ends at one. "
                "Run 'Multipart to singleparts' or 'Point on surface' on them first."
            )
        inside = shapely.point_on_surface(shapes)
        found, rows = shapely.get_coordinates(inside, return_index=True)
        points[np.flatnonzero(is_other)[rows]] = found
    return points

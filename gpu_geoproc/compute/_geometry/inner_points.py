"""The point from which a feature of any geometry travels."""

from __future__ import annotations

import numpy as np

from .. import wkb
from .._arrays import Array


def inner_points(geometries: wkb.Wkb) -> Array:
    """Return a point on each geometry, or NaN. A polygon's lies inside it."""
    xyz, is_other = geometries.points()
    points = xyz[:, :2].copy()
    if is_other.any():
        import shapely

        from .tidy import readable

        inside = shapely.point_on_surface(readable(geometries[np.flatnonzero(is_other)]))
        found, rows = shapely.get_coordinates(inside, return_index=True)
        points[np.flatnonzero(is_other)[rows]] = found
    return points

"""A plane under a network in degrees, on which searching for the nearest road is quick."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._arrays import Array, dots, norms, squares, thinned
from ..geodesy import Ellipsoid, Metric
from .streets import Streets

# Within this radius the plane's scale is true to 0.06%.
_MOST_RADIUS_METRES = 300_000
# A longer edge that is straight in degrees may bend by metres from its chord.
_MOST_EDGE_METRES = 5000


@dataclass(frozen=True)
class LocalPlane:
    """A stereographic projection of geocentric points, which keeps angles and so nearest points."""

    surface: Ellipsoid
    origin: Array
    axes: Array
    """Three unit columns: two along the plane, and the last upward."""

    @classmethod
    def near(cls, places: Array, metric: Metric) -> LocalPlane:
        """Return the plane that touches the ground amid some geocentric points."""
        some = thinned(places, 1000)
        origin = some[norms(some - some.mean(axis=0)).argmin()]
        up = origin * [1, 1, (metric.surface.a / metric.surface.b) ** 2]
        up /= np.linalg.norm(up)
        east = np.array([-origin[1], origin[0] or 1e-9, 0])
        east /= np.linalg.norm(east)
        return cls(metric.surface, origin, np.column_stack([east, np.cross(up, east), up]))

    @classmethod
    def under(cls, streets: Streets) -> LocalPlane | None:
        """Return the plane, or None if the roads are on one already or span too much for it."""
        places = streets.vertices.in_metres
        if streets.metric.is_planar or np.diff(streets.vertices.run).max() > _MOST_EDGE_METRES:
            return None
        plane = cls.near(places, streets.metric)
        return plane if squares(places - plane.origin).max() <= _MOST_RADIUS_METRES**2 else None

    @property
    def _diameter(self) -> float:
        return 2 * self.surface.mean_radius

    def of(self, places: Array) -> Array:
        local = (places - self.origin) @ self.axes
        # The far side of the Earth is kept at a finite distance.
        return local[:, :2] / np.maximum(1 + local[:, 2:] / self._diameter, 1e-3)

    def scales(self, points: Array) -> Array:
        """Return the plane's length of a metre on the ground, at some of its points."""
        return 1 + squares(points) / self._diameter**2

    def located(self, points: Array) -> Array:
        """Return the longitudes and latitudes of points on the plane, as `unwrapped` has them."""
        # The ray from the centre of projection through a point meets the ellipsoid near it.
        radii = np.array([self.surface.a, self.surface.a, self.surface.b])
        along = points @ self.axes[:, :2].T
        start, ray = (
            (self.origin + along) / radii,
            (along + self._diameter * self.axes[:, 2]) / radii,
        )
        outside, slope = squares(start) - 1, dots(start, ray)
        back = outside / (slope + np.sqrt(slope**2 - squares(ray) * outside))
        x, y, z = (start - back[:, None] * ray).T
        angles = np.arctan2(y, x), np.arctan2(z * radii[0] / radii[2], np.hypot(x, y))
        return self.unwrapped(np.degrees(np.column_stack(angles)))

    def unwrapped(self, located: Array) -> Array:
        """Bring longitudes to within half a turn of the origin's."""
        middle = np.degrees(np.arctan2(self.origin[1], self.origin[0]))
        return located - np.outer(np.rint((located[:, 0] - middle) / 360), [360, 0])

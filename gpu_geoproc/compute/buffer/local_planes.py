"""A plane for each small feature, on which its geodesic buffer is a planar one.

The plane is the map, stretched evenly to true metres at the feature's middle. So edges that are
straight on the map stay straight. It serves where the map's scale changes little over the buffer:
in degrees at 60° north, for up to about 3.5 km from north to south.
"""

from __future__ import annotations

import numpy as np

from .._arrays import Array
from ..geodesy import Frame

_MOST_DISTORTION = 5e-4  # This is half of the error that a geodesic buffer may have.
# The widest plane, in radians. On a wider one, the scale could change between the places where it
# is sampled.
_WIDEST = 0.02
_CORNERS = np.array([[-1, -1], [1, 1], [-1, 1], [1, -1]])


def farthest_reach(frame: Frame) -> float:
    """Return the distance round a feature, in metres, beyond which no local plane holds."""
    return _WIDEST / 2 * frame.ellipsoid.a


def local_planes(boxes: Array, reach: Array, frame: Frame) -> tuple[Array, Array]:
    """Return each box's plane, and whether it holds for `reach` metres round the box.

    A box is (west, east, south, north). A plane is a row of the ten numbers of `LocalPlane` in
    offset_curves.cuh: the origin, the matrix to metres, and its inverse.
    """
    middles, halves = (boxes[:, ::2] + boxes[:, 1::2]) / 2, (boxes[:, 1::2] - boxes[:, ::2]) / 2
    with np.errstate(all="ignore"):
        a, b, c, d = to_metres = _scales(frame, middles)
        to_map = np.array([d, -b, -c, a]) / (a * d - b * c)
        halves = halves + (reach * np.hypot(to_map[::2], to_map[1::2])).T
        holds = (halves.T * np.hypot(to_metres[:2], to_metres[2:])).max(axis=0)
        holds = holds < farthest_reach(frame)
        middle_longitude = frame.to_lonlat(middles)[:, 0]
        # With upright meridians, the scale depends on y alone.
        for signs in _CORNERS[: 2 if frame.x_range else 4]:
            corners = np.where(holds[:, None], middles + signs * halves, middles)
            holds &= distortion(_scales(frame, corners), to_map) <= _MOST_DISTORTION
            longitude, latitude = frame.to_lonlat(corners).T
            holds &= np.abs(latitude) < 90
            if frame.x_range:
                holds &= (frame.x_range[0] < corners[:, 0]) & (corners[:, 0] < frame.x_range[1])
            if frame.has_seam:
                holds &= (np.abs(longitude) < 180) & (np.abs(longitude - middle_longitude) < 90)
    return np.column_stack([middles, *to_metres, *to_map]), holds


def _scales(frame: Frame, points: Array) -> Array:
    """Return the four entries, by rows, of the matrix from map units to metres east and north."""
    if not frame.is_lonlat:
        step = 1e-7 * (np.ptp(frame.x_range) if frame.x_range else frame.ellipsoid.a)
        return frame.metres_per_unit(points, step).reshape(-1, 4).T
    along, across = frame.ellipsoid.radii(points[:, 1])
    nothing = np.zeros(len(points))
    return np.radians([across * np.cos(np.radians(points[:, 1])), nothing, nothing, along])


def distortion(to_metres: Array, to_map: Array) -> Array:
    """Return an upper bound on the share by which a plane misjudges a length in any direction.

    `to_metres` is the true scale at some place, and `to_map` is the inverse of the plane's scale.
    """
    (a, b, c, d), (p, q, r, s) = to_metres, to_map
    (xx, xy), (yx, yy) = (a * p + b * r, c * p + d * r), (a * q + b * s, c * q + d * s)
    stretch = np.maximum(np.abs(xx * xx + xy * xy - 1), np.abs(yx * yx + yy * yy - 1))
    return np.asarray(stretch + np.abs(xx * yx + xy * yy)) / 2

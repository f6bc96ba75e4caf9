"""Azimuthal equidistant planes, and drawing their polygons on the map.

A geodesic buffer may be off by 0.1% of its distance. That is shared between the plane's distortion,
the densifying of the input and the densifying of the output, whose three constants add up to less.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ...runtime.errors import InputError
from .._arrays import Array
from .._geometry.polygons import collect, curves_of, polygon_parts, repaired
from .._geometry.seam import WORLD, enclosed
from ..geodesy import Frame, sincos_degrees
from ..geodesy.cpu import GeodesicSolver
from ..geodesy.curves import Curves, Locate, refine

DISTORTION = 2e-4
INPUT_TOLERANCE = 2e-4
OUTPUT_TOLERANCE = 5e-4


def farthest_drawable(frame: Frame) -> float:
    """Return the longest distance that a plane can show, in metres.

    Near pi times the polar radius, the geodesics from one point start to cross.
    """
    return np.pi * frame.ellipsoid.b * 0.9998


@dataclass(frozen=True)
class AzimuthalPlanes:
    """Planes that keep the true distances and directions from their centres.

    Each has x east and y north, in metres. The centres are longitudes and latitudes.
    """

    geodesics: GeodesicSolver
    centres: Array

    def project(self, lonlat: Array, planes: Array) -> Array:
        """Return x and y of each longitude and latitude, on the plane numbered in `planes`."""
        lon, lat = self.centres[planes].T
        azimuth, metres = self.geodesics.inverse(lon, lat, lonlat[:, 0], lonlat[:, 1])
        return np.column_stack(sincos_degrees(azimuth)) * metres[:, None]

    def locate(self, points: Array, planes: Array) -> Array:
        """Return the longitude and latitude of each point of the plane numbered in `planes`."""
        (lon, lat), (x, y) = self.centres[planes].T, points.T
        azimuth = np.degrees(np.arctan2(x, y))
        return np.column_stack(self.geodesics.direct(lon, lat, azimuth, np.hypot(x, y)))


def draw(
    shapes: Array,
    planes: AzimuthalPlanes,
    distances: Array,
    frame: Frame,
    *,
    are_circles: bool = False,
) -> tuple[Array, Array]:
    """Draw shapes[i] from plane i on the map. Return valid polygonal pieces, and the i of each."""
    polygons, plane = polygon_parts(shapes)
    if not len(polygons):
        return polygons, plane
    rings, polygon = shapely.get_rings(polygons, return_index=True)
    rings = np.where(shapely.is_ccw(rings), rings, shapely.reverse(rings))
    is_large = np.asarray(shapely.area(shapely.polygons(rings))) > (frame.ellipsoid.a / 10) ** 2
    radius = distances[plane[polygon]]
    tolerance = np.maximum(OUTPUT_TOLERANCE * distances[plane], 1e-7)

    def locate(points: Array, ring: Array) -> Array:
        return planes.locate(points, plane[polygon[ring]])

    def onto_circle(points: Array, ring: Array) -> Array:
        return points * (radius[ring] / np.hypot(*points.T))[:, None]

    snap = onto_circle if are_circles else None
    if not frame.has_seam:
        drawn = _trace(curves_of(rings), polygon, locate, frame, tolerance, snap)
        # A ring around the point that the map sends to infinity comes out inside out.
        large = np.unique(polygon[is_large])
        inside = shapely.get_coordinates(shapely.point_on_surface(polygons[large]))
        x, y = frame.from_lonlat(planes.locate(inside, plane[large])).T
        _require_drawable(bool(shapely.intersects_xy(drawn[large], x, y).all()))
        return drawn, plane

    tolerance = tolerance if frame.is_lonlat else tolerance / 2
    lonlat = Frame(frame.ellipsoid)
    # Vertices that the map's own frame added later would lie on a chord, and not on the circle.
    shown_on = frame if are_circles and not frame.is_lonlat else None
    traced, _ = refine(
        curves_of(rings),
        locate,
        lonlat,
        tolerance[polygon],
        through_seam=True,
        snap=snap,
        shown_on=shown_on,
    )
    return _from_lonlat(enclosed(traced, polygon, is_large), frame, tolerance), plane


def whole_world(frame: Frame) -> BaseGeometry:
    """Return the whole Earth as a polygon on the map."""
    _require_drawable(frame.has_seam)
    return _from_lonlat(np.array([WORLD]), frame, np.array([1e-3 * frame.ellipsoid.a]))[0]


def _from_lonlat(shapes: Array, frame: Frame, tolerance: Array) -> Array:
    if frame.is_lonlat:
        return shapes
    polygons, shape = polygon_parts(shapes)
    rings, polygon = shapely.get_rings(polygons, return_index=True)
    drawn = _trace(curves_of(rings), polygon, lambda points, _: points, frame, tolerance[shape])
    parts, polygon = polygon_parts(drawn)
    return repaired(collect(parts, shape[polygon], len(shapes)))


def _trace(
    rings: Curves,
    polygon: Array,
    locate: Locate,
    frame: Frame,
    tolerance: Array,
    snap: Locate | None = None,
) -> Array:
    """Densify the rings until they are true on the map, and return them as valid polygons."""
    traced, failed = refine(rings, locate, frame, tolerance[polygon], snap=snap)
    _require_drawable(not failed.any())
    drawn = shapely.linearrings(frame.from_lonlat(traced.points), indices=traced.owners)
    return repaired(shapely.polygons(drawn, indices=polygon))


def _require_drawable(is_drawable: bool) -> None:
    if not is_drawable:
        raise InputError(
            "A buffer reaches beyond what the layer's CRS can hold, such as a pole or the far side "
            "of the Earth. Reproject the layer to EPSG:4326 and run again."
        )

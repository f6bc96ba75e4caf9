"""Distances and directions on the plane, the sphere and the ellipsoid."""

from .ellipsoid import WGS84, Ellipsoid, sincos_degrees, wrap_longitude
from .frame import LONLAT, Frame
from .metric import GEODESIC, GREAT_CIRCLE, PLANAR, Metric

__all__ = [
    "GEODESIC",
    "GREAT_CIRCLE",
    "LONLAT",
    "PLANAR",
    "WGS84",
    "Ellipsoid",
    "Frame",
    "Metric",
    "sincos_degrees",
    "wrap_longitude",
]

"""Geodesics through pyproj, which wraps GeographicLib's C code and releases the GIL."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from .._arrays import Array
from .ellipsoid import Ellipsoid


class GeodesicSolver(Protocol):
    """Angles are degrees, azimuths clockwise from north. Arguments are broadcast."""

    def direct(self, lon: Array, lat: Array, azimuth: Array, metres: Array) -> tuple[Array, Array]:
        """Longitude and latitude reached."""

    def inverse(self, lon1: Array, lat1: Array, lon2: Array, lat2: Array) -> tuple[Array, Array]:
        """Azimuth at the first point, and metres."""


class Geodesics:
    def __init__(self, ellipsoid: Ellipsoid) -> None:
        from pyproj import Geod

        self._geod = Geod(a=ellipsoid.a, f=ellipsoid.f)

    def direct(self, lon: Array, lat: Array, azimuth: Array, metres: Array) -> tuple[Array, Array]:
        shape, flat = flattened(lon, lat, azimuth, metres)
        lon, lat, _ = self._geod.fwd(*flat)
        return np.reshape(lon, shape), np.reshape(lat, shape)

    def inverse(self, lon1: Array, lat1: Array, lon2: Array, lat2: Array) -> tuple[Array, Array]:
        shape, flat = flattened(lon1, lat1, lon2, lat2)
        azimuth, _, metres = self._geod.inv(*flat)
        return np.reshape(azimuth, shape), np.reshape(metres, shape)


def flattened(*arrays: Array) -> tuple[tuple[int, ...], list[Array]]:
    """The broadcast shape, and each array as flat float64."""
    broadcast = np.broadcast_arrays(*arrays)
    return broadcast[0].shape, [np.ascontiguousarray(a, np.float64).ravel() for a in broadcast]

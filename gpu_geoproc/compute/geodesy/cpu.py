"""Geodesics through pyproj, which wraps GeographicLib's C code and releases the GIL."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from .._arrays import Array
from .ellipsoid import Ellipsoid


class GeodesicSolver(Protocol):
    """A solver of the direct and inverse geodesic problems.

    Angles are degrees, with azimuths clockwise from north. Arguments are broadcast.
    """

    def direct(self, lon: Array, lat: Array, azimuth: Array, metres: Array) -> tuple[Array, Array]:
        """Return the longitude and latitude that each geodesic reaches."""

    def inverse(self, lon1: Array, lat1: Array, lon2: Array, lat2: Array) -> tuple[Array, Array]:
        """Return the azimuth at the first point, and the distance in metres."""


class Geodesics:
    """The `GeodesicSolver` that needs no kernels."""

    def __init__(self, ellipsoid: Ellipsoid) -> None:
        from pyproj import Geod

        self._geod = Geod(a=ellipsoid.a, f=ellipsoid.f)

    def direct(self, lon: Array, lat: Array, azimuth: Array, metres: Array) -> tuple[Array, Array]:
        shape, (lon, lat, azimuth, metres) = flattened(lon, lat, azimuth, metres)
        lon, lat, _ = self._geod.fwd(lon, lat, azimuth, metres)
        return np.reshape(lon, shape), np.reshape(lat, shape)

    def inverse(self, lon1: Array, lat1: Array, lon2: Array, lat2: Array) -> tuple[Array, Array]:
        shape, (lon1, lat1, lon2, lat2) = flattened(lon1, lat1, lon2, lat2)
        azimuth, _, metres = self._geod.inv(lon1, lat1, lon2, lat2)
        return np.reshape(azimuth, shape), np.reshape(metres, shape)


def flattened(*arrays: Array) -> tuple[tuple[int, ...], list[Array]]:
    """Broadcast the arrays, and return their shape and each one as flat float64."""
    broadcast = np.broadcast_arrays(*arrays)
    return broadcast[0].shape, [np.ascontiguousarray(a, np.float64).ravel() for a in broadcast]

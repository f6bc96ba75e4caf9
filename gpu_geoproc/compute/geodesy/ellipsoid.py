"""An ellipsoid of revolution. Angles are degrees and lengths metres."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...runtime.errors import InputError
from .._arrays import Array


@dataclass(frozen=True)
class Ellipsoid:
    """The shape of the Earth, or of another body.

    Parameters
    ----------
    a : float
        The equatorial radius, in metres.
    f : float
        The flattening, from 0 to 1/50.

    Examples
    --------
    >>> round(Ellipsoid(6378137, 1 / 298.257223563).b)
    6356752
    """

    a: float
    f: float

    def __post_init__(self) -> None:
        # The kernels' series keep a millimetre on an Earth-sized body up to this flattening.
        if not (self.a > 0 and 0 <= self.f <= 0.02):
            raise InputError(
                f"An ellipsoid of radius {self.a:g} m and flattening {self.f:g} is not supported. "
                "Use a CRS with a flattening from 0 to 1/50, or the planar method."
            )

    @property
    def b(self) -> float:
        """The polar radius, in metres."""
        return self.a * (1 - self.f)

    @property
    def e2(self) -> float:
        """The square of the first eccentricity."""
        return self.f * (2 - self.f)

    @property
    def is_earth(self) -> bool:
        """Whether the body is the Earth, judged by its size. Venus, the next, is 5% smaller."""
        return abs(self.a / 6_378_137 - 1) < 0.02

    @property
    def mean_radius(self) -> float:
        return (2 * self.a + self.b) / 3

    def radii(self, latitude: Array) -> tuple[Array, Array]:
        """Return the radii of curvature along the meridian and across it (the prime vertical).

        They are a (1 - e^2) / w^3 and a / w, where w^2 = 1 - e^2 sin^2(latitude).
        """
        w2 = 1 - self.e2 * np.sin(np.radians(latitude)) ** 2
        across = self.a / np.sqrt(w2)
        return across * (1 - self.e2) / w2, across

    def reduced(self, latitude: Array) -> tuple[Array, Array]:
        """Return the sine and cosine of the reduced latitude: tan(beta) = (1 - f) tan(latitude)."""
        sin, cos = sincos_degrees(latitude)
        sin = sin * (1 - self.f)
        length = np.sqrt(sin * sin + cos * cos)
        return sin / length, cos / length

    def unit_vectors(self, longitude: Array, latitude: Array) -> Array:
        """Return points on the auxiliary unit sphere, with x, y and z along a new last axis.

        If two of them are an angle s apart, the geodesic's length is between b s and a s.
        """
        sin, cos = self.reduced(latitude)
        east, north = sincos_degrees(longitude)
        return np.stack(np.broadcast_arrays(cos * north, cos * east, sin), axis=-1)

    def geocentric(self, longitude: Array, latitude: Array) -> Array:
        """Return x, y and z in metres from the centre, along a new last axis."""
        return self.unit_vectors(longitude, latitude) * [self.a, self.a, self.b]


WGS84 = Ellipsoid(6378137.0, 1 / 298.257223563)


def sincos_degrees(angle: Array) -> tuple[Array, Array]:
    """Return the sine and cosine of angles in degrees.

    They are exact at multiples of 90 degrees, so that the poles and both sides of the antimeridian
    coincide.

    Parameters
    ----------
    angle : ndarray
        In degrees.

    Returns
    -------
    sine, cosine : ndarray

    Examples
    --------
    >>> np.ravel(sincos_degrees(np.array([90.0]))).tolist()
    [1.0, 0.0]
    """
    half_turns = np.rint(angle / 180)
    rest = angle - 180 * half_turns
    sign = 1 - 2 * (half_turns - 2 * np.floor(half_turns / 2))  # Several times as fast as % 2.
    return sign * np.sin(np.radians(rest)), sign * np.sin(np.radians(90 - np.abs(rest)))


def wrap_longitude(longitude: Array) -> Array:
    """Bring longitudes into -180..180.

    Parameters
    ----------
    longitude : ndarray
        In degrees.

    Returns
    -------
    ndarray
        Values that were in the range are unchanged.

    Examples
    --------
    >>> wrap_longitude(np.array([190.0, 180.0])).tolist()
    [-170.0, 180.0]
    """
    return longitude - 360 * np.rint(longitude / 360)

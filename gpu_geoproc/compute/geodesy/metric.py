"""How the distance between two points is measured."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.errors import InputError
from .._arguments.inputs import require_choice
from .._arguments.public import public
from .._arrays import Array, as_points
from .cpu import Geodesics
from .ellipsoid import WGS84, Ellipsoid

Kind = Literal["planar", "geodesic", "great_circle"]
KINDS: tuple[Kind, ...] = ("planar", "geodesic", "great_circle")


@public
@dataclass(frozen=True)
class Metric:
    """How the distance between two points is measured.

    Planar points are x and y, with distances in their units. Other points are longitude and
    latitude in degrees, with distances in metres. `PLANAR`, `GEODESIC` and `GREAT_CIRCLE` are
    ready-made, for WGS84.

    Parameters
    ----------
    kind : {"planar", "geodesic", "great_circle"}
        A great circle lies on the sphere of the ellipsoid's mean radius.
    ellipsoid : Ellipsoid, default WGS84
        Unused on the plane.
    unit : float, default 1
        Metres in one unit of planar coordinates. It sets the micrometre within which distances tie,
        and does not scale them.

    Examples
    --------
    >>> round(Metric("great_circle").surface.a)
    6371009
    """

    kind: Kind = "planar"
    ellipsoid: Ellipsoid = WGS84
    unit: float = 1.0

    def __post_init__(self) -> None:
        require_choice("metric", self.kind, KINDS)

    @property
    def is_planar(self) -> bool:
        return self.kind == "planar"

    @property
    def surface(self) -> Ellipsoid:
        """The ellipsoid that distances are measured on, which is a sphere for great circles."""
        if self.kind == "great_circle":
            return Ellipsoid(self.ellipsoid.mean_radius, 0.0)
        return self.ellipsoid

    @property
    def tie(self) -> float:
        """The difference within which distances count as equal: a micrometre, in their unit."""
        return 1e-6 / self.unit if self.is_planar else 1e-6

    @property
    def seconds_per_pair(self) -> float:
        """The approximate time that one distance takes on one CPU core."""
        return {"planar": 5e-9, "great_circle": 3e-8, "geodesic": 1.2e-6}[self.kind]

    def points(self, points: ArrayLike, what: str) -> Array:
        """Convert to (n, 2) finite points, and refuse latitudes beyond the poles."""
        array = as_points(points, what)
        if not self.is_planar and len(array) and np.abs(array[:, 1]).max() > 90:
            raise InputError(f"The {what} have latitudes beyond 90. Give longitude, then latitude.")
        return array

    def embed(self, x: Array, y: Array) -> Array:
        """Return coordinates in the Euclidean space in which neighbours are searched for.

        That is the plane itself, or unit vectors on the Earth. They lie along a new last axis.
        """
        if self.is_planar:
            return np.stack(np.broadcast_arrays(x, y), axis=-1)
        return self.surface.unit_vectors(x, y)

    def reach(self, distance: Array | float) -> Array:
        """Return a separation in the space of `embed` that no pair within `distance` exceeds."""
        if not self.is_planar:
            distance = 2 * np.sin(np.minimum(distance / self.surface.b, np.pi) / 2) + 2e-15
        # The last term stays above zero when squared, so that a limit of 0 finds coincident points.
        return np.asarray(distance * (1 + 1e-12) + 1e-150)

    def distance(self, x1: Array, y1: Array, x2: Array, y2: Array) -> Array:
        """Return the distances between points, whose coordinates are broadcast."""
        if self.kind == "geodesic":
            return Geodesics(self.ellipsoid).inverse(x1, y1, x2, y2)[1]
        if self.is_planar:
            return np.sqrt(_squared_length(x2 - x1, y2 - y1))
        start, end = (np.moveaxis(self.embed(*point), -1, 0) for point in ((x1, y1), (x2, y2)))
        chord = np.sqrt(_squared_length(*(u - v for u, v in zip(start, end, strict=True))))
        rest = np.sqrt(_squared_length(*(u + v for u, v in zip(start, end, strict=True))))
        return 2 * self.surface.a * np.arctan2(chord, rest)

    def bearing(self, x1: Array, y1: Array, x2: Array, y2: Array) -> Array:
        """Return the azimuth at the first point, in degrees from 0 up to 360.

        It runs clockwise from north, or from grid north on the plane. It is NaN where the points
        coincide.
        """
        if self.is_planar:
            azimuth = np.degrees(np.arctan2(x2 - x1, y2 - y1))
            apart = (x1 != x2) | (y1 != y2)
        else:
            azimuth, apart = Geodesics(self.surface).inverse(x1, y1, x2, y2)
        # A tiny negative angle first rounds to 360.
        return np.where(apart, azimuth % 360 % 360, np.nan)


def _squared_length(first: Array, *others: Array) -> Array:
    total = first * first
    for component in others:
        total = total + component * component
    return total


PLANAR = Metric("planar")
GEODESIC = Metric("geodesic")
GREAT_CIRCLE = Metric("great_circle")

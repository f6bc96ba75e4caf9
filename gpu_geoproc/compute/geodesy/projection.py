"""The `Frame` of a CRS, whether QGIS or pyproj describes it. Its transforms can be pickled."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._arrays import Array
from .ellipsoid import Ellipsoid, wrap_longitude
from .frame import Frame, Transform

_INSIDE_SEAM = 180 - 1e-9  # PROJ may put 180 itself on either side of the map.
_LAST_MERCATOR_LATITUDE = 89.999  # PROJ gives the poles a finite y, by rounding.
_WORLD_MERCATOR = {"lon_0": 0, "lat_ts": 0, "x_0": 0, "y_0": 0, "k": 1}


@dataclass(frozen=True)
class ProjTerms:
    """What a projected CRS's PROJ string says of its map. Other CRSs have no terms."""

    terms: Mapping[str, Any]

    @property
    def central_meridian(self) -> float:
        return float(self.terms.get("lon_0", 0))

    @property
    def is_mercator(self) -> bool:
        return self.terms.get("proj") in ("merc", "webmerc")

    @property
    def is_world_mercator(self) -> bool:
        """Whether the map is an unshifted Mercator like Web Mercator, not one for a region."""
        return self.is_mercator and all(
            float(self.terms.get(key, value)) == value for key, value in _WORLD_MERCATOR.items()
        )


def geographic_frame(ellipsoid: Ellipsoid, degrees: float) -> Frame:
    """Return the frame of a geographic CRS whose unit of angle is `degrees` degrees."""
    if degrees == 1:
        return Frame(ellipsoid)
    x_range = -180 / degrees, 180 / degrees
    return Frame(ellipsoid, Scaling(degrees), Scaling(1 / degrees), True, x_range)


def projected_frame(
    ellipsoid: Ellipsoid,
    inverse: Transform,
    forward: Transform,
    degrees: float,
    terms: ProjTerms,
    unit: float,
) -> Frame:
    """Return the frame of a projected CRS.

    `inverse`, `forward` and `degrees` are as in `Projection`. `unit` is the metres in a map unit.
    """
    highest = _LAST_MERCATOR_LATITUDE if terms.is_mercator else 90
    projection = Projection(inverse, forward, degrees, terms.central_meridian, highest)
    to_lonlat, from_lonlat = projection.to_lonlat, projection.from_lonlat
    west, east = (from_lonlat(np.array([[lon, 40.0], [lon, -40.0]])) for lon in (-180, 180))
    has_seam = bool((np.hypot(*(east - west).T) * unit > 1e4).any())
    x_range = (float(west[0, 0]), float(east[0, 0])) if terms.is_mercator else None
    return Frame(ellipsoid, to_lonlat, from_lonlat, has_seam, x_range)


@dataclass(frozen=True)
class Scaling:
    factor: float

    def __call__(self, points: Array) -> Array:
        return points * self.factor


@dataclass(frozen=True)
class Projection:
    """A map projection, with longitudes in degrees from its central meridian.

    `inverse` and `forward` convert to and from the CRS's own angles, whose unit is `degrees`
    degrees.
    """

    inverse: Transform
    forward: Transform
    degrees: float
    central_meridian: float
    highest_latitude: float

    def to_lonlat(self, points: Array) -> Array:
        lonlat = self.inverse(points) * self.degrees
        lonlat[:, 0] = wrap_longitude(lonlat[:, 0] - self.central_meridian)
        return lonlat

    def from_lonlat(self, lonlat: Array) -> Array:
        lon = wrap_longitude(lonlat[:, 0]).clip(-_INSIDE_SEAM, _INSIDE_SEAM) + self.central_meridian
        lat = np.where(np.abs(lonlat[:, 1]) <= self.highest_latitude, lonlat[:, 1], np.nan)
        return self.forward(np.column_stack([wrap_longitude(lon), lat]) / self.degrees)


@dataclass(frozen=True)
class PyprojTransform:
    """A picklable transform, which stands in for QGIS's on a worker.

    Both CRSs have one datum, so there is no choice of operation on which QGIS and pyproj could
    differ.
    """

    source_wkt: str
    target_wkt: str

    @cached_property
    def _transformer(self) -> Any:
        from pyproj import Transformer

        return Transformer.from_crs(self.source_wkt, self.target_wkt, always_xy=True)

    def __call__(self, points: Array) -> Array:
        moved = np.column_stack(self._transformer.transform(points[:, 0], points[:, 1]))
        return np.where(np.isfinite(moved).all(axis=1, keepdims=True), moved, np.nan)

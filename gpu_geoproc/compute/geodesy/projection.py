"""The transforms of a `Frame` whose map is not plain degrees. They can be pickled."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array
from .ellipsoid import wrap_longitude
from .frame import Transform

_INSIDE_SEAM = 180 - 1e-9  # PROJ may put 180 itself on either side of the map.


@dataclass(frozen=True)
class Scaling:
    factor: float

    def __call__(self, points: Array) -> Array:
        return points * self.factor


@dataclass(frozen=True)
class Projection:
    """`inverse` and `forward` go to and from the CRS's own angles, of `degrees` each."""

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
    """Stands in for QGIS's transform on a worker. Both CRSs have one datum, so there is no choice
    of operation on which the two could differ."""

    source_wkt: str
    target_wkt: str

    @cached_property
    def _transformer(self) -> Any:
        from pyproj import Transformer

        return Transformer.from_crs(self.source_wkt, self.target_wkt, always_xy=True)

    def __call__(self, points: Array) -> Array:
        moved = np.column_stack(self._transformer.transform(points[:, 0], points[:, 1]))
        return np.where(np.isfinite(moved).all(axis=1, keepdims=True), moved, np.nan)

"""What a caller's CRS means for measuring. pyproj is imported only when there is a CRS."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ...runtime.errors import InputError
from ...runtime.progress import Monitor
from ..arrays import Array, as_floats
from ..inputs import as_coordinates, as_shapes
from .ellipsoid import WGS84, Ellipsoid
from .frame import LONLAT, Frame
from .metric import Metric
from .projection import Projection, ProjTerms, PyprojTransform, geographic_frame, projected_frame

CrsLike = Any
"""Whatever `pyproj.CRS` takes: "EPSG:4326", 4326, WKT, or the CRS of GeoPandas or rasterio."""

_Options = TypeVar("_Options")


def parsed(crs: CrsLike) -> Any:
    """The horizontal part as a `pyproj.CRS`, or None. rasterio's empty CRS is false."""
    if not crs:
        return None
    import pyproj

    try:
        found = pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError as error:
        raise InputError(
            f"The CRS {crs!r:.80} is not known. Give a code such as 'EPSG:4326', WKT or a "
            "pyproj.CRS."
        ) from error
    found = found.sub_crs_list[0] if found.is_compound else found
    return found.source_crs if found.is_bound else found


class Geometries(np.ndarray):
    """A result that remembers its CRS, so that the next call measures it in metres too. So does a
    selection from it. What Shapely makes of it may lie on another map, and is a plain array."""

    # GeoPandas would read an attribute `crs`, and refuse a frame whose own has a vertical part.
    definition: Any = None

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        if isinstance(part, Geometries):
            part.definition = self.definition
        return part

    def __array_wrap__(self, array: Any, *_: Any) -> Any:
        return array.view(np.ndarray) if array.ndim else array[()]


@dataclass(frozen=True)
class Crs:
    """The one CRS of a call. Without a definition, every method leaves its argument as it is."""

    definition: Any = None

    @classmethod
    def of(cls, crs: CrsLike, *inputs: object) -> Crs:
        """From the `crs` argument and from the inputs that carry one. They must agree."""
        # A DataFrame gives a column as an attribute, so the class is asked.
        carried = [getattr(given, "crs", None) for given in inputs if hasattr(type(given), "crs")]
        carried += [given.definition for given in inputs if isinstance(given, Geometries)]
        found = [each for each in map(parsed, [crs, *carried]) if each is not None]
        for other in found[1:]:
            if not _are_same(found[0], other):
                raise InputError(
                    f"The inputs have different CRSs: {found[0].name} and {other.name}. Bring "
                    "them into one with `to_crs`."
                )
        return cls(found[0] if found else None)

    @property
    def is_geographic(self) -> bool:
        return self.definition is not None and bool(self.definition.is_geographic)

    @property
    def is_projected(self) -> bool:
        return self.definition is not None and bool(self.definition.is_projected)

    @property
    def is_world_mercator(self) -> bool:
        return self._terms.is_world_mercator

    @property
    def unit(self) -> float:
        """Metres in a unit of a map that is not geographic."""
        if self.definition is None:
            return 1.0
        return float(self.definition.axis_info[0].unit_conversion_factor)

    @property
    def ellipsoid(self) -> Ellipsoid:
        if not (self.is_geographic or self.is_projected):
            return WGS84
        inverse = self.definition.ellipsoid.inverse_flattening
        return Ellipsoid(self.definition.ellipsoid.semi_major_metre, 1 / inverse if inverse else 0)

    def metric(self, metric: Metric) -> Metric:
        """Geodesic if the CRS is geographic, unless the caller chose great circles."""
        if self.definition is None:
            return metric
        if metric.is_planar and not self.is_geographic:
            self.warn_if_stretched("the metric geodesy.GEODESIC")
            return replace(metric, unit=self.unit) if metric.unit == 1 else metric
        kind = "geodesic" if metric.is_planar else metric.kind
        return Metric(kind, self.ellipsoid if metric.ellipsoid == WGS84 else metric.ellipsoid)

    def warn_if_stretched(self, remedy: str) -> None:
        """Before measuring on the plane."""
        if self.is_world_mercator:
            Monitor().warn(
                f"Distances are in the units of {self.definition.name}, which are half a metre on "
                f"the ground at latitude 60. For metres, give {remedy}."
            )

    def frame(self, frame: Frame | None = None) -> Frame:
        """The map's own, unless the caller made one."""
        if self.definition is None or frame not in (None, LONLAT):
            return frame or LONLAT
        if self.is_geographic:
            return geographic_frame(self.ellipsoid, self._degrees)
        return projected_frame(self.ellipsoid, *self._ways, self._degrees, self._terms, self.unit)

    def options(self, options: _Options) -> _Options:
        """A record with its `metric`, and its `frame` if it has one, set for this CRS."""
        if self.definition is None:
            return options
        record: Any = options
        record = replace(record, metric=self.metric(record.metric))
        if hasattr(record, "frame") and not record.metric.is_planar:
            record = replace(record, frame=self.frame(record.frame))
        return record

    def points(self, given: Any, metric: Metric, what: str) -> Array:
        """In the metric's coordinates, for the functions that take no frame."""
        points = as_coordinates(given, what)
        if not self._must_convert(metric):
            return points
        return np.ma.masked_array(self._to_degrees(as_floats(points)), np.ma.getmask(points))

    def geometries(self, given: Any, metric: Metric, what: str) -> Any:
        """As `points`. Only the vertices move."""
        if not self._must_convert(metric):
            return given
        import shapely

        return shapely.transform(as_shapes(given, what), self._to_degrees)

    def remembered_by(self, geometries: Array) -> Array:
        if self.definition is None:
            return geometries
        result = geometries.view(Geometries)
        result.definition = self.definition
        return result

    def _must_convert(self, metric: Metric) -> bool:
        if self.definition is None or metric.is_planar:
            return False
        return not (self.is_geographic and self._degrees == 1)

    def _to_degrees(self, points: Array) -> Array:
        if self.is_geographic:
            return points * self._degrees
        return Projection(*self._ways, self._degrees, 0, 90).to_lonlat(points)

    @property
    def _ways(self) -> tuple[PyprojTransform, PyprojTransform]:
        """To the CRS's own angles, and back."""
        own, base = self.definition.to_wkt(), self._base.to_wkt()
        return PyprojTransform(own, base), PyprojTransform(base, own)

    @property
    def _base(self) -> Any:
        if not (self.is_geographic or self.is_projected):
            raise InputError(
                f"The CRS {self.definition.name} is not a map of a globe. Use the planar metric."
            )
        return self.definition.geodetic_crs

    @property
    def _degrees(self) -> float:
        """In the CRS's unit of angle."""
        return round(math.degrees(self._base.axis_info[0].unit_conversion_factor), 12)

    @cached_property
    def _terms(self) -> ProjTerms:
        if not self.is_projected:
            return ProjTerms({})
        # pyproj warns that a PROJ string loses the datum, which is not read from it here.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            return ProjTerms(self.definition.to_dict())


def _are_same(first: Any, second: Any) -> bool:
    """A file's WKT may differ from the registry's in ways that move no point."""
    if first.equals(second, ignore_axis_order=True):
        return True
    return (code := first.to_authority()) is not None and code == second.to_authority()

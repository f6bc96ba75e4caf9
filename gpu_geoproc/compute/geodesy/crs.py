"""What a caller's CRS means for measuring. pyproj is imported only when there is a CRS."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import numpy as np

from ...runtime.errors import InputError
from ...runtime.progress import Monitor
from .._arguments.geoarrow import ArrowGeometries
from .._arguments.inputs import as_coordinates, as_plain_array, as_shapes, holds_geometries
from .._arrays import Array, as_floats
from ..wkb import Wkb
from .ellipsoid import WGS84, Ellipsoid
from .frame import LONLAT, Frame
from .metric import Metric
from .projection import Projection, ProjTerms, PyprojTransform, geographic_frame, projected_frame
from .scale import MOST_STRETCH, places_over, stretch_at
from .unit_checks import check_metres, refuse_degrees

CrsLike = Any
"""Anything that `pyproj.CRS` takes: "EPSG:4326", 4326, WKT, or a CRS of GeoPandas or rasterio."""

_Options = TypeVar("_Options")


def parsed(crs: CrsLike) -> Any:
    """Return the horizontal part as a `pyproj.CRS`, or None for no CRS or rasterio's empty one."""
    if not crs:
        return None
    found = _full_crs(crs)
    found = found.sub_crs_list[0] if found.is_compound else found
    return found.source_crs if found.is_bound else found


def metres_up(crs: CrsLike) -> float | None:
    """Return the metres up in one unit of the CRS's vertical part, if it has one."""
    if not crs or not (found := _full_crs(crs)).is_compound:
        return None
    axis = found.axis_info[-1]
    return float(axis.unit_conversion_factor) * (-1 if axis.direction == "down" else 1)


def _full_crs(crs: CrsLike) -> Any:
    import pyproj

    try:
        # Parsing a code takes longer than a small call.
        return (_named_crs if isinstance(crs, int | str) else pyproj.CRS.from_user_input)(crs)
    except pyproj.exceptions.CRSError as error:
        raise InputError(
            f"The CRS {crs!r:.80} is not known. Give a code such as 'EPSG:4326', WKT or a "
            "pyproj.CRS."
        ) from error


@lru_cache(maxsize=16)
def _named_crs(name: int | str) -> Any:
    import pyproj

    return pyproj.CRS.from_user_input(name)


class GeometriesWithCrs(np.ndarray):
    """An array of geometries that remembers its CRS, so that the next call measures in metres too.

    A selection from it keeps the CRS. What Shapely makes of it may lie on another map, and is a
    plain array.
    """

    # GeoPandas would read an attribute `crs`, and refuse a frame whose own has a vertical part.
    definition: Any = None

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        if isinstance(part, GeometriesWithCrs):
            part.definition = self.definition
        return part

    def __array_wrap__(self, array: Any, *_: Any) -> Any:
        return array.view(np.ndarray) if array.ndim else array[()]


@dataclass(frozen=True)
class Crs:
    """The CRS that a call's inputs share, and how it changes their metric and coordinates.

    Without a definition, every method returns its argument unchanged.
    """

    definition: Any = None
    inputs: tuple[object, ...] = ()
    """The call's inputs. Their extents decide whether map lengths can stand for ground lengths."""

    @classmethod
    def of(cls, crs: CrsLike, *inputs: object) -> Crs:
        """Find the CRS from the `crs` argument and the inputs that carry one, which must agree."""
        # A DataFrame gives a column as an attribute, so the class is asked.
        carried = [getattr(given, "crs", None) for given in inputs if hasattr(type(given), "crs")]
        carried += [given.definition for given in inputs if isinstance(given, GeometriesWithCrs)]
        found = [each for each in map(parsed, [crs, *carried]) if each is not None]
        for other in found[1:]:
            if not _are_same(found[0], other):
                raise InputError(
                    f"The inputs have different CRSs: {found[0].name} and {other.name}. Bring "
                    "them into one with `to_crs`."
                )
        system = cls(found[0] if found else None, inputs)
        if system.is_projected:
            for bounds in system._extents:
                refuse_degrees(bounds, "An input", "If they are not, give it without a CRS.")
        return system

    @cached_property
    def _extents(self) -> list[tuple[float, ...]]:
        return list(filter(None, map(_bounds_of, self.inputs)))

    @property
    def is_geographic(self) -> bool:
        return self.definition is not None and bool(self.definition.is_geographic)

    @property
    def is_projected(self) -> bool:
        return self.definition is not None and bool(self.definition.is_projected)

    @property
    def is_world_mercator(self) -> bool:
        return self._terms.is_world_mercator

    @cached_property
    def is_stretched(self) -> bool:
        """Whether the CRS is projected, and distorts lengths too much where the inputs lie."""
        if not self.is_projected or self.is_world_mercator:
            return self.is_projected
        places = np.vstack([np.zeros((0, 2)), *map(places_over, self._extents)])
        return stretch_at(places, self.frame(), self.unit) > MOST_STRETCH

    @property
    def unit(self) -> float:
        """The metres in one unit of a map that is not geographic."""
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
        """Return the metric to measure in. The planar one stands for the tools' Automatic."""
        if self.definition is None:
            return metric
        if metric.is_planar and self.is_stretched:
            # On an ellipsoid that is given in the map's unit, distances keep that unit.
            return Metric("geodesic", replace(self.ellipsoid, a=self.ellipsoid.a / self.unit))
        if metric.is_planar and not self.is_geographic:
            return replace(metric, unit=self.unit) if metric.unit == 1 else metric
        kind = "geodesic" if metric.is_planar else metric.kind
        return Metric(kind, self.ellipsoid if metric.ellipsoid == WGS84 else metric.ellipsoid)

    def check_distances(self, metric: Metric, monitor: Monitor, **distances: Any) -> None:
        """Check distances that may have been meant in degrees, given the caller's own metric."""
        if not (self.is_geographic and metric.is_planar):
            return
        advice = "For degrees, give no CRS. For metres, give a geodesic metric, frame or ellipsoid."
        for name, given in distances.items():
            longest = float(np.fmax.reduce(np.abs(as_floats(given)), None, initial=0))
            check_metres(f"`{name}`", longest, advice, monitor)

    def frame(self, frame: Frame | None = None) -> Frame:
        """Return the CRS's own frame, unless the caller gave a custom one."""
        if self.definition is None or frame not in (None, LONLAT):
            return frame or LONLAT
        if self.is_geographic:
            return geographic_frame(self.ellipsoid, self._degrees)
        return _projected_frame(self.definition)

    def metric_and_frame(self, metric: Metric, frame: Frame | None) -> tuple[Metric, Frame | None]:
        """Return the metric and the frame to measure with, for those that the caller gave."""
        chosen = self.metric(metric)
        if chosen.is_planar:
            return chosen, frame
        if metric.is_planar and self.is_stretched:
            return chosen, replace(self.frame(frame), ellipsoid=chosen.ellipsoid)
        return chosen, self.frame(frame)

    def options(self, options: _Options) -> _Options:
        """Return an options record with its `metric`, and any `frame`, set for this CRS."""
        if self.definition is None:
            return options
        record: Any = options
        if not hasattr(record, "frame"):
            return replace(record, metric=self.metric(record.metric))
        metric, frame = self.metric_and_frame(record.metric, record.frame)
        return replace(record, metric=metric, frame=frame)

    def points(self, given: Any, metric: Metric, what: str) -> Array:
        """Convert points to the metric's coordinates, for the functions that take no frame."""
        points = as_coordinates(given, what)
        if not self._must_convert(metric):
            return points
        return np.ma.masked_array(self._to_degrees(as_floats(points)), np.ma.getmask(points))

    def geometries(self, given: Any, metric: Metric, what: str) -> Any:
        """Convert geometries to the metric's coordinates. Edges are not densified."""
        if not self._must_convert(metric):
            return given
        import shapely

        return shapely.transform(as_shapes(given, what), self._to_degrees)

    def back_on_map(self, points: Array, metric: Metric) -> Array:
        """Convert a result's points back to the map, if they were turned into degrees unasked.

        That is so when the caller's `metric` was planar and the map is stretched.
        """
        if not (metric.is_planar and self.is_stretched and points.size):
            return points
        back = self._projection.from_lonlat
        return back(points.reshape(-1, 2)).reshape(points.shape)

    def attached_to(self, geometries: Array | Wkb) -> Any:
        """Return a result's geometries with this CRS, as Arrow if the first input was.

        Otherwise they are Shapely's, in a view that carries the CRS to the next call.
        """
        if self.inputs and isinstance(self.inputs[0], ArrowGeometries):
            if not isinstance(geometries, Wkb):
                import shapely

                geometries = Wkb.from_bytes(shapely.to_wkb(geometries, byte_order=1, flavor="iso"))
            return ArrowGeometries(geometries, self.definition)
        if isinstance(geometries, Wkb):
            from .._geometry.polygons import from_wkb

            geometries = from_wkb(geometries)
        if self.definition is None:
            return geometries
        result = geometries.view(GeometriesWithCrs)
        result.definition = self.definition
        return result

    def _must_convert(self, metric: Metric) -> bool:
        if self.definition is None or metric.is_planar:
            return False
        return not (self.is_geographic and self._degrees == 1)

    def _to_degrees(self, points: Array) -> Array:
        if self.is_geographic:
            return points * self._degrees
        return self._projection.to_lonlat(points)

    @property
    def _projection(self) -> Projection:
        """The projection with longitudes from the prime meridian, and not from the central one."""
        return Projection(*self._transform_pair, self._degrees, 0, 90)

    @property
    def _transform_pair(self) -> tuple[PyprojTransform, PyprojTransform]:
        """The transforms from the map to the CRS's own angles, and back."""
        return _transforms(self.definition.to_wkt(), self._base.to_wkt())

    @property
    def _base(self) -> Any:
        if not (self.is_geographic or self.is_projected):
            raise InputError(
                f"The CRS {self.definition.name} is not a map of a globe. Use the planar metric."
            )
        return self.definition.geodetic_crs

    @property
    def _degrees(self) -> float:
        """The degrees in the CRS's unit of angle."""
        return round(math.degrees(self._base.axis_info[0].unit_conversion_factor), 12)

    @cached_property
    def _terms(self) -> ProjTerms:
        if not self.is_projected:
            return ProjTerms({})
        # pyproj warns that a PROJ string loses the datum, which is not read from it here.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            return ProjTerms(self.definition.to_dict())


@lru_cache(maxsize=16)
def _transforms(own: str, base: str) -> tuple[PyprojTransform, PyprojTransform]:
    """Return the transforms both ways. Making them takes far longer than a small call."""
    return PyprojTransform(own, base), PyprojTransform(base, own)


@lru_cache(maxsize=16)
def _projected_frame(definition: Any) -> Frame:
    crs = Crs(definition)
    return projected_frame(crs.ellipsoid, *crs._transform_pair, crs._degrees, crs._terms, crs.unit)


def _bounds_of(given: Any) -> tuple[float, ...] | None:
    """Return xmin, ymin, xmax and ymax of a grid, of geometries or of coordinates."""
    if given is None:
        return None
    if hasattr(given, "transform") and hasattr(given, "window"):
        return tuple(given.bounds)
    if hasattr(type(given), "total_bounds"):
        return tuple(given.total_bounds) if len(given) else None
    if isinstance(given, Wkb):
        from .._geometry.polygons import from_wkb

        given = from_wkb(given)
    array = as_plain_array(given, "inputs")
    if holds_geometries(array):
        import shapely

        return (
            tuple(shapely.total_bounds(array[shapely.is_geometry(array)])) if len(array) else None
        )
    points = as_floats(array)
    if not points.size or points.shape[-1] != 2:
        return None
    points = points.reshape(-1, 2)
    return *np.fmin.reduce(points), *np.fmax.reduce(points)


def _are_same(first: Any, second: Any) -> bool:
    """Return whether two CRSs are the same, or have the same authority code.

    A file's WKT may differ from the registry's in ways that move no point.
    """
    if first.equals(second, ignore_axis_order=True):
        return True
    return (code := first.to_authority()) is not None and code == second.to_authority()

"""What a CRS means on the ground, and transforms of whole arrays through QGIS."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from functools import cached_property, partial

import numpy as np
from osgeo import osr
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCoordinateTransformContext,
    QgsCsException,
    QgsGeometry,
)

from ...compute import wkb
from ...compute._arrays import Array, thinned
from ...compute.geodesy import WGS84, Ellipsoid, Frame
from ...compute.geodesy.projection import (
    Projection,
    ProjTerms,
    PyprojTransform,
    geographic_frame,
    projected_frame,
)
from ...compute.geodesy.scale import MOST_STRETCH, places_over, stretch_at
from ...runtime.errors import InputError
from ..gdal_errors import raising
from .cache import discard_if_expired, lasting_crs, private_copy

_COMPASS = {
    osr.OAO_East: (1, 0),
    osr.OAO_West: (-1, 0),
    osr.OAO_North: (0, 1),
    osr.OAO_South: (0, -1),
}


def spatial_reference(crs: QgsCoordinateReferenceSystem) -> osr.SpatialReference | None:
    """Return GDAL's form of a CRS, with x before y, or None if there is no CRS."""
    if not crs.isValid():
        return None
    with raising(InputError, "GDAL does not understand the CRS: {cause}. Assign a standard one."):
        reference = osr.SpatialReference()
        reference.ImportFromWkt(crs.toWkt(Qgis.CrsWktVariant.PreferredGdal))
    reference.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    if not math.isnan(crs.coordinateEpoch()):
        reference.SetCoordinateEpoch(crs.coordinateEpoch())
    return reference


def transform_points(points: Array, transform: QgsCoordinateTransform) -> Array:
    """Transform (n, 2) points, with NaN where one cannot be transformed.

    They go to QGIS as one line, which takes one call. If that fails, each half is tried.
    """
    usable = np.isfinite(points).all(axis=1)
    result = np.full(points.shape, np.nan)
    if not usable.any():
        return result
    line = QgsGeometry()
    line.fromWkb(wkb.header(wkb.LINESTRING, int(usable.sum())) + points[usable].tobytes())
    try:
        line.transform(transform)
    except QgsCsException:
        if len(points) > 1:
            return np.vstack(
                [transform_points(half, transform) for half in np.array_split(points, 2)]
            )
        return result
    result[usable] = np.frombuffer(line.asWkb().data(), "<f8", offset=9).reshape(-1, 2)
    result[np.isinf(result).any(axis=1)] = np.nan
    return result


class _Transform:
    """A transform of arrays from one CRS to another.

    `problem` is the error's message if QGIS has no way between them. Pickled, it becomes pyproj's
    and needs no QGIS, which is right only between a CRS and its own geographic one.
    """

    def __init__(
        self,
        ends: tuple[QgsCoordinateReferenceSystem, QgsCoordinateReferenceSystem],
        context: QgsCoordinateTransformContext,
        problem: str,
    ) -> None:
        self._ends = ends
        self._context = context
        self._problem = problem
        self._transform = QgsCoordinateTransform(*ends, context)

    def __call__(self, points: Array) -> Array:
        for _ in range(2):
            transform = self._transform
            moved = transform_points(points, transform)
            if transform.isValid() and not discard_if_expired(transform):
                return moved
            self._transform = QgsCoordinateTransform(*self._ends, self._context)
        raise InputError(self._problem)

    def __reduce__(self) -> tuple[object, ...]:
        return PyprojTransform, tuple(crs.toWkt(Qgis.CrsWktVariant.Preferred) for crs in self._ends)


class CoordinateSpace:
    """The CRS of a layer or grid. `owner` names it in messages."""

    def __init__(
        self, crs: QgsCoordinateReferenceSystem, context: QgsCoordinateTransformContext, owner: str
    ) -> None:
        self.crs = crs = private_copy(crs, owner)
        self.owner = owner
        self._context = context
        self._reference = spatial_reference(crs)
        terms = [] if self.is_geographic else re.findall(r"\+(\w+)=(\S+)", crs.toProj())
        self._terms = ProjTerms(dict(terms))

    def require_crs(self, alternative: str = "") -> None:
        if not self.crs.isValid():
            raise InputError(
                f"{self.owner} has no CRS, so its distances are unknown. "
                f"Set one with Assign projection{alternative}."
            )

    @property
    def horizontal_crs(self) -> QgsCoordinateReferenceSystem:
        """The CRS without its vertical part, which would mislabel cells that are not elevations."""
        return self.crs.horizontalCrs() if self.crs.type() == Qgis.CrsType.Compound else self.crs

    @property
    def is_geographic(self) -> bool:
        # QGIS's isGeographic is false for a geographic CRS that was made from a PROJ string.
        return self._reference is not None and bool(self._reference.IsGeographic())

    @property
    def is_on_a_globe(self) -> bool:
        """Whether there is a geographic or projected CRS, and not a local engineering one."""
        return self._reference is not None and bool(
            self.is_geographic or self._reference.IsProjected()
        )

    @property
    def is_projected(self) -> bool:
        return self.is_on_a_globe and not self.is_geographic

    @property
    def is_curved(self) -> bool:
        """Whether it is geographic or world Mercator, and so measured on the ellipsoid anywhere."""
        return self.is_geographic or self._terms.is_world_mercator

    @property
    def world_width(self) -> float:
        """The map units in 360 degrees of longitude, if the map repeats sideways, or else 0."""
        x_range = self.frame.x_range if self.is_geographic or self._terms.is_mercator else None
        return x_range[1] - x_range[0] if x_range else 0.0

    def east_and_north(self, points: Array) -> Array:
        """Return map points with x growing to grid east and y to grid north.

        Some CRSs count west and south, and Krovak's gives south first. A polar CRS has no one
        north, and its points stay as they are.
        """
        if self._reference is None or not self._reference.IsProjected():
            return points
        order = self._reference.GetDataAxisToSRSAxisMapping()[:2]
        ways = [self._reference.GetAxisOrientation(None, axis - 1) for axis in order]
        turn = np.array([_COMPASS.get(way, (0, 0)) for way in ways], np.float64)
        return points @ turn if np.linalg.det(turn) else points

    @property
    def unit(self) -> float:
        """The metres in a map unit. A unit of angle is measured along the equator."""
        if self._reference is None:
            return 1.0
        if self.is_geographic:
            return float(self._reference.GetAngularUnits() * self.ellipsoid.a)
        return float(self._reference.GetLinearUnits())

    @cached_property
    def ellipsoid(self) -> Ellipsoid:
        if self._reference is None or not self.is_on_a_globe:
            return WGS84
        inverse = self._reference.GetInvFlattening()
        return Ellipsoid(self._reference.GetSemiMajor(), 1 / inverse if inverse else 0.0)

    @cached_property
    def frame(self) -> Frame:
        """The transforms between this map and longitude and latitude, as `compute` takes them."""
        self.require_crs()
        if self._reference is None or not self.is_on_a_globe:
            raise InputError(
                f"{self.owner} has a local CRS with no ellipsoid. Choose the planar method."
            )
        if self.is_geographic:
            return geographic_frame(self.ellipsoid, self._degrees)
        ends = self.crs, self._geographic_crs
        problem = f"{self.owner} has a CRS that gives no longitudes. Assign a standard one."
        inverse, forward = (_Transform(way, self._context, problem) for way in (ends, ends[::-1]))
        return projected_frame(
            self.ellipsoid, inverse, forward, self._degrees, self._terms, self.unit
        )

    @property
    def _degrees(self) -> float:
        """The degrees in the CRS's unit of angle."""
        return round(math.degrees(self._reference.GetAngularUnits()), 12) if self._reference else 1

    @cached_property
    def _geographic_crs(self) -> QgsCoordinateReferenceSystem:
        # QGIS's toGeographicCrs gives nothing for some world projections.
        if self._reference is None or self.is_geographic:
            return self.crs
        base = self._reference.CloneGeogCS()
        return private_copy(lasting_crs("WKT:" + base.ExportToWkt(["FORMAT=WKT2"])), self.owner)

    def lonlat_of(self, source: CoordinateSpace) -> Projection:
        """Return the transforms between another map and the longitudes and latitudes of `frame`.

        They do not pass through this map, which may not show all the world.
        """
        base = CoordinateSpace(self._geographic_crs, self._context, self.owner)
        ways = partial(base.reproject, source=source), partial(source.reproject, source=base)
        return Projection(*ways, self._degrees, self._terms.central_meridian, 90)

    def reproject(self, points: Array, source: CoordinateSpace) -> Array:
        """Reproject points from `source` to this CRS, with NaN where it cannot show one."""
        if source.crs == self.crs or not (source.crs.isValid() or self.crs.isValid()):
            return points
        for space in (source, self):
            space.require_crs(", so that the layers can be lined up")
        problem = f"{source.owner} cannot be transformed to the other layer's CRS. Check both."
        return _Transform((source.crs, self.crs), self._context, problem)(source.checked(points))

    def checked(self, points: Array) -> Array:
        """Refuse points whose degrees cannot be degrees, and clip those just past a pole."""
        if not self.is_geographic or not len(points):
            return points
        pole = np.pi / 2 * self.ellipsoid.a / self.unit
        if np.abs(points[:, 0]).max() <= 8 * pole and np.abs(points[:, 1]).max() <= round(pole, 9):
            return points
        if (wrong := (np.abs(points) > [8 * pole, pole * (1 + 1e-7)]).any(axis=1)).any():
            x, y = points[wrong][0]
            raise InputError(
                f"{self.owner} has a CRS in degrees, but holds the point ({x:.10g}, {y:.10g}). Its "
                "coordinates are probably metres, or x and y are swapped. Assign the right CRS."
            )
        return points.clip([-np.inf, -round(pole, 9)], [np.inf, round(pole, 9)])

    def degrees_warning(self, points: Array) -> str | None:
        """Return a warning if projected coordinates look like degrees, or else None."""
        sample = np.abs(_finite_sample(points))
        fractions = (sample != np.floor(sample)).any()
        if self.is_projected and fractions and (sample <= [360, 90]).all():
            return (
                f"{self.owner} has a projected CRS, but its coordinates look like degrees. If they "
                "are, assign EPSG:4326."
            )
        return None

    def scale_error(self, points: Array) -> float:
        """Return the greatest share by which the map stretches or shrinks distances at points."""
        return stretch_at(thinned(points, 50), self.frame, self.unit) if self.is_on_a_globe else 0.0

    def places_over(self, bounds: Sequence[float], own: CoordinateSpace) -> Array:
        """Return a lattice over bounds on the map `own`, reprojected to this map.

        A point that this map cannot show is NaN.
        """
        # A stored extent may be rounded past a pole.
        return self.reproject(own.within_poles(places_over(bounds)), own)

    def within_poles(self, points: Array) -> Array:
        """Clip the latitudes of a geographic CRS to the poles. Other points stay as they are."""
        if not self.is_geographic:
            return points
        pole = self.world_width / 4
        return points.clip([-np.inf, -pole], [np.inf, pole])

    def is_stretched_over(self, extents: Iterable[tuple[Sequence[float], CoordinateSpace]]) -> bool:
        """Return whether this map's lengths differ from the ground's over any of these bounds.

        Each comes with its own map. The extents are not asked for where the CRS alone decides.
        """
        if self.is_curved or not self.is_on_a_globe:
            return self.is_curved
        for bounds, own in extents:
            if not own.is_on_a_globe:
                continue
            places = self.places_over(bounds, own)
            is_off_the_map = own.crs != self.crs and np.isnan(places).any()
            if is_off_the_map or self.scale_error(places) > MOST_STRETCH:
                return True
        return False


def _finite_sample(points: Array) -> Array:
    sample = thinned(points, 50)
    return sample[np.isfinite(sample).all(axis=1)]

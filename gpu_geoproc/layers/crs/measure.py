"""The METHOD and UNITS of a run, resolved against a CRS."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ...compute._arrays import Array
from ...compute.geodesy import LONLAT, Frame, Metric
from ...compute.geodesy.metric import KINDS
from ...compute.geodesy.scale import MOST_STRETCH
from ...compute.geodesy.unit_checks import check_metres
from ...runtime.errors import InputError
from ...runtime.progress import Monitor
from .coordinates import CoordinateSpace
from .units import AUTOMATIC, LENGTHS, PLANAR, distance_unit, length, symbol


class Measure:
    """How a run measures distances: its metric and its unit.

    `method` and `units` are the parameters' enum values, in which 0 is Automatic. The automatic
    method is decided by the `extents` of the data, each on its own map.
    """

    def __init__(
        self,
        space: CoordinateSpace,
        method: int,
        units: int,
        monitor: Monitor,
        extents: Iterable[tuple[Sequence[float], CoordinateSpace]],
    ) -> None:
        self.space = space
        self._monitor = monitor
        self._has_warned_of_scale = False
        self._has_warned_of_crs = False
        self._is_automatic = method == AUTOMATIC
        self._may_mean_degrees = space.is_geographic and method == units == AUTOMATIC
        if method != AUTOMATIC:
            kind = KINDS[method - 1]
        else:
            kind = "geodesic" if space.is_stretched_over(extents) else "planar"
        if method != PLANAR or units != AUTOMATIC:
            space.require_crs(", or choose the planar method with automatic units")
        if kind == "planar" and units != AUTOMATIC and space.is_geographic:
            raise InputError(
                f"Planar distances on {space.crs.authid() or 'this CRS'} are degrees, not "
                f"{LENGTHS[units - 1][0]}. Choose the geodesic method, or automatic units."
            )
        self.metric = Metric(kind, space.ellipsoid, space.unit)
        self.frame: Frame = LONLAT if self.metric.is_planar else space.frame

        _, metres = length(space.crs, method, units) or (None, space.unit)
        self.factor = metres / space.unit if self.metric.is_planar else metres
        """The factor that turns a distance in the user's unit into the metric's."""
        where = "in the layer's coordinates" if self.metric.is_planar else "on the ground"
        self.unit_name = distance_unit(space.crs, method, units)
        monitor.info(f"Method: {kind.replace('_', ' ')}. Distances are {self.unit_name} {where}.")

    @property
    def unit_symbol(self) -> str:
        """The unit's short name, such as km, for legends."""
        return symbol(self.unit_name)

    @property
    def world_width(self) -> float:
        """The world's width in map units if distances can cross the antimeridian, or else 0."""
        return 0 if self.metric.is_planar else self.space.world_width

    def check_units(self, title: str, distance: float | None) -> None:
        """Check a distance that may have been meant in the layer's degrees."""
        if self._may_mean_degrees:
            advice = "For degrees, set METHOD to planar. For metres, set UNITS to Metres."
            check_metres(f"'{title}'", distance, advice, self._monitor)

    def scaled(self, distance: float | None) -> float | None:
        """Convert a distance from the user's unit to the metric's."""
        return None if distance is None else distance * self.factor

    def located(self, points: Array, source: CoordinateSpace | None = None) -> Array:
        """Check map points, perhaps of another CRS, and return them in the metric's coordinates."""
        points = self.space.reproject(points, source or self.space)
        self.check(points)
        return points if self.metric.is_planar else self.frame.to_lonlat(self.space.checked(points))

    def bearings(self, starts: Array, ends: Array) -> Array:
        """Return the bearings between points that are in the metric's coordinates."""
        if self.metric.is_planar:
            starts, ends = map(self.space.east_and_north, (starts, ends))
        return self.metric.bearing(*starts.T, *ends.T)

    def check(self, points: Array) -> None:
        self.check_coordinates(points)
        self.check_scale(points)

    def check_coordinates(self, points: Array) -> None:
        """Warn once of points that seem to be in another CRS, and refuse impossible degrees.

        Planar distances accept any degrees.
        """
        if not self._has_warned_of_crs and (doubt := self.space.degrees_warning(points)):
            self._has_warned_of_crs = True
            self._monitor.warn(doubt)
        if not self.metric.is_planar:
            self.space.checked(points)

    def check_scale(self, points: Array) -> None:
        """Warn once where planar distances are not those on the ground.

        If Automatic chose the planar method, the layer's extent was wrong, and that is an error.
        """
        if not self.metric.is_planar or self._has_warned_of_scale:
            return
        if self._is_automatic:
            # The margin is for places between those of the extents' lattice.
            if problem := self._distortion(points, 1.5 * MOST_STRETCH):
                raise InputError(
                    f"{problem}, outside the extent that the layer declares. Choose the geodesic "
                    "METHOD, or update the layer's extent."
                )
        elif problem := self._distortion(points, MOST_STRETCH):
            self._has_warned_of_scale = True
            self._monitor.warn(f"{problem}. For true metres choose the geodesic method.")

    def _distortion(self, points: Array, allowed: float) -> str | None:
        if self.space.is_geographic:
            return (
                "Planar distances on this CRS are degrees, whose length varies with place and "
                "direction"
            )
        error = self.space.scale_error(points)
        return (
            f"This CRS stretches or shrinks distances here by up to {error:.1%}"
            if error > allowed
            else None
        )

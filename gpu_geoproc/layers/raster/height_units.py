"""Finds the factor from a DEM's values to metres. What the layer says wins over its file."""

from __future__ import annotations

import re
from dataclasses import dataclass

from osgeo import osr

from ...compute._visibility.terrain.heights import check_z_factor, unknown_unit
from ...runtime.errors import InputError
from ...runtime.progress import Monitor
from ..crs.coordinates import CoordinateSpace, spatial_reference
from .source import RasterSource

_METRES_IN = {
    **dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1.0),
    **dict.fromkeys(("ft", "foot", "feet", "international foot"), 0.3048),
    **dict.fromkeys(("us survey foot", "us survey feet", "us-ft", "ftus", "foot_us"), 1200 / 3937),
    **dict.fromkeys(("cm", "centimetre", "centimeter"), 0.01),
    **dict.fromkeys(("dm", "decimetre", "decimeter"), 0.1),
    **dict.fromkeys(("mm", "millimetre", "millimeter"), 0.001),
    **dict.fromkeys(("km", "kilometre", "kilometer"), 1000.0),
}

_NO_UNIT = ("", "unknown", "unspecified", "undefined", "none", "unitless", "1")
# What follows a unit in "m a.s.l." or "feet above NAVD88" names the datum.
_DATUM = re.compile(r"\s*(\(|\babove\b|a\.?m?\.?s\.?l|\bmsl\b).*")


@dataclass(frozen=True)
class _VerticalAxis:
    """The axis of a vertical CRS: the metres in its unit, and whether it measures depth."""

    metres: float
    points_down: bool

    @classmethod
    def of(cls, reference: osr.SpatialReference | None) -> _VerticalAxis | None:
        if reference is None or not reference.IsVertical():
            return None
        is_down = reference.GetAxisOrientation("VERT_CS", 0) == osr.OAO_Down
        return cls(round(reference.GetTargetLinearUnits("VERT_CS"), 12), is_down)


def z_factor(
    raster: RasterSource,
    space: CoordinateSpace,
    monitor: Monitor,
    noun: str,
    given: float | None,
    assumed: float | None,
) -> float | None:
    """Return the metres upward in one unit of the band, or None if nothing declares them.

    `given` is the user's own Z factor, and `assumed` is one for a raster that declares no unit.
    """
    check_z_factor(given)
    origin = raster.origin
    in_file = _VerticalAxis.of(raster.crs_in_file)
    on_layer = _VerticalAxis.of(spatial_reference(origin.vertical_crs))
    axis = on_layer or in_file
    unit = _DATUM.sub("", raster.unit.lower())
    factor: float | None = None
    source = ""
    if given is not None:
        factor = given
        if not 1e-4 <= abs(given) <= 1000:
            monitor.warn(
                f"A Z factor of {given:g} turns no usual unit into metres. A DEM in degrees needs "
                "none, since its distances are measured on the ground."
            )
    elif origin.z_scale != 1:
        factor, source = origin.z_scale, "scaled in the layer's Elevation properties"
    elif axis and (axis != in_file or unit not in _METRES_IN):
        factor, source = axis.metres, "in its vertical CRS's unit"
    elif unit in _METRES_IN:
        factor, source = _METRES_IN[unit], f"in {unit}"
    elif assumed is not None:
        factor, source = assumed, "taken to be in the DEM's unit"
    elif unit not in _NO_UNIT:
        raise InputError(
            f"The {noun}'s heights are in '{raster.unit}', which is no unit known here. Set "
            "Z_FACTOR to the metres in one of them."
        )
    elif space.unit != 1 and not space.is_geographic:
        raise unknown_unit(noun, "Z_FACTOR")
    if source and factor != 1:
        monitor.info(f"The {noun}'s heights are {source}: Z factor {factor:.7g}.")
    if origin.z_offset:
        monitor.info(f"The layer's Elevation properties add {origin.z_offset:g} m to the heights.")
    if axis and axis.points_down:
        monitor.info(f"The {noun}'s vertical CRS gives depths, so larger values lie lower.")
        return -abs(factor or 1)
    return factor

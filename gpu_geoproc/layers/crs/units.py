"""The unit that a run's METHOD and UNITS give on a CRS. Dialogs ask too, so this needs no NumPy."""

from __future__ import annotations

from qgis.core import Qgis, QgsCoordinateReferenceSystem, QgsUnitTypes

LENGTHS = (
    ("metres", 1.0),
    ("kilometres", 1000.0),
    ("feet", 0.3048),
    ("miles", 1609.344),
    ("nautical miles", 1852.0),
)
"""The name and the metres of each choice of UNITS after Automatic."""
_SYMBOLS = {"metres": "m", "kilometres": "km", "feet": "ft", "miles": "mi", "nautical miles": "NM"}
# These are the values of METHOD's first three choices. UNITS starts with Automatic too.
AUTOMATIC, PLANAR, GEODESIC = 0, 1, 2
METRES = 1  # This is the choice of UNITS after Automatic.


def length(crs: QgsCoordinateReferenceSystem, method: int, units: int) -> tuple[str, float] | None:
    """Return one of `LENGTHS`, or None where distances are in the CRS's own unit."""
    if units != AUTOMATIC:
        return LENGTHS[units - 1]
    # QGIS denies that a CRS made from a PROJ string is geographic.
    is_geographic = crs.isGeographic() or "+proj=longlat" in crs.toProj()
    # A number must not change its unit with the place where the data happen to lie.
    if method == PLANAR or (method == AUTOMATIC and not is_geographic):
        return None
    return LENGTHS[0]


def distance_unit(crs: QgsCoordinateReferenceSystem, method: int, units: int) -> str:
    chosen = length(crs, method, units)
    return chosen[0] if chosen else map_unit(crs)


def map_unit(crs: QgsCoordinateReferenceSystem) -> str:
    if crs.mapUnits() == Qgis.DistanceUnit.Unknown:
        return "layer units"
    return str(QgsUnitTypes.toString(crs.mapUnits()).replace("meter", "metre"))


def plain(name: str) -> str:
    """Return a unit's name without its variety, as in "feet (US survey)"."""
    return name.partition(" (")[0]


def symbol(name: str) -> str:
    return _SYMBOLS.get(plain(name), plain(name))

"""Checks for degrees that were taken for metres, shared by the tools and the Python functions."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ...runtime.errors import InputError
from ...runtime.progress import Monitor

_FEWEST_LIKELY_METRES, _MOST_LIKELY_DEGREES = 1, 10
_DEGREES_OF_SEA_ROUND_ORIGIN = 5


def check_metres(title: str, distance: float | None, advice: str, monitor: Monitor) -> None:
    """Check a distance that was given without a unit on a map in degrees, and so is metres."""
    if not distance or abs(distance) >= _MOST_LIKELY_DEGREES:
        return
    if abs(distance) < _FEWEST_LIKELY_METRES:
        raise InputError(
            f"{title} is {distance:g}, which may mean degrees or metres on this CRS. {advice}"
        )
    monitor.warn(f"{title} is taken as {distance:g} m, although the CRS is in degrees. {advice}")


def are_degrees(bounds: Sequence[float]) -> bool:
    """Return whether xmin, ymin, xmax and ymax are those of longitudes and latitudes.

    A site's own grid has numbers as small, but it starts near its origin. Degrees lie apart from
    theirs, which is at sea, or they span the world.
    """
    west, south, east, north = bounds
    if not (west >= -180 and east <= 360 and south >= -90 and north <= 90):
        return False
    if all(2 * edge % 1 == 0 for edge in bounds):
        return False
    apart = math.hypot(max(west, -east, 0), max(south, -north, 0))
    size = math.hypot(east - west, north - south)
    return apart > max(size / 2, _DEGREES_OF_SEA_ROUND_ORIGIN) or (west < -90 and 90 < east <= 180)


def refuse_degrees(bounds: Sequence[float], owner: str, advice: str) -> None:
    """Refuse the bounds of something on a projected CRS if they are degrees."""
    if are_degrees(bounds):
        raise InputError(
            f"{owner} has a projected CRS, but its coordinates look like degrees. If they are, "
            f"assign EPSG:4326. {advice}".strip()
        )

"""The checks and warnings that the zones tool shares with the Python function."""

from __future__ import annotations

import numpy as np
import shapely

from ...runtime.errors import InputError
from ...runtime.progress import Monitor
from .._arguments.skipped import Naming
from .._arrays import Array
from .._edge_search.paths import OPEN, Paths


def rings_to_erase(paths: Paths, monitor: Monitor) -> Paths | None:
    """Points and lines beside polygons have no area to erase."""
    if not len(paths.sizes):
        monitor.warn("There are no polygons to erase, so nothing is erased.")
        return None
    if (paths.roles == OPEN).all():
        raise InputError("What is erased must be polygons. Buffer points or lines first.")
    return paths[paths.roles != OPEN]


def tell_of_empty(
    polygons: Array, paths: Paths, zones: Array, is_erased: bool, named: Naming, monitor: Monitor
) -> Array:
    """Count what got no area, and return which zones have a feature with a location. `zones` has
    each feature's zone, or -1.
    """
    is_located = np.isin(np.arange(len(zones)), paths.rows)
    if lost := np.count_nonzero(~is_located & (zones >= 0)):
        monitor.warn(f"{lost:,} feature(s) have no location, and add no area.")
    is_placed = np.isin(np.arange(len(polygons)), zones[is_located])
    if len(empty := np.flatnonzero(is_placed & shapely.is_empty(polygons))):
        first = named(np.flatnonzero(np.isin(zones, empty))[:1])
        causes = "erased or narrower" if is_erased else "narrower"
        monitor.warn(
            f"{len(empty):,} zone(s) are empty, such as that of {first}. Their features lie on or "
            f"inside others, or their areas are {causes} than the tolerance. Their rows are kept."
        )
    return is_placed

"""Planar buffers through GEOS, as QGIS makes them."""

from __future__ import annotations

import numpy as np
import shapely

from ...runtime.errors import InputError
from ..arrays import Array
from .pieces import Options


def buffers(geometries: Array, distances: Array, options: Options) -> Array:
    require_lines(geometries, options)
    dimensions = shapely.get_dimensions(geometries)
    segments = options.geos_segments(distances, dimensions > 0)

    results = np.full(len(geometries), None)
    for count in np.unique(segments).tolist():
        rows = segments == count
        results[rows] = shapely.buffer(
            geometries[rows],
            -distances[rows] if options.side == "right" else distances[rows],
            quad_segs=count,
            cap_style="flat" if options.is_one_sided else options.cap,
            join_style=options.join,
            mitre_limit=options.mitre_limit,
            single_sided=options.is_one_sided,
        )
    if options.side == "outside":
        rows = dimensions == 2
        inside, grows = shapely.buffer(geometries[rows], 0), distances[rows] > 0
        larger, smaller = (
            np.where(grows, results[rows], inside),
            np.where(grows, inside, results[rows]),
        )
        results[rows] = shapely.difference(larger, smaller)
    return results


def require_lines(geometries: Array, options: Options) -> None:
    drawn = geometries[~shapely.is_empty(geometries)]
    if options.is_one_sided and (shapely.get_dimensions(drawn) != 1).any():
        raise InputError(
            "Only lines have a left and a right side. Choose both sides or outside only, "
            "or convert polygons to lines first."
        )

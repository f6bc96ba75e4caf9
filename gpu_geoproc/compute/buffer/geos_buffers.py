"""Planar buffers through GEOS, as QGIS makes them."""

from __future__ import annotations

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from .._arrays import Array
from .._geometry.polygons import repaired, short_calls, simple_parts, z_order
from .overlays import Overlays
from .pieces import Options

# GEOS compares each part or hole of a buffer with all the others, so many are buffered in groups.
_MOST_PARTS, _PARTS_IN_GROUP = 2000, 100


def buffers(geometries: Array, distances: Array, options: Options, overlays: Overlays) -> Array:
    """Return GEOS's buffer of each geometry, without correcting its faults."""
    has_many = np.zeros(len(geometries), bool)
    rows = np.flatnonzero(shapely.get_num_coordinates(geometries) > _MOST_PARTS)
    parts, owners = simple_parts(geometries[rows])
    counts = np.bincount(owners, 1 + shapely.get_num_interior_rings(parts), len(rows))
    has_many[rows] = counts > _MOST_PARTS

    results = np.full(len(geometries), None)
    results[~has_many] = _buffer_whole(geometries[~has_many], distances[~has_many], options)
    for number in np.flatnonzero(counts > _MOST_PARTS):
        row = rows[number]
        results[row] = _buffer_in_groups(parts[owners == number], distances[row], options, overlays)
    return results


def _buffer_in_groups(
    parts: Array, distance: float, options: Options, overlays: Overlays
) -> BaseGeometry:
    """Buffer many simple parts group by group, and return the union.

    The result has the same curves as the buffer of the whole.
    """
    has_many = shapely.get_num_interior_rings(parts) > _PARTS_IN_GROUP
    groups = parts[~has_many]
    groups = groups[z_order(groups)]
    if len(groups):
        sizes = 1 + shapely.get_num_interior_rings(groups)
        numbers = np.unique(sizes.cumsum() // _PARTS_IN_GROUP, return_inverse=True)[1]
        groups = shapely.geometrycollections(groups, indices=numbers)
    pieces = list(_buffer_whole(groups, np.full(len(groups), distance), options))
    for polygon in parts[has_many]:
        filled = shapely.polygons(shapely.get_rings(polygon))
        shell = _buffer_whole(filled[:1], np.array([distance]), options)[0]
        pieces.append(shell.difference(_buffer_in_groups(filled[1:], -distance, options, overlays)))
    valid = repaired(np.array(pieces))
    return overlays.unions(valid, np.zeros(len(valid), np.int64), 1)[0]


def _unwrapped(geometries: Array) -> Array:
    """Replace each collection of one member by that member.

    GEOS 3.15 takes such a collection for one part, and keeps only its buffer's largest polygon.
    """
    is_collection = shapely.get_type_id(geometries) == shapely.GeometryType.GEOMETRYCOLLECTION
    rows = np.flatnonzero(is_collection & (shapely.get_num_geometries(geometries) == 1))
    if len(rows):
        geometries = geometries.copy()
        geometries[rows] = _unwrapped(shapely.get_geometry(geometries[rows], 0))
    return geometries


def _buffer_whole(geometries: Array, distances: Array, options: Options) -> Array:
    """Hand each geometry to GEOS whole, in calls that are short enough to cancel between."""
    geometries = _unwrapped(geometries)
    segments = options.geos_segments(distances, shapely.get_dimensions(geometries) > 0)
    results = np.full(len(geometries), None)
    for count in np.unique(segments).tolist():
        alike = np.flatnonzero(segments == count)
        for some in short_calls(geometries[alike]):
            rows = alike[some]
            results[rows] = shapely.buffer(
                geometries[rows],
                distances[rows],
                quad_segs=count,
                cap_style=options.cap,
                join_style=options.join,
                mitre_limit=options.mitre_limit,
            )
    return results

"""Small conversions between Shapely arrays, WKB and coordinate runs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import shapely

from ..arrays import Array
from ..geodesy.curves import Curves
from ..wkb import MULTIPOLYGON, Wkb, header

EMPTY = shapely.MultiPolygon()
POLYGON = shapely.GeometryType.POLYGON
_ONE_PART = header(MULTIPOLYGON, 1)


def from_wkb(geometries: Wkb) -> Array:
    return np.asarray(shapely.from_wkb(np.array(geometries.to_bytes(), object)))


def to_wkb(geometries: Array) -> Wkb:
    return Wkb.from_bytes(shapely.to_wkb(geometries, output_dimension=2, byte_order=1))


def to_multipolygon_wkb(geometries: Array) -> Wkb:
    """Lines and points that an overlay leaves behind are dropped."""
    geometries = np.where(shapely.is_empty(geometries), EMPTY, geometries)
    kinds = shapely.get_type_id(geometries)
    for row in np.flatnonzero(~np.isin(kinds, (-1, POLYGON, shapely.GeometryType.MULTIPOLYGON))):
        geometries[row] = shapely.MultiPolygon(list(polygon_parts(geometries[row : row + 1])[0]))
    blobs = shapely.to_wkb(geometries, output_dimension=2, byte_order=1)
    # Wrapping the bytes spares GEOS a copy of every polygon.
    blobs[kinds == POLYGON] = [_ONE_PART + blob for blob in blobs[kinds == POLYGON]]
    return replace(Wkb.from_bytes(blobs), known_boxes=boxes_of(geometries))


def boxes_of(geometries: Array) -> Array:
    """As `Wkb.boxes` gives them."""
    return np.asarray(shapely.bounds(geometries).T[[0, 2, 1, 3]])


def simple_parts(geometries: Array) -> tuple[Array, Array]:
    """Every point, line and polygon that is not empty, however nested, and the row it came from."""
    parts, rows = geometries, np.arange(len(geometries))
    while (shapely.get_type_id(parts) > POLYGON).any():
        parts, within = shapely.get_parts(parts, return_index=True)
        rows = rows[within]
    keep = ~(shapely.is_empty(parts) | shapely.is_missing(parts))
    return parts[keep], rows[keep]


def simple_paths(geometries: Array) -> tuple[Array, Array, Array]:
    """Every point and line, and then every ring; the row of each; and a number for each ring's
    polygon."""
    parts, rows = simple_parts(geometries)
    is_polygon = shapely.get_type_id(parts) == POLYGON
    rings, polygon = shapely.get_rings(parts[is_polygon], return_index=True)
    rows = np.append(rows[~is_polygon], rows[is_polygon][polygon])
    return np.append(parts[~is_polygon], rings), rows, polygon


def polygon_parts(geometries: Array) -> tuple[Array, Array]:
    parts, rows = simple_parts(geometries)
    is_polygon = shapely.get_type_id(parts) == POLYGON
    return parts[is_polygon], rows[is_polygon]


def collect(parts: Array, rows: Array, count: int) -> Array:
    """A multipolygon for each of `count` rows, from polygons that do not overlap."""
    order, collected = np.argsort(rows, kind="stable"), np.full(count, EMPTY)
    if len(parts):
        shapely.multipolygons(parts[order], indices=rows[order], out=collected)
    return collected


def union_rows(shapes: Array, rows: Array, count: int) -> Array:
    """The union of each row's shapes. A shape that is alone in its row stays as it is."""
    unions = np.full(count, EMPTY)
    alone = np.bincount(rows, minlength=count)[rows] == 1
    unions[rows[alone]] = shapes[alone]
    if not alone.all():
        order = np.argsort(rows[~alone], kind="stable")
        shared, numbers = np.unique(rows[~alone][order], return_inverse=True)
        bundles = shapely.geometrycollections(shapes[~alone][order], indices=numbers)
        unions[shared] = shapely.union_all(bundles[:, None], axis=1)
    return unions


def curves_of(lines: Array) -> Curves:
    return Curves(*shapely.get_coordinates(lines, return_index=True))


def repaired(polygons: Array) -> Array:
    """Approximate edges may cross where a shape is thinner than their tolerance."""
    invalid = ~shapely.is_valid(polygons)
    polygons[invalid] = shapely.buffer(polygons[invalid], 0)
    return polygons

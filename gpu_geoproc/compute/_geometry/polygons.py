"""Conversions between Shapely arrays, WKB and coordinates, and unions that can be cancelled."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ...runtime.errors import InputError
from ...runtime.progress import checkpoint
from .._arrays import Array, is_run_start, morton_order, weighted_slices
from ..geodesy.curves import Curves
from ..wkb import MULTIPOLYGON, Wkb, header

EMPTY = shapely.MultiPolygon()
POLYGON = shapely.GeometryType.POLYGON
_ONE_PART = header(MULTIPOLYGON, 1)
# GEOS cannot be interrupted, so one call gets at most this many pairs of vertices that might cross.
_PAIRS_IN_CALL = 200_000
_VERTICES_IN_UNION = 20_000
_COLLECTORS: dict[str, Callable[..., Any]] = {
    "MultiPoint": shapely.multipoints,
    "MultiLineString": shapely.multilinestrings,
    "MultiPolygon": shapely.multipolygons,
    "GeometryCollection": shapely.geometrycollections,
}


@contextmanager
def geos_failure_explained(failure: str) -> Iterator[None]:
    """Turn an error of GEOS into one for the user. GEOS's own words say where the trouble lies."""
    try:
        yield
    except shapely.errors.GEOSException as error:
        raise InputError(
            f"{failure} ({error}). Make them valid first, or change the distance a little."
        ) from error


def from_wkb(geometries: Wkb) -> Array:
    return np.asarray(shapely.from_wkb(np.array(geometries.to_bytes(), object)))


def to_wkb(geometries: Array) -> Wkb:
    return Wkb.from_bytes(shapely.to_wkb(geometries, output_dimension=2, byte_order=1))


def to_multipolygon_wkb(geometries: Array) -> Wkb:
    """Return each geometry as a multipolygon, without the lines and points that overlays leave."""
    geometries = np.where(shapely.is_empty(geometries), np.array(EMPTY), geometries)
    kinds = shapely.get_type_id(geometries)
    for row in np.flatnonzero(~np.isin(kinds, (-1, POLYGON, shapely.GeometryType.MULTIPOLYGON))):
        geometries[row] = as_multipolygon(geometries[row])
    blobs = shapely.to_wkb(geometries, output_dimension=2, byte_order=1)
    # Wrapping the bytes spares GEOS a copy of every polygon.
    blobs[kinds == POLYGON] = [_ONE_PART + blob for blob in blobs[kinds == POLYGON]]
    return replace(Wkb.from_bytes(blobs), known_boxes=boxes_of(geometries))


def boxes_of(geometries: Array) -> Array:
    """Return the (4, n) west, east, south and north bounds, as `Wkb.boxes` gives them."""
    return np.asarray(shapely.bounds(geometries).T[[0, 2, 1, 3]])


def simple_parts(geometries: Array) -> tuple[Array, Array]:
    """Return every point, line and polygon that is not empty, however nested, and its row."""
    parts, rows = geometries, np.arange(len(geometries))
    while (shapely.get_type_id(parts) > POLYGON).any():
        parts, within = shapely.get_parts(parts, return_index=True)
        rows = rows[within]
    keep = ~(shapely.is_empty(parts) | shapely.is_missing(parts))
    return parts[keep], rows[keep]


def simple_paths(geometries: Array) -> tuple[Array, Array, Array]:
    """Break the geometries into points, lines and rings.

    Return the paths, with all rings last; the row of each path; and a number for each ring's
    polygon.
    """
    parts, rows = simple_parts(geometries)
    is_polygon = shapely.get_type_id(parts) == POLYGON
    rings, polygon = shapely.get_rings(parts[is_polygon], return_index=True)
    rows = np.append(rows[~is_polygon], rows[is_polygon][polygon])
    return np.append(parts[~is_polygon], rings), rows, polygon


def polygon_parts(geometries: Array) -> tuple[Array, Array]:
    """Return every polygon that is not empty, however nested, and its row."""
    parts, rows = simple_parts(geometries)
    is_polygon = shapely.get_type_id(parts) == POLYGON
    return parts[is_polygon], rows[is_polygon]


def polygons_in(shape: BaseGeometry) -> Array:
    """Return the polygons of one geometry that are not empty, however nested."""
    return polygon_parts(np.array([shape]))[0]


def as_multipolygon(shape: BaseGeometry) -> shapely.MultiPolygon:
    """Return the polygons of any geometry, without its lines and points."""
    return shapely.MultiPolygon(list(polygons_in(shape)))


def collect(parts: Array, rows: Array, count: int) -> Array:
    """Return a multipolygon for each of `count` rows, from polygons that do not overlap."""
    order = np.argsort(rows, kind="stable")
    collected = np.full(count, EMPTY)
    if len(parts):
        shapely.multipolygons(parts[order], indices=rows[order], out=collected)
    return collected


def short_calls(geometries: Array) -> Iterator[slice]:
    """Yield slices of the geometries for one GEOS call each, and check for a cancel between."""
    for some in weighted_slices(shapely.get_num_coordinates(geometries) ** 2.0, _PAIRS_IN_CALL):
        checkpoint()
        yield some


def z_order(shapes: Array) -> Array:
    """Return the shapes' order along a Z-order (Morton) curve, which keeps neighbours close."""
    bounds = np.nan_to_num(shapely.bounds(shapes), posinf=0, neginf=0).reshape(-1, 4)
    return morton_order(bounds[:, :2] + bounds[:, 2:])


def with_parts_in_z_order(shape: BaseGeometry) -> BaseGeometry:
    """Return the same geometry with its parts and holes sorted along a Z-order curve."""
    if isinstance(shape, shapely.Polygon):
        rings = shapely.get_rings(shape)
        return shapely.Polygon(shape.exterior, list(rings[1:][z_order(rings[1:])]))
    if shape.geom_type not in _COLLECTORS:
        return shape
    parts = shapely.get_parts(shape)
    for part in np.flatnonzero(shapely.get_num_interior_rings(parts) > 1):
        parts[part] = with_parts_in_z_order(parts[part])
    return _COLLECTORS[shape.geom_type](parts[z_order(parts)])


def union_of(shapes: Array) -> BaseGeometry:
    """Return the union of valid polygons. Many are merged by halves, to allow a cancel."""
    if shapely.get_num_coordinates(shapes).sum() <= _VERTICES_IN_UNION:
        return shapely.union_all(shapes)
    parts = _disjoint_parts(shapes[z_order(shapes)])
    return collect(parts, np.zeros(len(parts), np.int64), 1)[0]


def _disjoint_parts(shapes: Array) -> Array:
    """Return the union of shapes that are in Z order, as an array of disjoint polygons."""
    checkpoint()
    if len(shapes) == 1:
        return polygon_parts(shapes)[0]
    if shapely.get_num_coordinates(shapes).sum() <= _VERTICES_IN_UNION:
        return polygons_in(shapely.union_all(shapes))
    first, second = (_disjoint_parts(half) for half in np.array_split(shapes, 2))
    checkpoint()
    # Only parts that may meet the other half need an overlay.
    mine, theirs = map(np.unique, shapely.STRtree(second.copy()).query(first))
    merged = shapely.union(
        shapely.multipolygons(first[mine]), shapely.multipolygons(second[theirs])
    )
    parts = polygons_in(merged)
    return np.concatenate([np.delete(first, mine), np.delete(second, theirs), parts])


def union_rows(shapes: Array, rows: Array, count: int) -> Array:
    """Return the union of each row's shapes. A shape that is alone in its row stays as it is."""
    unions = np.full(count, EMPTY)
    alone = np.bincount(rows, minlength=count)[rows] == 1
    unions[rows[alone]] = shapes[alone]
    if not alone.all():
        order = np.argsort(rows[~alone], kind="stable")
        shared, numbers = np.unique(rows[~alone][order], return_inverse=True)
        bundles = shapely.geometrycollections(shapes[~alone][order], indices=numbers)
        sizes = shapely.get_num_coordinates(bundles)
        for some in weighted_slices(sizes, _VERTICES_IN_UNION):
            checkpoint()
            if sizes[some.start] > _VERTICES_IN_UNION:
                unions[shared[some.start]] = union_of(shapely.get_parts(bundles[some]))
            else:
                unions[shared[some]] = shapely.union_all(bundles[some, None], axis=1)
    return unions


def bands_between(buffers: Array, others: Array, grows: Array) -> Array:
    """Return each buffer less the other shape where it `grows`, and elsewhere the reverse."""
    return shapely.difference(np.where(grows, buffers, others), np.where(grows, others, buffers))


def are_hairlines(polygons: Array) -> Array:
    """Return a mask of the polygons that are no wider than the rounding of their coordinates."""
    last_place = np.spacing(np.abs(shapely.bounds(polygons)).max(axis=1, initial=0))
    return np.asarray(shapely.area(polygons) <= 4 * last_place * shapely.length(polygons))


def have_holes(shapes: Array) -> Array:
    has_holes = np.asarray(shapely.get_num_interior_rings(shapes) > 0)
    several = np.flatnonzero(shapely.get_type_id(shapes) > POLYGON)
    parts, owners = polygon_parts(shapes[several])
    has_holes[several[owners[shapely.get_num_interior_rings(parts) > 0]]] = True
    return has_holes


def without_cracks(shapes: Array) -> Array:
    """Fill the hairline holes that a union leaves between edges which only rounding parts."""
    rows = np.flatnonzero(have_holes(shapes))
    if len(rows):
        parts, owners = polygon_parts(shapes[rows])
        rings, part = shapely.get_rings(parts, return_index=True)
        is_kept = is_run_start(part) | ~are_hairlines(shapely.polygons(rings))
        parts = shapely.polygons(rings[is_kept], indices=part[is_kept])
        shapes[rows] = collect(parts, owners, len(rows))
    return shapes


def curves_of(lines: Array) -> Curves:
    return Curves(*shapely.get_coordinates(lines, return_index=True))


def repaired(polygons: Array) -> Array:
    """Repair the invalid polygons in place with a buffer of 0, and return them all.

    Approximate edges may cross where a shape is thinner than their tolerance.
    """
    invalid = ~shapely.is_valid(polygons)
    polygons[invalid] = shapely.buffer(polygons[invalid], 0)
    return polygons

"""From WKB to what the tools compute on: points, vertices, segments and areas. Plain points never
need Shapely."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from qgis.core import Qgis, QgsGeometry, QgsWkbTypes

from ..compute.arrays import Array, offsets_of, owners_of
from ..compute.geodesy import Metric
from ..compute.wkb import MULTIPOINT, MULTIPOLYGON, Wkb, header
from ..runtime.errors import InputError
from .columns import Batch, nulls
from .schema import Schema

Transform = Callable[[Array], Array]


def _qgis(blob: bytes | None) -> QgsGeometry:
    shape = QgsGeometry()
    shape.fromWkb(blob or b"")
    return shape


def straightened(geometries: Wkb) -> Wkb:
    """Curves become segments as in QGIS's own GEOS calls, and surfaces polygons."""
    rows = np.flatnonzero(geometries.types() > MULTIPOLYGON)
    if not len(rows):
        return geometries
    blobs = geometries.to_bytes()
    for row in rows:
        shape = _qgis(blobs[row])
        shape.convertToStraightSegment()
        if shape.type() == Qgis.GeometryType.Polygon:
            has_z = QgsWkbTypes.hasZ(shape.wkbType())
            shape = shape.coerceToType(
                Qgis.WkbType.MultiPolygonZ if has_z else Qgis.WkbType.MultiPolygon
            )[0]
        blobs[row] = shape.asWkb().data()
    return Wkb.from_bytes(blobs)


def to_shapely(geometries: Wkb) -> Array:
    """None for a geometry so broken that GEOS cannot hold it."""
    import shapely

    with np.errstate(invalid="ignore"):
        return np.asarray(
            shapely.from_wkb(
                np.array(straightened(geometries).to_bytes(), object), on_invalid="ignore"
            )
        )


def conformed(geometries: Wkb, schema: Schema) -> Wkb:
    """Rows of another type become the layer's, as in QGIS: a Shapefile's polygons multipolygons,
    say. One that would have to be split stays as it is."""
    wanted, codes = schema.type_code, geometries.codes()
    rows = np.flatnonzero((codes != wanted) & (codes > 0))
    if not len(rows) or not wanted % 1000:
        return geometries
    blobs = geometries.to_bytes()
    for row in rows:
        if codes[row] + 3 == wanted and MULTIPOINT <= wanted % 1000 <= MULTIPOLYGON:
            blobs[row] = header(wanted, 1) + (blobs[row] or b"")
        elif len(fitted := _qgis(blobs[row]).coerceToType(Qgis.WkbType(wanted))) == 1:
            blobs[row] = fitted[0].asWkb().data()
    return Wkb.from_bytes(blobs)


def boxes(geometries: Wkb) -> Array:
    """The rows xmin, xmax, ymin and ymax; NaN where a geometry is empty."""
    if (found := geometries.boxes()) is not None:
        return found
    import shapely

    shapes = to_shapely(geometries)
    if (nulls(shapes) & (geometries.sizes > 0)).any():
        shapes = to_shapely(readable(geometries))
    return shapely.bounds(shapes).T[[0, 2, 1, 3]]


def readable(geometries: Wkb) -> Wkb:
    """Straightened, and mended by QGIS where GEOS could not hold them: open rings, one-point
    lines."""
    geometries = straightened(geometries)
    if not geometries.points()[1].any():
        return geometries
    broken = np.flatnonzero(nulls(to_shapely(geometries)) & (geometries.sizes > 0))
    blobs = geometries.to_bytes()
    for row in broken:
        blobs[row] = _qgis(blobs[row]).makeValid().asWkb().data()
    return Wkb.from_bytes(blobs)


def inspect(geometries: Wkb) -> tuple[Array, dict[int, str]]:
    """Which rows have no geometry or an empty one, and what is wrong with each invalid row."""
    xyz, is_other = geometries.points()
    is_empty = np.isnan(xyz[:, 0]) & np.isnan(xyz[:, 1]) & ~is_other
    is_lost = ~(np.isfinite(xyz[:, 0]) & np.isfinite(xyz[:, 1])) & ~is_empty & ~is_other
    faults = dict.fromkeys(np.flatnonzero(is_lost).tolist(), "a coordinate is not a finite number")
    if is_other.any():
        import shapely

        shapes = to_shapely(geometries)
        is_empty |= shapely.is_empty(shapes)
        for row in np.flatnonzero(is_other & ~shapely.is_valid(shapes)).tolist():
            faults[row] = (
                shapely.is_valid_reason(shapes[row]) or "a ring is open or a line has one point"
            )
    return is_empty, faults


def single_points(geometries: Wkb, ids: Array, title: str) -> Array:
    """x, y and z; NaN where a row has no location."""
    xyz, is_other = geometries.points()
    if is_other.any():
        raise InputError(
            f"{title}: feature {ids[is_other][0]} is not a single point. Use Multipart to "
            "singleparts for multipoints, or Centroids for lines and polygons."
        )
    xyz[~(np.isfinite(xyz[:, 0]) & np.isfinite(xyz[:, 1]))] = np.nan
    return xyz


def centroids(geometries: Wkb) -> Array:
    xyz, is_other = geometries.points()
    if is_other.any():
        import shapely

        middles = shapely.centroid(to_shapely(geometries[np.flatnonzero(is_other)]))
        xyz[is_other, :2] = shapely.bounds(middles)[:, :2]
    return xyz[:, :2]


def vertices(geometries: Wkb) -> tuple[Array, Array]:
    """x, y and z of every vertex, and its row. A ring's closing vertex is not counted twice."""
    xyz, is_other = geometries.points()
    rows = np.arange(len(xyz))
    if is_other.any():
        import shapely

        # An arc's vertices are its three points, not the many that would draw it.
        is_curved = geometries.types() > MULTIPOLYGON
        lines, line_rows = _paths(to_shapely(geometries[np.flatnonzero(is_other & ~is_curved)]))
        found, line = shapely.get_coordinates(lines, include_z=True, return_index=True)
        is_last = np.append(np.diff(line) != 0, True)[: len(line)]
        keep = ~(is_last & shapely.is_closed(lines)[line])
        parts = [
            (xyz, rows),
            (found[keep], np.flatnonzero(is_other & ~is_curved)[line_rows[line[keep]]]),
        ]
        for row, blob in zip(
            np.flatnonzero(is_curved), geometries[np.flatnonzero(is_curved)].to_bytes(), strict=True
        ):
            shape = _qgis(blob)  # Its iterator does not keep it alive.
            spots = ((v.x(), v.y(), v.z() if v.is3D() else None) for v in shape.vertices())
            corners = list(dict.fromkeys(spots))
            parts.append((np.array(corners, float).reshape(-1, 3), np.full(len(corners), row)))
        xyz, rows = (np.concatenate(column) for column in zip(*parts, strict=True))
    placed = np.isfinite(xyz[:, 0]) & np.isfinite(xyz[:, 1])
    return (xyz, rows) if placed.all() else (xyz[placed], rows[placed])


def _paths(shapes: Array) -> tuple[Array, Array]:
    """Every point, line and ring, and its row."""
    import shapely

    from ..compute.buffer.polygons import simple_parts

    parts, rows = simple_parts(shapes)
    is_polygon = shapely.get_dimensions(parts) == 2
    rings, polygon = shapely.get_rings(parts[is_polygon], return_index=True)
    return np.append(parts[~is_polygon], rings), np.append(
        rows[~is_polygon], rows[is_polygon][polygon]
    )


def segments(geometries: Wkb, transform: Transform) -> Array:
    """The edges of lines and polygons, as (n, 2, 2)."""
    import shapely

    points, line = shapely.get_coordinates(_paths(to_shapely(geometries))[0], return_index=True)
    return transform(points)[np.flatnonzero(np.diff(line) == 0)[:, None] + [0, 1]]


def spaced_points(
    geometries: Wkb, transform: Transform, metric: Metric, locate: Transform, spacing: float
) -> tuple[Array, Array]:
    """Points as they are, and along each line its ends and a point every `spacing`; with their
    rows."""
    xyz, is_other = geometries.points()
    if not is_other.any():
        rows = np.flatnonzero(~np.isnan(xyz[:, 0]))
        return transform(xyz[rows, :2]), rows
    import shapely

    paths, rows = _paths(to_shapely(geometries))
    points, path = shapely.get_coordinates(paths, return_index=True)
    points = transform(points)
    located = locate(points)
    steps = np.nan_to_num(metric.distance(*located[:-1].T, *located[1:].T))
    # A gap between paths keeps the interpolation within each.
    along = np.append(0, np.cumsum(np.where(np.diff(path) == 0, steps, 1.0)))
    ends = offsets_of(np.bincount(path))
    first, last = along[ends[:-1]], along[ends[1:] - 1]
    counts = np.ceil((last - first) / spacing - 1e-6).astype(np.int64) + 1
    counts -= shapely.is_closed(paths) & (counts > 1)
    if counts.sum() > 2**24:
        raise InputError(f"This spacing gives {counts.sum():,} observers. Give a larger one.")
    path = owners_of(counts)
    at = np.minimum(
        first[path] + (np.arange(len(path)) - offsets_of(counts)[path]) * spacing, last[path]
    )
    spaced = np.column_stack([np.interp(at, along, axis) for axis in points.T])
    order = np.argsort(rows[path], kind="stable")
    return spaced[order], rows[path][order]


def from_shapely(shapes: Array) -> Wkb:
    from ..compute.buffer.polygons import to_multipolygon_wkb

    return to_multipolygon_wkb(shapes)


def byte_size(shapes: Array) -> int:
    import shapely

    return 16 * int(shapely.get_num_coordinates(shapes).sum())


def separated(batch: Batch) -> Batch:
    """A row for each part. A row without parts stays."""
    import shapely

    shapes = to_shapely(batch.geometries)
    counts = shapely.get_num_geometries(shapes)
    rows = owners_of(np.maximum(counts, 1))
    parts = shapes[rows]
    parts[counts[rows] > 0] = shapely.get_parts(shapes[counts > 0])
    return Batch(batch.ids[rows], from_shapely(parts), [column[rows] for column in batch.columns])

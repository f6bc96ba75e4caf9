"""Converts normalised WKB to what the tools compute on: points, vertices, paths and areas.

Plain points never need Shapely.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np
from qgis.core import QgsGeometry

from ...compute._arrays import Array, offsets_of, owners_of
from ...compute.geodesy import Metric
from ...compute.geodesy.curves import Curves
from ...compute.geodesy.scale import MOST_STRETCH
from ...compute.wkb import LINESTRING, MULTILINESTRING, MULTIPOLYGON, Wkb
from ...runtime.errors import InputError
from ..crs.coordinates import CoordinateSpace
from ..crs.reprojection import paths_on
from .batch import Batch
from .columns import nullable, nulls


def to_qgis(blob: bytes | None) -> QgsGeometry:
    shape = QgsGeometry()
    shape.fromWkb(blob or b"")
    return shape


def with_edited_rows(
    geometries: Wkb, is_chosen: Array, edit: Callable[[bytes], bytes | None]
) -> Wkb:
    """Pass the WKB of the chosen rows through `edit`. With none, return the same object."""
    if not is_chosen.any():
        return geometries
    blobs = geometries.to_bytes()
    for row in np.flatnonzero(is_chosen):
        blobs[row] = edit(blobs[row] or b"")
    return Wkb.from_bytes(blobs)


def tidied_wkb(blob: bytes) -> bytes:
    """Return WKB without empty parts, and a surface as the multipolygon of its faces."""
    from ...compute._geometry.tidy import tidied

    return tidied(blob)


def to_shapely(geometries: Wkb) -> Array:
    """Return Shapely geometries, with None for one so broken that GEOS cannot hold it."""
    return _parsed(np.array(geometries.to_bytes(), object))


def _parsed(blobs: Array) -> Array:
    import shapely

    with np.errstate(invalid="ignore"):
        return np.asarray(shapely.from_wkb(blobs, on_invalid="ignore"))


def boxes(geometries: Wkb) -> Array:
    """Return bounding boxes as the rows xmin, xmax, ymin and ymax, with NaN for empty geometry."""
    if (found := geometries.boxes()) is not None:
        return found
    import shapely

    blobs = np.array(geometries.to_bytes(), object)
    is_simple = geometries.types() <= MULTIPOLYGON
    shapes = _parsed(nullable(blobs, ~is_simple))
    found = shapely.bounds(shapes).T[[0, 2, 1, 3]]
    for row in np.flatnonzero(nulls(shapes) & (geometries.sizes > 0)):
        if not (shape := to_qgis(blobs[row])).isEmpty():
            box = shape.boundingBox()
            found[:, row] = box.xMinimum(), box.xMaximum(), box.yMinimum(), box.yMaximum()
    return found


def extent_of(columns: Iterable[Wkb]) -> tuple[float, float, float, float] | None:
    """Return xmin, ymin, xmax and ymax of all these geometries, or None if all are empty."""
    low, high = np.full(2, np.nan), np.full(2, np.nan)
    for found in map(boxes, filter(len, columns)):
        low = np.fmin(low, np.fmin.reduce(found[::2], axis=1))
        high = np.fmax(high, np.fmax.reduce(found[1::2], axis=1))
    xmin, ymin, xmax, ymax = np.append(low, high).tolist()
    return None if np.isnan(xmin + ymin) else (xmin, ymin, xmax, ymax)


def single_points(geometries: Wkb, ids: Array, title: str) -> Array:
    """Return each row's x, y and z, or NaN if it has no location. Refuse other geometry."""
    xyz, is_other = geometries.points()
    if is_other.any():
        raise InputError(
            f"{title}: feature {ids[is_other][0]} is not a single point. Use Multipart to "
            "singleparts for multipoints, or Centroids for lines and polygons."
        )
    xyz[~(np.isfinite(xyz[:, 0]) & np.isfinite(xyz[:, 1]))] = np.nan
    return xyz


def centroids(geometries: Wkb, world_width: float = 0) -> Array:
    """Return the x and y of each row's centroid.

    Given the `world_width` of a map that wraps, a feature that the antimeridian cuts is first put
    together.
    """
    xyz, is_other = geometries.points()
    if is_other.any():
        import shapely

        shapes = to_shapely(geometries[np.flatnonzero(is_other)])
        if world_width:
            west, _, east, _ = shapely.bounds(shapes).T
            for row in np.flatnonzero(east - west > world_width / 2):
                shapes[row] = _put_together(shapes[row : row + 1], world_width)
        xyz[is_other, :2] = shapely.bounds(shapely.centroid(shapes))[:, :2]
    return xyz[:, :2]


def _put_together(shape: Array, world_width: float) -> object:
    """Move each part by whole world widths, to lie nearest to the longest part."""
    import shapely
    from shapely.affinity import translate

    from ...compute._geometry.polygons import simple_parts

    parts, _ = simple_parts(shape)
    x = shapely.get_x(shapely.centroid(parts))
    shifts = world_width * np.rint((x[shapely.length(parts).argmax()] - x) / world_width)
    return shapely.GeometryCollection(list(map(translate, parts, shifts)))


def vertices(batch: Batch) -> tuple[Array, Array]:
    """Return the x, y and z of every vertex, and its row.

    A ring's closing vertex is not counted twice.
    """
    geometries, stored = batch.geometries, batch.as_stored
    xyz, is_other = geometries.points()
    rows = np.arange(len(xyz))
    if is_other.any():
        import shapely

        from ...compute._geometry.tidy import stored_vertices

        # An arc's vertices are its three points, not the many that would draw it, and a surface's
        # are those of its faces.
        is_curved = (stored.types() > MULTIPOLYGON) & is_other
        straight = np.flatnonzero(is_other & ~is_curved)
        lines, line_rows = _paths(to_shapely(geometries[straight]))
        found, line = shapely.get_coordinates(lines, include_z=True, return_index=True)
        is_last = np.append(np.diff(line) != 0, True)[: len(line)]
        keep = ~(is_last & shapely.is_closed(lines)[line])
        parts = [(xyz, rows), (found[keep], straight[line_rows[line[keep]]])]
        curved = np.flatnonzero(is_curved)
        for row, blob in zip(curved, stored[curved].to_bytes(), strict=True):
            corners = stored_vertices(blob or b"")
            parts.append((corners, np.full(len(corners), row)))
        xyz, rows = (np.concatenate(column) for column in zip(*parts, strict=True))
    placed = np.isfinite(xyz[:, 0]) & np.isfinite(xyz[:, 1])
    return (xyz, rows) if placed.all() else (xyz[placed], rows[placed])


def _paths(shapes: Array) -> tuple[Array, Array]:
    """Return every point, line and ring of the shapes, and the row that each belongs to."""
    from ...compute._geometry.polygons import simple_paths

    return simple_paths(shapes)[:2]


def _paths_on(space: CoordinateSpace, paths: Array, source: CoordinateSpace) -> Curves:
    import shapely

    return paths_on(space, Curves(*shapely.get_coordinates(paths, return_index=True)), source)


def segments(geometries: Wkb, source: CoordinateSpace, space: CoordinateSpace) -> Array:
    """Return the edges of lines and polygons, reprojected from `source`, as (n, 2, 2)."""
    paths = _paths_on(space, _paths(to_shapely(geometries))[0], source)
    return paths.edge_ends(paths.edges)


def spaced_points(
    geometries: Wkb, source: CoordinateSpace, space: CoordinateSpace, spacing: float, most: int
) -> tuple[Array, Array]:
    """Return points along the geometries, reprojected from `source`, and the row of each.

    A point stays as it is. A line or ring gives its ends and a point every `spacing` metres. Too
    many points are refused: more than `most`, unless the input had as many vertices.
    """
    xyz, is_other = geometries.points()
    if not is_other.any():
        rows = np.flatnonzero(~np.isnan(xyz[:, 0]))
        return space.reproject(xyz[rows, :2], source), rows
    import shapely

    paths, rows = _paths(to_shapely(geometries))
    traced = _paths_on(space, paths, source)
    points, path = traced.points, traced.owners
    is_stretched = space.is_curved or space.scale_error(points) > MOST_STRETCH
    metric = Metric("geodesic" if is_stretched else "planar", space.ellipsoid)
    located = space.frame.to_lonlat(points) if is_stretched else points * space.unit
    steps = np.nan_to_num(metric.distance(*located[:-1].T, *located[1:].T))
    # A gap between paths keeps the interpolation within each.
    along = np.append(0, np.cumsum(np.where(np.diff(path) == 0, steps, 1.0)))
    ends = offsets_of(np.bincount(path))
    first, last = along[ends[:-1]], along[ends[1:] - 1]
    counts = np.ceil((last - first) / spacing - 1e-6).clip(None, 2**40).astype(np.int64) + 1
    counts[shapely.is_closed(paths) & (counts > 1)] -= 1  # A ring's two ends are one point.
    if counts.sum() > max(min(most, 2**24), len(points)):
        raise InputError(
            f"A spacing of {spacing:g} m gives {counts.sum():,} observers, and the memory budget "
            f"holds {min(most, 2**24):,}. Give a larger OBSERVER_SPACING."
        )
    path = owners_of(counts)
    at = np.minimum(
        first[path] + (np.arange(len(path)) - offsets_of(counts)[path]) * spacing, last[path]
    )
    spaced = np.column_stack([np.interp(at, along, axis) for axis in points.T])
    order = np.argsort(rows[path], kind="stable")
    return spaced[order], rows[path][order]


def reversed_lines(geometries: Wkb) -> list[bytes | None]:
    """Return each row's WKB with its lines reversed, Z and M included. Other rows are unchanged."""
    blobs = geometries.to_bytes()
    for row in np.flatnonzero(np.isin(geometries.types(), (LINESTRING, MULTILINESTRING))):
        shape = to_qgis(blobs[row])  # It must outlive the pointer that constGet gives.
        backwards = shape.constGet().reversed()  # A multiline comes back as a multicurve.
        blobs[row] = backwards.segmentize().asWkb().data()
    return blobs


def from_shapely(shapes: Array) -> Wkb:
    """Return the polygons of each shape as a multipolygon's WKB."""
    from ...compute._geometry.polygons import to_multipolygon_wkb

    return to_multipolygon_wkb(shapes)


def split_multipolygons(batch: Batch) -> Batch:
    """Split multipolygons into a row for each part. A row without parts stays."""
    import shapely

    shapes = to_shapely(batch.geometries)
    counts = shapely.get_num_geometries(shapes)
    rows = owners_of(np.maximum(counts, 1))
    parts = shapes[rows]
    parts[counts[rows] > 0] = shapely.get_parts(shapes[counts > 0])
    # The whole geometries would otherwise be copied for each of their parts.
    return batch.without_geometries()[rows].with_geometries(from_shapely(parts))

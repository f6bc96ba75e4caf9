"""Geometries as runs of vertices: points, lines and rings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .. import wkb
from .._arrays import Array, is_run_start, join_columns, offsets_of, owners_of, ranges
from .._geometry.single_paths import single_paths
from ..geodesy.curves import Curves
from ..wkb import Wkb
from .trees import hilbert_keys

OPEN, SHELL, HOLE = range(3)


@dataclass(frozen=True)
class Paths:
    """The points, lines and rings of some geometries.

    Path i has the next sizes[i] points, at least two: a point is given twice. The paths of a
    geometry follow each other, and neighbours in that order lie close together.
    """

    points: Array
    sizes: Array
    rows: Array
    """The row of the geometry that each path belongs to."""
    roles: Array
    """Whether each path is a SHELL, a HOLE, or an OPEN line or point."""
    count: int
    """The number of rows, including those that have no path."""

    @classmethod
    def of(cls, geometries: Wkb) -> Paths:
        """Read WKB, and turn shells anticlockwise and holes clockwise."""
        return cls._arranged(_parsed(geometries), len(geometries))

    @classmethod
    def of_shapes(cls, shapes: Array, coordinates: Array) -> Paths:
        """Do what `of` does for tidy Shapely geometries, given their `get_coordinates`."""
        import shapely

        sizes = shapely.get_num_coordinates(shapes).astype(np.int64)
        # Shapely numbers the kinds with several parts after the polygon.
        kinds, polygon = shapely.get_type_id(shapes), shapely.GeometryType.POLYGON
        is_other = (kinds > polygon) | (shapely.get_num_interior_rings(shapes) > 0)
        rows, others = np.flatnonzero(~is_other & (sizes > 0)), np.flatnonzero(is_other)
        roles = np.where(kinds[rows] == polygon, SHELL, OPEN)
        if not len(others):
            return cls._arranged((coordinates, sizes[rows], rows, roles), len(shapes))
        plain = coordinates[~is_other.repeat(sizes)], sizes[rows], rows, roles
        return cls._arranged(_with_others(plain, shapes[others], others), len(shapes))

    @classmethod
    def _arranged(cls, columns: Sequence[Array], count: int) -> Paths:
        points, sizes, rows, roles = columns
        if (sizes < 2).any():
            points = points.repeat(1 + (sizes == 1).repeat(sizes), axis=0)
            rows, roles, sizes = rows[sizes > 0], roles[sizes > 0], sizes[sizes > 0].clip(2)
        return cls(points, sizes, rows, roles, count).in_order()._oriented()

    @cached_property
    def offsets(self) -> Array:
        return offsets_of(self.sizes)

    @property
    def curves(self) -> Curves:
        return Curves(self.points, owners_of(self.sizes))

    def straight_edges(self) -> tuple[Array, Array]:
        """Return the (n, 2, 2) edges on the paths' own map, and the path of each."""
        curves = self.curves
        return curves.edge_ends(curves.edges), owners_of(self.sizes - 1)

    def bounds(self) -> tuple[Array, Array]:
        """Return the low and the high corner of each path's bounding box."""
        starts = self.offsets[:-1]
        return np.minimum.reduceat(self.points, starts), np.maximum.reduceat(self.points, starts)

    def rings(self) -> Paths:
        """Return the shells and the holes, without the lines and points."""
        return self[self.roles != OPEN]

    def finite(self) -> Paths:
        """Return the paths whose coordinates are all finite."""
        if np.isfinite(self.points).all():
            return self
        is_finite = np.isfinite(self.points).all(axis=1)
        return self[np.logical_and.reduceat(is_finite, self.offsets[:-1])]

    def __getitem__(self, paths: Array) -> Paths:
        sizes = self.sizes[paths]
        points = self.points.take(ranges(self.offsets[:-1][paths], sizes), axis=0)
        return Paths(points, sizes, self.rows[paths], self.roles[paths], self.count)

    def in_order(self) -> Paths:
        """Sort the paths by row, and within a row along a Hilbert curve."""
        if (np.diff(self.rows) > 0).all():
            return self
        firsts = np.nan_to_num(self.points[self.offsets[:-1]], posinf=0, neginf=0)
        return self[np.lexsort((hilbert_keys(firsts), self.rows))]

    def _oriented(self) -> Paths:
        if not self.roles.any():
            return self
        starts, path = self.offsets[:-1], owners_of(self.sizes)
        with np.errstate(invalid="ignore", over="ignore"):
            x, y = (self.points - self.points[starts][path]).T
            # Each path starts at 0, so the step from one to the next adds nothing.
            areas = np.add.reduceat(np.append(x[:-1] * y[1:] - x[1:] * y[:-1], 0), starts)
        is_backwards = np.where(self.roles == SHELL, areas < 0, (self.roles == HOLE) & (areas > 0))
        order = np.arange(len(path))
        order = np.where(is_backwards[path], (2 * starts + self.sizes - 1)[path] - order, order)
        return Paths(self.points.take(order, axis=0), self.sizes, self.rows, self.roles, self.count)


def as_multilines(paths: Paths) -> Wkb:
    """Return a multilinestring for each row of the paths, which is empty for a row with none."""
    parts = np.bincount(paths.rows, minlength=paths.count)
    header = len(wkb.header(wkb.LINESTRING, 0))
    before = offsets_of(header + 16 * paths.sizes)
    row_starts = before[offsets_of(parts)] + header * np.arange(paths.count + 1)
    data = np.empty(row_starts[-1], np.uint8)
    is_point = np.ones(len(data), bool)
    for starts, kind, counts in (
        (row_starts[:-1], wkb.MULTILINESTRING, parts),
        (before[:-1] + header * (paths.rows + 1), wkb.LINESTRING, paths.sizes),
    ):
        words = np.empty(len(starts), "u1,<u4,<u4")
        words["f0"], words["f1"], words["f2"] = 1, kind, counts
        at = (starts[:, None] + np.arange(header)).ravel()
        data[at], is_point[at] = words.view(np.uint8), False
    data[is_point] = np.ascontiguousarray(paths.points, "<f8").view(np.uint8).ravel()
    return Wkb(row_starts, data)


def _parsed(geometries: Wkb) -> Sequence[Array]:
    """Return every path's points, size, row and role. Rows of one plain path need no Shapely."""
    points, sizes, rows, is_ring = single_paths(geometries)
    plain = points, sizes, rows, np.where(is_ring, SHELL, OPEN)

    is_other = geometries.sizes > 0
    is_other[rows] = False
    if not is_other.any():
        return plain
    from .._geometry.tidy import readable

    others = np.flatnonzero(is_other)
    return _with_others(plain, readable(geometries[others]), others)


def _with_others(plain: Sequence[Array], shapes: Array, others: Array) -> Sequence[Array]:
    """Add to the `plain` columns the paths of some Shapely geometries, whose rows are `others`."""
    import shapely

    from .._geometry.polygons import simple_paths

    with np.errstate(invalid="ignore"):
        paths, rows, polygon = simple_paths(shapes)
    ring_roles = np.where(is_run_start(polygon), SHELL, HOLE)
    roles = np.append(np.full(len(paths) - len(polygon), OPEN), ring_roles)
    sizes = shapely.get_num_coordinates(paths).astype(np.int64)
    return join_columns([plain, (shapely.get_coordinates(paths), sizes, others[rows], roles)])

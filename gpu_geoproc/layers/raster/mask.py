"""Limits a result to the inside of some polygons."""

from __future__ import annotations

import numpy as np
import shapely
from qgis.core import Qgis

from ...compute.arrays import Array, paired, slices
from ...compute.edges.trees import hilbert_keys
from ...compute.geometry.polygons import curves_of, polygon_parts
from ...compute.geometry.seam import fold
from ...compute.grid import Grid, Window
from ...runtime.errors import InputError
from ...runtime.job import Job
from ...runtime.progress import checkpoint
from ..crs import Space
from ..reprojection import boxes_of, nearest_lap, paths_on
from ..vector.columns import objects
from ..vector.geometry import to_shapely
from ..vector.normalise import with_proofs
from ..vector.source import VectorInput

_BLOCK = 64
_CROSSINGS_AT_ONCE, _LEAST_POINTS = 2e7, 256
_UNITED_AT_FIRST, _UNITED_LATER = 64, 4


def _united(polygons: Array) -> shapely.Geometry:
    """Unite neighbours a few at a time, since one call to GEOS cannot be cancelled."""
    polygons = polygons[np.argsort(hilbert_keys(shapely.bounds(polygons)[:, :2]))]
    step = _UNITED_AT_FIRST
    while len(polygons) > 1:
        unions = []
        for part in slices(len(polygons), step):
            checkpoint()
            unions.append(shapely.union_all(polygons[part]))
        polygons, step = objects(unions), _UNITED_LATER
    return polygons[0]


class Mask:
    """The union of polygons, which points of `space` are tested against. They are tested in the
    mask's own CRS, where its edges are straight and no seam or pole tears it."""

    def __init__(self, source: VectorInput, space: Space, wraps: bool, job: Job) -> None:
        source.require_kind([Qgis.GeometryType.Polygon], "The mask must be polygons")
        source.accept_invalid("mended")
        [(batch, is_valid)], own = with_proofs(iter([source.read()]), job), source.space
        self._own, self._space = own, space
        self._is_reprojected = own.crs != space.crs
        self._width = own.world_width if wraps or self._is_reprojected else 0
        shapes = to_shapely(batch.geometries)
        # GEOS's own check of a spiky polygon takes the square of its vertices.
        for row in np.flatnonzero(~is_valid).tolist():
            checkpoint()
            shapes[row] = shapely.make_valid(shapes[row])
        self._polygons, _ = polygon_parts(shapes)
        if not len(self._polygons):
            raise InputError(f"{own.owner} has no polygon with an area. Choose another layer.")
        if self._width or self._is_reprojected:
            own.checked(shapely.get_coordinates(self._polygons))
        self._area, self._middle = _united(self._polygons), 0.0
        if self._width and own.frame.x_range:
            self._area = fold(self._area, own.frame.x_range)
            self._middle = sum(own.frame.x_range) / 2
        shapely.prepare(self._area)
        self._vertices = max(int(shapely.get_num_coordinates(self._area)), 1)

    def boxes(self) -> Array:
        """A row of xmin, ymin, xmax and ymax for each polygon, in the output's CRS."""
        shells = curves_of(shapely.get_exterior_ring(self._polygons))
        boxes = boxes_of(paths_on(self._space, shells, self._own))
        if not np.isfinite(boxes).all():
            raise InputError(
                "Part of the mask has no place in the output's CRS. Give an extent, or clip the "
                "mask to the area first."
            )
        if self._is_reprojected and self._space.is_geographic:
            # A ring round a pole does not reach it, but what the ring holds does.
            for y in (-self._space.world_width / 4, self._space.world_width / 4):
                if self.holds(np.array([[0, y]]))[0]:
                    boxes = np.vstack([boxes, [boxes[0, 0], y, boxes[0, 0], y]])
        return boxes

    def holds(self, points: Array) -> Array:
        points, inside = self._on_own_map(points), np.empty(len(points), bool)
        # A point's ray may cross most edges of a spiky polygon, and GEOS cannot be cancelled.
        for part in slices(len(points), max(_CROSSINGS_AT_ONCE / self._vertices, _LEAST_POINTS)):
            checkpoint()
            inside[part] = shapely.intersects_xy(self._area, *points[part].T)
        return inside

    def blank(self, grid: Grid, window: Window, *tiles: Array) -> None:
        """Sets NaN where a cell's centre is outside."""
        is_outside = ~self.cells(grid, window)
        for tile in tiles:
            tile[is_outside] = np.nan

    def cells(self, grid: Grid, window: Window) -> Array:
        """A mask of those whose centres are inside."""
        inside = np.empty(window.shape, bool)
        for block in window.tiles(_BLOCK, _BLOCK):
            inside[block.within(window)] = self._holds_cells(grid, block)
        return inside

    def _holds_cells(self, grid: Grid, block: Window) -> Array:
        """A block lies inside its rim on any map. Where a seam or a pole tears the rim, a step
        along it is long, and the margin makes the box too large to decide."""
        x, y = np.broadcast_arrays(*grid.centres(*block.indexes()))
        rim = np.column_stack([np.r_[a[0], a[:, -1], a[-1, ::-1], a[::-1, 0]] for a in (x, y)])
        rim = self._on_own_map(rim)
        margin = np.abs(np.diff(rim, axis=0)).max()
        if np.isfinite(margin):
            box = shapely.box(*(rim.min(axis=0) - margin), *(rim.max(axis=0) + margin))
            if (is_inside := self._area.covers(box)) or not self._area.intersects(box):
                return np.full(block.shape, is_inside)
        return self.holds(paired(x, y)).reshape(block.shape)

    def _on_own_map(self, points: Array) -> Array:
        if self._is_reprojected and self._space.is_geographic:
            # A grid that has grown to whole cells may pass a pole.
            pole = self._space.world_width / 4
            points = points.clip([-np.inf, -pole], [np.inf, pole])
        return nearest_lap(self._own.reproject(points, self._space), self._middle, self._width)

"""Limits a result to the inside of some polygons."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import shapely
from qgis.core import Qgis
from shapely.geometry.base import BaseGeometry

from ...compute._arrays import Array, paired, slices, weighted_slices
from ...compute._edge_search.trees import hilbert_keys
from ...compute._geometry.polygons import curves_of, polygon_parts
from ...compute._geometry.seam import fold
from ...compute._geometry.validity import mended, validity_faults
from ...compute.grid import Grid, Window
from ...runtime.errors import InputError
from ...runtime.job import Job
from ...runtime.progress import checkpoint
from ..crs.coordinates import CoordinateSpace
from ..crs.reprojection import boxes_of, paths_on, wrapped_near
from ..vector.columns import objects
from ..vector.geometry import to_shapely
from ..vector.normalise import with_validity_masks
from ..vector.source import VectorInput

_BLOCK = 64
_CROSSINGS_AT_ONCE = 2e7
_LEAST_POINTS = 256
_VERTICES_AT_ONCE = 40_000


def _partial_unions(polygons: Array) -> Iterator[BaseGeometry]:
    """Yield unions of neighbours, since one union of them all could not be cancelled."""
    polygons = polygons[np.argsort(hilbert_keys(shapely.bounds(polygons)[:, :2]))]
    for part in weighted_slices(shapely.get_num_coordinates(polygons), _VERTICES_AT_ONCE):
        checkpoint()
        some = polygons[part]
        yield some[0] if len(some) == 1 else shapely.union_all(some)


class Mask:
    """The union of a layer's polygons, against which points and cells of `space` are tested.

    They are tested in the mask's own CRS, where its edges are straight and no seam or pole tears
    it. With `wraps`, points that lie a whole world apart count as the same.
    """

    def __init__(self, source: VectorInput, space: CoordinateSpace, wraps: bool, job: Job) -> None:
        source.require_kind([Qgis.GeometryType.Polygon], "The mask must be polygons")
        source.fate_of_invalid = "mended"
        [(batch, is_valid)] = with_validity_masks(iter([source.read()]), job)
        self._mask_space = own = source.space
        self._space = space
        self._is_reprojected = own.crs != space.crs
        self._width = own.world_width if wraps or self._is_reprojected else 0
        # Mended together, parts that overlap would cancel, and a collapsed one would stop GEOS.
        shapes, rows = polygon_parts(to_shapely(batch.geometries))
        doubtful = np.flatnonzero(~is_valid[rows])
        for part in doubtful[list(validity_faults(shapes[doubtful]))]:
            checkpoint()
            shapes[part] = mended(shapes[part], own.owner)
        self._polygons, _ = polygon_parts(shapes)
        if not len(self._polygons):
            raise InputError(f"{own.owner} has no polygon with an area. Choose another layer.")
        if self._width or self._is_reprojected:
            own.checked(shapely.get_coordinates(self._polygons))
        areas = _partial_unions(self._polygons)
        self._middle = 0.0
        if self._width and (x_range := own.frame.x_range):
            areas = (fold(area, x_range) for area in areas)
            self._middle = sum(x_range) / 2
        self._areas = objects(areas)
        self._tree = shapely.STRtree(self._areas)
        shapely.prepare(self._areas)

    def boxes(self) -> Array:
        """Return a row of xmin, ymin, xmax and ymax for each polygon, in the output's CRS."""
        shells = curves_of(shapely.get_exterior_ring(self._polygons))
        boxes = boxes_of(paths_on(self._space, shells, self._mask_space))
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
        """Return which points lie inside the mask or on its edge."""
        return self._points_in(self._areas, points)

    def _points_in(self, areas: Array, points: Array) -> Array:
        x, y = self._to_mask_crs(points).T
        inside = np.zeros(len(points), bool)
        for area in areas:
            west, south, east, north = area.bounds
            near = np.flatnonzero((west <= x) & (x <= east) & (south <= y) & (y <= north) & ~inside)
            # A point's ray may cross most edges of a spiky polygon, and GEOS cannot be cancelled.
            step = _CROSSINGS_AT_ONCE / (1 + shapely.get_num_coordinates(area))
            for part in slices(len(near), max(step, _LEAST_POINTS)):
                checkpoint()
                inside[near[part]] = shapely.intersects_xy(area, x[near[part]], y[near[part]])
        return inside

    def blank(self, grid: Grid, window: Window, *tiles: Array) -> None:
        """Set NaN in the window's `tiles` wherever a cell's centre is outside the mask."""
        is_outside = ~self.cells(grid, window)
        for tile in tiles:
            tile[is_outside] = np.nan

    def cells(self, grid: Grid, window: Window) -> Array:
        """Return which cells of a window have their centres inside the mask."""
        inside = np.empty(window.shape, bool)
        for block in window.tiles(_BLOCK, _BLOCK):
            inside[block.within(window)] = self._block_mask(grid, block)
        return inside

    def _block_mask(self, grid: Grid, block: Window) -> Array:
        """Return which cells of a block are inside, from the box round its rim where that decides.

        A block lies inside its rim on any map. Where a seam or a pole tears the rim, a step along
        it is long, and the margin makes the box too large to decide.
        """
        x, y = np.broadcast_arrays(*grid.centres(*block.indexes()))
        rim = np.column_stack([np.r_[a[0], a[:, -1], a[-1, ::-1], a[::-1, 0]] for a in (x, y)])
        rim = self._to_mask_crs(rim)
        margin = np.abs(np.diff(rim, axis=0)).max()
        areas = self._areas
        if np.isfinite(margin):
            box = shapely.box(*(rim.min(axis=0) - margin), *(rim.max(axis=0) + margin))
            areas = areas[self._tree.query(box)]
            if shapely.covers(areas, box).any():
                return np.ones(block.shape, bool)
            if not len(areas := areas[shapely.intersects(areas, box)]):
                return np.zeros(block.shape, bool)
        return self._points_in(areas, paired(x, y)).reshape(block.shape)

    def _to_mask_crs(self, points: Array) -> Array:
        if self._is_reprojected:  # A grid that has grown to whole cells may pass a pole.
            points = self._space.within_poles(points)
        return wrapped_near(
            self._mask_space.reproject(points, self._space), self._middle, self._width
        )

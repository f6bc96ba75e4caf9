"""What a distance raster measures to: features, or cells of another raster."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ...compute._arguments.missing_codes import NO_CODE
from ...compute._arrays import Array, Bounds, paired, thinned
from ...compute._edge_search.placement import Placement
from ...compute._edge_search.shapes import IndexedShapes, IndexedTargets
from ...compute._raster.resampling import NearestResampler
from ...compute.grid import Grid, Window
from ...layers.crs.coordinates import CoordinateSpace
from ...layers.crs.measure import Measure
from ...layers.crs.reprojection import bounds_on, wrapped_near
from ...layers.raster.area import bounds_with_mask
from ...layers.raster.source import RasterSource
from ...layers.raster.study_area import cells_under
from ...layers.vector import shapes
from ...layers.vector.source import VectorInput
from ...runtime.errors import InputError
from ...runtime.job import Job

if TYPE_CHECKING:
    from ...layers.raster.mask import Mask

_MOST_RIM_CELLS = 30_000_000
_BYTES_PER_CELL = 40
_CELLS_READ_AT_ONCE = 1 << 22


class DistanceSources:
    """The base of the sources that a distance raster measures to."""

    measure: Measure
    labels: Array
    """The allocation's value for each target, and perhaps further values that it may hold."""
    label_name: str
    cell: float | None = None
    """The default pixel size."""

    def own_grid(self, mask: Mask | None) -> Grid | None:
        """Return the grid to use if the user asks for none, or None if the sources have none."""
        return None

    def boxes(self) -> Array:
        """Return rows of xmin, ymin, xmax and ymax on the output's map."""
        raise NotImplementedError

    def indexed(self, bounds: Bounds) -> tuple[IndexedTargets, Placement | None]:
        """Return the sources as targets, and their map if it is not the output's."""
        raise NotImplementedError

    def labels_under(self, grid: Grid, window: Window) -> Array | None:
        """Return the label of the source that each cell lies on, or NaN.

        Return None if the search itself finds those cells.
        """
        return None

    def bounds(self, mask: Mask | None) -> Bounds:
        boxes, measure = self.boxes(), self.measure
        if not len(boxes) and not mask:
            raise InputError("No source has a place in the output's CRS. Check both CRSs.")
        return bounds_with_mask(boxes[:, :2], boxes[:, 2:], mask, measure.world_width)


class FeatureSources(DistanceSources):
    def __init__(self, source: VectorInput, field: str, measure: Measure, job: Job) -> None:
        self.measure = measure
        self.label_name = field or "feature id"
        read = source.read([field] if field else [])
        self._layer = shapes.TargetLayer(source, read, measure, job.monitor)
        batch = self._layer.batch
        sample = shapes.sample_of(batch.geometries)
        measure.check_coordinates(measure.space.reproject(sample, source.space))
        source.missing_value = NO_CODE  # A label is copied, and 9999 is as good as any.
        self.labels = source.required_numbers(batch.columns[0], field) if field else batch.ids
        if missing := np.count_nonzero(np.isnan(self.labels)):
            job.monitor.warn(
                f"{missing:,} feature(s) have no number in '{field}'. The allocation has no data "
                "where they are nearest."
            )

    def boxes(self) -> Array:
        layer = self._layer
        return shapes.boxes_on(self.measure.space, layer.batch.geometries, layer.source.space)

    def indexed(self, bounds: Bounds) -> tuple[IndexedTargets, Placement | None]:
        return self._layer.indexed(bounds)


class CellSources(DistanceSources):
    """The source cells of a raster.

    From outside the sources, the nearest is one on their rim. Only those are indexed, in reading
    order.
    """

    label_name = "cell value"

    def __init__(
        self,
        raster: RasterSource,
        space: CoordinateSpace,
        values: list[float],
        measure: Measure,
        job: Job,
    ) -> None:
        self.measure = measure
        self._raster, self._space = raster, space
        self._values = values
        self._job = job
        self._is_on_own_map = space.crs == measure.space.crs
        if self._is_on_own_map:
            self.cell = float(np.hypot(raster.grid.transform[1], raster.grid.transform[4]))
        self._points, self.labels = self._read_rim()
        sample = thinned(self._points, 50)
        measure.check_coordinates(measure.space.reproject(sample, space))

    def _read(self, window: Window) -> Array:
        """Read the cells' values, with NaN for one that is no source or lies beyond the raster."""
        values = np.full(window.shape, np.nan, self._raster.dtype)
        if (inside := window & self._raster.grid.window).cells:
            values[inside.within(window)] = self._raster.read(inside)
        wanted = np.array(self._values, values.dtype)
        is_other = ~np.isin(values, wanted) if self._values else (values == 0) | np.isinf(values)
        values[is_other] = np.nan
        return values

    def _read_rim(self) -> tuple[Array, Array]:
        """Return the centres and the values of the source cells that border other cells.

        The values end with the least and the greatest of all sources, and one that is not whole if
        there is any, since cells within the rim may hold those.
        """
        grid = self._raster.grid
        points, labels, others = [], [], []
        count = 0
        rows = max(1, int(min(self._job.memory / _BYTES_PER_CELL, 1 << 23) // grid.columns))
        for strip in grid.window.tiles(rows, grid.columns):
            self._job.progress(strip.top / grid.rows)
            values = self._read(strip.grown(1, 1))
            is_source = ~np.isnan(values)
            is_inner = is_source[:-2] & is_source[1:-1] & is_source[2:]
            is_inner = is_inner[:, :-2] & is_inner[:, 1:-1] & is_inner[:, 2:]
            row, column = np.nonzero(is_source[1:-1, 1:-1] & ~is_inner)
            count += len(row)
            if count > _MOST_RIM_CELLS:
                raise InputError(
                    f"{self._space.owner} has over {_MOST_RIM_CELLS:,} source cells that border "
                    "other cells. Clip or sieve it, or choose fewer source values."
                )
            points.append(paired(*grid.centres(row + strip.top, column)))
            labels.append(values[row + 1, column + 1])
            if len(found := values[is_source]):
                others.append([found.min(), found.max(), *found[found != np.floor(found)][:1]])
        if not count:
            wanted = "has a source value" if self._values else "is neither 0 nor no data"
            raise InputError(
                f"{self._space.owner} has no cell that {wanted}. Check the band and the source "
                "values."
            )
        return np.concatenate(points), np.concatenate([*labels, *others]).astype(np.float64)

    def own_grid(self, mask: Mask | None) -> Grid | None:
        """Return the raster's own grid, with more cells where the mask reaches beyond it."""
        grid = self._raster.grid
        if not mask:
            return grid
        return grid.crop(grid.window | cells_under(mask.boxes(), grid, self.measure.world_width))

    def _on_own_map(self, points: Array) -> Array:
        """Bring points of the output's map onto the raster's, in its own range of longitudes."""
        space = self.measure.space
        west, _, east, _ = self._raster.grid.bounds
        if space.is_geographic and not self._is_on_own_map:
            points = np.where(np.abs(points[:, 1:]) > space.world_width / 4, np.nan, points)
        width = self.measure.world_width if self._is_on_own_map else self._space.world_width
        return wrapped_near(self._space.reproject(points, space), (west + east) / 2, width)

    def boxes(self) -> Array:
        bounds = self._raster.grid.bounds
        if self._is_on_own_map:
            return np.array([bounds])
        return np.array([bounds_on(self.measure.space, bounds, self._space)])

    def indexed(self, bounds: Bounds) -> tuple[IndexedTargets, Placement | None]:
        metric = self.measure.metric
        placement = shapes.placement_of(self._space, self.measure)
        centres = IndexedShapes.of_points(self._points, metric, placement)
        return IndexedTargets.of(centres, metric), None

    def labels_under(self, grid: Grid, window: Window) -> Array:
        if self._is_on_own_map and grid == self._raster.grid:
            return self._read(window)
        own = self._raster.grid
        resample = NearestResampler(grid, own, self._read, _CELLS_READ_AT_ONCE, self._on_own_map)
        return resample(window)

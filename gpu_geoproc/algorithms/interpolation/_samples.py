"""Reads what the three IDW tools share: samples, barriers and the mask."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from qgis.core import Qgis

from ...compute import idw
from ...compute.arrays import Array
from ...compute.grid import Grid
from ...layers.crs import Space
from ...layers.measure import Measure
from ...layers.raster.area import bounds_with_mask, read_mask
from ...layers.raster.writer import Band, CellType, RasterLayout
from ...layers.reprojection import Bounds
from ...layers.vector import geometry
from ...layers.vector.columns import Batch
from ...layers.vector.source import VectorInput
from ...runtime.errors import InputError
from ...runtime.job import Job
from ._parameters import Sampling

if TYPE_CHECKING:
    from ...layers.raster.mask import Mask


class Samples:
    """In the CRS of `space`, by default the layer's own."""

    def __init__(self, given: Sampling, job: Job, space: Space | None = None) -> None:
        source, field = given.source, given.field
        self._given = given
        self._job = job
        self.space = space or source.space
        self.measure = Measure(self.space, given.method, given.units, job.monitor)
        if not field and not source.has_z and source.kind != Qgis.GeometryType.Unknown:
            raise InputError(
                f"{source.title} has no Z coordinates. Choose the field that holds the values."
            )
        with job.stage(0, 0.1):
            batch = source.read([field] if field else [])

        xyz, rows = geometry.vertices(batch)
        values = source.numbers(batch.columns[0], field)[rows] if field else xyz[:, 2]
        if not field:
            source.check_for_codes(values, "The Z coordinate")
        points = self.space.reproject(np.ascontiguousarray(xyz[:, :2]), source.space)
        if not self.measure.metric.is_planar:
            points = self.space.checked(points)
        placed = np.isfinite(self.measure.located(points)[:, 1])
        has_value = np.isfinite(values)
        for skipped, reason in (
            (~has_value, "have no value"),
            (~placed, "have no place in the output's CRS"),
        ):
            if skipped.any():
                job.monitor.warn(f"Skipped {skipped.sum():,} sample(s) that {reason}.")
        if not (used := placed & has_value).any():
            raise InputError(
                f"{source.title} has no sample with a location and a number. Choose a field that "
                "holds numbers."
            )
        self._placed = points if placed.all() else points[placed]
        self.points, self.values, self.ids = (
            array if used.all() else array[used] for array in (points, values, batch.ids[rows])
        )
        job.monitor.info(f"Using {len(self.values):,} sample(s).")

    def bounds(self, mask: Mask | None) -> Bounds:
        """Of the samples and the mask, the short way round the world."""
        width = 0 if self.measure.metric.is_planar else self.space.world_width
        return bounds_with_mask(self._placed, self._placed, mask, width)

    def layout(self, grid: Grid, *, is_double: bool) -> RasterLayout:
        # A vertical CRS would label the values as heights, which only the samples' Z are.
        field, space = self._given.field, self.space
        has_heights = not field and space.crs == self._given.source.space.crs
        cell_type = CellType.real(is_double, (self.values.min(), self.values.max()))
        crs = space.crs if has_heights else space.horizontal_crs
        return RasterLayout(grid, crs, cell_type, [Band(field or "Z")])

    def options(self, power: float = 2, neighbours: int = 0) -> idw.Options:
        given, measure = self._given, self.measure
        measure.check_units(given.radius_title, given.radius)
        return idw.Options(
            power=power,
            neighbours=neighbours,
            radius=measure.scaled(given.radius),
            min_points=given.min_points,
            smoothing=given.smoothing * measure.factor,
            metric=measure.metric,
            frame=measure.frame,
            barriers=self._segments(given.barriers) if given.barriers else None,
        )

    def _segments(self, source: VectorInput) -> Array:
        source.require_kind(
            [Qgis.GeometryType.Line, Qgis.GeometryType.Polygon],
            "Barriers must be lines or polygons",
        )
        parts = [
            geometry.segments(batch.geometries, source.space, self.space)
            for batch in source.batches()
        ]
        segments = np.concatenate([np.zeros((0, 2, 2)), *parts])
        if not np.isfinite(segments).all():
            raise InputError(
                f"{source.title} reaches beyond the output's CRS. Clip it to the area first."
            )
        return segments

    def mask(self) -> Mask | None:
        return read_mask(self._given.mask, self.measure, self._job)

    def place(self, batch: Batch, source: VectorInput) -> tuple[Array, Array]:
        """Another layer's points on the samples' map, and which have a place there, inside the
        mask."""
        xyz = geometry.single_points(batch.geometries, batch.ids, source.title)
        points = self.space.reproject(xyz[:, :2], source.space)
        is_wanted = np.isfinite(self.measure.located(points)[:, 1])
        if (mask := self.mask()) and is_wanted.any():
            is_wanted &= mask.holds(points)
        return points, is_wanted

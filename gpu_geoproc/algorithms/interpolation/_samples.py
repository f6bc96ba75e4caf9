"""Reads what the three IDW tools share: samples, barriers and the mask."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from qgis.core import Qgis

from ...compute import idw
from ...layers.crs import Space
from ...layers.reprojection import Bounds, joint_bounds
from ...layers.vector import geometry
from ...runtime.errors import InputError
from ..base.run import Run

if TYPE_CHECKING:
    from ...layers.raster.mask import Mask


class Samples:
    """In the CRS of `space`, by default the layer's own."""

    def __init__(self, run: Run, space: Space | None = None) -> None:
        self._run, source = run, run.source("INPUT")
        self.source, self.space = source, space or source.space
        self.measure = run.measure(self.space)
        field = run.text("FIELD")
        if not field and not source.has_z and source.kind != Qgis.GeometryType.Unknown:
            raise InputError(
                f"{source.title} has no Z coordinates. Choose the field that holds the values."
            )
        with run.job.stage(0, 0.1):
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
                run.warn(f"Skipped {skipped.sum():,} sample(s) that {reason}.")
        if not (used := placed & has_value).any():
            raise InputError(
                f"{source.title} has no sample with a location and a number. Choose a field that "
                "holds numbers."
            )
        self._placed = points if placed.all() else points[placed]
        self.points, self.values, self.ids = (
            array if used.all() else array[used] for array in (points, values, batch.ids[rows])
        )
        run.info(f"Using {len(self.values):,} sample(s).")

    def bounds(self, mask: Mask | None) -> Bounds:
        """Of the samples and the mask, the short way round the world."""
        x, y = self._placed.T
        width = 0 if self.measure.metric.is_planar else self.space.world_width
        if mask is None:
            return joint_bounds(x, x, y, width)
        west, south, east, north = mask.boxes().T
        return joint_bounds(np.r_[x, west], np.r_[x, east], np.r_[y, south, north], width)

    def neighbourhood(self) -> idw.Options:
        run, barriers = self._run, None
        if run.is_set("BARRIERS"):
            source = run.source("BARRIERS")
            source.require_kind(
                [Qgis.GeometryType.Line, Qgis.GeometryType.Polygon],
                "Barriers must be lines or polygons",
            )
            parts = [
                geometry.segments(batch.geometries, source.space, self.space)
                for batch in source.batches()
            ]
            barriers = np.concatenate([np.zeros((0, 2, 2)), *parts])
            if not np.isfinite(barriers).all():
                raise InputError(
                    f"{source.title} reaches beyond the output's CRS. Clip it to the area first."
                )
        return idw.Options(
            radius=run.distance("RADIUS", self.measure),
            min_points=run.integer("MIN_POINTS"),
            smoothing=run.number("SMOOTHING") * self.measure.factor,
            metric=self.measure.metric,
            frame=self.measure.frame,
            barriers=barriers,
        )

    def options(self) -> idw.Options:
        run = self._run
        return replace(
            self.neighbourhood(),
            power=run.number("DISTANCE_COEFFICIENT"),
            neighbours=run.integer("NEIGHBORS"),
        )

    def mask(self) -> Mask | None:
        if not self._run.is_set("MASK"):
            return None
        from ...layers.raster.mask import Mask

        source = self._run.source("MASK")
        source.require_kind([Qgis.GeometryType.Polygon], "The mask must be polygons")
        with self._run.job.stage(0, 0):
            wraps = not self.measure.metric.is_planar
            return Mask(source.read().geometries, source.space, self.space, wraps)

"""From features to a row for each zone."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from qgis.core import Qgis

from ...compute._arguments.skipped import listed
from ...compute._arrays import Array
from ...compute._edge_search.paths import Paths
from ...compute._geometry.polygons import to_multipolygon_wkb
from ...compute.wkb import Wkb
from ...compute.zones import plan, report
from ...compute.zones.covers import in_all_laps
from ...compute.zones.faces import Cover
from ...layers.crs.coordinates import CoordinateSpace
from ...layers.crs.measure import Measure
from ...layers.crs.reprojection import paths_on
from ...layers.vector.columns import Batch
from ...layers.vector.shapes import in_id_order, sample_of
from ...layers.vector.source import VectorInput
from ...runtime.errors import InputError
from ...runtime.job import Job
from ._dissolving import group_numbers


class Zoning:
    """The distance and the tolerance are in the user's units."""

    def __init__(
        self, features: Batch, measure: Measure, distance: float, tolerance: float | None, job: Job
    ) -> None:
        self._measure, self._job = measure, job
        self._features = features = features[in_id_order(features)]
        measure.check(sample_of(features.geometries))
        self._paths = paths = plan.paths_of(features.geometries)
        if not measure.metric.is_planar:
            measure.space.checked(paths.points)
        distance, tolerance = distance * measure.factor, measure.scaled(tolerance)
        self._ground = plan.ground_of(measure.metric, measure.frame, distance, tolerance, paths)
        self._eraser: Cover | None = None
        job.monitor.info(
            f"Borders are true to {self._ground.tolerance / measure.factor:g} {measure.unit_name}."
        )

    def erase(self, source: VectorInput) -> None:
        source.require_kind([Qgis.GeometryType.Polygon], "What is erased must be polygons")
        job, own, space = self._job, source.space, self._measure.space
        geometries = Wkb.join([batch.geometries for batch in source.batches()])
        if not (rings := report.rings_to_erase(plan.paths_of(geometries), job.monitor)):
            return
        if own.crs == space.crs:
            self._eraser = plan.covering(rings, self._ground.x_range, job)[0]
            return
        if doubt := own.doubt_about(sample_of(geometries)):
            job.monitor.warn(doubt)
        # Whether they hold a point is asked on their own map, where no seam or pole tears them.
        on_own_map = plan.covering(rings, _x_range(own), job)[0]
        finest = self._ground.tolerance * self._measure.metric.unit**self._measure.metric.is_planar
        self._eraser = Cover(
            _drawn_on(space, rings, own, finest / 4),
            lambda points: on_own_map.labels(own.reproject(points, space)),
        )

    def zones(self, keys: list[int], title: str) -> Batch:
        """Features that are alike in the key columns make one zone."""
        features, paths, monitor = self._features, self._paths, self._job.monitor
        numbers = group_numbers(features, keys, {}) if keys else np.arange(len(features))
        firsts = np.unique(numbers, return_index=True)[1]
        if not len(paths.sizes):
            raise InputError(f"{title} has no geometry. Check that its features have a location.")
        polygons = plan.zones_of(paths, numbers, len(firsts), self._ground, self._eraser, self._job)

        is_placed = report.tell_of_empty(
            polygons,
            paths,
            numbers,
            bool(self._eraser),
            lambda rows: f"feature {listed(features.ids[rows].tolist())}",
            monitor,
        )
        return features[firsts].with_geometries(
            to_multipolygon_wkb(polygons[is_placed]).spread(is_placed)
        )


def _x_range(space: CoordinateSpace) -> tuple[float, float] | None:
    return space.frame.x_range if space.world_width else None


def _drawn_on(space: CoordinateSpace, rings: Paths, own: CoordinateSpace, metres: float) -> Paths:
    """Without the vertices that have no place there."""
    curves = paths_on(space, rings.curves, own, metres)
    points: Array = curves.points
    if space.is_geographic:  # A ring round a pole must meet its own copy, a lap on, exactly.
        points = np.round(points * 2**30) / 2**30
    is_placed = np.isfinite(points).all(axis=1)
    sizes = np.bincount(curves.owners[is_placed], minlength=len(rings.sizes))
    placed = replace(rings, points=points[is_placed], sizes=sizes)[sizes > 1]
    return in_all_laps(placed, _x_range(space))[0]

"""The zones tool's steps from features to a row for each zone."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from qgis.core import Qgis

from ...compute._arguments.skipped import listed
from ...compute._arrays import Array
from ...compute._edge_search.paths import Paths
from ...compute._geometry.polygons import to_multipolygon_wkb
from ...compute.wkb import Wkb
from ...compute.zones.covers import in_all_laps
from ...compute.zones.faces import PolygonCover
from ...compute.zones.plan import ZoneBuilder, cover_of, paths_of
from ...layers.crs.coordinates import CoordinateSpace
from ...layers.crs.measure import Measure
from ...layers.crs.reprojection import paths_on
from ...layers.vector.batch import Batch
from ...layers.vector.shapes import in_id_order, sample_of
from ...layers.vector.source import VectorInput
from ...runtime.errors import InputError
from ...runtime.job import Job
from ._dissolving import group_numbers


class LayerZoneBuilder:
    """Adapts a `ZoneBuilder` to layers. The distance and the tolerance are in the user's units."""

    def __init__(
        self, features: Batch, measure: Measure, distance: float, tolerance: float | None, job: Job
    ) -> None:
        self._measure = measure
        self._job = job
        self._features = features[in_id_order(features)]
        measure.check(sample_of(self._features.geometries))
        paths = paths_of(self._features.geometries)
        self._has_geometry = len(paths.sizes) > 0
        if not measure.metric.is_planar:
            measure.space.checked(paths.points)
        distance *= measure.factor
        tolerance = measure.scaled(tolerance)
        self._builder = ZoneBuilder(paths, measure.metric, measure.frame, distance, tolerance, job)
        accuracy = self._builder.zone_map.tolerance / measure.factor
        job.monitor.info(f"Borders are true to {accuracy:g} {measure.unit_name}.")

    def erase(self, source: VectorInput) -> None:
        """Leave the source's polygons out of all zones. They may be in another CRS."""
        source.require_kind([Qgis.GeometryType.Polygon], "What is erased must be polygons")
        own, space = source.space, self._measure.space
        geometries = Wkb.join([batch.geometries for batch in source.batches()])

        def reproject(rings: Paths) -> PolygonCover:
            if doubt := own.degrees_warning(sample_of(geometries)):
                self._job.monitor.warn(doubt)
            # Point-in-polygon tests run on the rings' own map, where no seam or pole tears them.
            on_own_map, _ = cover_of(rings, _x_range(own), self._job)
            metres = self._builder.zone_map.tolerance
            if self._measure.metric.is_planar:
                metres *= self._measure.metric.unit
            return PolygonCover(
                _reprojected(space, rings, own, metres / 4),
                lambda points: on_own_map.labels(own.reproject(points, space)),
            )

        self._builder.erase(geometries, None if own.crs == space.crs else reproject)

    def zones(self, title: str) -> Batch:
        """Return a row for each zone. Features that are equal in their columns share one.

        `title` names the input in an error.
        """
        if not self._has_geometry:
            raise InputError(f"{title} has no geometry. Check that its features have a location.")
        features = self._features
        keys = range(len(features.columns))
        numbers = group_numbers(features, keys, {}) if keys else np.arange(len(features))
        polygons, is_placed = self._builder.build(
            numbers, lambda rows: f"feature {listed(features.ids[rows].tolist())}"
        )
        _, firsts = np.unique(numbers, return_index=True)
        return features[firsts].with_geometries(
            to_multipolygon_wkb(polygons[is_placed]).spread(is_placed)
        )


def _x_range(space: CoordinateSpace) -> tuple[float, float] | None:
    """Return the world's range of x if the map repeats sideways, or else None."""
    return space.frame.x_range if space.world_width else None


def _reprojected(
    space: CoordinateSpace, rings: Paths, own: CoordinateSpace, metres: float
) -> Paths:
    """Reproject rings from `own` to `space`, true to `metres`, dropping vertices that fail."""
    curves = paths_on(space, rings.curves, own, metres)
    points: Array = curves.points
    if space.is_geographic:  # A ring round a pole must meet its copy 360° on exactly.
        points = np.round(points * 2**30) / 2**30
    is_placed = np.isfinite(points).all(axis=1)
    sizes = np.bincount(curves.owners[is_placed], minlength=len(rings.sizes))
    placed = replace(rings, points=points[is_placed], sizes=sizes)[sizes > 1]
    return in_all_laps(placed, _x_range(space))[0]

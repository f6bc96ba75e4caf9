"""Searches from the features of one layer among those of another, whatever their geometry."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...compute import distance, wkb
from ...compute._arrays import Array
from ...compute._edge_search.matches import InputBatch, Matches, ProximitySearch
from ...layers.crs.measure import Measure
from ...layers.crs.reprojection import wrapped_near
from ...layers.vector import geometry, shapes
from ...layers.vector.batch import Batch
from ...layers.vector.source import VectorInput
from ...runtime.job import Job

# Rounding degrees to a tenth of a micrometre drops the error of the round trip through x, y and z.
_DEGREE_DECIMALS = 12
_NO_LINE = wkb.header(wkb.MULTILINESTRING, 0)


@dataclass(frozen=True)
class LinkEnds:
    """The points at which shortest links start and end, on the inputs' map."""

    starts: Array
    ends: Array


class LayerSearch:
    """A `ProximitySearch` among a layer's features, with the conversions to and from the map."""

    def __init__(
        self,
        inputs: VectorInput,
        targets: shapes.TargetLayer,
        measure: Measure,
        job: Job,
        values: Array | None = None,
    ) -> None:
        self.targets = targets
        self._inputs, self._measure, self._job = inputs, measure, job
        self._target_ids_of = inputs.keys.ids_in(targets.source.keys)
        bounds = inputs.bounds if targets.is_on_other_map else None
        indexed, targets_map = targets.indexed(bounds, values, for_areas=True)
        self.search = ProximitySearch(
            indexed, job, shapes.placement_of(inputs.space, measure), targets_map
        )

    @cached_property
    def _target_positions(self) -> MapPositions:
        targets = self.targets
        return MapPositions(targets.batch.geometries, self._measure, targets.is_on_other_map)

    def input_batch(self, batch: Batch, limits: Array | float | None) -> InputBatch:
        """Prepare features for the search. One that is also a target will not find itself."""
        self._measure.check(shapes.sample_of(batch.geometries))
        own = None
        if self._target_ids_of:
            own = shapes.ranks_among(self._target_ids_of(batch.ids), self.targets.batch.ids)
        return InputBatch(batch.geometries, math.inf if limits is None else limits, own, batch)

    def input_batches(self, batches: Iterable[Batch], limit: float | None) -> Iterator[InputBatch]:
        return (self.input_batch(batch, limit) for batch in batches)

    def link_ends(self, geometries: wkb.Wkb, matches: Matches) -> LinkEnds:
        """Return the ends of the links on the inputs' map, given the inputs' `geometries`."""
        starts = MapPositions(geometries, self._measure).on_map(matches.inputs, matches.starts)
        ends = self._target_positions.on_map(matches.targets, matches.ends)
        return LinkEnds(starts, ends)

    def warn_of_lost_parts(self) -> None:
        shapes.warn_of_lost_parts(self.search.partly_lost, self._inputs.title, self._job.monitor)


class MapPositions:
    """Converts positions on some geometries from the metric's coordinates back to the map.

    A point keeps its exact coordinates, and any other geometry its range of longitudes.
    """

    def __init__(
        self, geometries: wkb.Wkb, measure: Measure, is_on_other_map: bool = False
    ) -> None:
        self._measure = measure
        self._points: Array | None = None
        self._middles: Array | None = None
        if not (measure.metric.is_planar or is_on_other_map):
            xyz, is_other = geometries.points()
            self._points = np.ascontiguousarray(xyz[:, :2])
            if is_other.any() and measure.space.world_width:
                self._middles = geometry.boxes(geometries)[:2].mean(axis=0)

    def on_map(self, rows: Array, located: Array) -> Array:
        """Convert the `located` positions, each of which lies on the geometry in its row."""
        if self._measure.metric.is_planar:
            return located
        points = (
            np.full(located.shape, np.nan) if self._points is None else self._points.take(rows, 0)
        )
        others = np.flatnonzero(np.isnan(points[:, 0]))
        found = self._measure.frame.from_lonlat(located.take(others, 0).round(_DEGREE_DECIMALS))
        if self._middles is not None:
            found = wrapped_near(
                found, self._middles[rows[others]], self._measure.space.world_width
            )
        points[others] = found
        return points


def link_lines(ends: LinkEnds, distances: Array, measure: Measure) -> wkb.Wkb:
    """Draw each link as a multilinestring.

    A link of no length is an empty line, since other tools refuse a line of one point. So is one
    with an end that the map cannot show.
    """
    is_drawn = (distances > 0) & np.isfinite(ends.starts + ends.ends).all(axis=1)
    lines = distance.connecting_lines(
        ends.starts[is_drawn], ends.ends[is_drawn], measure.metric, measure.frame
    )
    others = np.flatnonzero(~is_drawn)
    empty = wkb.Wkb.from_bytes([_NO_LINE] * len(others))
    return wkb.scatter(len(is_drawn), [(np.flatnonzero(is_drawn), lines), (others, empty)])

"""Reads the roads of a tool that measures along them, and joins other layers to them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from qgis.core import Qgis, QgsField

from ...compute._arrays import Array
from ...compute._geometry.inner_points import inner_points
from ...compute.network.places import Places
from ...compute.network.roads import RoadNetwork, require_few_closed
from ...compute.network.table import RouteQuery, RouteTable
from ...layers.crs.measure import Measure
from ...layers.vector.batch import Batch
from ...layers.vector.columns import INTEGER, TEXT, field_with_unit, objects, unique_fields
from ...layers.vector.destination import Destination
from ...layers.vector.schema import Schema
from ...layers.vector.shapes import ranks_among
from ...layers.vector.source import DataDefinedNumber, VectorInput
from ...runtime.job import Job
from ..base.road_layer import RoadLayer
from ..base.road_parameters import DirectionParameters

_KINDS = "main", "island", "scrap"


@dataclass(frozen=True)
class NetworkOptions:
    """How the roads are joined and travelled. `most_snap` is in the user's units."""

    speed: DataDefinedNumber
    directions: DirectionParameters
    is_fastest: bool
    tolerance: float
    most_snap: float | None


class Network:
    """A layer of roads, with the units that its routes are reported in."""

    def __init__(
        self, source: VectorInput, measure: Measure, options: NetworkOptions, job: Job
    ) -> None:
        self.measure, speed = measure, options.speed
        with job.stage(0, 0.5):
            self._layer = layer = RoadLayer(
                source, {"speed": speed}, options.directions, job, measure
            )
        if field := speed.formula and speed.formula.field():
            fix = f'give SPEED the expression nullif("{field}", 0)'
            require_few_closed(layer.batch.settings["speed"], fix)
        self.crs = source.space.crs
        self.metres = measure.factor * (measure.metric.unit if measure.metric.is_planar else 1)
        """The metres in one of the user's units."""
        self.is_fastest = options.is_fastest
        self.cost_factor = 1.0 if self.is_fastest else self.metres
        self.cost_unit = "min" if self.is_fastest else measure.unit_symbol
        self.roads = RoadNetwork(
            layer.roads,
            measure.metric,
            options.tolerance,
            None if options.most_snap is None else options.most_snap * self.metres,
            job,
            layer.located,
        )

    def join(self, source: VectorInput, batch: Batch, noun: str) -> Places:
        points = inner_points(batch.geometries)
        source.check_crs_for(self.measure.space, points)
        return self.roads.join(self._layer.located(points, source.space), noun)

    def table(
        self,
        inputs: tuple[VectorInput, Batch],
        targets: tuple[VectorInput, Batch],
        nearest: int,
        limit: float | None,
        *,
        has_pairs: bool = True,
        has_lines: bool = False,
        is_inbound: bool = False,
    ) -> RouteTable:
        """Prepare the routes, within a limit in metres or minutes. Sort the targets by id."""
        starts, ends = self.join(*inputs, "input"), self.join(*targets, "target")
        own: Array | None = None
        if target_ids_of := inputs[0].keys.ids_in(targets[0].keys):
            own = ranks_among(target_ids_of(inputs[1].ids), targets[1].ids)
        query = RouteQuery(nearest, limit, own, is_inbound, has_lines)
        return self.roads.table(starts, ends, query, self.is_fastest, has_pairs)

    def write_parts(self, output: Destination) -> None:
        lines, parts, is_scrap, metres = self.roads.drawn_parts()
        kinds = np.where(is_scrap, 2, parts.clip(0, 1)).astype(np.int64)
        fields = unique_fields(
            QgsField("part", INTEGER),
            QgsField("kind", TEXT),
            field_with_unit("length", self.measure.unit_symbol),
        )
        schema = Schema(fields, Qgis.WkbType.MultiLineString, self.crs)
        with output.open(schema) as write:
            write(lines, [parts.astype(np.int32) + 1, objects(_KINDS)[kinds], metres / self.metres])

"""Reads the roads of a tool that measures along them, and joins other layers to them."""

from __future__ import annotations

import numpy as np
from qgis.core import Qgis, QgsField

from ... import layers
from ...compute._arrays import Array
from ...compute._geometry.inner_points import inner_points
from ...compute.network.places import Places
from ...compute.network.roads import RoadNetwork, require_few_closed
from ...compute.network.table import RouteQuery, RouteTable
from ...layers.vector.batch import Batch
from ...layers.vector.columns import INTEGER, TEXT, field_with_unit, objects, unique_fields
from ...layers.vector.schema import Schema
from ...layers.vector.shapes import ranks_among
from ...layers.vector.source import VectorInput
from ..base.road_layer import RoadLayer
from ..base.road_parameters import DirectionParameters
from ..base.run import Run

_KINDS = "main", "island", "scrap"


class NetworkRun:
    """A run's roads, with the units that it reports in. Reading them writes `OUTPUT_ISLANDS`."""

    def __init__(self, run: Run) -> None:
        self._run = run
        source = run.source("NETWORK")
        source.space.require_crs()
        self.measure = measure = run.measure(source.space)
        speed = run.data_defined("SPEED")
        with run.job.stage(0, 0.5):
            self._layer = layer = RoadLayer(
                source, {"speed": speed}, DirectionParameters.of(run), run.job, measure
            )
        if field := speed.formula and speed.formula.field():
            fix = f'give SPEED the expression nullif("{field}", 0)'
            require_few_closed(layer.batch.settings["speed"], fix)
        self.crs = source.space.crs
        self.metres = measure.factor * (measure.metric.unit if measure.metric.is_planar else 1)
        """The metres in one of the user's units."""
        self.is_fastest = run.choice("STRATEGY") == 1
        self.cost_factor = 1.0 if self.is_fastest else self.metres
        self.cost_unit = run.unit = "min" if self.is_fastest else measure.unit_symbol
        most_snap = run.optional_number("MAX_SNAP")
        self.roads = RoadNetwork(
            layer.roads,
            measure.metric,
            run.number("TOLERANCE"),
            None if most_snap is None else most_snap * self.metres,
            run.job,
            layer.located,
        )
        if run.is_set("OUTPUT_ISLANDS"):
            self._write_parts()

    def join(self, source: VectorInput, batch: Batch, noun: str) -> Places:
        points = inner_points(batch.geometries)
        source.check_crs_for(self.measure.space, points)
        return self.roads.join(self._layer.located(points, source.space), noun)

    def table(
        self,
        inputs: tuple[VectorInput, Batch],
        targets: tuple[VectorInput, Batch],
        nearest: int,
        *,
        has_pairs: bool = True,
        has_lines: bool = False,
        is_inbound: bool = False,
    ) -> RouteTable:
        """Prepare the routes between two layers. The targets must be sorted by id."""
        starts, ends = self.join(*inputs, "input"), self.join(*targets, "target")
        own: Array | None = None
        if target_ids_of := inputs[0].keys.ids_in(targets[0].keys):
            own = ranks_among(target_ids_of(inputs[1].ids), targets[1].ids)
        limit = self._run.optional_number("MAX_COST")
        if limit is not None and not self.is_fastest:
            self.measure.check_units(self._run.title("MAX_COST"), limit)
            limit *= self.metres
        query = RouteQuery(nearest, limit, own, is_inbound, has_lines)
        return self.roads.table(starts, ends, query, self.is_fastest, has_pairs)

    def _write_parts(self) -> None:
        lines, parts, is_scrap, metres = self.roads.drawn_parts()
        kinds = np.where(is_scrap, 2, parts.clip(0, 1)).astype(np.int64)
        fields = unique_fields(
            QgsField("part", INTEGER),
            QgsField("kind", TEXT),
            field_with_unit("length", self.measure.unit_symbol),
        )
        schema = Schema(fields, Qgis.WkbType.MultiLineString, self.crs)
        with self._run.vector_output("OUTPUT_ISLANDS").open(schema) as write:
            write(lines, [parts.astype(np.int32) + 1, objects(_KINDS)[kinds], metres / self.metres])
        subject = self._run.layer_name("NETWORK")
        self._run.present("OUTPUT_ISLANDS", layers.styles.legends.network_parts, subject=subject)

"""Writes straight links between two layers, as a distance matrix or as a join."""

from __future__ import annotations

import numpy as np
from qgis.core import Qgis, QgsField

from ...compute import wkb
from ...compute._arrays import Array, spread
from ...compute._edge_search.matches import Matches
from ...compute.distance.table import DistanceTable
from ...layers.crs.measure import Measure
from ...layers.vector.batch import Batch
from ...layers.vector.columns import REAL, field_with_unit, nullable
from ...layers.vector.destination import Destination
from ...layers.vector.source import VectorInput
from ._joining import JoinOptions, JoinWriter
from ._layer_search import LayerSearch, LinkEnds, link_lines
from ._layouts import MatrixWriter
from ._matrix import MatrixLayers

_ENDS = ("feature_x", "feature_y", "nearest_x", "nearest_y")
_ROWS_WORTH_COUNTING = 1e8


class LinkMatrixWriter(MatrixWriter[Matches]):
    """Writes a distance matrix. Its `geometry` is "points", "lines" or "none"."""

    def __init__(
        self,
        destination: Destination,
        layers: MatrixLayers,
        table: DistanceTable,
        geometry: str,
        has_bearing: bool,
    ) -> None:
        both, rows = (layers.inputs, layers.targets), (table.input_rows, table.target_rows)
        unit, factor = layers.measure.unit_symbol, layers.measure.factor
        super().__init__(destination, both, rows, geometry != "none", unit, factor, layers.job)
        self._layers, self._geometry, self._has_bearing = layers, geometry, has_bearing
        self._has_z = all(each.source.has_z for each in both) and layers.has_only_points
        self._pair_type = {
            "points": Qgis.WkbType.MultiPointZ if self._has_z else Qgis.WkbType.MultiPoint,
            "lines": Qgis.WkbType.MultiLineString,
            "none": Qgis.WkbType.NoGeometry,
        }[geometry]
        self._pair_fields = [field_with_unit("Distance", unit)]
        if has_bearing:
            self._pair_fields.append(field_with_unit("Bearing", "°"))

    def _no_pairs(self) -> Matches:
        return Matches.join([])

    def _pair_columns(
        self, pairs: Matches, rows: Array, is_pair: Array, target_rows: Array
    ) -> tuple[wkb.Wkb | None, list[Array]]:
        layers = self._layers
        values = [pairs.distances / layers.measure.factor]
        if self._has_bearing:
            values.append(layers.measure.bearings(pairs.starts, pairs.ends))
        shapes = None
        if self._geometry != "none":
            ends = layers.link_ends(rows[is_pair], target_rows, pairs)
            if self._geometry == "lines":
                shapes = link_lines(ends, pairs.distances, layers.measure).spread(is_pair)
            else:
                shapes = self._point_pairs(rows, is_pair, target_rows, ends)
        return shapes, [nullable(spread(column, is_pair)) for column in values]

    def _point_pairs(
        self, row: Array, is_pair: Array, target_rows: Array, ends: LinkEnds
    ) -> wkb.Wkb:
        """Return both ends of each link as a multipoint. A point without a target is both ends."""
        starts = self._layers.inputs.xyz[row, : 3 if self._has_z else 2]
        stops = starts.copy()
        starts[is_pair, :2], stops[is_pair, :2] = ends.starts, ends.ends
        if self._has_z:
            stops[is_pair, 2] = self._layers.targets.xyz[target_rows, 2]
        placed = ~np.isnan(starts[:, 0] + stops[:, 0])
        return wkb.from_point_pairs(starts[placed], stops[placed]).spread(placed)


class LinkJoinWriter(JoinWriter[Matches]):
    """Writes a join by nearest, in the columns of QGIS's own."""

    def __init__(
        self,
        join: JoinOptions,
        inputs: VectorInput,
        layer_search: LayerSearch,
        measure: Measure,
        has_bearing: bool,
    ) -> None:
        added = [field_with_unit("distance", measure.unit_symbol)]
        added += [QgsField(name, REAL) for name in _ENDS]
        added += [field_with_unit("bearing", "°")] if has_bearing else []
        super().__init__(join, inputs, layer_search.targets.batch, added)
        self._layer_search, self._measure, self._has_bearing = layer_search, measure, has_bearing

    def _least_rows(self, limit: float | None) -> tuple[int, str]:
        inputs, join, search = self._inputs, self._join, self._layer_search.search
        if join.keeps_ties and inputs.count * search.targets.deepest_stack > _ROWS_WORTH_COUNTING:
            input_batches = self._layer_search.input_batches(inputs.batches(), limit)
            return search.count_with_ties(input_batches, inputs.count, join.nearest), (
                f"Up to {search.targets.deepest_stack:,} features of layer 2 have the same "
                "geometry, and all tie. Set TIES to keep exactly as many as asked for"
            )
        return super()._least_rows(limit)

    def _values(self, batch: Batch, matches: Matches, is_pair: Array) -> list[Array]:
        ends = self._layer_search.link_ends(batch.geometries, matches)
        values = [matches.distances / self._measure.factor, *ends.starts.T, *ends.ends.T]
        if self._has_bearing:
            values.append(self._measure.bearings(matches.starts, matches.ends))
        return [nullable(spread(column.copy(), is_pair)) for column in values]

    def _drawn(self, batch: Batch, matches: Matches) -> wkb.Wkb:
        ends = self._layer_search.link_ends(batch.geometries, matches)
        return link_lines(ends, matches.distances, self._measure)

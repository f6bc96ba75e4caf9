"""Writes distances in the matrix's three layouts. An input without a target gets a row of NULLs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeVar

import numpy as np
from qgis.core import Qgis, QgsField
from qgis.PyQt.QtCore import Qt

from ...compute import wkb
from ...compute._arrays import Array, owners_of, spread
from ...compute._edge_search.matches import Matches
from ...compute.distance.table import Blocks, DistanceTable, dense_blocks
from ...layers.vector.carried import picked
from ...layers.vector.columns import LONG, field_with_unit, nullable, renamed, unique_fields
from ...layers.vector.destination import Destination, Schema
from ._layer_search import LinkEnds, link_lines
from ._matrix import MatrixLayers

T = TypeVar("T")
# Only the first columns get a unit, since QGIS copies all of a layer's fields for each alias.
_COLUMNS_WITH_UNIT = 20
_SAMPLED = 10_000
_FEWER = "Set a number of nearest targets or a maximum distance, or choose the summary"


class MatrixWriter:
    """Writes a matrix in any layout. Its `geometry` is "points", "lines" or "none"."""

    def __init__(
        self, destination: Destination, layers: MatrixLayers, table: DistanceTable, geometry: str
    ) -> None:
        self._destination = destination
        self._layers = layers
        self._input_rows, self._target_rows = table.input_rows, table.target_rows
        self._geometry = geometry
        self._job = layers.job
        self._unit = layers.measure.unit_symbol
        self._sample: list[Array] = []
        self._low, self._high = np.inf, -np.inf
        self._has_null = False
        self._rows = len(layers.inputs.batch)
        has_z = layers.inputs.source.has_z and layers.targets.source.has_z
        self._has_z = has_z and layers.has_only_points

    def write_summary(self, statistics: Array, counts: Array) -> None:
        table, all_counts = np.full((self._rows, 4), np.nan), np.zeros(self._rows, np.int64)
        table[self._input_rows], all_counts[self._input_rows] = statistics, counts
        self._report_unmatched(int((counts == 0).sum()))
        self._sample_for_legend(table[:, 0] / self._layers.measure.factor, self._rows)
        fields = [field_with_unit(name, self._unit) for name in ("MEAN", "STDDEV", "MIN", "MAX")]
        blocks = [(slice(0, self._rows), [*self._columns(table), all_counts])]
        self._write_table("InputID", [*fields, QgsField("COUNT", LONG)], blocks, self._rows)

    def require_columns(self, targets: int) -> None:
        self._destination.require_columns(1 + targets, f"{_FEWER} or the linear layout")

    def write_all_columns(self, blocks: Blocks[Array], limit: float | None) -> None:
        """Write a standard matrix with a column for every target, and NULL past the `limit`."""
        if limit is not None:
            blocks = ((rows, np.where(block <= limit, block, np.nan)) for rows, block in blocks)
        self._write_columns(np.arange(len(self._target_rows)), blocks)

    def write_nearest_columns(self, pairs: Matches) -> None:
        """Write a standard matrix with a column for every target that is some input's neighbour."""
        shown, column = np.unique(pairs.targets, return_inverse=True)

        def blocks() -> Iterator[tuple[slice, Array]]:
            for rows, block in dense_blocks(pairs, column, len(shown), self._job):
                self._job.progress(rows.stop / len(pairs.counts))
                yield rows, block

        self._write_columns(shown, blocks())

    def _write_columns(self, shown: Array, blocks: Blocks[Array]) -> None:
        self.require_columns(len(shown))
        self._require_room(self._rows, 60 + 9 * len(shown), 1 + len(shown))

        def tables() -> Iterator[tuple[slice, list[Array]]]:
            for span, places, block in self._over_all_inputs(blocks):
                table = np.full((span.stop - span.start, len(shown)), np.nan)
                if block is not None:
                    table[places] = block
                yield span, self._columns(table)

        labels = self._layers.targets.labels[self._target_rows[shown]].tolist()
        fields = [
            field_with_unit(_column_name(label), self._unit if number < _COLUMNS_WITH_UNIT else "")
            for number, label in enumerate(labels)
        ]
        self._write_table("ID", fields, tables())

    def _columns(self, distances: Array) -> list[Array]:
        return list(map(nullable, distances.T / self._layers.measure.factor))

    def write_linear(self, blocks: Blocks[Matches], total: int, has_bearing: bool) -> None:
        """Write a row for each pair, at most `total`, and for each input without a location."""
        inputs, targets = self._layers.inputs, self._layers.targets
        total += self._rows - len(self._input_rows)
        self._require_room(total, 40 if self._geometry == "none" else 180, 4 if has_bearing else 3)
        kind = {
            "points": Qgis.WkbType.MultiPointZ if self._has_z else Qgis.WkbType.MultiPoint,
            "lines": Qgis.WkbType.MultiLineString,
            "none": Qgis.WkbType.NoGeometry,
        }[self._geometry]
        fields = unique_fields(
            renamed(inputs.label_field, "InputID"),
            renamed(targets.label_field, "TargetID"),
            field_with_unit("Distance", self._unit),
            *([field_with_unit("Bearing", "°")] if has_bearing else []),
        )
        unmatched = 0
        with self._destination.open(Schema(fields, kind, inputs.source.space.crs), total) as write:
            for span, places, pairs in self._over_all_inputs(blocks):
                pairs = pairs or Matches.join([])
                unmatched += int((pairs.counts == 0).sum())
                shapes, columns = self._linear_rows(span, places, pairs, has_bearing)
                write(shapes, columns)
                if shapes is not None:
                    self._sample_for_legend(np.ma.filled(columns[2], np.nan), total)
        self._report_unmatched(unmatched)

    def _sample_for_legend(self, distances: Array, total: int) -> None:
        """Keep what a legend needs of some of `total` rows, since a matrix is too large to scan."""
        self._has_null |= bool(np.isnan(distances).any())
        self._low = np.fmin.reduce(distances, initial=self._low)
        self._high = np.fmax.reduce(distances, initial=self._high)
        # At a fixed stride, every row taken could be of the same target.
        count = -(-len(distances) * _SAMPLED // max(total, _SAMPLED))
        self._sample.append(np.random.default_rng(0).choice(distances, count, replace=False))

    def legend(self) -> tuple[list[float], str | None, str]:
        """Return the class limits, the label for NULL and the unit, for `renderers.classed`."""
        sample = np.concatenate([[self._low, self._high], *self._sample])
        sample = sample[np.isfinite(sample)]
        limits = np.quantile(sample, np.linspace(0, 1, 6)).tolist() if len(sample) else []
        return limits, "No target" if self._has_null else None, self._unit

    def _linear_rows(
        self, span: slice, places: Array, pairs: Matches, has_bearing: bool
    ) -> tuple[wkb.Wkb | None, list[Array]]:
        """Return the geometries and columns for the rows of the input layer in `span`."""
        layers = self._layers
        counts = np.zeros(span.stop - span.start, np.int64)
        counts[places] = pairs.counts
        row = owners_of(counts.clip(1))
        is_pair = counts[row] > 0
        row = row + span.start
        target_rows = self._target_rows[pairs.targets]
        values = [pairs.distances / layers.measure.factor]
        if has_bearing:
            values.append(layers.measure.bearings(pairs.starts, pairs.ends))
        shapes = None
        if self._geometry != "none":
            ends = layers.link_ends(row[is_pair], target_rows, pairs)
            if self._geometry == "lines":
                shapes = link_lines(ends, pairs.distances, layers.measure).spread(is_pair)
            else:
                shapes = self._point_pairs(row, is_pair, target_rows, ends)
        target_labels = picked(layers.targets.labels, spread(target_rows, is_pair, -1))
        numbers = [nullable(spread(column, is_pair)) for column in values]
        return shapes, [layers.inputs.labels[row], target_labels, *numbers]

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

    def _over_all_inputs(self, blocks: Blocks[T]) -> Iterator[tuple[slice, Array, T | None]]:
        """Yield each block after its span of the layer's rows and its inputs' places in that span.

        The other rows of a span have no location. If no row has one, the only block is None.
        """
        located, start = self._input_rows, 0
        for rows, block in blocks:
            stop = self._rows if rows.stop == len(located) else int(located[rows.stop])
            yield slice(start, stop), located[rows] - start, block
            start = stop
        if start < self._rows:
            yield slice(start, self._rows), located, None

    def _write_table(
        self, id_name: str, added: list[QgsField], blocks: Blocks[list[Array]], total: int = 0
    ) -> None:
        inputs = self._layers.inputs
        fields = unique_fields(renamed(inputs.label_field, id_name), *added)
        if fields.names()[1:] != [field.name() for field in added]:
            self._job.monitor.warn(
                "Some target ids repeat, so their columns have a suffix such as _2."
            )
        kind = Qgis.WkbType.NoGeometry if self._geometry == "none" else inputs.source.wkb_type
        may_vary = self._geometry != "none" and inputs.source.may_vary
        schema = Schema(fields, kind, inputs.source.space.crs, may_vary=may_vary)
        with self._destination.open(schema, total) as write:
            for rows, columns in blocks:
                write(inputs.batch.as_stored[rows], [inputs.labels[rows], *columns])

    def _require_room(self, rows: int, bytes_each: int, columns: int) -> None:
        self._job.monitor.info(f"The matrix has up to {rows:,} rows of {columns:,} columns.")
        self._destination.require_room(rows * bytes_each, f"It has {rows:,} rows. {_FEWER}")

    def _report_unmatched(self, count: int) -> None:
        if count:
            self._job.monitor.info(
                f"{count:,} input(s) have no target in range, and get a row of NULLs."
            )


def _column_name(label: object) -> str:
    if hasattr(label, "toString") and hasattr(label, "isValid"):
        label = label.toString(Qt.DateFormat.ISODate)
    return "NULL" if label is None else " ".join(str(label).split()) or "_"

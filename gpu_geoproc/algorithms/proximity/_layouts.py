"""Writes distances in the matrix's three layouts. An input without a target gets a row of NULLs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeVar

import numpy as np
from qgis.core import Qgis, QgsField
from qgis.PyQt.QtCore import Qt

from ...compute import distance, wkb
from ...compute._arrays import Array, offsets_of, owners_of, slices, spread
from ...layers.vector.columns import LONG, measured, nullable, picked, renamed, unique_fields
from ...layers.vector.destination import Destination, Schema
from ._matrix import Blocks, Links, Matrix, Pairs

T = TypeVar("T")
# QGIS copies all of a layer's fields for each alias that it is given.
_COLUMNS_WITH_UNIT = 20
_SAMPLED = 10_000
_FEWER = "Set a number of nearest targets or a maximum distance, or choose the summary"


class MatrixWriter:
    """`geometry` is "points", "lines" or "none"."""

    def __init__(self, destination: Destination, matrix: Matrix, geometry: str) -> None:
        self._destination = destination
        self._matrix = matrix
        self._geometry = geometry
        self._job = matrix.job
        self._unit = matrix.measure.unit_symbol
        self._sample: list[Array] = []
        self._low, self._high, self._has_null = np.inf, -np.inf, False
        self._rows = len(matrix.inputs.batch)
        sides = matrix.inputs, matrix.targets
        self._has_z = all(side.source.has_z and side.has_only_points for side in sides)

    def write_summary(self, statistics: Array, counts: Array) -> None:
        table, all_counts = np.full((self._rows, 4), np.nan), np.zeros(self._rows, np.int64)
        table[self._matrix.input_rows], all_counts[self._matrix.input_rows] = statistics, counts
        self._report_alone(int((counts == 0).sum()))
        self._note(table[:, 0] / self._matrix.measure.factor, self._rows)
        fields = [measured(name, self._unit) for name in ("MEAN", "STDDEV", "MIN", "MAX")]
        blocks = [(slice(0, self._rows), [*self._columns(table), all_counts])]
        self._write_table("InputID", [*fields, QgsField("COUNT", LONG)], blocks, self._rows)

    def require_columns(self, targets: int) -> None:
        self._destination.require_columns(1 + targets, f"{_FEWER} or the linear layout")

    def write_all_columns(self, blocks: Blocks[Array], limit: float | None) -> None:
        """A standard matrix with a column for every target. Distances past `limit` are NULL."""
        if limit is not None:
            blocks = ((rows, np.where(block <= limit, block, np.nan)) for rows, block in blocks)
        self._write_columns(np.arange(len(self._matrix.target_rows)), blocks)

    def write_nearest_columns(self, pairs: Pairs) -> None:
        """A standard matrix with a column for every target that is some input's neighbour."""
        shown, column = np.unique(pairs.targets, return_inverse=True)
        offsets = offsets_of(pairs.counts)

        def blocks() -> Iterator[tuple[slice, Array]]:
            for rows in slices(
                len(pairs.counts), self._job.piece_memory / 100 / max(len(shown), 1)
            ):
                block = np.full((rows.stop - rows.start, len(shown)), np.nan)
                entries = slice(offsets[rows.start], offsets[rows.stop])
                block[owners_of(pairs.counts[rows]), column[entries]] = pairs.distances[entries]
                self._job.progress(rows.stop / len(pairs.counts))
                yield rows, block

        self._write_columns(shown, blocks())

    def _write_columns(self, shown: Array, blocks: Blocks[Array]) -> None:
        self.require_columns(len(shown))
        self._require_room(self._rows, 60 + 9 * len(shown), 1 + len(shown))

        def tables() -> Iterator[tuple[slice, list[Array]]]:
            for span, places, _, block in self._over_all_inputs(blocks):
                table = np.full((span.stop - span.start, len(shown)), np.nan)
                if block is not None:
                    table[places] = block
                yield span, self._columns(table)

        labels = self._matrix.targets.labels[self._matrix.target_rows[shown]].tolist()
        fields = [
            measured(_column_name(label), self._unit if number < _COLUMNS_WITH_UNIT else "")
            for number, label in enumerate(labels)
        ]
        self._write_table("ID", fields, tables())

    def _columns(self, distances: Array) -> list[Array]:
        return list(map(nullable, distances.T / self._matrix.measure.factor))

    def write_linear(self, blocks: Blocks[Pairs], total: int, has_bearing: bool) -> None:
        """A row for each pair, at most `total`, and one for each input without a location."""
        inputs, targets = self._matrix.inputs, self._matrix.targets
        total += self._rows - len(self._matrix.input_rows)
        self._require_room(total, 40 if self._geometry == "none" else 180, 3 + has_bearing)
        kind = {
            "points": Qgis.WkbType.MultiPointZ if self._has_z else Qgis.WkbType.MultiPoint,
            "lines": Qgis.WkbType.MultiLineString,
            "none": Qgis.WkbType.NoGeometry,
        }[self._geometry]
        fields = unique_fields(
            renamed(inputs.label_field, "InputID"),
            renamed(targets.label_field, "TargetID"),
            measured("Distance", self._unit),
            *([measured("Bearing", "°")] if has_bearing else []),
        )
        alone = 0
        with self._destination.open(Schema(fields, kind, inputs.source.space.crs), total) as write:
            for span, places, rows, pairs in self._over_all_inputs(blocks):
                pairs = pairs or distance.Pairs.join([])
                alone += int((pairs.counts == 0).sum())
                shapes, columns = self._linear_rows(span, places, rows, pairs, has_bearing)
                write(shapes, columns)
                if shapes is not None:
                    self._note(np.ma.filled(columns[2], np.nan), total)
        self._report_alone(alone)

    def _note(self, distances: Array, total: int) -> None:
        """Keep what a legend needs of some of `total` rows, since a matrix is too large to scan."""
        self._has_null |= bool(np.isnan(distances).any())
        self._low = np.fmin.reduce(distances, initial=self._low)
        self._high = np.fmax.reduce(distances, initial=self._high)
        # At a fixed stride, every row taken could be of the same target.
        count = -(-len(distances) * _SAMPLED // max(total, _SAMPLED))
        self._sample.append(np.random.default_rng(0).choice(distances, count, replace=False))

    def legend(self) -> tuple[list[float], str | None, str]:
        """Return the limits, the label for NULL and the unit, for `styles.classed`."""
        sample = np.concatenate([[self._low, self._high], *self._sample])
        sample = sample[np.isfinite(sample)]
        limits = np.quantile(sample, np.linspace(0, 1, 6)).tolist() if len(sample) else []
        return limits, "No target" if self._has_null else None, self._unit

    def _linear_rows(
        self, span: slice, places: Array, rows: slice, pairs: Pairs, has_bearing: bool
    ) -> tuple[wkb.Wkb | None, list[Array]]:
        matrix, shapes = self._matrix, None
        counts = np.zeros(span.stop - span.start, np.int64)
        counts[places] = pairs.counts
        row = owners_of(counts.clip(1))
        is_pair = counts[row] > 0
        row = row + span.start
        target = spread(matrix.target_rows[pairs.targets], is_pair, -1)
        values = [pairs.distances / matrix.measure.factor]
        if has_bearing or self._geometry != "none":
            links = matrix.links(rows, pairs)
            if has_bearing:
                values.append(matrix.measure.bearings(links.located_starts, links.located_ends))
            if self._geometry == "lines":
                shapes = matrix.lines(links, pairs.distances).spread(is_pair)
            elif self._geometry == "points":
                shapes = self._both_ends(row, is_pair, links)
        columns = [matrix.inputs.labels[row], picked(matrix.targets.labels, target)]
        return shapes, [*columns, *(nullable(spread(column, is_pair)) for column in values)]

    def _both_ends(self, row: Array, is_pair: Array, links: Links) -> wkb.Wkb:
        """A point without a target stands alone."""
        axes = 2 + self._has_z
        starts = self._matrix.inputs.xyz[row, :axes]
        stops = starts.copy()
        starts[is_pair], stops[is_pair] = links.starts[:, :axes], links.ends[:, :axes]
        placed = ~np.isnan(starts[:, 0] + stops[:, 0])
        return wkb.from_point_pairs(starts[placed], stops[placed]).spread(placed)

    def _over_all_inputs(self, blocks: Blocks[T]) -> Iterator[tuple[slice, Array, slice, T | None]]:
        """Before each block, the span of the layer's rows that it covers, and where its inputs lie
        in that span. The other rows have no location.
        """
        located, start = self._matrix.input_rows, 0
        for rows, block in blocks:
            stop = self._rows if rows.stop == len(located) else int(located[rows.stop])
            yield slice(start, stop), located[rows] - start, rows, block
            start = stop
        if start < self._rows:
            yield slice(start, self._rows), located, slice(0, 0), None

    def _write_table(
        self, id_name: str, added: list[QgsField], blocks: Blocks[list[Array]], total: int = 0
    ) -> None:
        inputs = self._matrix.inputs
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

    def _report_alone(self, count: int) -> None:
        if count:
            self._job.monitor.info(
                f"{count:,} input(s) have no target in range, and get a row of NULLs."
            )


def _column_name(label: object) -> str:
    if hasattr(label, "toString") and hasattr(label, "isValid"):
        label = label.toString(Qt.DateFormat.ISODate)
    return "NULL" if label is None else " ".join(str(label).split()) or "_"

"""Writes distances in the matrix's three layouts. An input without a target gets a row of NULLs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Generic, Protocol, TypeVar

import numpy as np
from qgis.core import Qgis, QgsField
from qgis.PyQt.QtCore import Qt

from ...compute import wkb
from ...compute._arrays import Array, owners_of, spread
from ...compute.distance.table import Blocks, dense_blocks
from ...layers.vector.carried import picked
from ...layers.vector.columns import LONG, field_with_unit, nullable, renamed, unique_fields
from ...layers.vector.destination import Destination, Schema
from ...runtime.job import Job
from ._matrix import MatrixLayer

T = TypeVar("T")
# Only the first columns get a unit, since QGIS copies all of a layer's fields for each alias.
_COLUMNS_WITH_UNIT = 20
_SAMPLED = 10_000
_FEWER = "Set a number of nearest targets or a maximum distance, or choose the summary"


class Pairs(Protocol):
    """Input i has the next counts[i] targets."""

    @property
    def counts(self) -> Array: ...

    @property
    def targets(self) -> Array: ...


PairsT = TypeVar("PairsT", bound=Pairs)


class MatrixWriter(Generic[PairsT]):
    """Writes a matrix in any layout. A subclass says what the row of a pair holds.

    `rows` are those of the two `layers` that the results number. Values are divided by the `factor`
    to be in the `unit`.
    """

    _pair_fields: list[QgsField]
    _pair_type: Qgis.WkbType

    def __init__(
        self,
        destination: Destination,
        layers: tuple[MatrixLayer, MatrixLayer],
        rows: tuple[Array, Array],
        has_geometry: bool,
        unit: str,
        factor: float,
        job: Job,
    ) -> None:
        self._destination = destination
        self._inputs, self._targets = layers
        self._input_rows, self._target_rows = rows
        self._has_geometry = has_geometry
        self._unit, self._factor = unit, factor
        self._job = job
        self._pair_crs = self._inputs.source.space.crs
        self._legend_column = 0
        self._note_fields: list[QgsField] = []
        self._sample: list[Array] = []
        self._low, self._high = np.inf, -np.inf
        self._has_null = False
        self._rows = len(self._inputs.batch)

    def _pair_columns(
        self, pairs: PairsT, rows: Array, is_pair: Array, target_rows: Array
    ) -> tuple[wkb.Wkb | None, list[Array]]:
        """Return the geometries and the `_pair_fields` of output rows, given each one's input row.

        An input without a target has a row too, which is no pair.
        """
        raise NotImplementedError

    def _notes(self, rows: slice, counts: Array, has_self: bool) -> list[Array]:
        """Return the `_note_fields` that end the rows of inputs, which have so many values."""
        return []

    def write_summary(self, statistics: Array, counts: Array) -> None:
        table, all_counts = np.full((self._rows, 4), np.nan), np.zeros(self._rows, np.int64)
        table[self._input_rows], all_counts[self._input_rows] = statistics, counts
        self._report_unmatched(int((counts == 0).sum()))
        self._sample_for_legend(table[:, 0] / self._factor, self._rows)
        fields = [field_with_unit(name, self._unit) for name in ("MEAN", "STDDEV", "MIN", "MAX")]
        every = slice(0, self._rows)
        blocks = [
            (every, [*self._columns(table), all_counts, *self._notes(every, all_counts, False)])
        ]
        self._write_table("InputID", [*fields, QgsField("COUNT", LONG)], blocks, self._rows)

    def require_columns(self, targets: int) -> None:
        self._destination.require_columns(
            1 + targets + len(self._note_fields), f"{_FEWER} or the linear layout"
        )

    def write_all_columns(self, blocks: Blocks[Array], limit: float | None) -> None:
        """Write a standard matrix with a column for every target, and NULL past the `limit`."""
        if limit is not None:
            blocks = ((rows, np.where(block <= limit, block, np.nan)) for rows, block in blocks)
        self._write_columns(np.arange(len(self._target_rows)), blocks, has_self=True)

    def write_nearest_columns(self, counts: Array, targets: Array, values: Array) -> None:
        """Write a standard matrix with a column for every target that is some input's neighbour."""
        shown, column = np.unique(targets, return_inverse=True)

        def blocks() -> Iterator[tuple[slice, Array]]:
            for rows, block in dense_blocks(counts, column, values, len(shown), self._job):
                self._job.progress(rows.stop / len(counts))
                yield rows, block

        self._write_columns(shown, blocks(), has_self=False)

    def _write_columns(self, shown: Array, blocks: Blocks[Array], has_self: bool) -> None:
        self.require_columns(len(shown))
        self._require_room(self._rows, 60 + 9 * len(shown), 1 + len(shown))

        def tables() -> Iterator[tuple[slice, list[Array]]]:
            for span, places, block in self._over_all_inputs(blocks):
                table = np.full((span.stop - span.start, len(shown)), np.nan)
                if block is not None:
                    table[places] = block
                counts = len(shown) - np.isnan(table).sum(axis=1)
                yield span, [*self._columns(table), *self._notes(span, counts, has_self)]

        labels = self._targets.labels[self._target_rows[shown]].tolist()
        fields = [
            field_with_unit(_column_name(label), self._unit if number < _COLUMNS_WITH_UNIT else "")
            for number, label in enumerate(labels)
        ]
        self._write_table("ID", fields, tables())

    def _columns(self, distances: Array) -> list[Array]:
        return list(map(nullable, distances.T / self._factor))

    def write_linear(self, blocks: Blocks[PairsT], total: int) -> None:
        """Write a row for each pair, about `total`, and for each input without a location."""
        total += self._rows - len(self._input_rows)
        fields = unique_fields(
            renamed(self._inputs.label_field, "InputID"),
            renamed(self._targets.label_field, "TargetID"),
            *self._pair_fields,
        )
        size = 10 * (len(fields) + 1) + (140 if self._has_geometry else 0)
        self._require_room(total, size, len(fields))
        unmatched = 0
        with self._destination.open(
            Schema(fields, self._pair_type, self._pair_crs), total
        ) as write:
            for span, places, pairs in self._over_all_inputs(blocks):
                pairs = pairs or self._no_pairs()
                unmatched += int((pairs.counts == 0).sum())
                shapes, columns = self._linear_rows(span, places, pairs)
                write(shapes, columns)
                if shapes is not None:
                    values = np.ma.filled(columns[2 + self._legend_column], np.nan)
                    self._sample_for_legend(values, total)
        self._report_unmatched(unmatched)

    def _no_pairs(self) -> PairsT:
        """Return the pairs of a layer in which no input is searched from."""
        raise NotImplementedError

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
        self, span: slice, places: Array, pairs: PairsT
    ) -> tuple[wkb.Wkb | None, list[Array]]:
        """Return the geometries and columns for the rows of the input layer in `span`."""
        counts = np.zeros(span.stop - span.start, np.int64)
        counts[places] = pairs.counts
        row = owners_of(counts.clip(1))
        is_pair = counts[row] > 0
        row = row + span.start
        target_rows = self._target_rows[pairs.targets]
        shapes, values = self._pair_columns(pairs, row, is_pair, target_rows)
        target_labels = picked(self._targets.labels, spread(target_rows, is_pair, -1))
        return shapes, [self._inputs.labels[row], target_labels, *values]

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
        inputs, added = self._inputs, [*added, *self._note_fields]
        fields = unique_fields(renamed(inputs.label_field, id_name), *added)
        if fields.names()[1:] != [field.name() for field in added]:
            self._job.monitor.warn(
                "Some target ids repeat, so their columns have a suffix such as _2."
            )
        kind = inputs.source.wkb_type if self._has_geometry else Qgis.WkbType.NoGeometry
        may_vary = self._has_geometry and inputs.source.may_vary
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

"""Writes distances in the matrix's three layouts. An input without a target gets a row of NULLs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np
from qgis.core import Qgis, QgsField
from qgis.PyQt.QtCore import Qt

from ...compute import distance, wkb
from ...compute.arrays import Array, offsets_of, owners_of, slices
from ...layers.vector.columns import REAL, nullable, nulls, renamed, unique_fields
from ...layers.vector.destination import Destination, Schema
from ...runtime.job import Job
from ._points import Endpoints

T = TypeVar("T")
Blocks = Iterable[tuple[slice, T]]
"""Results for consecutive runs of origins."""

_FEWER = "Set a number of nearest targets or a maximum distance, or choose the summary"


class MatrixWriter:
    """`geometry` is "points", "lines" or "none"."""

    def __init__(self, destination: Destination, ends: Endpoints, geometry: str, job: Job) -> None:
        self._destination = destination
        self._ends = ends
        self._geometry = geometry
        self._job = job

    def write_summary(self, statistics: Array) -> None:
        table = np.full((len(self._ends.inputs.ids), 4), np.nan)
        table[self._ends.input_rows] = statistics
        self._report_alone(int(np.isnan(statistics[:, 0]).sum()))
        names = ["MEAN", "STDDEV", "MIN", "MAX"]
        self._write_table("InputID", names, [(slice(0, len(table)), table)], len(table))

    def require_columns(self, targets: int) -> None:
        self._destination.require_columns(1 + targets, f"{_FEWER} or the linear layout")

    def write_all_columns(self, blocks: Blocks[Array], limit: float | None) -> None:
        """A standard matrix with a column for every target. Distances past `limit` are NULL."""
        if limit is not None:
            blocks = ((rows, np.where(block <= limit, block, np.nan)) for rows, block in blocks)
        self._write_columns(np.arange(len(self._ends.destinations)), blocks)

    def write_nearest_columns(self, pairs: distance.Pairs) -> None:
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
        self._require_room(len(self._ends.inputs.ids), 60 + 9 * len(shown), 1 + len(shown))

        def tables() -> Iterator[tuple[slice, Array]]:
            for span, places, block in self._over_all_inputs(blocks):
                table = np.full((span.stop - span.start, len(shown)), np.nan)
                if block is not None:
                    table[places] = block
                yield span, table

        labels = self._ends.targets.labels[self._ends.target_rows[shown]].tolist()
        self._write_table("ID", [_column_name(label) for label in labels], tables())

    def write_linear(self, blocks: Blocks[distance.Pairs], total: int, has_bearing: bool) -> None:
        """A row for each pair, at most `total`, and one for each input without a location."""
        total += len(self._ends.inputs.ids) - len(self._ends.origins)
        self._require_room(total, 40 if self._geometry == "none" else 180, 3 + has_bearing)
        inputs, targets = self._ends.inputs, self._ends.targets
        has_z = inputs.source.has_z and targets.source.has_z
        kind = {
            "points": Qgis.WkbType.MultiPointZ if has_z else Qgis.WkbType.MultiPoint,
            "lines": Qgis.WkbType.MultiLineString,
            "none": Qgis.WkbType.NoGeometry,
        }[self._geometry]
        fields = unique_fields(
            renamed(inputs.field, "InputID"),
            renamed(targets.field, "TargetID"),
            QgsField("Distance", REAL),
            *[QgsField("Bearing", REAL)] * has_bearing,
        )
        alone = 0
        with self._destination.open(Schema(fields, kind, inputs.source.space.crs), total) as write:
            for span, places, pairs in self._over_all_inputs(blocks):
                pairs = pairs or distance.Pairs.join([])
                alone += int((pairs.counts == 0).sum())
                write(*self._linear_rows(span, places, pairs, has_bearing, 2 + has_z))
        self._report_alone(alone)

    def _linear_rows(
        self, span: slice, places: Array, pairs: distance.Pairs, has_bearing: bool, dimensions: int
    ) -> tuple[wkb.Wkb | None, list[Array]]:
        ends = self._ends
        counts = np.zeros(span.stop - span.start, np.int64)
        counts[places] = pairs.counts
        row = owners_of(counts.clip(1))
        is_pair = counts[row] > 0
        row = row + span.start
        target = np.zeros(len(row), np.int64)
        target[is_pair] = ends.target_rows[pairs.targets]
        values = np.full((1 + has_bearing, len(row)), np.nan)
        values[0, is_pair] = pairs.distances / ends.measure.factor
        if has_bearing:
            origins = ends.origins[np.searchsorted(ends.input_rows, row[is_pair])]
            values[1, is_pair] = self._bearings(origins, ends.destinations[pairs.targets])
        labels = ends.targets.labels[target]
        columns = [ends.inputs.labels[row], nullable(labels, nulls(labels) | ~is_pair)]
        shapes = self._pair_geometries(row, target, is_pair, dimensions)
        return shapes, [*columns, *map(nullable, values)]

    def _bearings(self, starts: Array, stops: Array) -> Array:
        measure = self._ends.measure
        if measure.metric.is_planar:
            starts, stops = map(measure.space.east_and_north, (starts, stops))
        return measure.metric.bearing(*starts.T, *stops.T)

    def _pair_geometries(
        self, row: Array, target: Array, is_pair: Array, dimensions: int
    ) -> wkb.Wkb | None:
        if self._geometry == "none":
            return None
        ends = self._ends
        starts = ends.inputs.xyz[row]
        stops = np.column_stack([ends.targets_on_map[target], ends.targets.xyz[target, 2]])
        if self._geometry == "lines":
            lines = distance.connecting_lines(
                starts[is_pair, :2], stops[is_pair, :2], ends.measure.metric, ends.measure.frame
            )
            return lines.spread(is_pair)
        stops[~is_pair] = starts[~is_pair]
        placed = ~np.isnan(starts[:, 0])
        points = wkb.from_point_pairs(starts[placed, :dimensions], stops[placed, :dimensions])
        return points.spread(placed)

    def _over_all_inputs(self, blocks: Blocks[T]) -> Iterator[tuple[slice, Array, T | None]]:
        """For each block, the span of the layer's rows that it covers, and where its origins lie
        in that span. The other rows have no location."""
        located = self._ends.input_rows
        total = len(self._ends.inputs.ids)
        start = 0
        for rows, block in blocks:
            stop = total if rows.stop == len(located) else int(located[rows.stop])
            yield slice(start, stop), located[rows] - start, block
            start = stop
        if start < total:
            yield slice(start, total), located, None

    def _write_table(
        self, id_name: str, names: list[str], blocks: Blocks[Array], total: int = 0
    ) -> None:
        inputs = self._ends.inputs
        fields = unique_fields(
            renamed(inputs.field, id_name), *(QgsField(name, REAL) for name in names)
        )
        if fields.names()[1:] != names:
            self._job.monitor.warn(
                "Some target ids repeat, so their columns have a suffix such as _2."
            )
        kind = Qgis.WkbType.NoGeometry if self._geometry == "none" else inputs.source.wkb_type
        with self._destination.open(Schema(fields, kind, inputs.source.space.crs), total) as write:
            for rows, table in blocks:
                columns = map(nullable, table.T / self._ends.measure.factor)
                write(inputs.geometries[rows], [inputs.labels[rows], *columns])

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

"""Reads the distance matrix's two layers and writes its three layouts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np
from qgis.core import Qgis, QgsField
from qgis.PyQt.QtCore import Qt

from ...compute import distance, wkb
from ...compute.arrays import Array, offsets_of, owners_of, slices
from ...layers.vector import geometry
from ...layers.vector.columns import REAL, nullable, nulls, renamed, unique_fields
from ...layers.vector.destination import Schema
from ...runtime.errors import InputError
from ..base.run import Run

T = TypeVar("T")

_AS_QGIS, _LINES, _NO_GEOMETRY = range(3)
_FEWER = "Set a number of nearest targets or a maximum distance, or choose the summary"


class _Points:
    def __init__(self, run: Run, name: str) -> None:
        self.source, field = run.source(name), run.text(f"{name}_FIELD")
        self.source.require_kind(
            [Qgis.GeometryType.Point], "Use Centroids or Extract vertices to make points of them"
        )
        self.field, batch = self.source.field(field), self.source.read([field] if field else [])
        self.ids, self.geometries, self.labels = (
            batch.ids,
            batch.as_stored,
            (batch.columns or [batch.ids])[0],
        )
        self.xyz = geometry.single_points(batch.geometries, batch.ids, self.source.title)


class Layouts:
    def __init__(self, run: Run) -> None:
        self._run, self._geometry = run, run.choice("OUTPUT_GEOMETRY")
        if run.choice("MATRIX_TYPE") and (run.flag("BEARING") or self._geometry == _LINES):
            run.warn(
                "Bearings and connecting lines need a row for each pair, so only a linear matrix "
                "has them."
            )
        with run.job.stage(0, 0.05):
            inputs = self._inputs = _Points(run, "INPUT")
        with run.job.stage(0.05, 0.1):
            targets = self._targets = _Points(run, "TARGET")
        self._space = inputs.source.space
        measure = self._measure = run.measure(self._space)

        self._target_xy = self._space.reproject(targets.xyz[:, :2], targets.source.space)
        origins, goals = measure.located(inputs.xyz[:, :2]), measure.located(self._target_xy)
        # Ties go to the lowest index, so targets are put in the order of their ids.
        self._rows, usable = (
            np.flatnonzero(np.isfinite(origins[:, 1])),
            np.flatnonzero(np.isfinite(goals[:, 1])),
        )
        self._columns = usable[np.argsort(targets.ids[usable], kind="stable")]
        self._from, self._to = origins[self._rows], goals[self._columns]
        if not len(usable):
            raise InputError(
                f"{targets.source.title} has no point with a place in the input's CRS. Check both "
                "CRSs."
            )
        if lost := len(goals) - len(usable):
            run.warn(f"Skipped {lost:,} target(s) that have no location in the input's CRS.")
        if lost := len(origins) - len(self._rows):
            run.warn(f"{lost:,} input(s) have no location, and get a row of NULLs.")

        own = None
        if inputs.source.origin.identity.matches(targets.source.origin.identity):
            ids, wanted = targets.ids[self._columns], inputs.ids[self._rows]
            if np.array_equal(wanted, targets.ids[usable]):  # A view's ids may repeat.
                own = np.argsort(np.argsort(wanted, kind="stable"))
            else:
                found = np.searchsorted(ids, wanted).clip(None, len(ids) - 1)
                own = np.where(ids[found] == wanted, found, -1)
        limit = run.distance("MAX_DISTANCE", measure)
        self._options = distance.Options(measure.metric, run.integer("NEAREST_POINTS"), limit, own)
        self.destination = run.outputs.vector("OUTPUT")

    def summary(self) -> None:
        table = np.full((len(self._inputs.ids), 4), np.nan)
        with self._run.job.stage(0, 0.8):
            table[self._rows] = distance.summary(
                self._from, self._to, self._options, job=self._run.job
            )
        self._report_alone(int(np.isnan(table[self._rows, 0]).sum()))
        names, blocks = ["MEAN", "STDDEV", "MIN", "MAX"], [(slice(0, len(table)), table)]
        with self._run.job.stage(0.8, 1):
            self._write_table("InputID", names, blocks, len(table))

    def standard(self) -> None:
        """A whole matrix of one layer keeps its diagonal; the nearest leave a point itself out."""
        job, options, advice = self._run.job, self._options, f"{_FEWER} or the linear layout"
        shown, pairs = np.arange(len(self._to)), None
        if 0 < options.nearest < len(shown):
            self.destination.require_columns(1 + options.nearest, advice)
            with job.stage(0, 0.3):
                pairs = distance.neighbours(self._from, self._to, options, job=job)
            shown, column = np.unique(pairs.targets, return_inverse=True)
        self.destination.require_columns(1 + len(shown), advice)
        self._state_size(len(self._inputs.ids), 60 + 9 * len(shown), 1 + len(shown))

        def full() -> Iterator[tuple[slice, Array]]:
            for rows, block in distance.iter_matrix(self._from, self._to, options.metric, job=job):
                yield (
                    rows,
                    block
                    if options.limit is None
                    else np.where(block <= options.limit, block, np.nan),
                )

        def sparse(pairs: distance.Pairs) -> Iterator[tuple[slice, Array]]:
            offsets = offsets_of(pairs.counts)
            for rows in slices(len(self._from), job.piece_memory / 100 / max(len(shown), 1)):
                block = np.full((rows.stop - rows.start, len(shown)), np.nan)
                entries = slice(offsets[rows.start], offsets[rows.stop])
                block[owners_of(pairs.counts[rows]), column[entries]] = pairs.distances[entries]
                job.progress(0.3 + 0.7 * rows.stop / len(self._from))
                yield rows, block

        def with_lost_inputs() -> Iterator[tuple[slice, Array]]:
            for span, places, block in self._spans(full() if pairs is None else sparse(pairs)):
                table = np.full((span.stop - span.start, len(shown)), np.nan)
                if block is not None:
                    table[places] = block
                yield span, table

        labels = self._targets.labels[self._columns[shown]].tolist()
        self._write_table("ID", [_column_name(label) for label in labels], with_lost_inputs())

    def linear(self) -> None:
        job, options, inputs, targets = self._run.job, self._options, self._inputs, self._targets
        counts = None
        if options.limit is None or not options.nearest:
            with job.stage(0, 0.1):
                counts = distance.count_neighbours(self._from, self._to, options, job=job)
        total = (
            len(self._from) * min(options.nearest, len(self._to))
            if counts is None
            else int(counts.clip(1).sum(dtype=np.int64))
        )
        self._state_size(total, 40 if self._geometry == _NO_GEOMETRY else 180, 3)

        has_z, has_bearing = inputs.source.has_z and targets.source.has_z, self._run.flag("BEARING")
        types = Qgis.WkbType
        kind = (
            types.MultiPointZ if has_z else types.MultiPoint,
            types.MultiLineString,
            types.NoGeometry,
        )[self._geometry]
        measures = (QgsField(name, REAL) for name in ["Distance", "Bearing"][: 1 + has_bearing])
        fields = unique_fields(
            renamed(inputs.field, "InputID"), renamed(targets.field, "TargetID"), *measures
        )
        blocks, alone = (
            distance.iter_neighbours(self._from, self._to, options, counts=counts, job=job),
            0,
        )
        with (
            self.destination.open(Schema(fields, kind, self._space.crs), total) as write,
            job.stage(0.1, 1),
        ):
            for span, places, pairs in self._spans(blocks):
                pairs = pairs or distance.Pairs.join([])
                found = np.zeros(span.stop - span.start, np.int64)
                found[places] = pairs.counts
                alone += int((pairs.counts == 0).sum())
                row = owners_of(found.clip(1))
                is_pair, row = found[row] > 0, row + span.start
                target, values = (
                    np.zeros(len(row), np.int64),
                    np.full((1 + has_bearing, len(row)), np.nan),
                )
                target[is_pair], values[0, is_pair] = (
                    self._columns[pairs.targets],
                    pairs.distances / self._measure.factor,
                )
                if has_bearing:
                    origins = self._from[np.searchsorted(self._rows, row[is_pair])]
                    values[1, is_pair] = self._bearings(origins, self._to[pairs.targets])
                labels = targets.labels[target]
                shapes = self._pair_geometries(row, target, is_pair, 2 + has_z)
                write(
                    shapes,
                    [
                        inputs.labels[row],
                        nullable(labels, nulls(labels) | ~is_pair),
                        *map(nullable, values),
                    ],
                )
        self._report_alone(alone)

    def _bearings(self, starts: Array, ends: Array) -> Array:
        metric = self._options.metric
        if metric.is_planar:
            starts, ends = map(self._space.east_and_north, (starts, ends))
        return metric.bearing(*starts.T, *ends.T)

    def _pair_geometries(
        self, row: Array, target: Array, is_pair: Array, dimensions: int
    ) -> wkb.Wkb | None:
        if self._geometry == _NO_GEOMETRY:
            return None
        starts = self._inputs.xyz[row]
        ends = np.column_stack([self._target_xy[target], self._targets.xyz[target, 2]])
        if self._geometry == _LINES:
            metric, frame = self._measure.metric, self._measure.frame
            return distance.connecting_lines(
                starts[is_pair, :2], ends[is_pair, :2], metric, frame
            ).spread(is_pair)
        ends[~is_pair] = starts[~is_pair]
        placed = ~np.isnan(starts[:, 0])
        return wkb.from_point_pairs(starts[placed, :dimensions], ends[placed, :dimensions]).spread(
            placed
        )

    def _spans(self, blocks: Iterable[tuple[slice, T]]) -> Iterator[tuple[slice, Array, T | None]]:
        """Blocks of located inputs as spans of all inputs, with the located ones' places in
        them."""
        start, total = 0, len(self._inputs.ids)
        for rows, block in blocks:
            stop = total if rows.stop == len(self._rows) else int(self._rows[rows.stop])
            yield slice(start, stop), self._rows[rows] - start, block
            start = stop
        if start < total:
            yield slice(start, total), self._rows, None

    def _write_table(
        self, id_name: str, names: list[str], blocks: Iterable[tuple[slice, Array]], total: int = 0
    ) -> None:
        inputs = self._inputs
        fields = unique_fields(
            renamed(inputs.field, id_name), *(QgsField(name, REAL) for name in names)
        )
        if fields.names()[1:] != names:
            self._run.warn("Some target ids repeat, so their columns have a suffix such as _2.")
        kind = Qgis.WkbType.NoGeometry if self._geometry == _NO_GEOMETRY else inputs.source.wkb_type
        with self.destination.open(Schema(fields, kind, self._space.crs), total) as write:
            for rows, table in blocks:
                write(
                    inputs.geometries[rows],
                    [inputs.labels[rows], *map(nullable, table.T / self._measure.factor)],
                )

    def _state_size(self, rows: int, bytes_each: int, columns: int) -> None:
        self._run.info(f"The matrix has up to {rows:,} rows of {columns:,} columns.")
        self.destination.require_room(rows * bytes_each, f"It has {rows:,} rows. {_FEWER}")

    def _report_alone(self, count: int) -> None:
        if count:
            self._run.info(f"{count:,} input(s) have no target in range, and get a row of NULLs.")


def _column_name(label: object) -> str:
    if hasattr(label, "toString") and hasattr(label, "isValid"):
        label = label.toString(Qt.DateFormat.ISODate)
    return "NULL" if label is None else " ".join(str(label).split()) or "_"

"""The stream of batches that both buffer tools run: features in, buffered features out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from qgis.core import Qgis, QgsFields

from ...compute import buffer
from ...compute.arrays import Array, offsets_of, owners_of, weighted_slices
from ...compute.wkb import Wkb
from ...layers import styles
from ...layers.vector import geometry
from ...layers.vector.columns import Batch
from ...runtime.errors import InputError
from ..base.run import Run

_MOST_RINGS = 100_000
_RINGS_IN_BATCH = 4096
# Each write waits many times for the GIL, which the buffering threads share.
_BYTES_WORTH_A_WRITE = 2 << 20


class Buffering:
    def __init__(self, run: Run) -> None:
        self._run, self.source = run, run.source("INPUT")
        self.measure = run.measure(self.source.space)
        self.frame = None if self.measure.metric.is_planar else self.measure.frame
        self.source.accept_invalid()
        self._are_units_checked = False
        self._share_of_progress = 1.0

    def shapes(self, batch: Batch, distances: Array, inner: Array | None = None) -> buffer.Shapes:
        geometries, factor = batch.geometries, self.measure.factor
        if len(batch):
            self.measure.check(
                geometry.centroids(geometries[np.linspace(0, len(batch) - 1, 20).astype(int)])
            )
            if not self._are_units_checked:
                self._are_units_checked = True
                self.measure.check_units(self._run.title("DISTANCE"), np.abs(distances).max())
        return buffer.Shapes(
            geometries, distances * factor, None if inner is None else inner * factor, batch
        )

    def rings(self, batch: Batch, listed: list[float]) -> Iterator[buffer.Shapes]:
        """A row for each ring, with its number and distance added. As in QGIS, rings inward end
        with a ring 0 for what is left."""
        counts = (
            np.full(len(batch), len(listed))
            if listed
            else np.floor(batch.settings["rings"] + 0.5).clip(0)
        )
        if counts.max(initial=0) > _MOST_RINGS:
            raise InputError(
                f"A feature asks for {counts.max():,.0f} rings. The limit is {_MOST_RINGS:,}."
            )
        steps = np.full(len(batch), listed[0]) if listed else batch.settings["step"]
        counts = counts.astype(np.int64)
        for part in weighted_slices(counts + 1, _RINGS_IN_BATCH):
            rows_each = counts[part] + (steps[part] < 0)
            row = owners_of(rows_each)
            number = np.arange(len(row)) - offsets_of(rows_each)[row] + 1
            row += part.start
            is_core, edges = number > counts[row], np.array([0, *listed, 0])
            far, near = (edges[n] if listed else n * steps[row] for n in (number, number - 1))
            is_whole = is_core | ((number == 1) & (steps[row] >= 0))
            added = [np.where(is_core, 0, values) for values in (number, far)]
            rings = replace(batch[row], columns=[*batch[row].columns, *added])
            yield self.shapes(rings, np.where(is_core, near, far), np.where(is_whole, np.nan, near))

    def run(
        self, shapes: Iterable[buffer.Shapes], count: int, options: buffer.Options
    ) -> Iterator[Batch]:
        job, emptied = self._run.job, 0
        held: list[Wkb] = []
        with job.stage(0, self._share_of_progress):
            for part, buffers in buffer.iter_buffers(shapes, count, options, job=job):
                emptied += int(((buffers.sizes == 9) & (part.geometries.sizes > 9)).sum())
                held.append(buffers)
                stop, size = part.rows.stop, sum(rows.data.nbytes for rows in held)
                if stop == len(part.batch) or size >= _BYTES_WORTH_A_WRITE:
                    joined, held = Wkb.join(held), []
                    yield part.batch[stop - len(joined) : stop].with_geometries(joined)
        if emptied:
            self._run.info(f"{emptied:,} buffer(s) are empty, as the distance leaves no area.")
        if job.on_gpu:
            self._run.info(
                "Circles and geodesic coordinates come from the GPU. GEOS does the rest on the CPU."
            )

    def dissolved(self, batches: Iterable[Batch], keys: list[int]) -> Iterator[Batch]:
        """A row for each combination of the key columns, with its first feature's attributes."""
        self._share_of_progress, job = 0.3, self._run.job
        numbers: dict[tuple[str, ...], int] = {}
        firsts: list[Batch] = []
        held: list[tuple[Array, Array]] = []
        held_bytes, most_bytes = 0, job.memory / 8

        def merge() -> Array:
            shapes, groups = (np.concatenate(column) for column in zip(*held, strict=True))
            return buffer.dissolve(shapes, groups, job=job)

        for batch in batches:
            known = len(numbers)
            rows = (
                zip(*(map(repr, batch.columns[key].tolist()) for key in keys), strict=True)
                if keys
                else [()] * len(batch)
            )
            groups = np.array([numbers.setdefault(row, len(numbers)) for row in rows])
            distinct, first_rows = np.unique(groups, return_index=True)
            firsts.append(batch[first_rows[distinct >= known]])
            held.append((geometry.to_shapely(batch.geometries), groups))
            held_bytes += batch.geometries.data.nbytes
            if held_bytes > most_bytes:
                with job.stage(0, 0):
                    held = [(merge(), np.arange(len(numbers)))]
                # Merging again is worth it only once as much has come as is left.
                most_bytes, held_bytes = max(most_bytes, geometry.byte_size(held[0][0])), 0
        if held:
            with job.stage(self._share_of_progress, 1):
                unions = merge()
            yield Batch.join(firsts).with_geometries(geometry.from_shapely(unions))

    def write(
        self, batches: Iterable[Batch], fields: QgsFields, repeats_rows: bool
    ) -> dict[str, object]:
        destination = self._run.outputs.vector("OUTPUT")
        schema = self.source.schema_with(
            fields, Qgis.WkbType.MultiPolygon, repeats_rows=repeats_rows
        )
        with destination.open(schema) as write:
            for batch in batches:
                write(batch.geometries, batch.columns)
        self._run.style(destination.result, styles.zones)
        return {"OUTPUT": destination.result}

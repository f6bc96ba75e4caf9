"""The stream of batches that both buffer tools run: features in, buffered features out."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ...compute import buffer
from ...compute.arrays import Array, offsets_of, owners_of, weighted_slices
from ...compute.wkb import Wkb
from ...layers.measure import Measure
from ...layers.vector import geometry
from ...layers.vector.columns import Batch
from ...layers.vector.destination import Destination, Schema
from ...runtime.errors import InputError
from ...runtime.job import Job

_MOST_RINGS = 100_000
_RINGS_IN_BATCH = 4096
# Each write waits many times for the GIL, which the buffering threads share.
_BYTES_WORTH_A_WRITE = 2 << 20


class Buffering:
    """`distance_title` names the distance in warnings."""

    def __init__(self, measure: Measure, distance_title: str, job: Job) -> None:
        self.frame = None if measure.metric.is_planar else measure.frame
        self._measure = measure
        self._distance_title = distance_title
        self._job = job
        self._are_units_checked = False
        # The attributes wait here, in order, while their geometries are buffered.
        self._waiting: deque[Batch] = deque()

    def shapes(self, batch: Batch, distances: Array, inner: Array | None = None) -> buffer.Shapes:
        geometries, factor = batch.geometries, self._measure.factor
        if len(batch):
            self._waiting.append(batch)
            self._measure.check(
                geometry.centroids(geometries[np.linspace(0, len(batch) - 1, 20).astype(int)])
            )
            if not self._are_units_checked:
                self._are_units_checked = True
                self._measure.check_units(self._distance_title, np.abs(distances).max())
        return buffer.Shapes(
            geometries, distances * factor, None if inner is None else inner * factor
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

    def buffered(
        self, shapes: Iterable[buffer.Shapes], count: int, options: buffer.Options, share: float = 1
    ) -> Iterator[Batch]:
        """The features of about `count` shapes, with their buffers. It takes this `share` of the
        progress bar."""
        job, emptied = self._job, 0
        held: list[Wkb] = []
        with job.stage(0, share):
            for part, buffers in buffer.iter_buffers(shapes, count, options, job=job):
                emptied += int(((buffers.sizes == 9) & (part.geometries.sizes > 9)).sum())
                held.append(buffers)
                stop, size = part.rows.stop, sum(rows.data.nbytes for rows in held)
                batch = self._waiting[0]
                if is_last := stop == len(batch):
                    self._waiting.popleft()
                if is_last or size >= _BYTES_WORTH_A_WRITE:
                    joined, held = Wkb.join(held), []
                    yield batch[stop - len(joined) : stop].with_geometries(joined)
        if emptied:
            self._job.monitor.info(
                f"{emptied:,} buffer(s) are empty, as the distance leaves no area."
            )
        if job.backend_used != "numpy":
            self._job.monitor.info(
                "Circles and geodesic coordinates come from the GPU. GEOS does the rest on the CPU."
            )

    def dissolved(self, batches: Iterable[Batch], keys: list[int], share: float) -> Iterator[Batch]:
        """A row for each combination of the key columns, with its first feature's attributes.
        The batches take the first `share` of the progress bar."""
        job = self._job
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
            with job.stage(share, 1):
                unions = merge()
            yield Batch.join(firsts).with_geometries(geometry.from_shapely(unions))


def write(destination: Destination, schema: Schema, batches: Iterable[Batch]) -> None:
    with destination.open(schema) as write_rows:
        for batch in batches:
            write_rows(batch.geometries, batch.columns)

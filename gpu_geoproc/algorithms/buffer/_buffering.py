"""The stream of batches that both buffer tools run: features in, buffered features out."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from ...compute import buffer
from ...compute._arrays import Array
from ...compute.wkb import Wkb
from ...layers.crs.measure import Measure
from ...layers.vector import geometry
from ...layers.vector.batch import Batch
from ...runtime.job import Job
from ._dissolving import SHARE_BEFORE_DISSOLVING

# Each write waits many times for the GIL, which the buffering threads share.
_BYTES_WORTH_A_WRITE = 2 << 20


class BufferStream:
    """Buffers batches of features, and pairs the buffers with the features' attributes again.

    Pass every batch through `shapes`, and those lazily to `buffered`. `distance_title` names the
    distance in warnings.
    """

    def __init__(self, measure: Measure, distance_title: str, job: Job) -> None:
        self.frame = None if measure.metric.is_planar else measure.frame
        self._measure = measure
        self._distance_title = distance_title
        self._job = job
        self._are_units_checked = False
        # The attributes wait here, in order, while their geometries are buffered.
        self._waiting: deque[Batch] = deque()

    def shapes(self, batch: Batch, distances: Array, inner: Array | None = None) -> buffer.Shapes:
        """Check a batch, and return it as shapes to buffer. Distances are in the user's units."""
        geometries = batch.geometries
        factor = self._measure.factor
        if len(batch):
            self._waiting.append(batch)
            self._measure.check(
                geometry.centroids(geometries[np.linspace(0, len(batch) - 1, 20).astype(int)])
            )
            if not self._are_units_checked:
                self._are_units_checked = True
                self._measure.check_units(self._distance_title, np.abs(distances).max())
        return buffer.Shapes(
            geometries,
            distances * factor,
            None if inner is None else inner * factor,
            is_invalid=batch.is_invalid,
        )

    def buffered(
        self,
        shapes: Iterable[buffer.Shapes],
        count: int,
        options: buffer.Options,
        will_dissolve: bool,
    ) -> Iterator[Batch]:
        """Yield the features with their buffers as geometry. There are about `count` shapes."""
        job = self._job
        held: list[Wkb] = []
        with job.stage(0, SHARE_BEFORE_DISSOLVING if will_dissolve else 1):
            for part, buffers in buffer.iter_buffers(shapes, count, options, job=job):
                held.append(buffers)
                stop = part.rows.stop
                size = sum(rows.data.nbytes for rows in held)
                batch = self._waiting[0]
                if is_last := stop == len(batch):
                    self._waiting.popleft()
                if is_last or size >= _BYTES_WORTH_A_WRITE:
                    joined = Wkb.join(held)
                    held.clear()
                    yield batch[stop - len(joined) : stop].with_geometries(joined)

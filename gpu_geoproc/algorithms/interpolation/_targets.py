"""The points that are estimated at: read, compared with what was observed, and written again."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from qgis.core import QgsField

from ...compute._arguments.skipped import usable
from ...compute._arrays import Array, spread
from ...compute._interpolation.samples import ErrorStatistics
from ...layers.vector import geometry
from ...layers.vector.columns import REAL, nullable
from ...layers.vector.destination import Destination
from ...layers.vector.extended import write_extended
from ...layers.vector.source import VectorInput
from ...runtime.errors import InputError
from ...runtime.job import Job
from ._parameters import ERRORS
from ._samples import SampleLayer


class TargetPoints:
    """A layer of points to estimate at.

    `points` holds those that have a place in the samples' CRS and lie inside the mask. `observed`
    names the field of measured values, or is empty.
    """

    def __init__(self, source: VectorInput, observed: str, samples: SampleLayer, job: Job) -> None:
        source.require_points()
        self._source = source
        self._monitor = job.monitor
        self._observed_name = observed
        self._batch = batch = source.read([observed] if observed else [], carried=source.fields)
        xyz = geometry.single_points(batch.geometries, batch.ids, source.title)
        points = source.points_on(samples.space, xyz)
        is_placed = np.isfinite(samples.measure.located(points)[:, 1])
        self._is_wanted = usable("target", job.monitor, place=is_placed)
        if (mask := samples.mask()) and self._is_wanted.any():
            self._is_wanted &= mask.holds(points)
            outside = np.count_nonzero(is_placed & ~self._is_wanted)
            job.monitor.info(f"{outside:,} point(s) lie outside the mask, and have no estimate.")
        self.points = points[self._is_wanted]
        if observed:
            numbers = source.numbers(batch.columns[0], observed)
            self._observed = numbers[self._is_wanted]
            if count := samples.count_on_samples(self.points[~np.isnan(self._observed)]):
                job.monitor.warn(
                    f"{count:,} observed point(s) lie on a sample, which makes the errors too "
                    "small. Remove them from the samples first."
                )

    def errors(self, estimates: Array, name: str) -> dict[str, float]:
        """Log the estimates' errors and return them as output values, if any were observed."""
        if not self._observed_name:
            return {}
        if not (errors := ErrorStatistics.of(estimates, self._observed)):
            raise InputError(
                f"No point of {self._source.title} has both an estimate and a number in "
                f"'{self._observed_name}'. Choose another field, or widen the radius or the mask."
            )
        self._monitor.info(f"Errors of '{name}' against '{self._observed_name}': {errors}.")
        return dict(zip(ERRORS, (errors.rmse, errors.mae, errors.bias), strict=True))

    def write(self, destination: Destination, values: Mapping[str, Array]) -> str:
        """Write the layer with a new field for each array of values at `points`.

        Return the name that the first of those fields was given.
        """
        columns = [spread(column, self._is_wanted) for column in values.values()]
        added = [
            (QgsField(name, REAL), nullable(c)) for name, c in zip(values, columns, strict=True)
        ]
        return write_extended(destination, self._source, self._batch, added)[0]

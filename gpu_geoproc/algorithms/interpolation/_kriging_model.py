"""The variogram that a kriging tool fits to its samples."""

from __future__ import annotations

import numpy as np

from ...compute import kriging
from ...compute._arguments.missing_codes import NO_CODE
from ...compute._arrays import Array
from ...compute.kriging.diagnostics import warn_of_overshoot
from ...compute.kriging.variogram import MODELS
from ...runtime.job import Job
from ._parameters import MODEL_TITLES, VARIOGRAM_VALUES, KrigingParameters
from ._samples import SampleLayer


class KrigingModel:
    """The samples, options and fitted variogram of one run. Making it fits the variogram."""

    def __init__(self, samples: SampleLayer, given: KrigingParameters, job: Job) -> None:
        self.samples = samples
        measure = samples.measure
        self.options = kriging.Options(
            given.neighbours,
            samples.radius,
            measure.metric,
            measure.frame,
            samples.given.logarithm,
            NO_CODE,
        )
        measure.check_units("Variogram range", given.range)
        self.fit = kriging.fit(
            samples.points,
            samples.values,
            self.options,
            model=MODELS[given.model - 1] if given.model else None,
            nugget=given.nugget,
            sill=given.sill,
            range=measure.scaled(given.range),
            angle=given.angle,
            ratio=given.ratio,
            cutoff=measure.scaled(given.cutoff),
            job=job,
        )
        self._monitor = job.monitor
        self._low = self._high = np.nan
        self.variogram = self.fit.variogram
        job.monitor.info(f"Variogram: {self.description}.")

    def track_range(self, estimates: Array) -> None:
        """Note the least and greatest of these estimates, for `warn_of_overshoot`."""
        self._low = np.fmin.reduce(estimates, None, initial=self._low)
        self._high = np.fmax.reduce(estimates, None, initial=self._high)

    def warn_of_overshoot(self) -> None:
        """Warn if the tracked estimates run far beyond the samples' values.

        Masked cells were blanked before they were tracked, so they do not count.
        """
        warn_of_overshoot(np.array([self._low, self._high]), self.samples.values, self._monitor)

    def values(self) -> dict[str, object]:
        """Return the variogram as the tool's output values."""
        found = self.variogram
        factor = self.samples.measure.factor
        numbers = MODELS.index(found.model) + 1, found.nugget, found.sill, found.range / factor
        return dict(zip(VARIOGRAM_VALUES, numbers, strict=True))

    @property
    def description(self) -> str:
        found = self.variogram
        measure = self.samples.measure
        text = (
            f"{MODEL_TITLES[MODELS.index(found.model) + 1]}, nugget {found.nugget:.6g}, partial "
            f"sill {found.sill:.6g}, range {found.range / measure.factor:.6g} {measure.unit_name}"
        )
        if found.ratio < 1:
            text += f" along {found.angle:g}°, and {found.ratio:g} of that across"
        return f"{text}, of the logarithms" if self.options.logarithm else text

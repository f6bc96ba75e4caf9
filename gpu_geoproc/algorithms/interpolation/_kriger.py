"""Fits the variogram of a run, and tells of it."""

from __future__ import annotations

import numpy as np

from ...compute import kriging
from ...compute._arguments.missing_codes import NO_CODE
from ...compute._arrays import Array
from ...compute.kriging.doubts import check_swings
from ...compute.kriging.variogram import MODELS
from ...runtime.job import Job
from ._parameters import MODEL_TITLES, VARIOGRAM_VALUES, Modelling
from ._samples import Samples


class Kriger:
    def __init__(self, samples: Samples, given: Modelling, job: Job) -> None:
        self.samples, measure = samples, samples.measure
        self.options = kriging.Options(
            given.neighbours,
            samples.radius,
            measure.metric,
            measure.frame,
            samples.given.logarithm,
            NO_CODE,
        )
        measure.check_units("Range", given.range)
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
        self._monitor, self._low, self._high = job.monitor, np.nan, np.nan
        self.variogram = self.fit.variogram
        job.monitor.info(f"Variogram: {self.description}.")

    def note(self, estimates: Array) -> None:
        self._low = np.fmin.reduce(estimates, None, initial=self._low)
        self._high = np.fmax.reduce(estimates, None, initial=self._high)

    def check_swings(self) -> None:
        """Check the estimates that were noted, which leaves out the cells that are masked."""
        check_swings(np.array([self._low, self._high]), self.samples.values, self._monitor)

    def values(self) -> dict[str, object]:
        found, factor = self.variogram, self.samples.measure.factor
        numbers = MODELS.index(found.model) + 1, found.nugget, found.sill, found.range / factor
        return dict(zip(VARIOGRAM_VALUES, numbers, strict=True))

    @property
    def description(self) -> str:
        found, measure = self.variogram, self.samples.measure
        shape = f" along {found.angle:g}°, and {found.ratio:g} of that across" * (found.ratio < 1)
        return (
            f"{MODEL_TITLES[MODELS.index(found.model) + 1]}, nugget {found.nugget:.6g}, partial "
            f"sill {found.sill:.6g}, range {found.range / measure.factor:.6g} {measure.unit_name}"
            f"{shape}{', of the logarithms' * self.options.logarithm}"
        )

"""Fits the variogram of a run, and tells of it."""

from __future__ import annotations

import numpy as np

from ...compute import kriging
from ...compute.arrays import Array
from ...compute.kriging.variogram import MODELS
from ...runtime.job import Job
from ._parameters import MODEL_TITLES, VARIOGRAM_VALUES, Modelling
from ._samples import Samples

_FEW_SAMPLES = 50
_MOSTLY_NUGGET = 0.9
_USUAL_OVERSHOOT = 0.2


class Kriger:
    def __init__(self, samples: Samples, given: Modelling, job: Job) -> None:
        self.samples, self.given, measure = samples, given, samples.measure
        self.options = kriging.Options(
            given.neighbours, samples.radius, measure.metric, measure.frame, samples.given.logarithm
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
        self._monitor, self._low, self._high = job.monitor, np.inf, -np.inf
        self.variogram = self.fit.variogram
        job.monitor.info(f"Variogram: {self.description}.")
        self.doubts = self._doubts()
        for doubt in self.doubts:
            job.monitor.warn(doubt)

    def note(self, estimates: Array) -> None:
        self._low = np.fmin.reduce(estimates, None, initial=self._low)
        self._high = np.fmax.reduce(estimates, None, initial=self._high)

    def check_swings(self) -> None:
        """Of the estimates that were noted."""
        low, high = self.samples.values.min(), self.samples.values.max()
        if max(low - self._low, self._high - high) > _USUAL_OVERSHOOT * (high - low):
            self._monitor.warn(
                f"The estimates run from {self._low:.6g} to {self._high:.6g}, well beyond the "
                f"samples' {low:.6g} to {high:.6g}. Choose the spherical or the exponential model, "
                "or a larger nugget, or mask what is far from the samples."
            )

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

    def _doubts(self) -> list[str]:
        given, found, lags, doubts = self.given, self.variogram, self.fit.lags, []
        if self.fit.averaged:
            doubts.append(
                f"{self.fit.averaged:,} samples share their spot with another. The values at each "
                "spot are averaged."
            )
        if doubt := self.samples.doubt_about_layout():
            doubts.append(doubt)
        if given.angle and given.ratio == 1:
            doubts.append("The direction has no effect while the ratio of the ranges is 1.")
        if None not in (given.nugget, given.sill, given.range):
            return doubts
        if len(self.samples.points) < _FEW_SAMPLES:
            doubts.append(
                f"A variogram of only {len(self.samples.points)} samples is uncertain, and so is "
                "the variance. Look at the fit in the report."
            )
        if found(lags.distances[0]) > _MOSTLY_NUGGET * found(lags.cutoff):
            doubts.append(
                "Near samples are hardly more alike than far ones, so the estimates are little "
                "more than local means. Look for outliers, or try the logarithm or a shorter "
                "cutoff."
            )
        return doubts

"""The variogram that a kriging tool fits to its samples."""

from __future__ import annotations

import numpy as np

from ...compute import kriging
from ...compute._arrays import Array
from ...compute.kriging.diagnostics import warn_of_overshoot
from ...compute.kriging.variogram import MODELS
from ...runtime.progress import Monitor
from ._parameters import VARIOGRAM_VALUES
from ._samples import SampleLayer


class KrigingModel:
    """The samples, options and fitted variogram of one run."""

    def __init__(
        self, samples: SampleLayer, options: kriging.Options, fit: kriging.Fit, monitor: Monitor
    ) -> None:
        self.samples = samples
        self.options = options
        self.fit = fit
        self._monitor = monitor
        self._low = self._high = np.nan
        self.variogram = fit.variogram
        monitor.info(f"Variogram: {self.description}.")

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
            f"{found.model.title()}, nugget {found.nugget:.6g}, partial "
            f"sill {found.sill:.6g}, range {found.range / measure.factor:.6g} {measure.unit_name}"
        )
        if found.ratio < 1:
            text += f" along {found.angle:g}°, and {found.ratio:g} of that across"
        return f"{text}, of the logarithms" if self.options.logarithm else text

"""Warnings about samples, fits and estimates that make a kriging less sure than it looks."""

from __future__ import annotations

import numpy as np

from ...runtime.progress import Monitor
from .._arrays import Array
from .._interpolation.samples import clustering_warning
from ..geodesy import Metric
from .fitting import Lags
from .problem import KrigingSamples
from .variogram import Variogram

_FEW_SAMPLES = 50
_MOSTLY_NUGGET = 0.9
_USUAL_OVERSHOOT = 0.2


def input_warnings(samples: KrigingSamples, variogram: Variogram, metric: Metric) -> list[str]:
    doubts = []
    if samples.averaged:
        doubts.append(
            f"{samples.averaged:,} samples share their spot with another. The values at each "
            "spot are averaged."
        )
    if doubt := clustering_warning(metric.embed(*samples.points.T)):
        doubts.append(doubt)
    if variogram.angle and variogram.ratio == 1:
        doubts.append("The direction has no effect while the ratio of the ranges is 1.")
    return doubts


def fit_warnings(samples: KrigingSamples, variogram: Variogram, lags: Lags) -> list[str]:
    doubts = []
    if len(samples.values) < _FEW_SAMPLES:
        doubts.append(
            f"A variogram of only {len(samples.values)} samples is uncertain, and so is the "
            "variance. Compare it with the lags."
        )
    if variogram(lags.distances[0]) > _MOSTLY_NUGGET * variogram(lags.cutoff):
        doubts.append(
            "Near samples are hardly more alike than far ones, so the estimates are little more "
            "than local means. Look for outliers, or try the logarithm or a shorter cutoff."
        )
    return doubts


def warn_of_overshoot(estimates: Array, values: Array, monitor: Monitor) -> None:
    """Warn of estimates that overshoot the samples' values by far.

    Only the extremes of `estimates` matter, so a caller may pass just those.
    """
    low, high = np.nanmin(values), np.nanmax(values)
    lowest = np.fmin.reduce(estimates, None, initial=np.inf)
    highest = np.fmax.reduce(estimates, None, initial=-np.inf)
    if max(low - lowest, highest - high) > _USUAL_OVERSHOOT * (high - low):
        monitor.warn(
            f"The estimates run from {lowest:.6g} to {highest:.6g}, well beyond the samples' "
            f"{low:.6g} to {high:.6g}. Choose the spherical or the exponential model, or a larger "
            "nugget, or mask what is far from the samples."
        )

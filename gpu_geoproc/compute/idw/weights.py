"""The weights of IDW in NumPy. This is the twin of weights.cuh."""

from __future__ import annotations

import numpy as np

from .._arrays import Array
from .problem import Options


def inverse_power(squared: Array, power: float) -> Array:
    """Raise `squared` to -power / 2, in place.

    Zero gives infinity or NaN at every power, 0 included.
    """
    if power in (1, 2, 4):
        np.divide(1, squared, out=squared)
        if power == 1:
            np.sqrt(squared, out=squared)
        elif power == 4:
            np.square(squared, out=squared)
        return squared
    if power == 3:
        return np.divide(1, squared * np.sqrt(squared), out=squared)
    np.log(squared, out=squared)
    squared *= -power / 2
    return np.exp(squared, out=squared)


def weighted_means(
    distances: Array, values: Array, options: Options, masses: Array | None = None
) -> Array:
    """Return the (g, m, f) IDW means of (g, k, f) values at (g, m, k) distances.

    Each of g groups has m targets and k samples with f fields. An unused sample is infinitely far.
    Weights are relative to the nearest sample's, so that no power can overflow them. A mass is the
    number of samples that a value stands for.
    """
    squared = distances * distances
    if options.smoothing:
        squared += options.smoothing**2
    used = np.isfinite(squared)
    least = squared.min(axis=-1)
    on_sample = least == 0
    coincident = squared[on_sample] == 0
    squared /= least[..., None]
    weights = inverse_power(squared, options.power) if options.power else used.astype(np.float64)
    weights[on_sample] = coincident
    terms = np.concatenate([values, np.ones((*values.shape[:2], 1))], axis=-1)
    sums = weights @ (terms if masses is None else terms * masses[..., None])
    means = sums[..., :-1] / sums[..., -1:]
    if options.min_points > 1:
        means[used.sum(axis=-1) < options.min_points] = np.nan
    return means


def tolerance(options: Options) -> float:
    """Return the relative error allowed in a distance, which keeps a weight within 2e-6."""
    return 2e-6 / max(options.power, 1)

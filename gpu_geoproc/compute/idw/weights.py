"""The weights in NumPy: the twin of weights.cuh."""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from .problem import Options


def inverse_power(squared: Array, power: float) -> Array:
    """squared^(-power / 2), in place. Zero gives infinity or NaN at every power, 0 included."""
    if power in (1, 2, 4):
        np.divide(1, squared, out=squared)
        return (
            squared if power == 2 else (np.sqrt if power == 1 else np.square)(squared, out=squared)
        )
    if power == 3:
        return np.divide(1, squared * np.sqrt(squared), out=squared)
    np.log(squared, out=squared)
    squared *= -power / 2
    return np.exp(squared, out=squared)


def weighted_means(
    distances: Array, values: Array, options: Options, masses: Array | None = None
) -> Array:
    """Means of (g, k) values over (g, m, k) distances, which are infinite for unused samples.
    Weights are relative to the nearest sample's, so that no power can overflow them. A mass is
    the number of samples that a value stands for."""
    squared = distances * distances
    if options.smoothing:
        squared += options.smoothing**2
    used, least = np.isfinite(squared), squared.min(axis=-1)
    on_sample = least == 0
    coincident = squared[on_sample] == 0
    squared /= least[..., None]
    weights = inverse_power(squared, options.power) if options.power else used.astype(np.float64)
    weights[on_sample] = coincident
    terms = [values, np.ones(values.shape)] if masses is None else [values * masses, masses]
    sums = weights @ np.stack(terms, axis=-1)
    means = sums[..., 0] / sums[..., 1]
    if options.min_points > 1:
        means[used.sum(axis=-1) < options.min_points] = np.nan
    return means


def exact_below(options: Options) -> float:
    """`squared_arcs` is off by f^3 / 8 over cos^2(arc / 2). Where that cosine's square is less than
    this, the error would pass 2e-6 of a weight, and the geodesic is solved instead."""
    return max(options.power, 1) * options.metric.surface.f**3 / 8 / 2e-6


def short_below(options: Options) -> float:
    """The squared chord b of unit vectors up to which the kernels use `squared_short_arc`. That is
    off by under f^2 b + f b^2 / 40 + b^3 / 500, and each term is held to 1e-7 of a weight."""
    f, allowed = max(options.metric.surface.f, 1e-9), 2e-7 / max(options.power, 1)
    return float(min(allowed / f**2, (40 * allowed / f) ** 0.5, (500 * allowed) ** (1 / 3)))


def squared_arcs(squared_chords: Array, z1: Array, z2: Array, f: float) -> Array:
    """Squared geodesics, in equatorial radii, between unit vectors with heights z1 and z2, by the
    second-order formula of P. D. Thomas (1970). It is many times faster than solving them."""
    haversine = np.minimum(squared_chords / 4, 1)
    arc = 2 * np.arcsin(np.sqrt(haversine))
    if f:
        sine, twice_cos = 2 * np.sqrt(haversine * (1 - haversine)), 2 - 4 * haversine
        u, v = (z1 + z2) ** 2 / (2 - 2 * haversine), (z1 - z2) ** 2 / (2 * haversine)
        x, y, t = u + v, u - v, arc / sine
        d = 4 * t * t
        a = d * twice_cos
        second = x * (a + (t - (a - twice_cos) / 2) * x + d * y) - y * (2 * d + twice_cos * y)
        arc += sine * (f * f / 64 * second - f / 4 * (t * x - y))
    return arc * arc

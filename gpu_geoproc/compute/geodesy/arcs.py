"""Squared distances to a stated tolerance, many times faster than solving each geodesic."""

from __future__ import annotations

import numpy as np

from .._arrays import Array
from .metric import Metric


def exact_below(metric: Metric, tolerance: float) -> float:
    """Return the value of cos^2(arc / 2) below which the geodesic must be solved exactly.

    The relative error of `squared_arcs` is f^3 / 8 over cos^2(arc / 2), so it passes the tolerance
    for nearly antipodal points.
    """
    return metric.surface.f**3 / 8 / tolerance


def short_below(metric: Metric, tolerance: float) -> float:
    """Return the squared chord of unit vectors up to which kernels use `squared_short_arc`.

    For a squared chord b, that series is off by under f^2 b + f b^2 / 40 + b^3 / 500. Each term is
    held to a tenth of the tolerance.
    """
    f = max(metric.surface.f, 1e-9)
    allowed = tolerance / 10
    return float(min(allowed / f**2, (40 * allowed / f) ** 0.5, (500 * allowed) ** (1 / 3)))


def squared_distances(
    metric: Metric, tolerance: float, x1: Array, y1: Array, x2: Array, y2: Array
) -> Array:
    """Return squared distances between points in the metric's coordinates, which are broadcast."""
    if metric.is_planar:
        return (x2 - x1) ** 2 + (y2 - y1) ** 2
    starts, ends = (np.moveaxis(metric.embed(*point), -1, 0) for point in ((x1, y1), (x2, y2)))
    return squared_embedded(metric, tolerance, starts, ends, (x1, y1, x2, y2))


def squared_embedded(
    metric: Metric, tolerance: float, starts: Array, ends: Array, degrees: tuple[Array, ...]
) -> Array:
    """Return squared distances on the Earth, between points whose unit vectors are known.

    `starts` and `ends` have x, y and z along their first axis. `degrees` holds both ends'
    longitudes and latitudes, for the nearly antipodal pairs.
    """
    chords = np.asarray(sum((s - e) ** 2 for s, e in zip(starts, ends, strict=True)))
    with np.errstate(all="ignore"):
        squared = squared_arcs(chords, ends[2], starts[2], metric.surface.f) * metric.surface.a**2
    squared[chords == 0] = 0
    if (opposite := chords > 4 * (1 - exact_below(metric, tolerance))).any():
        pairs = (np.broadcast_to(a, squared.shape)[opposite] for a in degrees)
        squared[opposite] = metric.distance(*pairs) ** 2
    return squared


def squared_arcs(squared_chords: Array, z1: Array, z2: Array, f: float) -> Array:
    """Return squared geodesic lengths by the second-order formula of P. D. Thomas (1970).

    The ends are unit vectors with the heights z1 and z2, and lengths are in equatorial radii.
    """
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

"""Squared distances to a stated tolerance, many times faster than solving each geodesic."""

from __future__ import annotations

import numpy as np

from .._arrays import Array
from .metric import Metric


def exact_below(metric: Metric, tolerance: float) -> float:
    """`squared_arcs` is off by f^3 / 8 over cos^2(arc / 2). Where that cosine's square is less than
    this, the error would pass the relative tolerance, and the geodesic is solved instead.
    """
    return metric.surface.f**3 / 8 / tolerance


def short_below(metric: Metric, tolerance: float) -> float:
    """The squared chord b of unit vectors up to which the kernels use `squared_short_arc`. That is
    off by under f^2 b + f b^2 / 40 + b^3 / 500, and each term is held to a tenth of the
    tolerance.
    """
    f, allowed = max(metric.surface.f, 1e-9), tolerance / 10
    return float(min(allowed / f**2, (40 * allowed / f) ** 0.5, (500 * allowed) ** (1 / 3)))


def squared_distances(
    metric: Metric, tolerance: float, x1: Array, y1: Array, x2: Array, y2: Array
) -> Array:
    """Between points in the metric's coordinates, which are broadcast."""
    if metric.is_planar:
        return (x2 - x1) ** 2 + (y2 - y1) ** 2
    starts, ends = (np.moveaxis(metric.embed(*point), -1, 0) for point in ((x1, y1), (x2, y2)))
    return squared_embedded(metric, tolerance, starts, ends, (x1, y1, x2, y2))


def squared_embedded(
    metric: Metric, tolerance: float, starts: Array, ends: Array, degrees: tuple[Array, ...]
) -> Array:
    """The same on the Earth, for points whose unit vectors are at hand, along the first axis."""
    chords = np.asarray(sum((s - e) ** 2 for s, e in zip(starts, ends, strict=True)))
    with np.errstate(all="ignore"):
        squared = squared_arcs(chords, ends[2], starts[2], metric.surface.f) * metric.surface.a**2
    squared[chords == 0] = 0
    if (opposite := chords > 4 * (1 - exact_below(metric, tolerance))).any():
        pairs = (np.broadcast_to(a, squared.shape)[opposite] for a in degrees)
        squared[opposite] = metric.distance(*pairs) ** 2
    return squared


def squared_arcs(squared_chords: Array, z1: Array, z2: Array, f: float) -> Array:
    """Squared geodesics, in equatorial radii, between unit vectors with heights z1 and z2, by the
    second-order formula of P. D. Thomas (1970).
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

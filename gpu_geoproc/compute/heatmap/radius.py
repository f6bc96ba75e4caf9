"""The default radius (bandwidth) for a set of points, and a cell size that shows it."""

from __future__ import annotations

import numpy as np

from ...runtime.errors import InputError
from .._arrays import Array
from ..geodesy import Metric
from ..grid import round_size

CELLS_IN_RADIUS = 4
"""A kernel that is sampled this finely keeps its weight to about 1%."""

_MOST_RADII_ACROSS = 500


def suitable_radius(points: Array, metric: Metric) -> float:
    """Return a round radius for points in the metric's coordinates, by Silverman's rule of thumb.

    That is 0.9 s n^(-1/5), where the spread s is the smaller of the root mean square distance from
    the centre and the median one over sqrt(ln 2). The two agree for a normal cloud.
    """
    if not len(points):
        raise InputError("There are no points. Give at least one that has a place.")
    space = metric.embed(*points.T) * (1 if metric.is_planar else metric.surface.a)
    apart = np.linalg.norm(space - space.mean(axis=0), axis=1)
    spread = min(np.sqrt(np.mean(apart**2)), np.median(apart) / np.sqrt(np.log(2)))
    if not apart.max() > metric.tie:
        raise InputError("All the points are at one spot, so no radius follows. Give a RADIUS.")
    least = 2 * apart.max() / _MOST_RADII_ACROSS
    return round_size(max(0.9 * spread * len(points) ** -0.2, least))

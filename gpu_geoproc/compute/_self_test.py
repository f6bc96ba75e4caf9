"""Small jobs that show whether a back end computes rightly on this computer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from ..runtime.job import Job
from . import buffer, distance, idw, kmeans, viewshed
from ._arrays import Array
from .geodesy import GEODESIC, WGS84
from .grid import Grid

_QUARTER_MERIDIAN = 10_001_965.729  # Metres, on WGS84.
_POINTS = np.random.default_rng(0).uniform(-80, 80, (500, 2))


@dataclass(frozen=True)
class Check:
    """A small job whose first value is known, and on all of whose values back ends must agree."""

    run: Callable[[Job], Array]
    first: float
    tolerance: float

    def problem(self, numpy: Job, others: Mapping[str, Job]) -> str | None:
        """Describe how the back ends fail the check, or return None if they pass."""
        found = self.run(numpy).ravel()
        if not abs(found[0] - self.first) <= self.tolerance:
            return f"the CPU gives {found[0]:.12g} for {self.first:.12g}"
        for name, job in others.items():
            if not (gap := np.abs(self.run(job).ravel() - found).max()) <= self.tolerance:
                return f"NumPy and {name} differ by {gap:.3g}"
        return None


def _circles(job: Job) -> Array:
    """Draw geodesic circles of a quarter meridian. The one round the pole is the equator."""
    centres = np.vstack([[0, 90], _POINTS])
    return buffer.circles(centres, _QUARTER_MERIDIAN, ellipsoid=WGS84, job=job)[..., 1]


def _surface(job: Job) -> Array:
    """Interpolate opposite values at opposite places, which cancel in the first cell."""
    points, grid = np.vstack([_POINTS, -_POINTS]), Grid.covering((-0.5, -70, 70, 0.5), 1)
    return idw.on_grid(points, np.sin(points[:, 0]), grid, job=job)


def _view(job: Job) -> Array:
    """Compute a viewshed from a tower on the first cell, which must see its own cell."""
    heights = np.random.default_rng(0).normal(size=(90, 90)).cumsum(axis=0).cumsum(axis=1)
    return viewshed.viewshed(
        viewshed.Terrain.from_array(heights, 30), viewshed.Observers(0, 0, 50), job=job
    )


def _nearest(job: Job) -> Array:
    """Find the nearest points on the equator. From the pole, they are a quarter meridian away."""
    inputs, targets = np.vstack([[0, 90], _POINTS]), _POINTS * [2, 0]
    return distance.neighbours(inputs, targets, distance.Options(GEODESIC, 3), job=job).distances


def _centres(job: Job) -> Array:
    """Cluster points, two of which lie far from the rest and so have their mean as a centre."""
    return kmeans.cluster(np.vstack([[9e3, 0], [9e3 + 2, 0], _POINTS]), 2, job=job).centres


CHECKS = {
    "buffer": Check(_circles, 0, 1e-8),
    "IDW": Check(_surface, 0, 4e-5),
    "viewshed": Check(_view, 1, 0),
    "distances": Check(_nearest, _QUARTER_MERIDIAN, 1e-3),
    "k-means": Check(_centres, 9001, 1e-6),
}

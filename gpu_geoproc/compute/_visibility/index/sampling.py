"""The sampling error of a visibility index, measured against exact viewsheds from some cells."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

import numpy as np

from ....runtime.job import Job
from ..._arrays import Array
from ...grid import Window
from ..core.observers import Observers
from ..terrain.area import StudyArea, area_on
from ..terrain.dem import Terrain
from ..viewshed.api import Coverage, visible_areas
from .api import IndexOptions

_SEEING_ALL = 1e10  # Nothing is hidden from this many metres above the ground.


class SamplingCheck:
    """Random cells at which to compare a visibility index with exact viewsheds."""

    def __init__(
        self,
        terrain: Terrain,
        options: IndexOptions,
        count: int = 40,
        area: StudyArea | None = None,
    ) -> None:
        self._terrain = terrain
        self._options = options
        window = area_on(terrain.grid, area).window
        cells = np.random.default_rng(0).integers(0, window.shape, (count, 2))
        self._rows, self._columns = cells[:, 0] + window.top, cells[:, 1] + window.left

    def samples_in(self, window: Window, values: Array) -> Array:
        """Return a tile's value at each of the chosen cells, or NaN for those outside it."""
        samples = np.full(len(self._rows), np.nan)
        inside = window.holds(self._rows, self._columns)
        cells = window.local(self._rows[inside], self._columns[inside])
        samples[inside] = values[cells]
        return samples

    def measure_error(self, samples: Iterable[Array], job: Job) -> tuple[float, int]:
        """Return the index's relative error, and the number of cells that it was measured on.

        `samples` has the result of `samples_in` for each tile. The error is the summed absolute
        error over the summed exact area.
        """
        estimates = reduce(np.fmax, samples, np.full(len(self._rows), np.nan))
        known = ~np.isnan(estimates)
        if not known.any():
            return np.nan, 0
        observers = self._options.observers(self._rows[known], self._columns[known])
        exact = self._areas(observers, job)
        if self._options.as_share:
            exact /= self._areas(replace(observers, height=_SEEING_ALL), job).clip(1e-9)
        error = np.abs(estimates[known] - exact).sum() / (exact.sum() or 1)
        return float(error), int(known.sum())

    def _areas(self, observers: Observers, job: Job) -> Array:
        return visible_areas(Coverage(self._terrain, observers), job)

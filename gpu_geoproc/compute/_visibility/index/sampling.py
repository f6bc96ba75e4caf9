"""Measures a visibility index against exact viewsheds from some of its cells."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ....runtime.job import Job
from ..._arrays import Array
from ...grid import Window
from ..core.observers import Observers
from ..terrain.area import StudyArea, area_on
from ..terrain.dem import Terrain
from ..viewshed.api import Coverage
from .api import IndexOptions

_SEEING_ALL = 1e10  # Metres above the ground, from which nothing is hidden.


class SamplingCheck:
    def __init__(
        self,
        terrain: Terrain,
        options: IndexOptions,
        count: int = 40,
        area: StudyArea | None = None,
    ) -> None:
        self._terrain, self._options = terrain, options
        window = area_on(terrain.grid, area).window
        cells = np.random.default_rng(0).integers(0, window.shape, (count, 2))
        self._rows, self._columns = cells[:, 0] + window.top, cells[:, 1] + window.left
        self._estimates = np.full(count, np.nan)

    def watching(self, tiles: Iterable[tuple[Window, Array]]) -> Iterator[tuple[Window, Array]]:
        """Passes the index's tiles on, noting the chosen cells."""
        for window, areas in tiles:
            inside = window.holds(self._rows, self._columns)
            cells = self._rows[inside] - window.top, self._columns[inside] - window.left
            self._estimates[inside] = areas[cells]
            yield window, areas

    def measure(self, job: Job) -> tuple[float, int]:
        """The summed absolute error over the summed exact area, and the number of cells."""
        known = ~np.isnan(self._estimates)
        if not known.any():
            return np.nan, 0
        observers = self._options.observers(self._rows[known], self._columns[known])
        exact = self._areas(observers, job)
        if self._options.as_share:
            exact /= self._areas(replace(observers, height=_SEEING_ALL), job).clip(1e-9)
        error = np.abs(self._estimates[known] - exact).sum() / (exact.sum() or 1)
        return float(error), int(known.sum())

    def _areas(self, observers: Observers, job: Job) -> Array:
        return Coverage(self._terrain, observers).measure_areas(job)

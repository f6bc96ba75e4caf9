"""Measures a visibility index against exact viewsheds from some of its cells."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from ...runtime.job import Job
from ..arrays import Array
from ..grid import Window
from ..raster.terrain import Terrain
from .coverage import Coverage
from .index import IndexOptions


class SamplingCheck:
    def __init__(self, terrain: Terrain, options: IndexOptions, count: int = 40) -> None:
        self._terrain, self._options = terrain, options
        self._rows, self._columns = (
            np.random.default_rng(0).integers(0, terrain.grid.window.shape, (count, 2)).T
        )
        self._estimates = np.full(count, np.nan)

    def watching(self, tiles: Iterable[tuple[Window, Array]]) -> Iterator[tuple[Window, Array]]:
        """Passes the index's tiles on, noting the chosen cells."""
        for window, areas in tiles:
            rows, columns = self._rows - window.top, self._columns - window.left
            inside = (
                (rows >= 0) & (rows < areas.shape[0]) & (columns >= 0) & (columns < areas.shape[1])
            )
            self._estimates[inside] = areas[rows[inside], columns[inside]]
            yield window, areas

    def measure(self, job: Job) -> tuple[float, int]:
        """The summed absolute error over the summed exact area, and the number of cells."""
        known = ~np.isnan(self._estimates)
        if not known.any():
            return np.nan, 0
        coverage = Coverage(
            self._terrain, self._options.observers(self._rows[known], self._columns[known])
        )
        for _ in coverage.tiles(with_areas=True, job=job):
            pass
        return float(
            np.abs(self._estimates[known] - coverage.areas).sum() / coverage.areas.sum()
        ), int(known.sum())

"""The IDW solvers in NumPy."""

from __future__ import annotations

import math

import numpy as np

from .._arrays import Array, paired
from .._interpolation.targets import PointBlock, Tile
from .._point_search.cpu import PointIndex
from .far_field_cpu import FarField
from .problem import Problem
from .weights import weighted_means

__all__ = ["FarField", "Neighbours"]


class Neighbours:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._index = PointIndex(problem.options.metric, problem.points, problem.neighbourhood)
        self._barriers = None
        if len(problem.barriers):
            from .barriers import Barriers

            self._barriers = Barriers(problem)

    def __call__(self, piece: Tile | PointBlock) -> Array:
        problem, barriers = self._problem, self._barriers
        sites = problem.sites(piece)
        on_map, queries = paired(sites.map_x, sites.map_y), paired(sites.x, sites.y)
        off_earth = np.isnan(queries).any(axis=1)
        queries[off_earth] = problem.points[0]
        groups = _squares(sites.shape, self._group_side()) if isinstance(piece, Tile) else None
        screen = (lambda rows, found: barriers.hidden(on_map[rows], found)) if barriers else None

        means = np.empty((len(queries), problem.fields))
        with np.errstate(all="ignore"):
            for found in self._index.search(queries, sites.own, groups, screen):
                values = problem.values[found.candidates]
                masses = None if problem.masses is None else problem.masses[found.candidates]
                block = weighted_means(found.distances, values, problem.options, masses)
                means[found.queries[found.settled]] = block[found.settled]
        means[off_earth] = np.nan
        return problem.restore(means.T).reshape(-1, *sites.shape)

    def _group_side(self) -> int:
        """Close cells share their candidates, as long as few samples lie among the cells."""
        problem = self._problem
        cells_each = (problem.grid.window.cells if problem.grid else 0) / len(problem.points)
        side = math.sqrt(cells_each * (problem.neighbourhood.count or 16) / 3)
        largest = (
            math.sqrt(1e6 / len(problem.points)) if problem.neighbourhood.is_everything else 16
        )
        return max(1, int(min(max(side, 4 if self._barriers else 1), 16, largest)))


def _squares(shape: tuple[int, ...], side: int) -> Array:
    """Flat indexes of the cells in each square. Those at the far edges repeat some."""
    rows, columns = (
        np.minimum(np.arange(0, n, side)[:, None] + np.arange(side), n - 1) for n in shape
    )
    return (rows[:, None, :, None] * shape[1] + columns[None, :, None, :]).reshape(-1, side * side)

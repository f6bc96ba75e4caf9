"""IDW over a search neighbourhood, in NumPy. far_field_cpu.py has IDW over all samples."""

from __future__ import annotations

import math

import numpy as np

from .._arrays import Array, paired
from .._interpolation.targets import PointBlock, Tile
from .._point_search.cpu import PointIndex
from .problem import IdwProblem
from .weights import weighted_means


class NeighbourhoodIdwSolver:
    """Estimates each target from the samples that a k-d tree finds in its neighbourhood."""

    def __init__(self, problem: IdwProblem) -> None:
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
        """Return the side of the squares of cells that share one search for candidates.

        Sharing pays as long as few samples lie among the cells.
        """
        problem = self._problem
        cells_each = (problem.grid.window.cells if problem.grid else 0) / len(problem.points)
        side = math.sqrt(cells_each * (problem.neighbourhood.count or 16) / 3)
        if problem.neighbourhood.is_everything:
            largest = min(16, math.sqrt(1e6 / len(problem.points)))
        else:
            largest = 16
        smallest = 4 if self._barriers else 1
        return max(1, int(min(max(side, smallest), largest)))


def _squares(shape: tuple[int, ...], side: int) -> Array:
    """Return the flat indexes of the cells in each square. Those at the far edges repeat some."""
    rows, columns = (
        np.minimum(np.arange(0, n, side)[:, None] + np.arange(side), n - 1) for n in shape
    )
    return (rows[:, None, :, None] * shape[1] + columns[None, :, None, :]).reshape(-1, side * side)

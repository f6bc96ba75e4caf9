"""The heat map in NumPy."""

from __future__ import annotations

import numpy as np

from ...runtime.progress import checkpoint
from .._arrays import Array, slices
from .._interpolation.targets import Tile
from ..geodesy.arcs import squared_distances
from ..grid import Window
from .problem import RIM, TOLERANCE, UNREACHED, Discs, HeatmapProblem

_BLOCK_SIDE = 16
_BLOCK_POINTS = 400


class HeatmapSolver:
    """Sums, for each block of cells, the discs that a k-d tree finds near it."""

    def __init__(self, problem: HeatmapProblem) -> None:
        from scipy.spatial import cKDTree

        self._problem = problem
        self._metric = problem.options.metric
        spaces = (self._metric.embed(*discs.points.T) for discs in problem.classes)
        self._trees = [cKDTree(space, balanced_tree=False) for space in spaces]
        self._reaches = [self._metric.reach(discs.radii.max()) for discs in problem.classes]

    def __call__(self, tile: Tile) -> Array:
        sites = self._problem.sites(tile)
        sums = np.full(sites.shape, UNREACHED)
        with np.errstate(invalid="ignore"):
            space = self._metric.embed(sites.x, sites.y)
        for block in Window(0, 0, *sums.shape).tiles(_BLOCK_SIDE, _BLOCK_SIDE):
            checkpoint()
            rows, columns = block.within()
            cells = space[rows, columns].reshape(-1, space.shape[-1])
            if not len(cells := cells[~np.isnan(cells).any(axis=1)]):
                continue
            low, high = cells.min(axis=0), cells.max(axis=0)
            x, y = (
                a[rows if len(a) > 1 else slice(1), columns if a.shape[1] > 1 else slice(1), None]
                for a in (sites.x, sites.y)
            )
            classes = zip(self._problem.classes, self._trees, self._reaches, strict=True)
            for discs, tree, reach in classes:
                around = reach + np.linalg.norm(high - low) * (0.5 + 1e-6)
                near = np.array(tree.query_ball_point((low + high) / 2, around), np.int64)
                for part in slices(len(near), _BLOCK_POINTS):
                    checkpoint()
                    self._add(discs, near[part], x, y, sums[rows, columns])
        return sums

    def _add(self, discs: Discs, near: Array, x: Array, y: Array, sums: Array) -> None:
        """Add the kernels of the discs `near` to the sums of the cells at x and y."""
        metric, options = self._metric, self._problem.options
        ends = x, y, *discs.points[near].T
        inverse = 1 / discs.radii[near] ** 2
        # This is 1 - (distance / radius)^2, of which every kernel is a function.
        rest = 1 - squared_distances(metric, TOLERANCE, *ends) * inverse
        if metric.kind == "geodesic" and (rim := np.abs(rest) < RIM).any():
            *pairs, factors = (np.broadcast_to(a, rest.shape)[rim] for a in (*ends, inverse))
            rest[rim] = 1 - metric.distance(*pairs) ** 2 * factors
        is_inside = rest >= 0
        np.fmax(rest, np.zeros(len(near)), out=rest)
        if options.kernel == "triangular":
            values = (1 - (1 - options.decay) * np.sqrt(1 - rest)) * is_inside
        elif options.kernel == "uniform":
            values = is_inside.astype(np.float64)
        elif options.kernel == "epanechnikov":
            values = rest
        elif options.kernel == "quartic":
            values = rest * rest
        else:
            values = rest * rest * rest
        # Adding 0.0 turns a sum of -0.0, which would read as UNREACHED, into 0.0.
        np.add(sums, values @ discs.heights[near] + 0.0, out=sums, where=is_inside.any(axis=-1))

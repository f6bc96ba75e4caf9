"""The kriging solvers in NumPy. Each gives estimates and variances along a first axis."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...runtime.progress import checkpoint
from .._arrays import Array, paired, slices
from .._interpolation.targets import PointBlock, Tile
from .._point_search.cpu import PointIndex
from .problem import (
    CROWDED,
    LEAST_PIVOT,
    SINGULAR,
    GlobalSystem,
    KrigingProblem,
    estimate_and_variance,
)

_BLOCK_PAIRS = 200_000


def _targets(
    problem: KrigingProblem, piece: Tile | PointBlock
) -> tuple[Array, Array, Array | None, Array]:
    """Return a piece's targets that lie on the Earth, and what a solver needs with them.

    That is their flat indexes, the sample that each must leave out, and a result filled with NaN.
    """
    sites = problem.sites(piece)
    targets = paired(sites.x, sites.y)
    rows = np.flatnonzero(~np.isnan(targets).any(axis=1))
    own = None if sites.own is None else sites.own[rows]
    return targets[rows], rows, own, np.full((2, *sites.shape), np.nan)


class LocalKrigingSolver:
    """Kriges each target from its nearest samples (a moving neighbourhood)."""

    def __init__(self, problem: KrigingProblem) -> None:
        self._problem = problem
        # One more than the most allowed shows that a radius holds too many. 0 fetches all.
        count = problem.neighbourhood.count or problem.capacity + 1
        if count >= len(problem.points):
            count = 0
        neighbourhood = replace(problem.neighbourhood, count=count)
        self._index = PointIndex(problem.options.metric, problem.points, neighbourhood)

    def __call__(self, piece: Tile | PointBlock) -> Array:
        problem = self._problem
        targets, rows, own, result = _targets(problem, piece)
        for found in self._index.search(targets, own) if len(rows) else ():
            settled = found.settled[:, 0]
            queries, candidates = found.queries[settled, 0], found.candidates[settled]
            keys = np.rint(found.distances[settled, 0] / problem.options.metric.tie)
            nearest = np.take_along_axis(candidates, np.lexsort((candidates, keys)), 1)
            counts = np.isfinite(keys).sum(axis=1)
            if not problem.neighbourhood.count and counts.max(initial=0) > problem.capacity:
                result[1] = CROWDED
                break
            counts = np.minimum(counts, problem.capacity)
            for count in np.unique(counts[counts > 0]).tolist():
                alike = np.flatnonzero(counts == count)
                for block in slices(len(alike), _BLOCK_PAIRS / count**2):
                    checkpoint()
                    these = queries[alike[block]]
                    found_here = krige(problem, targets[these], nearest[alike[block], :count])
                    result.reshape(2, -1)[:, rows[these]] = found_here
        return result


def krige(problem: KrigingProblem, targets: Array, neighbours: Array) -> Array:
    """Solve the kriging system of each target, from its row of sample indexes."""
    variogram = problem.variogram
    points = problem.points[neighbours]
    count = neighbours.shape[1]
    below = np.tril_indices(count, -1)
    matrices = np.tile(np.eye(count), (len(targets), 1, 1))
    lags = variogram.lags(problem.options.metric, points[:, below[0]], points[:, below[1]])
    matrices[:, below[0], below[1]] = variogram.correlation(lags)
    try:
        lower = np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return np.array([[np.nan], [SINGULAR]])
    diagonal = np.diagonal(lower, axis1=1, axis2=2)
    if diagonal.min() ** 2 <= LEAST_PIVOT:
        return np.array([[np.nan], [SINGULAR]])
    to_target = problem.correlations_to(targets[:, None], points)
    sides = np.stack([to_target, np.ones(to_target.shape), problem.values[neighbours]], axis=1)
    # Forward substitution turns each right-hand side a into L^-1 a.
    for i in range(count):
        sides[..., i] -= (sides[..., :i] @ lower[:, i, :i, None])[..., 0]
        sides[..., i] /= diagonal[:, i, None]
    products = sides[:, :2] @ sides.swapaxes(1, 2)
    return estimate_and_variance(*products[:, 0].T, *products[:, 1, 1:].T)


class GlobalKrigingSolver:
    """Kriges each target from all the samples, whose system is already factored."""

    def __init__(self, shared: tuple[KrigingProblem, GlobalSystem]) -> None:
        self._problem, self._system = shared

    def __call__(self, piece: Tile | PointBlock) -> Array:
        problem, system = self._problem, self._system
        targets, rows, _, result = _targets(problem, piece)
        for block in slices(len(rows), max(64, _BLOCK_PAIRS / len(problem.points))):
            checkpoint()
            c = problem.correlations_to(targets[block, None], problem.points)
            whitened = c @ system.whitening.T if problem.has_variance else c[:, :0]
            cc = np.einsum("ij,ij->i", whitened, whitened)
            c1, cz = (c @ system.duals).T
            result.reshape(2, -1)[:, rows[block]] = estimate_and_variance(
                cc, c1, cz, system.ones, system.z1
            )
        return result

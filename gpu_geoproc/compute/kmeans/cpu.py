"""The assignment step of k-means in NumPy.

A point is measured again only once the centres have moved far enough to use up its lead over the
second nearest (after Hamerly, 2010).
"""

from __future__ import annotations

import numpy as np

from ...runtime.progress import checkpoint
from .._arrays import Array, slices
from .lloyd import FIXED_POINT, Assignment, KMeansProblem, LloydSolver

_BLOCK = 100_000
_THREADED_FROM = 4000


class KMeansSolver(LloydSolver):
    def assignment(self, rows: slice) -> Assignment:
        return _Assignment(self.problem, rows)


class _Assignment(Assignment):
    def __init__(self, problem: KMeansProblem, rows: slice) -> None:
        self._points, self._weights = problem.points[rows], problem.weights[rows]
        self._threads = problem.threads
        # The extra, last cluster holds the points not yet assigned.
        self._labels = np.full(len(self._points), problem.clusters)
        self._sums = np.zeros((problem.clusters + 1, problem.points.shape[1] + 1))
        self._drift = np.zeros(problem.clusters + 1)
        self._safe_until = np.zeros(len(self._points))
        self._centres: Array | None = None

    def update(self, centres: Array) -> int:
        if self._centres is not None:
            moves = np.linalg.norm(centres - self._centres, axis=1)
            self._drift[:-1] += moves + moves.max() + 1e-14
        self._centres = centres.copy()
        # SciPy is slow to import, and the kernels do not need it.
        from scipy.spatial import cKDTree

        tree = cKDTree(centres)
        doubtful = np.flatnonzero(self._safe_until <= self._drift[self._labels])
        changed = 0
        for block in slices(len(doubtful), _BLOCK):
            checkpoint()
            rows = doubtful[block]
            workers = self._threads if len(rows) >= _THREADED_FROM else 1
            distances, nearest = tree.query(self._points[rows], 2, workers=workers)
            labels = np.where(
                distances[:, 0] == distances[:, 1], nearest.min(axis=1), nearest[:, 0]
            )
            self._safe_until[rows] = self._drift[labels] + distances[:, 1] - distances[:, 0]
            moved = labels != self._labels[rows]
            self._transfer(rows[moved], labels[moved])
            changed += int(moved.sum())
        return changed

    def _transfer(self, rows: Array, labels: Array) -> None:
        """Move points to new clusters, with their shares of the fixed-point sums."""
        weights = self._weights[rows] * FIXED_POINT
        size = len(self._sums)
        for column, values in enumerate([*self._points[rows].T, 1.0]):
            amounts = np.rint(values * weights)
            self._sums[:, column] += np.bincount(labels, amounts, size)
            self._sums[:, column] -= np.bincount(self._labels[rows], amounts, size)
        self._labels[rows] = labels

    def means(self) -> tuple[Array, Array]:
        sums, mass = self._sums[:-1, :-1], self._sums[:-1, -1:]
        return sums / np.maximum(mass, 1), mass[:, 0] > 0

    def labels(self) -> Array:
        return self._labels

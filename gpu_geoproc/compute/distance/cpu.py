"""The distance solvers in NumPy."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...runtime.progress import checkpoint
from .._arrays import Array, slices
from .._point_search.cpu import PointIndex
from .._point_search.stacks import distinct, has_stack
from .pairs import InputRows, Pairs, PointTargets

_BLOCK_PAIRS = 50_000


@contextmanager
def _unbuffered_rows() -> Iterator[None]:
    """Shrink NumPy's buffer: it copies broadcast rows that are shorter, at twice the cost."""
    before = np.setbufsize(1024)
    try:
        yield
    finally:
        np.setbufsize(before)


class MatrixSolver:
    """Measures every pair, and returns the matrix. Its subclasses reduce the same distances."""

    def __init__(self, targets: PointTargets) -> None:
        self._targets = targets
        self._x, self._y = np.ascontiguousarray(targets.points.T)

    def _blocks(self, rows: InputRows) -> Iterator[tuple[slice, Array]]:
        measure, total = self._targets.metric.distance, len(self._x)
        for block in slices(len(rows.points), _BLOCK_PAIRS / total):
            x, y = rows.points[block, :1], rows.points[block, 1:]
            parts = []
            for columns in slices(total, _BLOCK_PAIRS):
                checkpoint()
                parts.append(measure(x, y, self._x[columns], self._y[columns]))
            yield block, parts[0] if len(parts) == 1 else np.hstack(parts)

    @_unbuffered_rows()
    def __call__(self, rows: InputRows) -> Any:
        return np.vstack([distances for _, distances in self._blocks(rows)])


class AllPairsSolver(MatrixSolver):
    def __call__(self, rows: InputRows) -> Pairs:
        return Pairs.of_matrix(super().__call__(rows), rows.own).ranked(self._targets)


class AllSummarySolver(MatrixSolver):
    @_unbuffered_rows()
    def __call__(self, rows: InputRows) -> Array:
        table = np.empty((len(rows.points), 4))
        for block, distances in self._blocks(rows):
            if rows.own is not None:
                own = rows.own[block]
                distances[own >= 0, own[own >= 0]] = np.inf
            table[block] = summarised(distances)
        return table


class UnstackingSolver:
    """The base of solvers that search once for each stack of inputs."""

    def __call__(self, rows: InputRows) -> Any:
        # Inputs that each leave out a target of their own have different neighbours.
        if rows.own is not None or not has_stack(rows.points):
            return self._solve(rows)
        firsts, spots = distinct(rows.points)
        return self._solve(InputRows(rows.start, rows.points[firsts], None))[spots]

    def _solve(self, rows: InputRows) -> Any:
        raise NotImplementedError


class _TreeSolver(UnstackingSolver):
    """The base of the solvers that find neighbours in a k-d tree."""

    def __init__(self, targets: PointTargets) -> None:
        self._targets = targets
        self._index = PointIndex(targets.metric, targets.points, targets.neighbourhood)

    def _blocks(self, rows: InputRows) -> Iterator[tuple[Array, Array, Array]]:
        """Yield inputs, their candidates, and distances that are finite for neighbours."""
        for found in self._index.search(rows.points, rows.own):
            done = found.settled[:, 0]
            yield found.queries[done, 0], found.candidates[done], found.distances[done, 0]


class CountSolver(_TreeSolver):
    def _solve(self, rows: InputRows) -> Array:
        counts = np.empty(len(rows.points), np.int64)
        for inputs, _, distances in self._blocks(rows):
            counts[inputs] = np.isfinite(distances).sum(axis=1)
        return counts


class NearPairsSolver(_TreeSolver):
    def _solve(self, rows: InputRows) -> Pairs:
        numbers, parts = [], []
        for inputs, candidates, distances in self._blocks(rows):
            near = np.isfinite(distances)
            numbers.append(inputs)
            # Each block is cut to the count at once, since any number of targets may tie.
            pairs = Pairs(near.sum(axis=1), candidates[near], distances[near])
            parts.append(pairs.ranked(self._targets))
        return Pairs.join(parts)[np.argsort(np.concatenate(numbers), kind="stable")]


class NearSummarySolver(_TreeSolver):
    def _solve(self, rows: InputRows) -> Array:
        count = self._targets.neighbourhood.count
        table = np.empty((len(rows.points), 4))
        for inputs, _, distances in self._blocks(rows):
            nearest = np.partition(distances, count - 1)[:, :count] if count else distances
            table[inputs] = summarised(nearest)
        return table


def summarised(distances: Array) -> Array:
    """Return the mean, standard deviation, minimum and maximum of each row's finite entries.

    The deviation takes a second pass, for stability. `distances` is overwritten.
    """
    least, greatest = distances.min(axis=1), distances.max(axis=1)
    counts = np.full(len(least), distances.shape[1])
    absent = None
    if np.isinf(greatest).any():
        absent = np.isinf(distances)
        counts -= np.count_nonzero(absent, axis=1)
        distances[absent] = 0
        greatest = distances.max(axis=1)
    mean = distances.sum(axis=1) / np.maximum(counts, 1)
    distances -= mean[:, None]
    if absent is not None:
        distances[absent] = 0
    deviation = np.sqrt(np.einsum("ij,ij->i", distances, distances) / np.maximum(counts, 1))
    return np.where(counts[:, None], np.column_stack([mean, deviation, least, greatest]), np.nan)

"""The pieces of a dense matrix of routes, and its solver for NumPy and SciPy."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...runtime.progress import checkpoint
from .._arrays import Array, slices
from .._work import RowPiece
from . import dijkstra
from .graph import Arcs
from .hierarchy import Schedule

_LABELS_AT_ONCE = 1 << 19


@dataclass(frozen=True)
class MatrixProblem:
    """The routes along some arcs to the nodes `targets`. Those over the `limit` may be left out."""

    arcs: Arcs
    targets: Array
    limit: float
    schedule: Schedule | None


@dataclass(frozen=True)
class SourceRows(RowPiece):
    """Some sources' nodes. With `own`, each one's own target or -1, they get only a summary."""

    sources: Array
    own: Array | None = None

    @property
    def size(self) -> float:
        return len(self.sources)

    def part(self, rows: slice) -> SourceRows:
        own = None if self.own is None else self.own[rows]
        return replace(self, sources=self.sources[rows], own=own)


def summarised(weights: Array, counts: Array) -> Array:
    """Return each row's count, mean, variance, least and greatest, of the weights that count."""
    found = counts.sum(axis=1)
    used = np.where(counts, weights, 0)
    means = used.sum(axis=1) / found.clip(1)
    variances = (np.where(counts, used - means[:, None], 0) ** 2).sum(axis=1) / found.clip(1)
    least = np.where(counts, weights, np.inf).min(axis=1, initial=np.inf)
    return np.column_stack([found, means, variances, least, used.max(axis=1, initial=0)])


class MatrixSolver:
    """Gives a table of weights and one of any other measure, or the rows of `summarised`."""

    def __init__(self, problem: MatrixProblem) -> None:
        self._problem = problem

    def __call__(self, piece: SourceRows) -> Array:
        problem = self._problem
        arcs, targets = problem.arcs, problem.targets
        tables = np.empty((1 if arcs.others is None else 2, len(piece.sources), len(targets)))
        for rows in slices(len(piece.sources), _LABELS_AT_ONCE / arcs.count):
            checkpoint(rows.start / len(piece.sources))
            if arcs.others is None:
                found = dijkstra.weights_from(arcs, piece.sources[rows], problem.limit)
                tables[0, rows] = found[:, targets]
            else:
                trees = dijkstra.trees_from(arcs, piece.sources[rows], problem.limit)
                tables[:, rows] = trees.weights[:, targets], trees.totals(arcs.others)[:, targets]
        if piece.own is None:
            return tables
        counts = np.isfinite(tables[0]) & (np.arange(len(targets)) != piece.own[:, None])
        return summarised(tables[0], counts)

"""Distances between two sets of points: the matrix, each input's neighbours, or a summary.

A masked point has NaN for its distances, has no neighbours and is nobody's neighbour.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.errors import InputError
from ...runtime.job import Job
from ...runtime.work import Work
from ..arrays import Array, as_floats, masked_rows, slices, spread, weighted_slices
from ..geodesy import PLANAR, Metric
from ..neighbours import Neighbourhood
from .lines import connecting_lines
from .pairs import Pairs, Rows, Targets, spare_duplicates

__all__ = [
    "Options",
    "Pairs",
    "connecting_lines",
    "count_neighbours",
    "iter_matrix",
    "iter_neighbours",
    "matrix",
    "neighbours",
    "summary",
]

_BYTES_PER_PAIR = 400  # A pair's share of a batch of output rows, with its geometry.
_SECONDS_PER_SEARCH = 2e-6
_SECONDS_PER_INDEXED_TARGET = 5e-7
_CPU_PIECE_SECONDS = 0.1
_SECONDS_WORTH_A_THREAD = 0.005


@dataclass(frozen=True)
class Options:
    metric: Metric = PLANAR
    nearest: int = 0
    """Keep this many nearest targets of each input; 0 keeps all."""
    limit: float | None = None
    """Keep targets up to and at this distance."""
    own: ArrayLike | None = None
    """For each input, the index of the target that is the input itself, or -1."""


def matrix(
    inputs: ArrayLike, targets: ArrayLike, metric: Metric = PLANAR, *, job: Job | None = None
) -> Array:
    """Every distance, with a row for each input.

    >>> matrix([[0, 0]], [[3, 4], [0, 1]]).tolist()
    [[5.0, 1.0]]
    """
    plan = _Plan(inputs, targets, Options(metric), job)
    return plan.gather(plan.matrix_blocks(16), len(plan.has_target))


def iter_matrix(
    inputs: ArrayLike, targets: ArrayLike, metric: Metric = PLANAR, *, job: Job | None = None
) -> Iterator[tuple[slice, Array]]:
    """The matrix in blocks of rows that fit the memory budget."""
    plan = _Plan(inputs, targets, Options(metric), job)
    return plan.matrix_blocks(_BYTES_PER_PAIR // 4)


def summary(
    inputs: ArrayLike, targets: ArrayLike, options: Options = Options(), *, job: Job | None = None
) -> Array:
    """For each input the mean, population standard deviation, least and maximum distance to its
    neighbours; NaN if it has none.

    >>> summary([[0, 0], [50, 50]], [[1, 0], [3, 0]], Options(limit=10)).tolist()
    [[2.0, 1.0, 1.0, 3.0], [nan, nan, nan, nan]]
    """
    plan = _Plan(inputs, targets, options, job)
    if plan.targets.neighbourhood.is_everything:
        return plan.gather(plan.run("SummaryOfAll", plan.dense_blocks(0)), 4)
    return plan.gather(plan.run("SummaryOfNear", plan.search_blocks(8)), 4)


def count_neighbours(
    inputs: ArrayLike, targets: ArrayLike, options: Options = Options(), *, job: Job | None = None
) -> Array:
    """How many neighbours each input has."""
    return _Plan(inputs, targets, options, job).counts()


def neighbours(
    inputs: ArrayLike, targets: ArrayLike, options: Options = Options(), *, job: Job | None = None
) -> Pairs:
    """Each input's neighbours, nearest first. Among tied distances the lowest index comes first.

    >>> found = neighbours([[0, 0]], [[0, 2], [1, 0], [-1, 0]], Options(nearest=2))
    >>> found.targets.tolist(), found.distances.tolist()
    ([1, 2], [1.0, 1.0])
    """
    return Pairs.join([pairs for _, pairs in iter_neighbours(inputs, targets, options, job=job)])


def iter_neighbours(
    inputs: ArrayLike,
    targets: ArrayLike,
    options: Options = Options(),
    *,
    counts: Array | None = None,
    job: Job | None = None,
) -> Iterator[tuple[slice, Pairs]]:
    """`neighbours` in blocks of inputs that fit the memory budget. With only a limit the blocks
    are planned from `count_neighbours`; pass its result if you have it."""
    plan = _Plan(inputs, targets, options, job)
    neighbourhood = plan.targets.neighbourhood
    if neighbourhood.is_everything:
        blocks = plan.dense_blocks(_BYTES_PER_PAIR)
    elif neighbourhood.count:
        blocks = plan.search_blocks(_BYTES_PER_PAIR)
    else:
        counts = plan.counts() if counts is None else counts
        blocks = weighted_slices(counts + 1, min(plan.job.piece_memory / _BYTES_PER_PAIR, 2**17))
    for rows, pairs in plan.run("AllPairs" if neighbourhood.is_everything else "NearPairs", blocks):
        if not plan.has_input[rows].all():
            wanted = plan.has_input[rows][pairs.inputs]
            counts = pairs.counts * plan.has_input[rows]
            pairs = Pairs(counts, pairs.targets[wanted], pairs.distances[wanted])
        yield rows, pairs if plan.kept is None else replace(pairs, targets=plan.kept[pairs.targets])


class _Plan:
    """Checks the arguments, chooses the back end and cuts the inputs into blocks."""

    def __init__(
        self, inputs: ArrayLike, targets: ArrayLike, options: Options, job: Job | None
    ) -> None:
        metric = options.metric
        self.job = job or Job()
        # A masked input is measured from 0, 0, and its results are then blanked.
        self.inputs = metric.points(as_floats(inputs, 0), "inputs")
        points = metric.points(as_floats(targets, 0), "targets")
        self.has_input = ~masked_rows(len(self.inputs), inputs)
        self.has_target = ~masked_rows(len(points), targets)
        if not self.has_target.any():
            raise InputError("There are no targets. Give at least one target point.")
        self.own = None if options.own is None else np.asarray(options.own, np.int64)
        if self.own is not None and self.own.shape != (len(self.inputs),):
            raise InputError("`own` must hold one target index for each input.")

        neighbourhood = Neighbourhood.of(options.nearest, options.limit, int(self.has_target.sum()))
        self.kept = self._targets_needed(points, neighbourhood)
        if self.kept is not None:
            renumbered = np.full(len(points) + 1, -1)
            renumbered[self.kept] = np.arange(len(self.kept))
            points = points[self.kept]
            self.own = None if self.own is None else renumbered[self.own]
        self.targets = Targets(metric, points, neighbourhood)

        self._row_seconds = len(points) * metric.seconds_per_pair
        if not neighbourhood.is_everything:
            each = metric.seconds_per_pair + _SECONDS_PER_SEARCH / 8
            self._row_seconds = _SECONDS_PER_SEARCH + (neighbourhood.count or 16) * each
        threads = 8 if not neighbourhood.is_everything else None if metric.kind == "geodesic" else 4
        seconds = len(self.inputs) * self._row_seconds
        seconds += len(points) * _SECONDS_PER_INDEXED_TARGET * (not neighbourhood.is_everything)
        self.job.choose_backend(seconds, most_threads=threads, may_travel=True)

    def _targets_needed(self, points: Array, neighbourhood: Neighbourhood) -> Array | None:
        """Their indexes, or None for all."""
        present = None if self.has_target.all() else np.flatnonzero(self.has_target)
        points = points if present is None else points[present]
        spared = spare_duplicates(points, neighbourhood.count + 1) if neighbourhood.count else None
        if present is None or spared is None:
            return spared if present is None else present
        return present[spared]

    def matrix_blocks(self, bytes_per_pair: int) -> Iterator[tuple[slice, Array]]:
        for rows, block in self.run("Matrix", self.dense_blocks(bytes_per_pair)):
            block[~self.has_input[rows]] = np.nan
            yield rows, spread(block.T, self.has_target).T

    def dense_blocks(self, bytes_per_pair: int) -> Iterator[slice]:
        return self._blocks(bytes_per_pair * len(self.targets.points))

    def search_blocks(self, bytes_per_pair: int) -> Iterator[slice]:
        return self._blocks(bytes_per_pair * self.targets.neighbourhood.count)

    def _blocks(self, bytes_per_row: int) -> Iterator[slice]:
        count = len(self.inputs)
        least = 0 if self.job.is_remote else _SECONDS_WORTH_A_THREAD / self._row_seconds
        share = 1 + max(least, self.job.share_of(count))
        rows = min(self.job.piece_memory / (bytes_per_row + 200), share)
        if not self.job.on_gpu:
            rows = min(rows, _CPU_PIECE_SECONDS * (1 + 9 * self.job.is_remote) / self._row_seconds)
        return slices(count, rows)

    def run(self, solver: str, blocks: Iterable[slice]) -> Iterator[tuple[slice, Any]]:
        work: Work[Rows, Any] = Work(__name__, solver, self.targets)
        everything = Rows(0, self.inputs, self.own)
        for piece, result in self.job.run(work, map(everything.part, blocks), len(self.inputs)):
            yield slice(piece.start, piece.start + len(piece.points)), result

    def gather(self, results: Iterable[tuple[slice, Array]], columns: int) -> Array:
        table = np.empty((len(self.inputs), columns))
        for rows, block in results:
            table[rows] = block
        table[~self.has_input] = np.nan
        return table

    def counts(self) -> Array:
        neighbourhood = self.targets.neighbourhood
        counts = np.full(len(self.inputs), len(self.targets.points), np.int64)
        if neighbourhood.limit < np.inf:
            for rows, block in self.run("Counts", self.search_blocks(8)):
                counts[rows] = block
        elif self.own is not None:
            counts -= self.own >= 0
        counts[~self.has_input] = 0
        return np.minimum(counts, neighbourhood.count) if neighbourhood.count else counts

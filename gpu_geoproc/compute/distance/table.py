"""The distance matrix between two layers of any geometry, by whichever search suits them.

Two layers of single points take the point search, which is the faster. Any others take the edge
search. Both give their pairs as `Matches`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np

from ...runtime.job import Job
from .._arrays import Array, offsets_of, owners_of, slices
from .._edge_search.matches import InputBatch, Matches, ProximitySearch
from ..geodesy import Metric
from . import api
from .pairs import Options, Pairs

T = TypeVar("T")
Blocks = Iterable[tuple[slice, T]]
"""Results for consecutive slices of a table's `input_rows`."""


@dataclass(frozen=True)
class LocatedPoints:
    """The points of a layer that have a place, in the metric's coordinates, and their rows."""

    points: Array
    rows: Array


class LayerPair(Protocol):
    """An input and a target layer, which can be put in the form that either search takes.

    Ties go to the lowest index, so the targets come in the order in which they should win.
    """

    @property
    def has_only_points(self) -> bool:
        """Whether every geometry of both layers is a single point, or missing."""

    def as_points(self) -> tuple[LocatedPoints, LocatedPoints, Array | None]:
        """Return the inputs, the targets, and the `Options.own` that goes with them."""

    def as_shapes(self) -> tuple[InputBatch, ProximitySearch, Array]:
        """Return all the inputs, a search among the targets, and each target's row of its layer."""


class DistanceTable(Protocol):
    """The distances from each input to its neighbours, in the metric's units."""

    input_rows: Array
    """The rows of the input layer that are measured from."""
    target_rows: Array
    """The row of the target layer for each target index in the results."""
    partly_lost: int
    """How many of the inputs that were searched from have an edge with no place."""

    def summary(self) -> tuple[Array, Array]:
        """Return each input's mean, standard deviation, minimum and maximum, and its count."""

    def iter_pairs(self) -> tuple[Blocks[Matches], int]:
        """Return the pairs in blocks, and about how many there are.

        Counting them may take the first tenth of the progress.
        """

    def all_pairs(self) -> Matches:
        """Return the pairs of all the inputs at once."""

    def iter_dense(self) -> Blocks[Array]:
        """Yield the distances to every target, an input itself included, in blocks of rows.

        Those past the limit may be left as NaN.
        """


def distance_table(
    layers: LayerPair, metric: Metric, nearest: int, limit: float | None, job: Job
) -> DistanceTable:
    """Prepare to find each input's `nearest` targets, or with 0 all, within the `limit`."""
    if layers.has_only_points:
        inputs, targets, own = layers.as_points()
        return _PointTable(inputs, targets, Options(metric, nearest, limit, own), job)
    return _ShapeTable(layers, nearest, limit, job)


class _PointTable:
    """The `DistanceTable` of two layers of single points."""

    partly_lost = 0

    def __init__(
        self, inputs: LocatedPoints, targets: LocatedPoints, options: Options, job: Job
    ) -> None:
        self.input_rows, self.target_rows = inputs.rows, targets.rows
        self._inputs, self._targets = inputs.points, targets.points
        self._options = options
        self._job = job

    def summary(self) -> tuple[Array, Array]:
        counts = self._counts()
        with self._job.stage(0.1, 1):
            return api.summary(self._inputs, self._targets, self._options, job=self._job), counts

    def iter_pairs(self) -> tuple[Blocks[Matches], int]:
        options, counts = self._options, None
        if options.limit is None or not options.nearest:
            counts = self._counts()
            total = int(counts.clip(1).sum())
        else:
            total = len(self._inputs) * min(options.nearest, len(self._targets))
        blocks = api.iter_neighbours(
            self._inputs, self._targets, options, counts=counts, job=self._job
        )
        return ((rows, self._with_ends(rows, pairs)) for rows, pairs in blocks), total

    def all_pairs(self) -> Matches:
        pairs = api.neighbours(self._inputs, self._targets, self._options, job=self._job)
        return self._with_ends(slice(None), pairs)

    def iter_dense(self) -> Blocks[Array]:
        return api.iter_matrix(self._inputs, self._targets, self._options.metric, job=self._job)

    def _counts(self) -> Array:
        with self._job.stage(0, 0.1):
            return api.count_neighbours(self._inputs, self._targets, self._options, job=self._job)

    def _with_ends(self, rows: slice, pairs: Pairs) -> Matches:
        starts = self._inputs[rows].repeat(pairs.counts, axis=0)
        ends = self._targets.take(pairs.targets, axis=0)
        return Matches(pairs.counts, pairs.targets, pairs.distances, starts, ends)


class _ShapeTable:
    """The `DistanceTable` of layers in which some feature is a line, a polygon or a multipoint."""

    def __init__(self, layers: LayerPair, nearest: int, limit: float | None, job: Job) -> None:
        inputs, self._search, target_rows = layers.as_shapes()
        self._inputs = inputs if limit is None else replace(inputs, limits=limit)
        self._nearest, self._limit = nearest, limit
        self._job = job
        # The results number only those targets that have a place.
        self._placed = np.sort(self._search.targets.order)
        self.input_rows = np.arange(len(inputs.geometries))
        self.target_rows = target_rows[self._placed]
        self.partly_lost = 0

    def summary(self) -> tuple[Array, Array]:
        table = np.full((len(self.input_rows), 4), np.nan)
        counts = np.zeros(len(table), np.int64)
        for rows, matches in self._matches(self._inputs, self._nearest):
            counts[rows] = matches.counts
            distances, sizes = matches.distances, matches.counts[matches.counts > 0]
            starts = offsets_of(sizes)[:-1]
            means = np.add.reduceat(distances, starts) / sizes
            squares = np.add.reduceat((distances - means.repeat(sizes)) ** 2, starts)
            least, most = (edge.reduceat(distances, starts) for edge in (np.minimum, np.maximum))
            table[rows][matches.counts > 0] = np.column_stack(
                [means, np.sqrt(squares / sizes), least, most]
            )
        return table, counts

    def iter_pairs(self) -> tuple[Blocks[Matches], int]:
        inputs, targets = len(self.input_rows), len(self.target_rows)
        total = inputs * min(self._nearest or targets, targets)
        if self._limit is not None and not self._nearest:
            with self._job.stage(0, 0.1):
                parts = self._search.totals([self._inputs], inputs)
                total = sum(int(summary.counts.clip(1).sum()) for _, summary in parts)
        return self._matches(self._inputs, self._nearest), total

    def all_pairs(self) -> Matches:
        return Matches.join([matches for _, matches in self._matches(self._inputs, self._nearest)])

    def iter_dense(self) -> Blocks[Array]:
        for rows, matches in self._matches(replace(self._inputs, own=None), 0):
            blocks = dense_blocks(
                matches.counts, matches.targets, matches.distances, len(self.target_rows), self._job
            )
            for some, block in blocks:
                yield slice(rows.start + some.start, rows.start + some.stop), block

    def _matches(self, inputs: InputBatch, nearest: int) -> Iterator[tuple[slice, Matches]]:
        for part, matches in self._search.matches([inputs], len(self.input_rows), nearest):
            targets = np.searchsorted(self._placed, matches.targets)
            yield part.rows, replace(matches, targets=targets)
        self.partly_lost = self._search.partly_lost


def dense_blocks(
    counts: Array, columns: Array, distances: Array, width: int, job: Job
) -> Iterator[tuple[slice, Array]]:
    """Yield tables with a row for each input, and each pair's distance in its one of `columns`.

    The other cells are NaN. Few pairs may stand for many cells, so blocks fit the memory budget.
    """
    offsets = offsets_of(counts)
    for rows in slices(len(counts), job.piece_memory / 100 / max(width, 1)):
        block = np.full((rows.stop - rows.start, width), np.nan)
        pairs = slice(offsets[rows.start], offsets[rows.stop])
        block[owners_of(counts[rows]), columns[pairs]] = distances[pairs]
        yield rows, block

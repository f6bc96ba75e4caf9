"""Searches from a stream of inputs among one set of targets, in pieces that fit the budget."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count
from typing import Any

import numpy as np

from ...runtime.errors import InputError
from ...runtime.job import Job
from .._arguments.frames import pairs_frame
from .._arrays import (
    Array,
    join_records,
    offsets_of,
    owners_of,
    ranges,
    sample_indices,
    weighted_slices,
)
from .._point_search.stacks import distinct, has_stack
from .._work import RowPiece
from ..wkb import Wkb
from . import bundles, plan
from .placement import Placement
from .queries import EdgeIndex, QueryBatch, QueryRows, RangeTotals, ShortestLinks
from .shapes import IndexedShapes, IndexedTargets
from .surfaces import surface_of

_BYTES_PER_PAIR = 600  # This includes a pair's share of a batch of output rows.
_BYTES_PER_EDGE = 500
_MOST_PAIRS = 1 << 18
_PAIRS_IN_A_SEARCH = 12
_POINT_BYTES = 21
# The kernel keeps its links in order by insertion, which takes the square of their number.
_MOST_KEPT_BY_KERNEL = 16_384


@dataclass(frozen=True)
class Matches:
    """Pairs of an input and a target, with the shortest link between each.

    Input i has the next counts[i] entries of the other arrays, nearest first.
    """

    counts: Array
    targets: Array
    distances: Array
    starts: Array
    """The point of the input at which each link starts, as (pairs, 2)."""
    ends: Array
    """The point of the target at which it ends. Both are degrees if the metric is geodesic."""

    @property
    def inputs(self) -> Array:
        """The index of each pair's input."""
        return owners_of(self.counts)

    def to_frame(self, inputs: Any = None, targets: Any = None) -> Any:
        """Return a pandas DataFrame as `distance.Pairs.to_frame` does, with the links' ends too."""
        names = "distance", "start_x", "start_y", "end_x", "end_y"
        columns = dict(zip(names, (self.distances, *self.starts.T, *self.ends.T), strict=True))
        return pairs_frame(self.counts, self.targets, columns, inputs, targets)

    @classmethod
    def join(cls, parts: Sequence[Matches]) -> Matches:
        whole, points = np.zeros(0, np.int64), np.zeros((0, 2))
        return join_records([cls(whole, whole, np.zeros(0), points, points), *parts])


@dataclass(frozen=True)
class Summary:
    """Totals of the targets in range, with a row for each input.

    All but `counts` have a column for each value, and leave out NaN.
    """

    counts: Array
    sums: Array
    means: Array
    minima: Array
    maxima: Array


@dataclass(frozen=True)
class InputBatch:
    """Consecutive inputs to search from."""

    geometries: Wkb
    limits: Array | float = math.inf
    """The distance limit of all or of each. It is NaN where an input is not to be searched from."""
    own: Array | None = None
    """For each input, the target that is the input itself, or -1."""
    batch: Any = None
    """The caller's own rows, which come back with each `InputSlice` and never leave this thread."""


@dataclass(frozen=True)
class InputSlice:
    """The rows of a batch that a result covers, and which of them were searched from."""

    inputs: InputBatch
    rows: slice
    is_searched: Array


@dataclass(frozen=True)
class _RowQuery(QueryBatch, RowPiece):
    """The queries among rows `first` up to `stop` of their shapes. Its parts keep its `number`."""

    number: int
    first: int
    stop: int
    queries: QueryRows

    @property
    def size(self) -> float:
        return self.stop - self.first

    def part(self, rows: slice) -> _RowQuery:
        first, stop = self.first + rows.start, self.first + rows.stop
        some = slice(*np.searchsorted(self.queries.rows, [first, stop]))
        return replace(self, first=first, stop=stop, queries=self.queries[some])

    def spread(self, values: Array, missing: float) -> Array:
        """Expand values for the queries to all the rows, with `missing` in the others."""
        whole = np.full((self.stop - self.first, *values.shape[1:]), missing, values.dtype)
        whole[self.queries.rows - self.first] = values
        return whole


@dataclass(frozen=True)
class _MatchQuery(_RowQuery):
    nearest: int
    keeps_ties: bool
    most_pairs: float

    def answer(self, *indexes: EdgeIndex) -> Matches | Array:
        """Return the matches, or only each row's count if there are over `most_pairs`."""
        (index,) = indexes
        queries, metric = self.queries, index.targets.metric
        found = []
        # These queries get all the targets within their limits. After a search for the nearest,
        # that leaves only those whose last neighbour ties with another.
        listed, limits = np.arange(len(queries)), queries.limits
        counts = np.zeros(len(queries), np.int64)
        if self.nearest:
            links, is_tied = _nearest_by_stack(index, queries, self.nearest)
            is_tied = is_tied & self.keeps_ties
            counts = np.bincount(links.queries, minlength=len(queries))
            listed = listed[is_tied]
            lasts = links.distances[np.cumsum(counts)[listed] - 1]
            limits = np.minimum(limits[listed], lasts + metric.tie)
            found.append(links[~is_tied[links.queries]] if len(listed) else links)
        if len(listed) or not found:
            others = replace(queries[listed], limits=limits)
            counts[listed] = _totals_by_stack(index, others).counts
            if counts.sum() > self.most_pairs and len(queries) > 1:
                return self.spread(counts, 0)
            found.append(
                index.within(others, counts[listed], True).ranked(metric.tie).renumbered(listed)
            )
        links = ShortestLinks.join(found)
        if len(found) > 1:
            links = links[np.argsort(links.queries, kind="stable")]
        counts = self.spread(np.bincount(links.queries, minlength=len(queries)), 0)
        starts, ends = map(surface_of(metric).located, np.swapaxes(np.asarray(links.ends), 0, 1))
        return Matches(counts, links.targets, links.distances, starts, ends)


class _TotalsQuery(_RowQuery):
    def answer(self, *indexes: EdgeIndex) -> Summary:
        totals = _totals_by_stack(indexes[0], self.queries)
        known, sums = np.hsplit(totals.sums, 2)
        least, negated = (np.where(known, half, np.nan) for half in np.hsplit(totals.leasts, 2))
        tables = sums, sums / np.where(known, known, np.nan), least, -negated
        return Summary(self.spread(totals.counts, 0), *(self.spread(t, np.nan) for t in tables))


def _nearest_by_stack(
    index: EdgeIndex, queries: QueryRows, count: int
) -> tuple[ShortestLinks, Array]:
    """Call `EdgeIndex.nearest` for links with ends, searching once for each stack of inputs."""
    if (stacks := _stacks(queries)) is None:
        return index.nearest(queries, count, True)
    firsts, numbers = stacks
    links, is_tied = index.nearest(queries[firsts], count, True)
    counts = np.bincount(links.queries, minlength=len(firsts))
    links = links[ranges(offsets_of(counts)[numbers], counts[numbers])]
    links = ShortestLinks(owners_of(counts[numbers]), links.targets, links.distances, links.ends)
    return links, is_tied[numbers]


def _totals_by_stack(index: EdgeIndex, queries: QueryRows) -> RangeTotals:
    """Call `EdgeIndex.totals`, searching once for each stack of inputs."""
    if (stacks := _stacks(queries)) is None:
        return index.totals(queries)
    firsts, numbers = stacks
    return index.totals(queries[firsts])[numbers]


def _stacks(queries: QueryRows) -> tuple[Array, Array] | None:
    """Group equal queries as `distinct` does, or return None if that would save nothing.

    Inputs that are also targets cannot share a search, since each leaves itself out.
    """
    if queries.own is not None or not has_stack(queries.shapes.start(queries.rows), 3):
        return None
    return distinct(np.column_stack([queries.shapes.keys(queries.rows), queries.limits]))


class ProximitySearch:
    """Finds the nearest targets, or totals those in range, for batch after batch of inputs.

    `inputs_map` places the inputs. `targets_map` is given if the targets have another map, and
    their anchors must then be on the inputs' map if the inputs have areas.
    """

    def __init__(
        self,
        targets: IndexedTargets,
        job: Job,
        inputs_map: Placement,
        targets_map: Placement | None = None,
    ) -> None:
        if not len(targets.order):
            raise InputError("There are no targets. Give at least one geometry that is not empty.")
        self.targets = targets
        self.partly_lost = 0
        """How many inputs of the last search have an edge with no place."""
        self.inputs_map, self._targets_map = inputs_map, targets_map
        self._job = job
        self._in_flight: dict[int, tuple[InputBatch, int]] = {}
        """The batch and the first row of each piece in flight, by the piece's number."""
        self._pairs_per_row = 1.0
        """A running estimate of the pairs that an input has, by which pieces are sized."""

    def matches(
        self, batches: Iterable[InputBatch], total: int, nearest: int, keeps_ties: bool = False
    ) -> Iterator[tuple[InputSlice, Matches]]:
        """Yield the `nearest` targets of each input, or with 0 all, within its limit.

        `total` is about how many inputs there are.
        """
        available = len(self.targets.order)
        nearest = nearest if nearest < available else 0
        self._pairs_per_row = nearest or min(available, 1000)
        batches = self._choose_backend(batches, total * (nearest or min(available, 30)), 4e-6)
        if nearest:
            self.targets = bundles.with_edge_tree(self.targets, total)
            batches = self._require_few_pairs(batches, total, 0)
        make_piece = partial(
            _MatchQuery, nearest=nearest, keeps_ties=keeps_ties, most_pairs=self._most_pairs
        )
        work = plan.work_on(self._job, self.targets)
        if nearest > _MOST_KEPT_BY_KERNEL:
            work = replace(work, compiled=None)
        for piece, found in self._job.run(work, self._pieces(batches, total, make_piece), total):
            counts = found.counts if isinstance(found, Matches) else found
            self._pairs_per_row = max(counts.mean(), self._pairs_per_row / 8, 1)
            results: Iterable[tuple[_RowQuery, Matches]] = [(piece, found)]
            if not isinstance(found, Matches):  # Too many pairs: cut the piece by their counts.
                unlimited = replace(piece, most_pairs=math.inf)
                parts = map(unlimited.part, weighted_slices(counts + 1, self._most_pairs))
                results = self._job.run(work, parts)
            for part, matches in results:
                yield self._slice_of(part), matches

    def count_with_ties(self, batches: Iterable[InputBatch], total: int, nearest: int) -> int:
        """Count the pairs that `matches` gives if it keeps ties, without listing the tied ones."""
        nearest = min(nearest, len(self.targets.order))
        self._pairs_per_row = nearest
        make_piece = partial(_MatchQuery, nearest=nearest, keeps_ties=True, most_pairs=0)
        batches = self._require_few_pairs(
            self._choose_backend(batches, total * nearest, 0), total, 0
        )
        pieces = self._pieces(batches, total, make_piece)
        pairs = 0
        for piece, found in self._job.run(plan.work_on(self._job, self.targets), pieces, total):
            self._in_flight.pop(piece.number, None)
            pairs += int((found.counts if isinstance(found, Matches) else found).sum())
        return pairs

    def totals(
        self, batches: Iterable[InputBatch], total: int
    ) -> Iterator[tuple[InputSlice, Summary]]:
        """Yield the count and the totals of the targets' values within each input's limit."""
        values = self.targets.values
        self._pairs_per_row = 4 + (0 if values is None else values.shape[1] / 4)
        batches = self._require_few_pairs(
            self._choose_backend(batches, 4 * total, 1e-6), total, math.inf
        )
        pieces = self._pieces(batches, total, _TotalsQuery)
        for piece, summary in self._job.run(plan.work_on(self._job, self.targets), pieces, total):
            yield self._slice_of(piece), summary

    def _choose_backend(
        self, batches: Iterable[InputBatch], pairs: float, writing_seconds: float
    ) -> Iterator[InputBatch]:
        """Choose the back end by the first batch, and return all the batches that have rows.

        `writing_seconds` is the time to write one pair.
        """
        stream = (batch for batch in batches if len(batch.geometries))
        first = next(stream, None)
        weight = _relative_costs(first.geometries).mean() if first else 0
        plan.choose_backend(self._job, self.targets.metric, pairs * weight, pairs * writing_seconds)
        return chain([first] if first else [], stream)

    def _require_few_pairs(
        self, batches: Iterable[InputBatch], total: int, reach: float
    ) -> Iterator[InputBatch]:
        """Pass the batches on, unless the first has too many targets within this reach."""
        for number, inputs in enumerate(batches):
            if number == 0 and bundles.may_be_too_many(self.targets, total):
                rows = sample_indices(len(inputs.geometries), bundles.SAMPLED_QUERIES)
                sample = self._queries(inputs, rows)
                sample = replace(sample, limits=np.minimum(sample.limits, reach))
                bundles.require_few_pairs(self.targets, sample, total, self._job)
            yield inputs

    @property
    def _most_pairs(self) -> float:
        return min(self._job.piece_memory / _BYTES_PER_PAIR, _MOST_PAIRS)

    def _pieces(
        self, batches: Iterable[InputBatch], total: int, make_piece: Callable[..., _RowQuery]
    ) -> Iterator[_RowQuery]:
        """Cut the batches into pieces that fit the budget, by the pairs per row so far."""
        job = self._job
        self.partly_lost = 0
        numbers = count()
        seconds = job.profile.piece_seconds * (10 if job.is_remote else 1)
        searches = seconds / plan.search_seconds(self.targets.metric)
        for inputs in batches:
            weights = np.cumsum(_relative_costs(inputs.geometries))
            start = 0
            while start < len(weights):
                rows = min(self._most_pairs / 2 / self._pairs_per_row, max(job.share_of(total), 64))
                # A GPU gives each input a thread, and needs many of them in a piece.
                share = 1 if job.on_gpu else min(1, _PAIRS_IN_A_SEARCH / self._pairs_per_row)
                most = min(searches * share, job.piece_memory / _BYTES_PER_EDGE / 8)
                fitting = np.searchsorted(weights, weights[start] + most) - start
                stop = start + max(1, int(min(rows, fitting)))
                number = next(numbers)
                self._in_flight[number] = inputs, start
                queries = self._queries(inputs, slice(start, stop))
                self.partly_lost += queries.shapes.partly_lost
                yield make_piece(number, 0, stop - start, queries)
                start = stop

    def _queries(self, inputs: InputBatch, rows: slice | Array) -> QueryRows:
        """Index these rows, and make a query of each that has a place and a limit."""
        metric = self.targets.metric
        shapes = IndexedShapes.of(inputs.geometries[rows], metric, self.inputs_map)
        if self._targets_map and self.targets.shapes.areas:
            shapes = shapes.anchored_on(self._targets_map, metric)
        every_limit = np.broadcast_to(np.asarray(inputs.limits, np.float64), len(inputs.geometries))
        limits = every_limit[rows]
        asked = np.flatnonzero((shapes.sizes > 0) & (limits >= 0))
        own = None if inputs.own is None else inputs.own[rows][asked]
        return QueryRows(shapes, asked, limits[asked], own)

    def _slice_of(self, piece: _RowQuery) -> InputSlice:
        self._in_flight.pop(piece.number - 1, None)
        inputs, start = self._in_flight[piece.number]
        is_searched = piece.spread(np.ones(len(piece.queries), bool), False)
        return InputSlice(inputs, slice(start + piece.first, start + piece.stop), is_searched)


def _relative_costs(geometries: Wkb) -> Array:
    """Estimate the work of a search from each geometry, as a multiple of a point's."""
    return 1 + np.maximum(geometries.sizes - _POINT_BYTES, 0) / 64

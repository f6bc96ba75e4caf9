"""Takes a stream of inputs past one set of targets, in pieces that fit the memory budget."""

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
from .._arrays import Array, halves, owners_of, weighted_slices
from .._geometry.overlaps import sampled
from ..wkb import Wkb
from . import bundles, plan, stacked_inputs
from .placement import Placement
from .queries import EdgeIndex, Links, QueryBatch, QueryRows
from .shapes import IndexedShapes, IndexedTargets
from .surfaces import surface_of

_BYTES_PER_PAIR = 600  # With its share of a batch of output rows.
_BYTES_PER_EDGE = 500
_MOST_PAIRS = 1 << 18
_PAIRS_IN_A_SEARCH = 12
_POINT_BYTES = 21
# The kernel keeps its links in order by insertion, which takes the square of their number.
_MOST_KEPT_BY_KERNEL = 16_384


@dataclass(frozen=True)
class Matches:
    """Input i has the next counts[i] entries of the other arrays, nearest first."""

    counts: Array
    targets: Array
    distances: Array
    starts: Array
    """(pairs, 2): where on the input the shortest link starts."""
    ends: Array
    """Where on the target it ends. Both are degrees if a geodesic metric was asked for."""

    @property
    def inputs(self) -> Array:
        return owners_of(self.counts)

    @classmethod
    def join(cls, parts: Sequence[Matches]) -> Matches:
        whole, points = np.zeros(0, np.int64), np.zeros((0, 2))
        columns = [(whole, whole, np.zeros(0), points, points)]
        columns += [(p.counts, p.targets, p.distances, p.starts, p.ends) for p in parts]
        return cls(*map(np.concatenate, zip(*columns, strict=True)))


@dataclass(frozen=True)
class Summary:
    """A row for each input. All but `counts` have a column for each value, and leave out NaN."""

    counts: Array
    sums: Array
    means: Array
    minima: Array
    maxima: Array


@dataclass(frozen=True)
class Inputs:
    """Consecutive inputs."""

    geometries: Wkb
    limits: Array | float = math.inf
    """NaN where an input is not to be searched from."""
    own: Array | None = None
    batch: Any = None
    """Handed back with each part. It never leaves this thread."""


@dataclass(frozen=True)
class Part:
    """Some rows of a batch of inputs, and which of them were searched from."""

    inputs: Inputs
    rows: slice
    is_searched: Array


@dataclass(frozen=True)
class _Rows(QueryBatch):
    """Rows `first` up to `stop` of the seekers' shapes."""

    number: int
    first: int
    stop: int
    seekers: QueryRows

    @property
    def size(self) -> float:
        return self.stop - self.first

    def part(self, rows: slice) -> _Rows:
        first, stop = self.first + rows.start, self.first + rows.stop
        some = slice(*np.searchsorted(self.seekers.rows, [first, stop]))
        return replace(self, first=first, stop=stop, seekers=self.seekers[some])

    def split(self) -> list[_Rows]:
        return [self.part(rows) for rows in halves(self.stop - self.first)]

    def spread(self, values: Array, missing: float) -> Array:
        """From a row for each seeker to one for each row."""
        whole = np.full((self.stop - self.first, *values.shape[1:]), missing, values.dtype)
        whole[self.seekers.rows - self.first] = values
        return whole


@dataclass(frozen=True)
class _Matching(_Rows):
    nearest: int
    keeps_ties: bool
    most_pairs: float

    def answer(self, *indexes: EdgeIndex) -> Matches | Array:
        """If there are too many pairs, only how many each row has."""
        (index,), seekers = indexes, self.seekers
        metric, found = index.targets.metric, []
        listed, limits = np.arange(len(seekers)), seekers.limits
        counts = np.zeros(len(seekers), np.int64)
        if self.nearest:
            links, is_tied = stacked_inputs.nearest(index, seekers, self.nearest)
            is_tied = is_tied & self.keeps_ties
            counts, listed = np.bincount(links.seekers, minlength=len(seekers)), listed[is_tied]
            lasts = links.distances[np.cumsum(counts)[listed] - 1]
            limits = np.minimum(limits[listed], lasts + metric.tie)
            found.append(links[~is_tied[links.seekers]] if len(listed) else links)
        if len(listed) or not found:
            others = replace(seekers[listed], limits=limits)
            counts[listed] = stacked_inputs.totals(index, others).counts
            if counts.sum() > self.most_pairs and len(seekers) > 1:
                return self.spread(counts, 0)
            found.append(
                index.within(others, counts[listed], True).ranked(metric.tie).renumbered(listed)
            )
        links = Links.join(found)
        if len(found) > 1:
            links = links[np.argsort(links.seekers, kind="stable")]
        counts = self.spread(np.bincount(links.seekers, minlength=len(seekers)), 0)
        starts, ends = map(surface_of(metric).located, np.swapaxes(np.asarray(links.ends), 0, 1))
        return Matches(counts, links.targets, links.distances, starts, ends)


class _Totalling(_Rows):
    def answer(self, *indexes: EdgeIndex) -> Summary:
        totals = stacked_inputs.totals(indexes[0], self.seekers)
        known, sums = np.hsplit(totals.sums, 2)
        least, negated = (np.where(known, half, np.nan) for half in np.hsplit(totals.leasts, 2))
        tables = sums, sums / np.where(known, known, np.nan), least, -negated
        return Summary(self.spread(totals.counts, 0), *(self.spread(t, np.nan) for t in tables))


class Search:
    """`inputs_map` places the inputs. `targets_map` is given if the targets have another map, and
    their anchors must then be on the inputs' if those have areas.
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
        self._job, self.inputs_map, self._targets_map = job, inputs_map, targets_map
        self._parts: dict[int, tuple[Inputs, int]] = {}
        self._pairs_per_row = 1.0

    def matches(
        self, batches: Iterable[Inputs], total: int, nearest: int, keeps_ties: bool = False
    ) -> Iterator[tuple[Part, Matches]]:
        """The `nearest` targets of each input, or with 0 all, within its limit. `total` is about
        how many inputs there are.
        """
        available = len(self.targets.order)
        nearest = nearest if nearest < available else 0
        self._pairs_per_row = nearest or min(available, 1000)
        batches = self._planned(batches, total * (nearest or min(available, 30)), 4e-6)
        if nearest:
            self.targets = bundles.with_edge_tree(self.targets, total)
            batches = self._affordable(batches, total, 0)
        ask = partial(
            _Matching, nearest=nearest, keeps_ties=keeps_ties, most_pairs=self._most_pairs
        )
        work = plan.work_on(self._job, self.targets)
        if nearest > _MOST_KEPT_BY_KERNEL:
            work = replace(work, compiled=None)
        for piece, found in self._job.run(work, self._pieces(batches, total, ask), total):
            counts = found.counts if isinstance(found, Matches) else found
            self._pairs_per_row = max(counts.mean(), self._pairs_per_row / 8, 1)
            results: Iterable[tuple[_Rows, Matches]] = [(piece, found)]
            if not isinstance(found, Matches):
                unlimited = replace(piece, most_pairs=math.inf)
                parts = map(unlimited.part, weighted_slices(counts + 1, self._most_pairs))
                results = self._job.run(work, parts)
            for part, matches in results:
                yield self._part_of(part), matches

    def count_with_ties(self, batches: Iterable[Inputs], total: int, nearest: int) -> int:
        """Count the pairs that `matches` gives if it keeps ties, without listing the tied ones."""
        self._pairs_per_row = nearest = min(nearest, len(self.targets.order))
        ask = partial(_Matching, nearest=nearest, keeps_ties=True, most_pairs=0)
        batches = self._affordable(self._planned(batches, total * nearest, 0), total, 0)
        pieces = self._pieces(batches, total, ask)
        pairs = 0
        for piece, found in self._job.run(plan.work_on(self._job, self.targets), pieces, total):
            self._parts.pop(piece.number, None)
            pairs += int((found.counts if isinstance(found, Matches) else found).sum())
        return pairs

    def totals(self, batches: Iterable[Inputs], total: int) -> Iterator[tuple[Part, Summary]]:
        """Of the targets' values within each input's limit."""
        values = self.targets.values
        self._pairs_per_row = 4 + (0 if values is None else values.shape[1] / 4)
        batches = self._affordable(self._planned(batches, 4 * total, 1e-6), total, math.inf)
        pieces = self._pieces(batches, total, _Totalling)
        for piece, summary in self._job.run(plan.work_on(self._job, self.targets), pieces, total):
            yield self._part_of(piece), summary

    def _planned(self, batches: Iterable[Inputs], pairs: float, writing: float) -> Iterator[Inputs]:
        stream = (batch for batch in batches if len(batch.geometries))
        first = next(stream, None)
        weight = _weights(first.geometries).mean() if first else 0
        plan.choose_backend(self._job, self.targets.metric, pairs * weight, pairs * writing)
        return chain([first] if first else [], stream)

    def _affordable(self, batches: Iterable[Inputs], total: int, reach: float) -> Iterator[Inputs]:
        """Pass the batches on, unless the first has too many targets within this reach."""
        for number, inputs in enumerate(batches):
            if not number and bundles.may_be_too_many(self.targets, total):
                rows = sampled(len(inputs.geometries), bundles.SAMPLED_SEEKERS)
                sample = self._seekers(inputs, rows)
                sample = replace(sample, limits=np.minimum(sample.limits, reach))
                bundles.require_few_pairs(self.targets, sample, total, self._job)
            yield inputs

    @property
    def _most_pairs(self) -> float:
        return min(self._job.piece_memory / _BYTES_PER_PAIR, _MOST_PAIRS)

    def _pieces(
        self, batches: Iterable[Inputs], total: int, ask: Callable[..., _Rows]
    ) -> Iterator[_Rows]:
        job, numbers, self.partly_lost = self._job, count(), 0
        seconds = job.profile.piece_seconds * (10 if job.is_remote else 1)
        searches = seconds / plan.search_seconds(self.targets.metric)
        for inputs in batches:
            weights, start = np.cumsum(_weights(inputs.geometries)), 0
            while start < len(weights):
                rows = min(self._most_pairs / 2 / self._pairs_per_row, max(job.share_of(total), 64))
                # A GPU gives each input a thread, and needs many of them in a piece.
                share = 1 if job.on_gpu else min(1, _PAIRS_IN_A_SEARCH / self._pairs_per_row)
                most = min(searches * share, job.piece_memory / _BYTES_PER_EDGE / 8)
                fitting = np.searchsorted(weights, weights[start] + most) - start
                stop = start + max(1, int(min(rows, fitting)))
                self._parts[number := next(numbers)] = inputs, start
                seekers = self._seekers(inputs, slice(start, stop))
                self.partly_lost += seekers.shapes.partly_lost
                yield ask(number, 0, stop - start, seekers)
                start = stop

    def _seekers(self, inputs: Inputs, rows: slice | Array) -> QueryRows:
        metric = self.targets.metric
        shapes = IndexedShapes.of(inputs.geometries[rows], metric, self.inputs_map)
        if self._targets_map and self.targets.shapes.areas:
            shapes = shapes.anchored_on(self._targets_map, metric)
        limits = np.broadcast_to(np.asarray(inputs.limits, np.float64), len(inputs.geometries))[
            rows
        ]
        asked = np.flatnonzero((shapes.sizes > 0) & (limits >= 0))
        own = None if inputs.own is None else inputs.own[rows][asked]
        return QueryRows(shapes, asked, limits[asked], own)

    def _part_of(self, piece: _Rows) -> Part:
        self._parts.pop(piece.number - 1, None)
        inputs, start = self._parts[piece.number]
        is_searched = piece.spread(np.ones(len(piece.seekers), bool), False)
        return Part(inputs, slice(start + piece.first, start + piece.stop), is_searched)


def _weights(geometries: Wkb) -> Array:
    """About how many times a point's work each takes."""
    return 1 + np.maximum(geometries.sizes - _POINT_BYTES, 0) / 64

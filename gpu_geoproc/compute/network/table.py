"""The routes between two sets of places, in the forms that the matrix and the join write."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...runtime.job import Job
from .. import wkb
from .._arguments.frames import pairs_frame
from .._arrays import Array, offsets_of, owners_of, slices, weighted_slices
from .._edge_search.paths import Paths
from . import dijkstra, pieces
from .graph import Arcs, RoutingGraph
from .lines import RoutePlotter, span_paths
from .parts import NetworkParts
from .places import Places
from .plan import DenseRoutes
from .reasons import Reasons

_MOST_RANKS = 16  # More of the nearest are quicker to pick from all the routes.
_BYTES_PER_LABEL = 80
_PAIRS_AT_ONCE = 1 << 17
_POINTS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Routes:
    """Pairs of an input and a target. Input i has the next counts[i] entries, nearest first.

    Parameters
    ----------
    counts, targets : ndarray of int
        The number of pairs of each input, and each pair's target.
    distances, minutes : ndarray
        Each route's length in the metric's units, and its time. NaN where there is none.
    snaps, target_snaps : ndarray
        The distance to the roads from each input, and from each pair's target.
    reasons : ndarray of str or None
        For each input, why it has fewer routes than were asked for.
    lines : ndarray of Shapely geometries, or None
        Each route on the roads' map, if that was asked for.
    """

    counts: Array
    targets: Array
    distances: Array
    minutes: Array
    snaps: Array
    target_snaps: Array
    reasons: Array
    lines: Any = None

    @property
    def inputs(self) -> Array:
        """The index of each pair's input."""
        return owners_of(self.counts)

    def to_frame(self, inputs: Any = None, targets: Any = None) -> Any:
        """Return a pandas DataFrame as `distance.Pairs.to_frame` does, with the minutes too."""
        columns = {"distance": self.distances, "minutes": self.minutes}
        return pairs_frame(self.counts, self.targets, columns, inputs, targets)


@dataclass(frozen=True)
class RouteQuery:
    """Which routes are wanted. The `limit` is in metres or in minutes, as the strategy has it."""

    nearest: int = 0
    limit: float | None = None
    own: Array | None = None
    """For each input, the target that is the input itself, or -1."""
    is_inbound: bool = False
    """Whether the routes run from the targets to the inputs."""
    has_lines: bool = False

    @property
    def lists_all(self) -> bool:
        """Whether every pair gets a row, even without a route."""
        return not self.nearest and self.limit is None


@dataclass(frozen=True)
class _Candidates:
    """Routes that may be wanted, with a row for each of some inputs. A target of -1 is none."""

    rows: slice
    targets: Array
    weights: Array
    others: Array | None
    labels: Array | None = None
    plotter: RoutePlotter | None = None


class RouteTable:
    """The routes between the graph's two sets of places, in metres and minutes."""

    def __init__(
        self,
        graph: RoutingGraph,
        parts: NetworkParts,
        inputs: Places,
        targets: Places,
        query: RouteQuery,
        job: Job,
    ) -> None:
        self.graph, self.inputs, self.targets, self.query = graph, inputs, targets, query
        self._job = job
        self._own = np.full(len(inputs), -1, np.int64) if query.own is None else query.own
        self.reasons = Reasons(parts, inputs, targets, self._own, query.nearest, query.limit)
        self._most_weight = graph.most_weight(query.limit)

    @property
    def least_rows(self) -> int:
        """About how many pairs there are, or with a limit, the fewest that there may be."""
        each = min(self.query.nearest or len(self.targets), len(self.targets))
        return len(self.inputs) * (each if self.query.limit is None else 1)

    def _arcs_from(self, is_from_inputs: bool) -> Arcs:
        arcs = self.graph.arcs
        return arcs.reversed if is_from_inputs == self.query.is_inbound else arcs

    def _dense(self, limit: float) -> DenseRoutes:
        inputs, targets = self.graph.nodes
        return DenseRoutes(self._arcs_from(True), inputs, targets, limit, self._job)

    def iter_dense(self) -> Iterator[tuple[slice, Array]]:
        """Yield the costs to every target, an input itself included, with NaN for no route."""
        for rows, tables in self._dense(self._most_weight).tables():
            costs = self.graph.costs(*tables)
            yield rows, np.where(self._is_in_reach(costs), costs, np.nan)

    def summary(self) -> tuple[Array, Array]:
        """Return the mean, deviation, minimum and maximum of each input's costs, and its count."""
        if self.query.nearest:
            parts = []
            for found in self._candidates():
                is_listed = self._may_be_listed(found)
                order = self._ranked(found, is_listed)
                chosen = (np.take_along_axis(each, order, 1) for each in (found.weights, is_listed))
                parts.append(pieces.summarised(*chosen))
            table = np.vstack(parts)
        else:
            table = self._dense(self.graph.weight_of(self.query.limit)).summaries(self._own)
        table[:, 2] **= 0.5
        counts = table[:, 0].astype(np.int64)
        return np.where(counts[:, None] > 0, self.graph.costs(table[:, 1:]), np.nan), counts

    def iter_pairs(self) -> Iterator[tuple[slice, Routes]]:
        """Yield the pairs of consecutive inputs. Their `lines` are WKB."""
        for found in self._candidates():
            yield from self._listed(found)

    def _is_in_reach(self, costs: Array) -> Array:
        return costs < np.inf if self.query.limit is None else costs <= self.query.limit

    def _may_be_listed(self, found: _Candidates) -> Array:
        is_other = (found.targets != self._own[found.rows, None]) & (found.targets >= 0)
        if self.query.lists_all:
            return is_other
        return is_other & self._is_in_reach(self.graph.costs(found.weights, found.others))

    def _ranked(self, found: _Candidates, is_listed: Array) -> Array:
        """Return the columns of each row's wanted candidates, nearest first, and perhaps others."""
        keys = np.where(is_listed, found.weights, np.nan)
        width = min(self.query.nearest or keys.shape[1], int(is_listed.sum(axis=1).max()))
        return np.argsort(keys, axis=1, kind="stable")[:, :width]

    def _listed(self, found: _Candidates) -> Iterator[tuple[slice, Routes]]:
        is_listed = self._may_be_listed(found)
        order = self._ranked(found, is_listed)
        is_kept = np.take_along_axis(is_listed, order, 1)
        counts = is_kept.sum(axis=1)
        at = (order + is_listed.shape[1] * np.arange(len(order))[:, None])[is_kept]
        weights = found.weights.ravel()[at]
        others = None if found.others is None else found.others.ravel()[at]
        has_route = weights < np.inf
        both = np.where(has_route, self.graph.metres_and_minutes(weights, others), np.nan)
        targets = np.broadcast_to(found.targets, is_listed.shape).ravel()[at]
        reached = np.bincount(owners_of(counts)[has_route], minlength=len(counts))
        reasons = self.reasons.of_inputs(found.rows, reached)

        offsets, work = offsets_of(counts), np.zeros(len(counts))
        labels = None if found.labels is None else found.labels.ravel()[at]
        if found.plotter:
            work = np.diff(offsets_of(found.plotter.point_counts[labels])[offsets])
        for rows in weighted_slices(work, _POINTS_AT_ONCE):
            pairs = slice(offsets[rows.start], offsets[rows.stop])
            own = slice(found.rows.start + rows.start, found.rows.start + rows.stop)
            lines: wkb.Wkb | None = None
            if found.plotter and labels is not None:
                lines = found.plotter.lines(labels[pairs][has_route[pairs]]).spread(
                    has_route[pairs]
                )
            snaps = self.inputs.snaps[own], self.targets.snaps[targets[pairs]]
            costs = both[0, pairs], both[1, pairs]
            yield own, Routes(counts[rows], targets[pairs], *costs, *snaps, reasons[rows], lines)

    def _candidates(self) -> Iterator[_Candidates]:
        query, count = self.query, len(self.targets)
        ranks = min(query.nearest + (query.own is not None) if query.nearest else count, count)
        fits = ranks * self.graph.arcs.count * _BYTES_PER_LABEL <= self._job.memory
        if ranks == 1 or (ranks <= _MOST_RANKS and fits and (query.nearest or query.has_lines)):
            return self._nearest_few(ranks)
        if query.has_lines:
            return self._with_trees()
        return (
            _Candidates(rows, np.arange(count), tables[0], tables[1] if len(tables) > 1 else None)
            for rows, tables in self._dense(self._most_weight).tables()
        )

    def _nearest_few(self, ranks: int) -> Iterator[_Candidates]:
        """Search from all the targets at once."""
        arcs, (inputs, targets) = self._arcs_from(False), self.graph.nodes
        forest, owners = dijkstra.nearest_sources(arcs, targets, ranks, self._most_weight)
        others = None if arcs.others is None else forest.totals(arcs.others)
        plotter = self._plotter(arcs, forest)
        for rows in slices(len(inputs), _PAIRS_AT_ONCE / ranks):
            self._job.progress(rows.start / len(inputs))
            labels = inputs[rows, None] + arcs.count * np.arange(ranks)
            found, weights = owners.ravel()[labels], forest.weights.ravel()[labels]
            if self.query.lists_all:
                found = _with_the_rest(found)
            along = None if others is None else others.ravel()[labels]
            yield _Candidates(rows, found, weights, along, labels, plotter)

    def _with_trees(self) -> Iterator[_Candidates]:
        """Search from each input in turn, and keep the routes."""
        arcs, (inputs, targets) = self._arcs_from(True), self.graph.nodes
        for rows in slices(len(inputs), 4 * _PAIRS_AT_ONCE / max(arcs.count, len(targets))):
            self._job.progress(rows.start / len(inputs))
            forest = dijkstra.trees_from(arcs, inputs[rows], self._most_weight)
            labels = targets + arcs.count * np.arange(rows.stop - rows.start)[:, None]
            others = None if arcs.others is None else forest.totals(arcs.others).ravel()[labels]
            found = np.arange(len(targets)), forest.weights.ravel()[labels], others
            yield _Candidates(rows, *found, labels, self._plotter(arcs, forest))

    def _plotter(self, arcs: Arcs, forest: dijkstra.Forest) -> RoutePlotter | None:
        return RoutePlotter(self.graph, self._spans, arcs, forest) if self.query.has_lines else None

    @cached_property
    def _spans(self) -> Paths:
        return span_paths(self.graph)


def _with_the_rest(targets: Array) -> Array:
    """Replace the -1s that end each row by the targets that it lacks, in order."""
    is_missing = np.ones((len(targets), targets.shape[1] + 1), bool)
    np.put_along_axis(is_missing, targets, False, 1)
    targets = targets.copy()
    targets[targets < 0] = np.nonzero(is_missing[:, :-1])[1]
    return targets

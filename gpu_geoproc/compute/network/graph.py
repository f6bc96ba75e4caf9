"""The graph that is searched: the roads' pieces, cut again where places join them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from .._arrays import Array, is_run_start, offsets_of
from .places import Places
from .streets import Streets

_EXACT_BITS = 51  # Whole numbers with two more bits than this still add up exactly in float64.
# The other measure adds at most this share to a weight, and so only decides between equal routes.
_TIE_SHARE = 1e-7
_METRE_DECIMALS, _MINUTE_DECIMALS = 6, 8


def sparse_graph(count: int, tails: Array, heads: Array, weights: Array) -> Any:
    """Return SciPy's form of some arcs, whose tails must ascend."""
    offsets = offsets_of(np.bincount(tails, minlength=count)).astype(np.int32)
    return csr_matrix((weights.astype(np.float64), heads.astype(np.int32), offsets), (count, count))


@dataclass(frozen=True)
class Arcs:
    """The one-way connections between `count` nodes, sorted by their tails and then their heads."""

    count: int
    tails: Array
    heads: Array
    weights: Array
    """Whole numbers of at least 1, so that every back end finds the very same sums."""
    others: Array | None
    """The measure that is not minimised, also in whole numbers, if it is wanted."""
    spans: Array
    """Twice the number of the span that each runs along, plus 1 if it is travelled backward."""

    def __len__(self) -> int:
        return len(self.tails)

    def __getitem__(self, rows: Array) -> Arcs:
        others = None if self.others is None else self.others[rows]
        columns = self.tails[rows], self.heads[rows], self.weights[rows], others, self.spans[rows]
        return Arcs(self.count, *columns)

    @cached_property
    def keys(self) -> Array:
        return self.tails * self.count + self.heads

    @cached_property
    def matrix(self) -> Any:
        return sparse_graph(self.count, self.tails, self.heads, self.weights)

    @cached_property
    def reversed(self) -> Arcs:
        """The arcs for a search from the routes' ends. Their `spans` keep the way of travel."""
        turned = Arcs(self.count, self.heads, self.tails, self.weights, self.others, self.spans)
        return turned[np.argsort(turned.keys)]

    def between(self, tails: Array, heads: Array) -> Array:
        return np.searchsorted(self.keys, tails.astype(np.int64) * self.count + heads)


@dataclass(frozen=True)
class Spans:
    """The stretches of road between neighbouring nodes, in the order of the roads."""

    pieces: Array
    positions: Array
    """Two rows with each one's ends, as in `RoadVertices.run`."""
    nodes: Array
    """Two rows with the nodes at those ends."""


class RoutingGraph:
    """The streets with a node for each place, and with arcs that are weighted for a strategy.

    `nodes` has those of each set of places. The places of a set that did not join share a node that
    no arc touches. With `has_both`, searches give lengths and times alike.
    """

    def __init__(
        self, streets: Streets, places: Sequence[Places], is_fastest: bool, has_both: bool
    ) -> None:
        self.streets = streets
        self.is_fastest = is_fastest
        count = self._cut(places)
        speeds = streets.speeds[:, self.spans.pieces]
        is_backward, spans = np.nonzero(speeds)
        metres = np.diff(self.spans.positions, axis=0)[0, spans]
        paces = 0.06 / speeds[is_backward, spans]
        self._pace = float(paces[0])
        costs, others = (metres * paces, metres) if is_fastest else (metres, metres * paces)
        self._scale, self._other_scale = _scale_for(costs), _scale_for(others)
        self.span_costs = np.full(speeds.shape, np.inf)
        """Two rows with the minimised metres or minutes of each span, forward and backward."""
        self.span_costs[is_backward, spans] = costs
        self._tie = 0.0
        if has_both and np.ptp(paces):
            self._tie = _TIE_SHARE * (paces.min() if is_fastest else 1 / paces.max())

        tails, heads = self.spans.nodes[[is_backward, 1 - is_backward], spans]
        weights = np.rint((costs + self._tie * others) * self._scale).clip(1).astype(np.int64)
        whole = np.rint(others * self._other_scale).astype(np.int64) if self._tie else None
        arcs = Arcs(count, tails, heads, weights, whole, 2 * spans + is_backward)
        order = np.lexsort((arcs.weights, arcs.keys))
        self.arcs = arcs[order[is_run_start(arcs.keys[order]) & (tails != heads)[order]]]

    def _cut(self, places: Sequence[Places]) -> int:
        """Set `spans` and `nodes`, and return the number of nodes."""
        vertices, ends = self.streets.vertices, self.streets.pieces
        is_junction = np.zeros(len(vertices.neighbours), bool)
        is_junction[vertices.numbers[ends]] = True
        junctions = (np.cumsum(is_junction, dtype=np.int64) - 1)[vertices.numbers[ends]]
        count = int(is_junction.sum())

        every = np.arange(ends.shape[1])
        pieces = np.concatenate([every, every, *(each.pieces[each.pieces >= 0] for each in places)])
        joined = (each.positions[each.pieces >= 0] for each in places)
        positions = np.concatenate([*vertices.run[ends], *joined])
        # A piece's ends come first, and the stable sort keeps them ahead of the places on them.
        order = np.lexsort((positions, pieces))
        is_new = is_run_start(pieces[order]) | (np.diff(positions[order], prepend=-1) != 0)
        is_new |= order < junctions.size
        cuts = order[is_new]
        is_inner = cuts >= junctions.size
        at_ends = junctions.ravel().take(cuts, mode="clip")
        nodes = np.where(is_inner, count + np.cumsum(is_inner) - 1, at_ends)
        count += int(is_inner.sum())

        starts = np.flatnonzero(np.diff(pieces[cuts]) == 0)
        both = np.stack([starts, starts + 1])
        self.spans = Spans(pieces[cuts[starts]], positions[cuts[both]], nodes[both])
        found = np.empty(len(order), np.int64)
        found[order] = nodes[np.cumsum(is_new) - 1]
        sizes = [np.count_nonzero(each.pieces >= 0) for each in places]
        self.nodes: list[Array] = []
        for each, own in zip(
            places, np.split(found[junctions.size :], np.cumsum(sizes)), strict=False
        ):
            self.nodes.append(np.full(len(each), count + len(self.nodes), np.int64))
            self.nodes[-1][each.pieces >= 0] = own
        return count + len(places)

    def most_weight(self, cost: float | None) -> float:
        """Return a weight that no route within this cost exceeds."""
        if cost is None:
            return math.inf
        return (cost * (1 + 2 * _TIE_SHARE) + 1e-5) * self._scale + self.arcs.count

    def weight_of(self, cost: float | None) -> float:
        """Return the greatest weight that `costs` rounds to this cost, without another measure."""
        decimals = _MINUTE_DECIMALS if self.is_fastest else _METRE_DECIMALS
        return math.inf if cost is None else (cost + 0.5 * 10.0**-decimals) * self._scale

    def costs(self, weights: Array, others: Array | None = None) -> Array:
        """Return routes' minimised metres or minutes, given their sums along the arcs."""
        costs = weights / self._scale
        if others is not None:
            costs -= self._tie / self._other_scale * others
        return costs.round(_MINUTE_DECIMALS if self.is_fastest else _METRE_DECIMALS)

    def metres_and_minutes(self, weights: Array, others: Array | None) -> tuple[Array, Array]:
        """Return both measures of routes, given their sums. It needs a graph that `has_both`."""
        costs = self.costs(weights, others)
        if others is None:
            rest = weights / self._scale * (1 / self._pace if self.is_fastest else self._pace)
        else:
            rest = others / self._other_scale
        if self.is_fastest:
            return rest.round(_METRE_DECIMALS), costs
        return costs, rest.round(_MINUTE_DECIMALS)


def _scale_for(values: Array) -> float:
    """Return the power of two that makes whole numbers of the values, whose sum stays exact."""
    return 2.0 ** (_EXACT_BITS - math.frexp(max(float(values.sum()), 1.0))[1])

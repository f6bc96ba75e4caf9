"""The stretches of road that lie within each band of costs from some facilities."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._arrays import Array, Columns, slices
from . import dijkstra
from .graph import RoutingGraph

_LABELS_AT_ONCE = 1 << 19
SLIVER_METRES = 1e-6


@dataclass(frozen=True)
class Reach(Columns):
    """Stretches of road that do not overlap, in order. Their ends are as in `RoadVertices.run`."""

    lows: Array
    highs: Array
    bands: Array
    facilities: Array


class ReachSearch:
    """Searches from or to the graph's one set of places. `costs` are the bands' upper ends."""

    def __init__(self, graph: RoutingGraph, costs: Array, is_inbound: bool) -> None:
        self._graph, self._costs = graph, costs
        self._arcs = graph.arcs.reversed if is_inbound else graph.arcs
        self._limit = graph.most_weight(float(costs[-1]))
        # A search that runs against the traffic leaves a span's first node by the backward way.
        self._crossing = graph.span_costs[::-1] if is_inbound else graph.span_costs

    def of_nearest(self) -> Reach:
        """Return the stretches by the cost of their nearest facility."""
        found, owners = dijkstra.nearest_sources(self._arcs, self._graph.nodes[0], 1, self._limit)
        return self._cut(found.weights[0], owners[0])

    def of_each(self) -> Iterator[Reach]:
        """Yield the stretches of each facility in turn."""
        nodes = self._graph.nodes[0]
        for rows in slices(len(nodes), _LABELS_AT_ONCE / self._arcs.count):
            found = dijkstra.weights_from(self._arcs, nodes[rows], self._limit)
            for facility, weights in enumerate(found, rows.start):
                yield self._cut(weights, np.broadcast_to(facility, len(weights)))

    def _cut(self, weights: Array, owners: Array) -> Reach:
        graph = self._graph
        is_reached = weights < np.inf
        spans = np.flatnonzero(is_reached[graph.spans.nodes[0]] | is_reached[graph.spans.nodes[1]])
        nodes, crossing = graph.spans.nodes[:, spans], self._crossing[:, spans].clip(1e-300)
        is_entered = is_reached[nodes] & (crossing < np.inf)
        starts = np.where(is_entered, graph.costs(weights[nodes]), 0)
        crossing = np.where(is_entered, crossing, 1)
        # Each end has the span up to where the search from the other end is the cheaper.
        meeting = ((starts[::-1] + crossing[::-1] - starts) / crossing.sum(axis=0)).clip(0, 1)
        shares = np.where(is_entered, np.where(is_entered[::-1], meeting, 1), 0)
        with np.errstate(over="ignore"):
            cuts = (np.append(0, self._costs) - starts[..., None]) / crossing[..., None]
        cuts = np.minimum(cuts.clip(0), shares[..., None])

        span, side, band = np.nonzero(np.diff(cuts).swapaxes(0, 1) > 0)
        near, far = graph.spans.positions[[side, 1 - side], spans[span]]
        ends = [near + cuts[side, span, band + step] * (far - near) for step in (0, 1)]
        found = Reach(np.minimum(*ends), np.maximum(*ends), band, owners[nodes[side, span]])
        kept = np.flatnonzero(found.highs - found.lows > SLIVER_METRES)
        kept = kept[np.argsort(found.lows[kept], kind="stable")]
        return _joined(found[kept], graph.spans.pieces[spans[span[kept]]])


def _joined(reach: Reach, pieces: Array) -> Reach:
    """Join the stretches of a piece that meet, and that have the same band and facility."""
    is_new = np.ones(len(pieces), bool)
    is_new[1:] = reach.lows[1:] - reach.highs[:-1] > SLIVER_METRES
    for labels in (pieces, reach.bands, reach.facilities):
        is_new[1:] |= np.diff(labels) != 0
    firsts = reach[is_new]
    return Reach(firsts.lows, reach.highs[np.roll(is_new, -1)], firsts.bands, firsts.facilities)

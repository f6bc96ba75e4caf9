"""Draws stretches of road, and the routes that are made of them, on the roads' own map."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .. import wkb
from .._arrays import Array, is_run_start, offsets_of, owners_of, ranges
from .._edge_search.paths import OPEN, Paths, as_multilines
from .._roads.vertices import RoadVertices
from .dijkstra import Forest
from .graph import Arcs, RoutingGraph


def stretches(vertices: RoadVertices, ends: Array, positions: Array, points: Array) -> Paths:
    """Return the path between each pair of `positions`, on the pieces with these `ends`.

    Both have two rows. `points` has coordinates for each of the vertices' points.
    """
    run, (first, last) = vertices.run, ends
    starts = (np.searchsorted(run, positions[0], "right") - 1).clip(first, last - 1)
    stops = np.searchsorted(run, positions[1]).clip(starts + 1, last)
    sizes = stops - starts + 1
    found, offsets = points.take(ranges(starts, sizes), 0), offsets_of(sizes)
    # Both paths at a cut work it out from the same edge, so that they share the very point.
    for at, edges, position in (
        (offsets[:-1], starts, positions[0]),
        (offsets[1:] - 1, stops - 1, positions[1]),
    ):
        low, high = points.take(edges, 0), points.take(edges + 1, 0)
        shares = (position - run[edges]) / np.maximum(run[edges + 1] - run[edges], 1e-300)
        found[at] = np.where(shares[:, None] < 1, low + shares[:, None] * (high - low), high)
    return Paths(found, sizes, np.arange(len(sizes)), np.full(len(sizes), OPEN), len(sizes))


@dataclass(frozen=True)
class RoutePlotter:
    """Draws the routes of a forest, which has grown along `arcs`."""

    graph: RoutingGraph
    spans: Paths
    """The path of each of the graph's spans."""
    arcs: Arcs
    forest: Forest

    @cached_property
    def point_counts(self) -> Array:
        """About how many points the route to each label has."""
        return self.forest.totals(self.spans.sizes[self.arcs.spans // 2]).ravel()

    def lines(self, labels: Array) -> wkb.Wkb:
        """Return the route to each label, the way it is travelled. One of no length is empty."""
        parents, last = self.forest.parents.ravel(), self.forest.arcs.ravel()
        routes, steps = np.arange(len(labels)), []
        at = labels
        while (goes_on := parents[at] >= 0).any():
            routes, at = routes[goes_on], at[goes_on]
            steps.append((routes, last[at]))
            at = parents[at]
        # The walk runs towards the source, which is the way of travel only on reversed arcs.
        if self.arcs is self.graph.arcs:
            steps.reverse()
        routes, arcs = np.hstack([np.zeros((2, 0), np.int64), *steps])
        order = np.argsort(routes, kind="stable")
        routes, (spans, is_backward) = routes[order], np.divmod(self.arcs.spans[arcs[order]], 2)

        drawn = self.spans
        firsts, lasts = drawn.offsets[spans], drawn.offsets[spans + 1] - 1
        starts, stops = np.where(is_backward, [lasts, firsts], [firsts, lasts])
        # A route goes on in a new part where the tolerance or the antimeridian makes it jump.
        is_new = is_run_start(routes)
        is_new[1:] |= (drawn.points[starts[1:]] != drawn.points[stops[:-1]]).any(axis=1)
        skips, signs = np.where(is_new, 0, 1), 1 - 2 * is_backward
        counts = drawn.sizes[spans] - skips
        owners = owners_of(counts)
        points = drawn.points.take(starts[owners] + signs[owners] * ranges(skips, counts), 0)
        sizes = np.diff(offsets_of(counts)[np.append(np.flatnonzero(is_new), len(counts))])
        roles = np.full(len(sizes), OPEN)
        return as_multilines(Paths(points, sizes, routes[is_new], roles, len(labels)))


def span_paths(graph: RoutingGraph) -> Paths:
    vertices, spans = graph.streets.vertices, graph.spans
    return stretches(
        vertices, graph.streets.pieces[:, spans.pieces], spans.positions, vertices.points
    )

"""The edge search in NumPy.

Where a kernel takes one query down the trees, this takes many together, a level at a time. The open
nodes are the columns of an array, whose rows are the query and the span of leaves.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from ...runtime.progress import checkpoint
from .._arrays import (
    Array,
    crosses,
    halves,
    norms,
    owners_of,
    ranges,
    ranks_in_runs,
    run_starts,
    slices,
)
from .._point_search import kd_trees
from ..grid import Grid, Window
from . import capsules
from .grid import nearest_on_grid
from .queries import (
    NearestCells,
    QueryRows,
    QuerySolver,
    RangeTotals,
    ShortestLinks,
    first_of_each_pair,
)
from .samples import MOST_WANTED, EdgeSamples
from .shapes import AreaTrees, EdgeTrees, IndexedShapes, IndexedTargets
from .surfaces import Surface, surface_of
from .trees import MOST_NODES, children, node_of, point_boxes, root_nodes, squared_gaps, walk

_QUERIES_AT_ONCE = 4096
_CROWDED_NODES = 32
_NodeFilter = Callable[[Array, Array], Array]
"""A function that is given nodes and their boxes, and returns which need not be opened."""


def _minimum_at(bounds: Array, groups: Array, values: Array) -> None:
    """Do what np.minimum.at does, for ascending groups. That is slow before NumPy 1.25."""
    if len(groups):
        starts = run_starts(groups)
        at = groups[starts]
        bounds[at] = np.minimum(bounds[at], np.minimum.reduceat(values, starts))


def _windings(areas: AreaTrees, rows: Array, points: Array) -> Array:
    """Return the winding number of each row's rings round its point, as search.cuh does."""
    trees = areas.trees
    windings = np.zeros(len(rows), np.int64)

    def rises(starts: Array, ends: Array, asked: Array) -> Array:
        return (ends[:, 1] > points[asked, 1]).astype(np.int64) - (starts[:, 1] > points[asked, 1])

    def step(nodes: Array) -> Array:
        (x, y), box = points[nodes[0]].T, trees.box(nodes[1], nodes[2])
        is_met = (y >= box[:, 1]) & (y < -box[:, 3]) & (x <= -box[:, 2])
        asked, low, high = nodes = nodes[:, is_met]
        first, last = trees.first(rows[asked], low), trees.first(rows[asked], high) - 1
        is_east = (x < box[:, 0])[is_met] & (areas.paths[first] == areas.paths[last])
        ends = trees.edges[first[is_east], 0], trees.edges[last[is_east], 1]
        np.add.at(windings, asked[is_east], rises(*ends, asked[is_east]))

        is_leaf = ~is_east & (high - low == 1)
        sizes = (last + 1 - first)[is_leaf]
        edges, asked = trees.edges[ranges(first[is_leaf], sizes)], asked[is_leaf].repeat(sizes)
        rise = rises(edges[:, 0], edges[:, 1], asked)
        is_crossed = rise * crosses(edges[:, 1] - edges[:, 0], points[asked] - edges[:, 0]) > 0
        np.add.at(windings, asked[is_crossed], rise[is_crossed])
        return children(nodes[:, ~is_east & ~is_leaf], 1)

    walk(np.stack([np.arange(len(rows)), *trees.roots(rows)]), step)
    return windings


def _holds(areas: AreaTrees, rows: Array, points: Array) -> Array:
    """Return whether each row's area holds its point, in any lap of the world.

    The points are moved from lap to lap in place.
    """
    box = areas.trees.box(*areas.trees.roots(rows))
    holds = np.zeros(len(rows), bool)
    if areas.lap:
        points[:, 0] -= areas.lap * np.floor((points[:, 0] - box[:, 0]) / areas.lap)
    while (is_asked := ~holds & (points[:, 0] >= box[:, 0]) & (points[:, 0] <= -box[:, 2])).any():
        windings = _windings(areas, rows[is_asked], points[is_asked])
        holds[is_asked] = windings & areas.winding_mask != 0
        points[:, 0] += areas.lap or np.inf
    return holds


def _anchors_inside(
    held: IndexedShapes, rows: Array, holding: IndexedShapes, holders: Array
) -> tuple[Array, Array]:
    """Return the pairs in which a part starts inside the area, and the first such place of each."""
    if holding.areas is None:
        return rows[:0], held.anchor_places[:0]
    pairs = np.flatnonzero(holding.areas.has(holders))
    anchors, counts = held.anchors_of(rows[pairs])
    pairs = pairs.repeat(counts)
    holds = _holds(holding.areas, holders[pairs], held.anchors[anchors])
    pairs, firsts = np.unique(pairs[holds], return_index=True)
    return pairs, held.anchor_places[anchors[holds][firsts]]


class _PairDistances:
    """Finds the shortest link of each pair of a query and a target, by dual-tree traversal.

    Only links within the query's limit are found. Side 0 is the query, and side 1 the target.
    """

    def __init__(
        self, queries: QueryRows, asked: Array, targets: IndexedTargets, rows: Array
    ) -> None:
        self._surface = surface_of(targets.metric)
        self._sides = (queries.shapes, queries.rows[asked]), (targets.shapes, rows)
        self._asked, self._limits = asked, queries.limits[asked]
        self._distances = np.full(len(rows), np.inf)
        self._ends = np.full((len(rows), 2, self._surface.axes), np.inf)
        self._reaches = self._surface.reach(self._limits)

    def links(self) -> ShortestLinks:
        is_found = self.are_in_range()
        return ShortestLinks(self._asked, self._sides[1][1], self._distances, self._ends)[is_found]

    def are_in_range(self) -> Array:
        """Measure the pairs, and return which are within their limits."""
        for held, holding in (self._sides[::-1], self._sides):
            pairs, places = _anchors_inside(*held, *holding)
            self._distances[pairs], self._ends[pairs] = 0, places[:, None]
        pairs = np.flatnonzero(self._distances)
        spans = (end for shapes, rows in self._sides for end in shapes.trees.roots(rows[pairs]))
        walk(np.stack([pairs, *spans]), self._step)
        return (self._distances <= self._limits) & (self._distances < np.inf)

    def _trees(self, side: int) -> EdgeTrees:
        return self._sides[side][0].trees

    def _first(self, side: int, pairs: Array, leaves: Array) -> Array:
        return self._trees(side).first(self._sides[side][1][pairs], leaves)

    def _lower_reaches(self, pairs: Array, separations: Array) -> None:
        _minimum_at(self._reaches, pairs, self._surface.reach(self._surface.longest(separations)))

    def _step(self, nodes: Array) -> Array:
        """Measure the pairs of leaves that are within reach, and return the others' children."""
        pairs, sides = nodes[0], range(2)
        starts = [self._trees(s).start(self._first(s, pairs, nodes[1 + 2 * s])) for s in sides]
        self._lower_reaches(pairs, norms(starts[0] - starts[1]))
        boxes = [self._trees(s).box(*nodes[1 + 2 * s : 3 + 2 * s]) for s in sides]
        is_open = squared_gaps(*boxes) <= self._reaches[pairs] ** 2
        are_leaves = nodes[2::2] - nodes[1::2] == 1
        self._measure(nodes[:, is_open & are_leaves.all(axis=0)])

        is_open &= ~are_leaves.all(axis=0)
        # The larger box is opened first. Its corners, the high one negated, have the lower sum.
        opens_input = are_leaves[1] | (~are_leaves[0] & (boxes[0].sum(1) < boxes[1].sum(1)))
        return children(nodes[:, is_open], np.where(opens_input[is_open], 1, 3))

    def _measure(self, leaves: Array) -> None:
        """Measure every edge of each query's leaf against every edge of the target's leaf."""
        if not leaves.shape[1]:
            return
        pairs, surface = leaves[0], self._surface
        first, stop, other_first, other_stop = (
            self._first(row // 2, pairs, leaves[1 + row]) for row in range(4)
        )
        width = other_stop - other_first
        sizes = (stop - first) * width
        leaf = owners_of(sizes)
        mine, theirs = np.divmod(ranks_in_runs(sizes), width[leaf])
        e = self._trees(0).edge(first[leaf] + mine, surface)
        f = self._trees(1).edge(other_first[leaf] + theirs, surface)
        pairs = pairs[leaf]
        is_near = squared_gaps(surface.boxes(e), surface.boxes(f)) <= self._reaches[pairs] ** 2

        probes = surface.probes(e[is_near], f[is_near])
        feet, chords = surface.feet(probes.points, probes.edges)
        order = np.argsort(probes.pairs, kind="stable")
        pairs = pairs[is_near][probes.pairs]
        self._lower_reaches(pairs[order], chords[order])
        at = np.flatnonzero(chords <= self._reaches[pairs])
        feet, lengths = surface.measure(probes.points[at], probes.edges[at], feet[at], chords[at])
        ends = np.stack([probes.points[at], feet], axis=1)
        self._keep_shortest(
            pairs[at], lengths, np.where(probes.is_back[at, None, None], ends[:, ::-1], ends)
        )

    def _keep_shortest(self, pairs: Array, lengths: Array, ends: Array) -> None:
        """Keep each pair's shortest link. Of equal ones, that which ends farthest west wins."""
        known = np.unique(pairs)
        pairs, lengths = np.append(known, pairs), np.append(self._distances[known], lengths)
        ends = np.concatenate([self._ends[known], ends])
        order = np.lexsort((ends[:, 1, 1], ends[:, 1, 0], lengths, pairs))
        best = order[np.searchsorted(pairs[order], known)]
        self._distances[known], self._ends[known] = lengths[best], ends[best]


class EdgeIndex:
    """The NumPy form of `queries.EdgeIndex`, which describes the searches."""

    def __init__(self, targets: IndexedTargets) -> None:
        self.targets = targets
        self._surface = surface_of(targets.metric)
        self._vertex_trees: dict[int, Any] = {}

    def nearest(
        self, queries: QueryRows, count: int, with_ends: bool
    ) -> tuple[ShortestLinks, Array]:
        tie = self.targets.metric.tie
        is_tied = np.zeros(len(queries), bool)
        wanted = count if queries.own is None else count + 1  # One may be the query itself.
        limits = np.minimum(queries.limits, self._search_radii(queries, wanted) + 2 * tie)
        bounded = QueryRows(queries.shapes, queries.rows, limits, queries.own)
        tree = self
        if self.targets.by_edge and queries.suit_edge_tree(self.targets, count):
            tree = EdgeIndex(self.targets.by_edge)
        kept = [self._no_links(with_ends)]

        for block in slices(len(queries), _QUERIES_AT_ONCE / count):
            some = bounded[block]
            links = self._no_links(with_ends)
            for more in tree._links(some, with_ends, partial(tree._prune, some, wanted)):
                links = ShortestLinks.join([links, more])
                links = (links if tree is self else links.distinct()).ranked(tie)
                links = links[links.ranks <= count]  # The spare link shows a tie.
            ranks = links.ranks
            spare = np.flatnonzero(ranks == count)
            spare = spare[links.distances[spare] <= links.distances[spare - 1] + tie]
            is_tied[block.start + links.queries[spare]] = True
            kept.append(links[ranks < count].renumbered(np.arange(block.start, block.stop)))
        return ShortestLinks.join(kept), is_tied

    def within(self, queries: QueryRows, counts: Array, with_ends: bool) -> ShortestLinks:
        return ShortestLinks.join([self._no_links(with_ends), *self._links(queries, with_ends)])

    def totals(self, queries: QueryRows) -> RangeTotals:
        """Take each node that lies wholly in range at once, so the cost follows the range's rim."""
        sums, leasts, leaves = self._node_totals
        axes = self._surface.axes
        shape = len(queries), sums.shape[1]
        totals = RangeTotals(
            np.zeros(len(queries), np.int64), np.zeros(shape), np.full(shape, np.inf)
        )
        starts = point_boxes(queries.shapes.start(queries.rows))
        own = np.full(len(queries), -1)
        if queries.own is not None:
            own = np.append(leaves, -1)[queries.own]

        def add(asked: Array, low: Array, high: Array) -> None:
            firsts, nodes = run_starts(asked), node_of(low, high)
            if len(at := asked[firsts]):
                totals.counts[at] += np.add.reduceat(high - low, firsts)
                totals.sums[at] += np.add.reduceat(sums.take(nodes, 0), firsts)
                least = np.minimum.reduceat(leasts.take(nodes, 0), firsts)
                totals.leasts[at] = np.minimum(totals.leasts[at], least)

        def settled(nodes: Array, boxes: Array) -> Array:
            asked, low, high = nodes
            spans = starts.take(asked, 0) - boxes
            farthest = norms(np.maximum(spans[:, :axes], spans[:, axes:]))
            is_in: Array = self._surface.longest(farthest) <= queries.limits[asked]
            lacks_own = (own[asked] < low) | (own[asked] >= high)
            is_in &= lacks_own
            # One member of a stack is measured for all.
            is_stack = self.targets.is_stacked(low, high) & lacks_own & ~is_in
            if len(at := np.flatnonzero(is_stack)):
                firsts = self.targets.order[low[at]]
                is_in[at] = _PairDistances(queries, asked[at], self.targets, firsts).are_in_range()
            add(*nodes[:, is_in])
            return is_in | is_stack

        for links in self._links(queries, False, settled):
            add(links.queries, leaves[links.targets], leaves[links.targets] + 1)
        return totals

    def on_grid(
        self, grid: Grid, window: Window, limit: float, with_feet: bool
    ) -> NearestCells | None:
        return nearest_on_grid(self, grid, window, limit, with_feet)

    @cached_property
    def _node_totals(self) -> tuple[Array, Array, Array]:
        return self.targets.node_totals()

    @cached_property
    def _samples(self) -> EdgeSamples:
        return EdgeSamples(self.targets)

    def _surface_for(self, queries: QueryRows) -> Surface:
        sides = queries.shapes, self.targets.shapes
        return surface_of(self.targets.metric, any(side.trees.boxes is not None for side in sides))

    def _no_links(self, with_ends: bool) -> ShortestLinks:
        none, ends = np.zeros(0, np.int64), np.zeros((0, 2, self._surface.axes))
        return ShortestLinks(none, none, np.zeros(0), ends if with_ends else None)

    def _links(
        self, queries: QueryRows, with_ends: bool, settled: _NodeFilter | None = None
    ) -> Iterator[ShortestLinks]:
        """Yield all the links within the limits, in runs that are sorted by query."""
        for asked, rows in self._candidates(queries, settled):
            if self.targets.leaf_edges is not None:
                at = first_of_each_pair(asked, rows)
                asked, rows = asked[at], rows[at]
            if queries.own is not None:
                asked, rows = (both[rows != queries.own[asked]] for both in (asked, rows))
            links = _PairDistances(queries, asked, self.targets, rows).links()
            yield (
                links if with_ends else ShortestLinks(links.queries, links.targets, links.distances)
            )

    def _candidates(
        self, queries: QueryRows, settled: _NodeFilter | None
    ) -> Iterator[tuple[Array, Array]]:
        """Walk the targets' tree, and yield the queries and targets whose boxes are in reach."""
        targets = self.targets
        extents = queries.shapes.extent(queries.rows)
        reaches = self._surface_for(queries).reach(queries.limits) ** 2
        waiting = [root_nodes(len(queries), len(targets.order))] if len(targets.order) else []
        while waiting:
            checkpoint()
            nodes = waiting.pop()
            if nodes.shape[1] > 4 * MOST_NODES:
                waiting += [nodes[:, half] for half in reversed(halves(nodes.shape[1]))]
                continue
            boxes = targets.boxes.take(node_of(*nodes[1:]), 0)
            is_open = squared_gaps(extents.take(nodes[0], 0), boxes) <= reaches[nodes[0]]
            if self._has_capsules(queries):
                is_open &= self._may_meet_capsules(queries, nodes, boxes)
                nodes, boxes, is_open = nodes[:, is_open], boxes[is_open], is_open[is_open]
            nodes = nodes[:, is_open & ~settled(nodes, boxes) if settled else is_open]
            if (nodes[2] - nodes[1] == 1).all():
                yield nodes[0], targets.order[nodes[1]]
            else:  # A leaf waits for the others, so that all stay in the queries' order.
                nodes = children(nodes, 1)
                waiting.append(nodes[:, nodes[2] > nodes[1]])

    def _has_capsules(self, queries: QueryRows) -> bool:
        return self.targets.capsules is not None or queries.shapes.capsules is not None

    def _may_meet_capsules(self, queries: QueryRows, nodes: Array, boxes: Array) -> Array:
        rows = queries.rows[nodes[0]]
        gaps = np.zeros(len(boxes))
        if (theirs := self.targets.capsules) is not None:
            gaps = capsules.gaps(theirs.take(node_of(*nodes[1:]), 0), queries.shapes.extent(rows))
        if (own := queries.shapes.capsules) is not None:
            gaps = np.maximum(gaps, capsules.gaps(own.take(rows, 0), boxes))
        return gaps <= self._surface.reach(queries.limits[nodes[0]])

    def _prune(self, queries: QueryRows, wanted: int, nodes: Array, _: Array) -> Array:
        """Return the nodes that a stack's first members beat. One more than is wanted shows a tie.

        A vertex says little of how near a long line is. So where there are capsules and a query has
        many nodes open, one target of each is measured, and its limit is lowered in place.
        """
        asked, low, high = nodes
        if self._has_capsules(queries):
            at = np.flatnonzero(np.bincount(asked)[asked] > _CROWDED_NODES)
            middles = self.targets.order[(low[at] + high[at]) // 2]
            links = _PairDistances(queries, asked[at], self.targets, middles).links().distinct()
            links = links[np.lexsort((links.distances, links.queries))]
            links = links[links.ranks == wanted - 1]
            _minimum_at(
                queries.limits, links.queries, links.distances + 2 * self.targets.metric.tie
            )
        return self.targets.is_stacked(low, high, wanted + 1)

    def _search_radii(self, queries: QueryRows, wanted: int) -> Array:
        """Return a distance within which each query has `wanted` targets, by their vertices."""
        if wanted > len(self.targets.order) or not len(queries):
            return np.full(len(queries), np.inf)
        starts = queries.shapes.start(queries.rows)
        is_bundled = self.targets.capsules is not None or self.targets.by_edge is not None
        if is_bundled and wanted <= MOST_WANTED:
            return self._samples.search_radii(starts, wanted)
        if wanted not in self._vertex_trees:
            self._vertex_trees[wanted] = self._vertex_tree(wanted)
        return self._surface_for(queries).longest(
            kd_trees.query(self._vertex_trees[wanted], starts, [wanted])[0][:, 0]
        )

    def _vertex_tree(self, wanted: int) -> Any:
        """Index every vertex if one target is wanted, and otherwise the first of each target."""
        shapes = self.targets.shapes
        if wanted == 1 and shapes.trees.boxes is not None:
            points = shapes.trees.edges[:, 0]
        else:
            points = shapes.start(self.targets.order)
        return kd_trees.without_stacks(points, wanted)


class EdgeSolver(QuerySolver):
    INDEX = EdgeIndex

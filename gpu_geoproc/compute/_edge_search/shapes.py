"""Geometries in the indexed form that the searches take. search.cuh has the same records."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...runtime.progress import checkpoint
from .._arrays import Array, offsets_of, owners_of, ranges, slices
from ..geodesy import Metric
from ..wkb import Wkb
from . import capsules
from .paths import HOLE, Paths
from .placement import Placement
from .surfaces import EllipsoidSurface, PlanarSurface, Surface, surface_of
from .trees import hilbert_order, node_of, nodes_over, point_boxes

LEAF_EDGES = 4
_LEAVES_AT_ONCE = 1 << 14
NOT_ZERO, ODD = -1, 1
"""Masks of a winding number, for the non-zero and the even-odd rule of what lies inside."""


@dataclass(frozen=True)
class EdgeTrees:
    """A tree over the edges of each row. Plain points have only `edges`, a point in each row."""

    edges: Array
    boxes: Array | None = None
    edge_starts: Array | None = None
    leaf_starts: Array | None = None

    @classmethod
    def of(cls, edges: Array, rows: Array, count: int, surface: Surface) -> EdgeTrees:
        """Build the trees of `count` rows, given the edges and the ascending row of each."""
        sizes = np.bincount(rows, minlength=count)
        leaves = -(-sizes // LEAF_EDGES)
        edge_starts, leaf_starts = offsets_of(sizes), offsets_of(leaves)
        owners = owners_of(leaves)
        shifts = edge_starts - LEAF_EDGES * leaf_starts
        firsts = shifts[owners] + LEAF_EDGES * np.arange(len(owners))
        lasts = np.minimum(firsts + LEAF_EDGES, edge_starts[owners + 1]) - 1
        boxes = np.empty((len(firsts), 2 * surface.axes))
        for block in slices(len(firsts), _LEAVES_AT_ONCE):
            checkpoint()
            start = firsts[block.start]
            first, last = firsts[block] - start, lasts[block] - start
            each = surface.boxes(edges[start : start + last[-1] + 1])
            own = each.take(first, 0)
            for step in range(1, LEAF_EDGES):
                np.minimum(own, each.take(np.minimum(first + step, last), 0), out=own)
            boxes[block] = own
        return cls(edges, nodes_over(boxes, leaf_starts, np.minimum), edge_starts, leaf_starts)

    def roots(self, rows: Array) -> tuple[Array, Array]:
        """Return the span of leaves under each row's root."""
        starts = self.leaf_starts
        return (rows, rows + 1) if starts is None else (starts[rows], starts[rows + 1])

    def box(self, low: Array, high: Array) -> Array:
        """Return the boxes of the nodes that have these spans of leaves."""
        if self.boxes is None:
            return point_boxes(self.edges.take(low, 0))
        return self.boxes.take(node_of(low, high), 0)

    def first(self, rows: Array, leaves: Array) -> Array:
        """Return the first edge of each leaf, or for a leaf past the last, the end of the row's."""
        if self.edge_starts is None or self.leaf_starts is None:
            return leaves
        first = self.edge_starts[rows] + LEAF_EDGES * (leaves - self.leaf_starts[rows])
        return np.minimum(first, self.edge_starts[rows + 1])

    def edge(self, numbers: Array, surface: Surface) -> Array:
        found = self.edges.take(numbers, 0)
        return surface.point_edges(found) if self.boxes is None else found

    def bytes_of(self, row: int) -> bytes:
        starts = np.asarray(self.edge_starts)
        return self.edges[starts[row] : starts[row + 1]].tobytes()

    def start(self, numbers: Array) -> Array:
        """Return the first vertex of each of these edges."""
        return self.edges.take(numbers, 0) if self.boxes is None else self.edges[numbers, 0]


@dataclass(frozen=True)
class AreaTrees:
    """The rings of each row on their own map, for point-in-polygon tests."""

    trees: EdgeTrees
    paths: Array
    """The index of the ring that each edge belongs to."""
    lap: float
    """The width of the world on that map, or 0 if it does not repeat sideways."""
    winding_mask: int = NOT_ZERO

    @classmethod
    def of(cls, rings: Paths, lap: float, winding_mask: int = NOT_ZERO) -> AreaTrees:
        edges, path = rings.straight_edges()
        trees = EdgeTrees.of(edges, rings.rows[path], rings.count, PlanarSurface())
        return cls(trees, path, lap, winding_mask)

    def has(self, rows: Array) -> Array:
        """Return which of these rows have an area."""
        low, high = self.trees.roots(rows)
        return high > low


@dataclass(frozen=True)
class IndexedShapes:
    """Geometries with a tree over the edges of each.

    Two geometries whose edges do not meet still have the distance 0 if a part of one starts inside
    the other. So the first vertex of each part is kept, as its anchor.
    """

    trees: EdgeTrees
    sizes: Array
    """The number of edges in each row, which is 0 where it has no place."""
    anchor_places: Array
    anchors: Array
    """The anchors on the map of the areas that they are tested against."""
    anchor_starts: Array | None = None
    extents: Array | None = None
    """The bounding box of each row, with its interior. Plain points have none."""
    areas: AreaTrees | None = None
    partly_lost: int = 0
    """How many rows have an edge with no place."""
    capsules: Array | None = None
    """A bounding capsule for each row, if the rows' boxes overlap too much."""

    @classmethod
    def of(cls, geometries: Wkb, metric: Metric, placement: Placement) -> IndexedShapes:
        xyz, is_other = geometries.points()
        if not is_other.any():
            return cls.of_points(np.ascontiguousarray(xyz[:, :2]), metric, placement)
        return cls.of_paths(Paths.of(geometries), metric, placement)

    @classmethod
    def of_points(cls, points: Array, metric: Metric, placement: Placement) -> IndexedShapes:
        places = placement.places(points, surface_of(metric))
        is_placed = np.isfinite(places[:, 0]) & np.isfinite(places[:, 1])
        return cls(EdgeTrees(places), is_placed.view(np.int8), places, points)

    @classmethod
    def of_paths(
        cls, paths: Paths, metric: Metric, placement: Placement, winding_mask: int = NOT_ZERO
    ) -> IndexedShapes:
        surface = surface_of(metric)
        paths = paths.finite()
        edges, path = placement.edges(paths, surface)
        partly_lost = 0
        if not np.isfinite(edges).all():
            is_placed = np.isfinite(edges).all(axis=(1, 2))
            partly_lost = len(np.unique(paths.rows[path[~is_placed]]))
            edges, path = edges[is_placed], path[is_placed]
        edges, path = _without_repeats(edges, path, paths.rows)
        trees = EdgeTrees.of(edges, paths.rows[path], paths.count, surface)
        sizes = np.bincount(paths.rows[path], minlength=paths.count)
        extents = np.full((paths.count, 2 * surface.axes), np.inf)
        extents[sizes > 0] = trees.box(*trees.roots(np.flatnonzero(sizes)))

        areas = None
        if paths.roles.any():
            rings = paths if paths.roles.all() else paths.rings()
            areas = AreaTrees.of(rings, placement.lap, winding_mask)
            if isinstance(surface, EllipsoidSurface):
                _cover_bulges(extents, areas, placement, surface)
        bounding = None
        # On the ellipsoid an area bulges out of any capsule round its outline.
        if (areas is None or metric.is_planar) and capsules.boxes_overlap(extents[sizes > 0]):
            bounding = capsules.around_rows(edges, sizes)
        parts = np.flatnonzero(paths.roles != HOLE)
        anchors = paths.points.take(paths.offsets[parts], 0)
        anchor_starts = offsets_of(np.bincount(paths.rows[parts], minlength=paths.count))
        places = placement.places(anchors, surface)
        return cls(
            trees, sizes, places, anchors, anchor_starts, extents, areas, partly_lost, bounding
        )

    def anchored_on(self, other: Placement, metric: Metric) -> IndexedShapes:
        """Move the anchors to another map, for a search against areas on that map."""
        return replace(self, anchors=other.on_map(self.anchor_places, surface_of(metric)))

    def extent(self, rows: Array) -> Array:
        if self.extents is None:
            return point_boxes(self.trees.edges.take(rows, 0))
        return self.extents.take(rows, 0)

    def start(self, rows: Array) -> Array:
        """Return the place of each row's first vertex."""
        return self.trees.start(self.trees.first(rows, self.trees.roots(rows)[0]))

    def keys(self, rows: Array) -> Array:
        """Return rows of numbers that are equal only where the geometries are."""
        if self.anchor_starts is None:
            return self.trees.edges[rows].reshape(len(rows), -1)
        numbers: dict[tuple[bytes, ...], int] = {}
        keys = np.empty((len(rows), 1), np.int64)
        for at, row in enumerate(rows.tolist()):
            anchors = self.anchors[self.anchor_starts[row] : self.anchor_starts[row + 1]]
            # A polygon has the same edges as its outline, and differs by its area.
            area = self.areas.trees.bytes_of(row) if self.areas else b""
            keys[at] = numbers.setdefault((self.trees.bytes_of(row), area, anchors.tobytes()), at)
        return keys

    def anchors_of(self, rows: Array) -> tuple[Array, Array]:
        """Return the indexes of these rows' anchors, and how many each row has."""
        if self.anchor_starts is None:
            return rows, np.ones(len(rows), np.int64)
        counts = self.anchor_starts[rows + 1] - self.anchor_starts[rows]
        return ranges(self.anchor_starts[rows], counts), counts


def _without_repeats(edges: Array, path: Array, rows: Array) -> tuple[Array, Array]:
    """Drop each edge that equals the one before it in its row, since all would tie in a search.

    A GPS track has such edges where it stands still.
    """
    at = 1 + np.flatnonzero(edges[1:, 0, 0] == edges[:-1, 0, 0])
    at = at[edges[at, 1, 1] == edges[at - 1, 1, 1]]
    at = at[(edges[at] == edges[at - 1]).all(axis=(1, 2)) & (rows[path[at]] == rows[path[at - 1]])]
    if not len(at):
        return edges, path
    return np.delete(edges, at, 0), np.delete(path, at)


def _cover_bulges(
    extents: Array, areas: AreaTrees, placement: Placement, surface: EllipsoidSurface
) -> None:
    """Grow `extents` in place to cover the bulge of each area on the ellipsoid.

    An area reaches beyond the box of its outline only where it holds the end of an axis.
    """
    ends = surface.embed(np.array([[0.0, 0], [90, 0], [180, 0], [-90, 0], [0, 90], [0, -90]]))
    rows = np.flatnonzero(areas.has(np.arange(len(extents))))
    west, south, east, north = (areas.trees.box(*areas.trees.roots(rows)) * [1, 1, -1, -1]).T
    for box, (x, y) in zip(point_boxes(ends), placement.on_map(ends, surface), strict=True):
        beyond = (x - west) % areas.lap if areas.lap else x - west
        holders = rows[(beyond >= 0) & (beyond <= east - west) & (south <= y) & (y <= north)]
        extents[holders] = np.minimum(extents[holders], box)


@dataclass(frozen=True)
class IndexedTargets:
    """Shapes with a packed Hilbert tree over those that have a place."""

    metric: Metric
    shapes: IndexedShapes
    order: Array
    """The row of each leaf."""
    boxes: Array
    values: Array | None = None
    """The numbers to be totalled, with a row for each row of the shapes. NaN is left out."""
    stacks: Array | None = None
    """For each leaf, the first leaf with the same geometry. None if there is no stack."""
    capsules: Array | None = None
    """A bounding capsule for each node, if those rule out more than the boxes."""
    by_edge: IndexedTargets | None = None
    """The same lines under a tree with a leaf for each edge, if bundles.py has added it."""
    leaf_edges: Array | None = None
    """The edge of each leaf, in a `by_edge` tree. `order` then has a row once for each edge."""

    @classmethod
    def of(
        cls, shapes: IndexedShapes, metric: Metric, values: Array | None = None
    ) -> IndexedTargets:
        surface = surface_of(metric)
        rows = np.flatnonzero(shapes.sizes)
        extents = shapes.extent(rows)
        centres = (extents[:, : surface.axes] - extents[:, surface.axes :]) / 2
        by_place = cls._in_hilbert_order(shapes, metric, values, rows, surface.located(centres))
        if shapes.capsules is None:
            return by_place
        ends = map(surface.located, np.hsplit(shapes.capsules[rows, :-1], 2))
        by_bearing = cls._in_hilbert_order(
            shapes, metric, values, rows, capsules.directions_and_offsets(*ends)
        )
        if by_bearing.capsules is not None and capsules.are_tighter(
            by_bearing.capsules, by_place.boxes
        ):
            return by_bearing
        return by_place

    @classmethod
    def _in_hilbert_order(
        cls, shapes: IndexedShapes, metric: Metric, values: Array | None, rows: Array, points: Array
    ) -> IndexedTargets:
        """Build the tree with the rows in order along a Hilbert curve through their points."""
        order, starts, sizes = hilbert_order(points)
        order = rows[order]
        stacks = _group_stacks(order, starts, sizes, shapes)
        boxes = nodes_over(shapes.extent(order), np.array([0, len(rows)]), np.minimum)
        bounding = (
            None if shapes.capsules is None else capsules.around_nodes(shapes.capsules[order])
        )
        return cls(metric, shapes, order, boxes, values, stacks, bounding)

    @cached_property
    def deepest_stack(self) -> int:
        """The greatest number of targets that have the same geometry."""
        return 1 if self.stacks is None else int(np.bincount(self.stacks).max())

    def is_stacked(self, low: Array, high: Array, depth: int = 0) -> Array:
        """Return which nodes lie in one stack, under at least `depth` of its members."""
        if self.stacks is None:
            return np.zeros(len(low), bool)
        return self.stacks[high - 1] <= low - depth

    @cached_property
    def is_copy(self) -> Array:
        """For each row, whether an earlier row of its stack wins every tie with it."""
        leaves = np.arange(len(self.order))
        found = np.zeros(len(self.shapes.sizes), bool)
        found[self.order] = self.is_stacked(leaves, leaves + 1, 1)
        return found

    def node_totals(self) -> tuple[Array, Array, Array]:
        """Return the sums and the minima under each node, and the leaf of each row or -1.

        The sums' columns count each value that is not NaN, and then add each up. The minima's are
        of the values and then of their negatives.
        """
        order = self.order
        whole = np.array([0, len(order)])
        values = np.zeros((len(order), 0)) if self.values is None else self.values[order]
        sums = np.hstack([~np.isnan(values), np.nan_to_num(values)])
        leasts = np.fmin(np.hstack([values, -values]), np.inf)
        leaves = np.full(len(self.shapes.sizes), -1, np.int64)
        leaves[order] = np.arange(len(order))
        return nodes_over(sums, whole, np.add), nodes_over(leasts, whole, np.minimum), leaves


def _group_stacks(order: Array, starts: Array, sizes: Array, shapes: IndexedShapes) -> Array | None:
    """Sort some runs of `order` in place, so that equal geometries follow each other by row.

    Return for each position that of its stack's first member, or None if there is no stack.

    A stack is a set of equal geometries, such as addresses that were geocoded to a town's centre.
    They all tie, so a search would measure every one. With them side by side in the tree, it
    measures the first few and passes over the rest.
    """
    if not len(starts):
        return None
    at, runs = ranges(starts, sizes), owners_of(sizes)
    rows = order[at]
    keys = shapes.keys(rows)
    by_key = np.lexsort((rows, *keys.T, runs))
    order[at], keys = rows[by_key], keys[by_key]
    is_copy = (keys[1:] == keys[:-1]).all(axis=1) & (runs[1:] == runs[:-1])
    if not is_copy.any():
        return None
    firsts = np.arange(len(order))
    firsts[at[1:][is_copy]] = 0
    return np.maximum.accumulate(firsts)

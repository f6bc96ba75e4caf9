"""The edge search by kernel, on a GPU or a CPU."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from ...runtime.kernels import device
from .._arrays import Array, morton_order, offsets_of, owners_of
from .._work import count_blocks, threads_for, upload_optional
from ..grid import Grid, Window
from .queries import NearestCells, QueryRows, QuerySolver, RangeTotals, ShortestLinks
from .shapes import EdgeTrees, IndexedShapes, IndexedTargets
from .surfaces import surface_of

_PROGRAM = device.Program(__file__)
_CELLS = device.Program(__file__, "cells.cu")
_POINT_COST, _ANY_COST = 20_000, 1e6
# These must equal the constants in cells.cu, and the sizes of its `CellPatch` and `PatchEdge`.
_PATCH_SIDE, _PATCH_EDGES, _PATCH_WORDS, _EDGE_WORDS = 8, 128, 6, 4


def _trees_struct(trees: EdgeTrees | None) -> device.Struct:
    names = ("edges", "boxes", "edge_starts", "leaf_starts")
    return device.Struct(**{name: upload_optional(getattr(trees, name, None)) for name in names})


def _shapes_struct(shapes: IndexedShapes) -> device.Struct:
    areas, trees = shapes.areas, _trees_struct(shapes.trees)
    is_plain = shapes.anchor_places is shapes.trees.edges
    places = trees.fields["edges"] if is_plain else upload_optional(shapes.anchor_places)
    return device.Struct(
        trees=trees,
        extents=upload_optional(shapes.extents),
        capsules=upload_optional(shapes.capsules),
        areas=device.Struct(
            trees=_trees_struct(areas.trees if areas else None),
            paths=upload_optional(areas.paths if areas else None),
            lap=areas.lap if areas else 0,
            winding_mask=areas.winding_mask if areas else 0,
        ),
        anchor_starts=upload_optional(shapes.anchor_starts),
        anchors=places
        if shapes.anchors is shapes.anchor_places
        else upload_optional(shapes.anchors),
        anchor_places=places,
    )


def _index_struct(targets: IndexedTargets, shapes: device.Struct) -> device.Struct:
    return device.Struct(
        shapes=shapes,
        order=device.upload(targets.order),
        boxes=device.upload(targets.boxes),
        capsules=upload_optional(targets.capsules),
        stacks=upload_optional(targets.stacks),
        leaf_edges=upload_optional(targets.leaf_edges),
        count=len(targets.order),
    )


def _rounded(pairs: device.Array | None, **arguments: Any) -> device.Array | None:
    """Return a float32 copy of some edges or boxes. `round_pairs` takes the arguments."""
    if pairs is None:
        return None
    rounded = device.empty(pairs.shape, "f4")
    _CELLS.launch("round_pairs", pairs.size // 2, pairs=pairs, rounded=rounded, **arguments)
    return rounded


class EdgeIndex:
    """The kernels' form of `queries.EdgeIndex`, which describes the searches."""

    def __init__(self, targets: IndexedTargets) -> None:
        self.targets = targets
        self._axes = surface_of(targets.metric).axes
        shape = targets.metric.surface
        self._ellipsoid = device.Struct(a=0 if targets.metric.is_planar else shape.a, f=shape.f)
        shapes = _shapes_struct(targets.shapes)
        self._trees: Any = shapes.fields["trees"]
        self._rough_by_grid: dict[tuple[float, ...], device.Struct] = {}
        self._index = _index_struct(targets, shapes)
        self._finest = _index_struct(targets.by_edge, shapes) if targets.by_edge else self._index

    def nearest(
        self, queries: QueryRows, count: int, with_ends: bool
    ) -> tuple[ShortestLinks, Array]:
        out = self._link_rows(count * len(queries), with_ends)
        is_tied = device.empty(len(queries), bool)
        cost = _POINT_COST * count if queries.shapes.extents is None else _ANY_COST
        index = self._finest if queries.suit_edge_tree(self.targets, count) else self._index
        asked = {"index": index, "count": count, "tie": self.targets.metric.tie}
        self._launch("nearest_shapes", queries, cost, **asked, out=out, is_tied=is_tied)
        return self._links(np.arange(len(queries)).repeat(count), out), device.download(is_tied)

    def within(self, queries: QueryRows, counts: Array, with_ends: bool) -> ShortestLinks:
        offsets = offsets_of(counts)
        out = self._link_rows(int(offsets[-1]), with_ends)
        self._launch("shapes_within", queries, _ANY_COST, offsets=device.upload(offsets), out=out)
        return self._links(owners_of(counts), out)

    def totals(self, queries: QueryRows) -> RangeTotals:
        shape = len(queries), 0 if self.targets.values is None else 2 * self.targets.values.shape[1]
        found = {
            "counts": device.empty(len(queries), np.int64),
            "sums": device.empty(shape),
            "leasts": device.empty(shape),
        }
        self._launch("total_shapes", queries, _ANY_COST / 8, totals=self._node_totals, **found)
        return RangeTotals(*map(device.download, found.values()))

    def on_grid(self, grid: Grid, window: Window, limit: float, with_feet: bool) -> NearestCells:
        x0, x_by_column, x_by_row, y0, y_by_column, y_by_row = grid.transform
        distances, targets = device.empty(window.shape), device.empty(window.shape, np.int64)
        rows, columns = window.shape
        feet = device.zeros((rows, columns, 2)) if with_feet else None
        tile = device.Struct(
            x0=x0,
            y0=y0,
            x_by_column=x_by_column,
            y_by_column=y_by_column,
            x_by_row=x_by_row,
            y_by_row=y_by_row,
            top=window.top,
            left=window.left,
            rows=rows,
            columns=columns,
            limit=limit,
            tie=self.targets.metric.tie,
            distances=distances,
            targets=targets,
            feet=feet,
        )
        self._fill(tile, grid, window.shape)
        found = device.download(distances), device.download(targets)
        return NearestCells(*found, None if feet is None else device.download(feet))

    def _fill(self, tile: device.Struct, grid: Grid, shape: tuple[int, int]) -> None:
        count = count_blocks(shape, _PATCH_SIDE, _PATCH_SIDE)
        shared: dict[str, Any] = {
            "index": self._finest,
            "tile": tile,
            "patches": device.empty((count, _PATCH_WORDS)),
            "edges": device.empty((count, _PATCH_EDGES, _EDGE_WORDS)),
        }
        _CELLS.launch(
            "list_patch_edges", count, cost=5 * _POINT_COST, rough=self._rough(grid), **shared
        )
        _CELLS.launch("nearest_to_cells", threads_for(shape), cost=_POINT_COST, **shared)

    def _rough(self, grid: Grid) -> device.Struct:
        """Return the `RoughTargets` for a grid, which the first of its tiles makes."""
        if grid.transform not in self._rough_by_grid:
            west, south, east, north = grid.bounds
            cell = np.abs(grid.transform)[[1, 2, 4, 5]].max()
            frame = {"x": (west + east) / 2, "y": (south + north) / 2, "scale": 1 / cell}
            trees = self._trees.fields
            self._rough_by_grid[grid.transform] = device.Struct(
                **frame,
                boxes=_rounded(self._finest.fields["boxes"], are_boxes=True, **frame),
                edge_boxes=_rounded(trees["boxes"], are_boxes=True, **frame),
                edges=_rounded(trees["edges"], are_boxes=False, **frame),
            )
        return self._rough_by_grid[grid.transform]

    @cached_property
    def _node_totals(self) -> device.Struct:
        sums, leasts, places = self.targets.node_totals()
        has_values = sums.shape[1] > 0
        return device.Struct(
            sums=upload_optional(sums if has_values else None),
            leasts=upload_optional(leasts if has_values else None),
            places=device.upload(places),
            width=sums.shape[1],
        )

    def _launch(self, kernel: str, queries: QueryRows, cost: float, **arguments: Any) -> None:
        if not len(queries):
            return
        struct = device.Struct(
            shapes=_shapes_struct(queries.shapes),
            rows=device.upload(queries.rows),
            order=device.upload(morton_order(queries.shapes.start(queries.rows))),
            limits=device.upload(queries.limits),
            own=upload_optional(queries.own),
            scatter=device.scatter(len(queries)),
        )
        defaults = {"ellipsoid": self._ellipsoid, "index": self._index, "queries": struct}
        _PROGRAM.launch(kernel, len(queries), cost=cost, block=64, **(defaults | arguments))

    def _link_rows(self, count: int, with_ends: bool) -> device.Struct:
        return device.Struct(
            targets=device.empty(count, np.int64),
            distances=device.empty(count),
            ends=device.empty((count, 2, self._axes)) if with_ends else None,
        )

    def _links(self, queries: Array, out: device.Struct) -> ShortestLinks:
        """Download the links, without the rows that the kernel left unused."""
        arrays = (device.download(array) for array in out.fields.values() if array is not None)
        links = ShortestLinks(queries, *arrays)
        return links if links.targets.min(initial=0) >= 0 else links[links.targets >= 0]


class EdgeSolver(QuerySolver):
    INDEX = EdgeIndex

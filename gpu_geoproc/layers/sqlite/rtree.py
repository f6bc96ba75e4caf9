"""Packs an SQLite R*Tree from the bottom up, by sort-tile-recursive (Leutenegger et al., 1997).

GDAL builds a GeoPackage's index one box at a time, which takes several times as long as writing
the rows. The layout of the three tables is described at the top of SQLite's rtree.c.
"""

from __future__ import annotations

import math
import sqlite3
from collections.abc import Callable
from contextlib import closing
from functools import cache

import numpy as np

from ...compute._arrays import Array, slices
from ...compute.wkb import Wkb
from .loader import BlobColumn, Loader

_ROOT = 1
_CELL = np.dtype([("id", ">i8"), ("box", ">f4", 4)])
_ROWS_IN_CALL = 100_000
# The shadow tables that lead from a row to its leaf and from a node to its parent, each with its
# two columns.
_ROW_LINKS = "rowid", "rowid", "nodeno"
_PARENT_LINKS = "parent", "nodeno", "parentnode"


@cache
def _node_cells() -> int:
    """Return how many entries fit in a node, with pages of 4 kB or more.

    Return 0 if this SQLite does not let an R*Tree's shadow tables be written.
    """
    try:
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute("CREATE VIRTUAL TABLE trial USING rtree(id, a, b, c, d)")
            database.execute("UPDATE trial_node SET data = data")
            (size,) = database.execute("SELECT length(data) FROM trial_node").fetchone()
    except sqlite3.Error:
        return 0
    return int(size - 4) // _CELL.itemsize


def is_available() -> bool:
    """Return whether this SQLite lets an R*Tree's shadow tables be written directly."""
    return _node_cells() > 0


class PackedRTree:
    """Fills an empty R*Tree index.

    Boxes are packed `most_held` at a time, which bounds the memory. `check` is called often, and
    may raise to cancel.
    """

    def __init__(
        self, loader: Loader, name: str, most_held: int, check: Callable[[], None]
    ) -> None:
        self._check = check
        self._loader = loader
        self._name = name
        self._most_held = max(most_held, 2 * _node_cells())
        self._held: list[tuple[Array, Array]] = []
        self._held_count = 0
        self._leaves: list[tuple[Array, Array]] = []
        self._next_node = _ROOT + 1

    def add(self, ids: Array, boxes: Array) -> None:
        """Add boxes, as the four rows xmin, xmax, ymin and ymax. They are rounded outward."""
        outward = np.array([-np.inf, np.inf] * 2, np.float32)[:, None]
        self._held.append((ids, np.nextafter(boxes.clip(-3e38, 3e38).astype(np.float32), outward)))
        self._held_count += len(ids)
        if self._held_count >= self._most_held:
            self._pack_held()

    def finish(self) -> None:
        # SQLite takes a root above a single leaf for damage once that leaf loses a row.
        if not self._leaves and self._held_count <= _node_cells():
            self._next_node = _ROOT
            self._pack_held()
            return
        self._pack_held()
        ids, boxes = _joined(self._leaves)
        depth = 1
        while len(ids) > _node_cells():
            ids, boxes = self._pack(ids, boxes, _PARENT_LINKS)
            depth += 1
        self._next_node = _ROOT
        self._pack(ids, boxes, _PARENT_LINKS, depth)

    def _pack_held(self) -> None:
        if self._held_count:
            self._leaves.append(self._pack(*_joined(self._held), _ROW_LINKS))
        self._held, self._held_count = [], 0

    def _pack(
        self, ids: Array, boxes: Array, links: tuple[str, str, str], depth: int = 0
    ) -> tuple[Array, Array]:
        """Write one level of the tree, and return its nodes' numbers and boxes.

        `links` names the table that leads from an id to its node. Only the root records a `depth`.
        """
        most = _node_cells()
        order = _tile_order(boxes)
        self._check()
        starts = np.arange(0, len(ids), most)
        boxes = boxes.take(order, 1)
        numbers = self._next_node + np.arange(len(starts))
        self._next_node += len(starts)
        cells = np.zeros(len(starts) * most, _CELL)
        cells["id"][: len(ids)] = ids.take(order)
        cells["box"][: len(ids)] = boxes.T
        # NumPy copies bytes all at once, but records one by one.
        raw = cells.view(np.uint8).reshape(len(starts), -1)
        nodes = np.empty(
            len(starts), [("depth", ">u2"), ("count", ">u2"), ("cells", "u1", raw.shape[1])]
        )
        nodes["depth"] = depth
        nodes["count"] = np.diff(starts, append=len(ids))
        nodes["cells"] = raw
        blobs = BlobColumn(Wkb(np.arange(len(nodes) + 1) * nodes.itemsize, nodes.view(np.uint8)))
        self._loader.insert(f"{self._name}_node", {"nodeno": numbers, "data": blobs}, "REPLACE")
        self._check()
        table, child, parent = links
        owners = np.empty(len(ids), np.int64)
        owners[order] = numbers.repeat(most)[: len(ids)]
        for part in slices(len(ids), _ROWS_IN_CALL):
            self._check()
            self._loader.insert(f"{self._name}_{table}", {child: ids[part], parent: owners[part]})
        edges = zip((np.minimum, np.maximum) * 2, boxes, strict=True)
        return numbers, np.stack([edge.reduceat(values, starts) for edge, values in edges])


def _joined(parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    return np.concatenate([ids for ids, _ in parts]), np.hstack([boxes for _, boxes in parts])


def _tile_order(boxes: Array) -> Array:
    """Return the sort-tile-recursive order of boxes: by x into strips, and by y within each.

    A strip fills about the square root of the number of nodes.
    """
    order = np.argsort(boxes[0] / 2 + boxes[1] / 2)
    y = boxes[2] / 2 + boxes[3] / 2
    strip = _node_cells() * math.ceil(math.sqrt(len(order) / _node_cells()))
    for part in slices(len(order), strip):
        members = order[part]
        members[:] = members[np.argsort(y[members])]
    return order

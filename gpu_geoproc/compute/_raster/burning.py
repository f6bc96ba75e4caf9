"""Scanline rasterisation: the cells that lines and polygons cover, as spans of columns in rows.

Positions are on the grid, where cell centres are whole numbers. A polygon covers the cells whose
centres it holds. A line covers every cell that it passes, and consecutive ones share a side, since
cells that touch only at corners would let sight lines through.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...runtime.progress import checkpoint
from .._arrays import Array, join_records, offsets_of, owners_of, ranges, weighted_slices
from .._edge_search.paths import OPEN, Paths
from ..grid import Window

_AT_ONCE = 1 << 18  # This many crossings of rows, or covered cells, are handled at once.


@dataclass(frozen=True)
class _Spans:
    """Runs of covered cells in a row, each from column `left` up to `right`, which is excluded."""

    features: Array
    rows: Array
    left: Array
    right: Array


class Footprints:
    """Lines and polygons to be rasterised. `paths` holds each vertex's column and row."""

    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self._lows, self._highs = paths.bounds()

    def areas(self) -> Array:
        """Return each feature's area in cells, which is 0 for a line."""
        paths = self._paths
        path = owners_of(paths.sizes)
        x, y = (paths.points - paths.points[paths.offsets[:-1]][path]).T
        twice = np.where(paths.roles[path[1:]] == OPEN, 0, x[:-1] * y[1:] - x[1:] * y[:-1])
        return np.abs(np.bincount(paths.rows[path[1:]], twice, paths.count)) / 2

    def near(self, window: Window) -> Array:
        """Return a mask of the paths whose bounding boxes reach the window."""
        (west, north), (east, south) = self._lows.T, self._highs.T
        is_near = (east >= window.left - 0.5) & (west < window.right - 0.5)
        return is_near & (south >= window.top - 0.5) & (north < window.bottom - 0.5)

    def cells(self, window: Window, ranks: Array) -> Iterator[tuple[Array, Array]]:
        """Yield the covered cells as flat indexes into the window, with their features.

        Where several features cover one cell, that with the greatest rank comes last.
        """
        paths = self._paths[np.flatnonzero(self.near(window))]
        edges, path = paths.straight_edges()
        edges = edges.reshape(-1, 4)
        first, last = np.minimum(edges[:, 1], edges[:, 3]), np.maximum(edges[:, 1], edges[:, 3])
        is_line = paths.roles[path] == OPEN
        tops = np.where(is_line, np.floor(first + 0.5), np.ceil(first))
        bottoms = np.where(is_line, np.floor(last + 0.5) + 1, np.ceil(last))
        tops, bottoms = (
            n.clip(window.top, window.bottom).astype(np.int64) for n in (tops, bottoms)
        )

        changes = (np.bincount(n - window.top, None, window.shape[0] + 1) for n in (tops, bottoms))
        for strip in weighted_slices(np.cumsum(np.subtract(*changes))[:-1], _AT_ONCE):
            checkpoint()
            top = tops.clip(window.top + strip.start, None)
            counts = (bottoms.clip(None, window.top + strip.stop) - top).clip(0)
            edge, rows = owners_of(counts), ranges(top, counts)
            features = paths.rows[path[edge]]
            line = is_line[edge]
            both = (
                _along_lines(edges[edge[line]], features[line], rows[line]),
                _within_rings(edges[edge[~line]], features[~line], rows[~line]),
            )
            yield from _filled(join_records(both), window, ranks)


def _column_at(edges: Array, y: Array) -> Array:
    """Return the column at which each edge meets row `y`, or its nearer end if it does not."""
    x0, y0, x1, y1 = edges.T
    return x0 + (x1 - x0) * ((y - y0) / np.where(y1 == y0, 1, y1 - y0)).clip(0, 1)


def _along_lines(edges: Array, features: Array, rows: Array) -> _Spans:
    """Return the span from where each line's edge enters a row to where it leaves."""
    ends = np.array([_column_at(edges, rows + side) for side in (-0.5, 0.5)])
    ends = np.floor(np.where(edges[:, 1] == edges[:, 3], edges[:, ::2].T, ends) + 0.5)
    return _Spans(features, rows, ends.min(axis=0), ends.max(axis=0) + 1)


def _within_rings(edges: Array, features: Array, rows: Array) -> _Spans:
    """Return the spans between the crossings of each row where the winding number is not 0."""
    x = _column_at(edges, rows)
    order = np.lexsort((x, rows, features))
    windings = offsets_of(np.where(edges[order, 3] > edges[order, 1], 1, -1))[1:]
    inside = np.flatnonzero(windings)
    starts, stops = order[inside], order[inside + 1]
    return _Spans(features[starts], rows[starts], np.ceil(x[starts]), np.ceil(x[stops]))


def _filled(spans: _Spans, window: Window, ranks: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the spans' cells and features, in ascending order of rank."""
    order = np.argsort(ranks[spans.features], kind="stable")
    left, right = (
        side[order].clip(window.left, window.right).astype(np.int64)
        for side in (spans.left, spans.right)
    )
    starts = (spans.rows[order] - window.top) * window.shape[1] + left - window.left
    counts = right - left
    for run in weighted_slices(counts, _AT_ONCE):
        checkpoint()
        yield ranges(starts[run], counts[run]), spans.features[order[run]].repeat(counts[run])

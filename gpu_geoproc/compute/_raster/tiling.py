"""Tiles of a raster that fit a memory budget, and windows that sample it."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from ..grid import Window


def tile_side(
    memory: float,
    bytes_per_cell: float,
    *,
    most_cells: float = math.inf,
    least: int = 32,
) -> int:
    """Return the side of the largest square tile that fits `memory` and `most_cells`.

    It is a power of two, so that tiles line up with a file's blocks, and never under `least`.

    >>> tile_side(8 * 300**2, 8), tile_side(8 * 300**2, 8, most_cells=200**2)
    (256, 128)
    """
    side = min(math.sqrt(memory / bytes_per_cell), math.sqrt(most_cells))
    return max(least, 1 << int(math.log2(max(side, 1))))


def tiles(
    area: Window,
    memory: float,
    bytes_per_cell: float,
    *,
    most_cells: float = math.inf,
    least: int = 32,
) -> Iterator[Window]:
    """Yield square tiles of `tile_side` that cover the area, row by row.

    >>> [tile.shape for tile in tiles(Window(0, 0, 100, 70), 8 * 64**2, 8)]
    [(64, 64), (64, 6), (36, 64), (36, 6)]
    """
    side = tile_side(memory, bytes_per_cell, most_cells=most_cells, least=least)
    return area.tiles(side, side)


def sample_windows(window: Window, side: int, count: int) -> list[Window]:
    """Return up to `count` by `count` squares, spread evenly from edge to edge of the window.

    Along an axis that they could fill, they cover all of it, once.
    """
    spans = []
    for start, stop in ((window.top, window.bottom), (window.left, window.right)):
        if stop - start <= side * count:
            starts = np.arange(start, stop, side)
        else:
            starts = np.linspace(start, stop - side, count).astype(np.int64)
        spans.append([(first, min(first + side, stop)) for first in starts.tolist()])
    return [
        Window(top, left, bottom, right) for top, bottom in spans[0] for left, right in spans[1]
    ]

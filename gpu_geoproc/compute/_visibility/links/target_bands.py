"""Finds the targets in each observer's window, without testing every pair."""

from __future__ import annotations

import numpy as np

from ..._arrays import Array, owners_of, ranges

_MARGIN = 2  # Cells, since a target need not stand on a cell's centre.


class TargetBands:
    """Targets sorted by band of rows, and then by column.

    A band is as high as the tallest window, so each window holds one run of each of two bands.
    `cells` has the targets' rows and columns, and `numbers` says which are wanted. Where the DEM
    `wraps` round the world, a target at its other edge may be near, so all columns are taken.
    """

    def __init__(self, viewpoints: Array, cells: Array, numbers: Array, wraps: bool) -> None:
        rows, columns = cells[:, numbers]
        tops, bottoms = (viewpoints["top"] - _MARGIN).clip(0), viewpoints["bottom"] + _MARGIN
        height, width = max(int((bottoms - tops).max()), 1), int(columns.max(initial=0)) + 1
        keys = rows // height * width + columns
        order = np.argsort(keys, kind="stable")
        self._numbers = numbers[order]
        sides = np.stack([viewpoints["left"] - _MARGIN, viewpoints["right"] + _MARGIN]).clip(
            0, width
        )
        if wraps:
            sides[0], sides[1] = 0, width
        bands = (tops // height).astype(np.int64)[:, None] + [0, 1]
        self._starts, stops = np.searchsorted(keys[order], bands * width + sides[..., None])
        self._sizes = (stops - self._starts).clip(0)
        self.counts = self._sizes.sum(axis=1)
        """How many targets each observer is paired with."""

    def pairs(self, observers: Array) -> tuple[Array, Array]:
        """Return indexes into `observers` in ascending order, and a target for each."""
        at = ranges(self._starts[observers].ravel(), self._sizes[observers].ravel())
        return owners_of(self.counts[observers]), self._numbers[at]

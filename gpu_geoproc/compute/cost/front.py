"""Spreads the totals from the seeds tile by tile, as a block fast iterative method does.

See Jeong and Whitaker, "A fast iterative method for eikonal equations", 2008. A tile is solved
again whenever a total falls on a neighbour's side.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...runtime.progress import checkpoint
from ...runtime.work import Piece
from .._arrays import Array
from .stencil import TILE, CostGrid

# Each of the five results of `lower` wakes the tiles at these steps in rows and columns.
_WOKEN = [
    *((side, row, column) for side, row in ((0, -1), (1, 1)) for column in (-1, 0, 1)),
    (2, 0, -1),
    (3, 0, 1),
    (4, 0, 0),
]


@dataclass(frozen=True)
class Seeds(Piece):
    """The flat indexes of some cells, with totals that a path is known to reach them by."""

    cells: Array
    totals: Array
    limit: float


class FrontSolver:
    """The base of the solvers, which gives the totals of all cells."""

    share = 1.0
    """The share of the waiting tiles to take at once, lowest first. Fewer waste less work."""

    def __init__(self, grid: CostGrid) -> None:
        self.grid = grid

    def start(self, totals: Array) -> None:
        raise NotImplementedError

    def lower(self, corners: Array) -> Array:
        """Solve the tiles with these first rows and columns, as the kernel `lower_tiles` does."""
        raise NotImplementedError

    def finish(self) -> Array:
        raise NotImplementedError

    def __call__(self, seeds: Seeds) -> Array:
        rows, columns = self.grid.costs.shape
        totals = np.full((rows, columns), np.inf, np.float32)
        totals.ravel()[seeds.cells] = seeds.totals
        self.start(totals)
        down, across = -(-rows // TILE), -(-columns // TILE)
        waiting = np.full(down * across, np.inf, np.float32)
        is_begun = np.zeros(len(waiting), bool)
        sides, by_rows, by_columns = np.transpose(_WOKEN)

        def wake(tiles: Array, fallen: Array) -> Array:
            row, column = tiles[:, None] // across + by_rows, tiles[:, None] % across + by_columns
            column = column % across if self.grid.wraps else column
            least = fallen[:, sides]
            is_woken = (least < np.inf) & (least <= seeds.limit) & (row >= 0) & (row < down)
            is_woken &= (column >= 0) & (column < across)
            woken = (row * across + column)[is_woken]
            np.minimum.at(waiting, woken, least[is_woken])
            return woken

        seeded = np.zeros(len(waiting), bool)
        seeded[seeds.cells // columns // TILE * across + seeds.cells % columns // TILE] = True
        active = np.unique(wake(np.flatnonzero(seeded), np.zeros((seeded.sum(), 5), np.float32)))
        begun = 0
        while len(active):
            checkpoint(begun / len(waiting))
            active = active[np.argsort(waiting[active], kind="stable")]
            tiles, active = np.split(active, [int(np.ceil(self.share * len(active)))])
            begun += int(np.count_nonzero(~is_begun[tiles]))
            waiting[tiles], is_begun[tiles] = np.inf, True
            fallen = self.lower(TILE * np.column_stack(np.divmod(tiles, across)))
            active = np.union1d(active, wake(tiles, fallen))
        return self.finish()

"""The NumPy solver, which sweeps many tiles side by side. It is the twin of kernels.cu."""

from __future__ import annotations

import numpy as np

from ...runtime.progress import checkpoint
from .._arrays import Array, slices
from .front import FrontSolver
from .stencil import SETTLED, TILE, between_offer, step_offer

_TILES_AT_ONCE = 512
_INNER, _CORNERS = slice(1, -1), (slice(None, -2), slice(2, None))
_INF = np.float32(np.inf)


class CostSolver(FrontSolver):
    def start(self, totals: Array) -> None:
        self._totals = totals

    def finish(self) -> Array:
        return self._totals

    def lower(self, corners: Array) -> Array:
        with np.errstate(invalid="ignore", divide="ignore"):
            parts = [self._lower(corners[part]) for part in slices(len(corners), _TILES_AT_ONCE)]
        return np.vstack(parts)

    def _lower(self, corners: Array) -> Array:
        """Take one round of sweeps, in tables whose axes are row, column and tile."""
        checkpoint()
        grid, (height, width) = self.grid, self._totals.shape
        ring = np.arange(-1, TILE + 1)[:, None]
        rows, columns = corners[:, 0] + ring, corners[:, 1] + ring
        is_column = (columns <= width) if grid.wraps else (columns >= 0) & (columns < width)
        is_on_grid = ((rows >= 0) & (rows < height))[:, None] & is_column
        cells = rows.clip(0, height - 1)[:, None] * width + columns % width
        costs, totals = (
            np.where(is_on_grid, each.take(cells), _INF) for each in (grid.costs, self._totals)
        )
        before = totals[_INNER, _INNER].copy()

        widths, heights = grid.sizes_at(rows)
        gaps = [(each[1:] + each[:-1]) / 2 for each in (heights, widths)]
        for row, previous in _SWEEP:
            sizes = (each[min(row, previous)] for each in gaps)
            _lower_row(totals, costs, row, previous, *sizes, takes_corners=True)
        totals, costs = totals.swapaxes(0, 1), costs.swapaxes(0, 1)
        for row, previous in _SWEEP:
            _lower_row(
                totals, costs, row, previous, widths[_INNER], heights[_INNER], takes_corners=False
            )

        after = totals.swapaxes(0, 1)[_INNER, _INNER]
        is_own = (rows[_INNER] < height)[:, None] & (columns[_INNER] < width)
        has_fallen = is_own & (after < before * SETTLED)
        self._totals.ravel()[cells[_INNER, _INNER][has_fallen]] = after[has_fallen]
        fallen, tiles = np.where(has_fallen, after, _INF), np.arange(len(corners))
        by_row, by_column = fallen.min(axis=1), fallen.min(axis=0)
        last_row, last_column = (np.minimum([height, width] - corners, TILE) - 1).T
        sides = by_row[0], by_row[last_row, tiles], by_column[0], by_column[last_column, tiles]
        return np.column_stack([*sides, by_row.min(axis=0)])


_SWEEP = [*((r, r - 1) for r in range(1, TILE + 1)), *((r, r + 1) for r in range(TILE, 0, -1))]


def _lower_row(
    totals: Array, costs: Array, row: int, previous: int, h: Array, s: Array, *, takes_corners: bool
) -> None:
    own, cost = totals[row, _INNER], costs[row, _INNER]
    side = costs[previous, _INNER], totals[previous, _INNER]
    np.minimum(own, step_offer(cost, *side, h), out=own)
    for shift in _CORNERS:
        corner = costs[previous, shift], totals[previous, shift]
        np.minimum(own, between_offer(cost, side, corner, h, s)[0], out=own)
        if takes_corners:
            is_open = np.minimum(costs[row, shift], side[0]) < _INF
            np.minimum(
                own, step_offer(cost, *corner, np.sqrt(h * h + s * s)), out=own, where=is_open
            )

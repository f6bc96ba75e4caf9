"""Follows the solved totals back to the sources, for the allocation and for paths."""

from __future__ import annotations

from itertools import product

import numpy as np

from ...runtime.progress import checkpoint
from .._arrays import Array, is_run_start, run_starts, slices
from .._edge_search.paths import OPEN, Paths
from .seeding import Starts, line_costs
from .stencil import CostGrid, between_offer, step_offer

# A cell's way is one of eight triangles: a step in rows and columns to its side, and one aside.
_AHEAD = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)]).repeat(2, axis=0)
_ASIDE = np.abs(_AHEAD[:, ::-1]) * np.tile([[-1], [1]], (4, 1))
_START, _UNREACHED = 8, 9
_CELLS_AT_ONCE = 1 << 16


class Ways:
    """Where each cell's best path comes from, which is found only for the cells asked about."""

    def __init__(self, grid: CostGrid, totals: Array, starts: Starts) -> None:
        self._grid, self._totals, self._starts = grid, totals, starts

    def _moved(self, cells: Array, by_rows: Array | int, by_columns: Array | int) -> Array:
        """Return the cells at these steps, or -1 off the grid."""
        height, width = self._totals.shape
        rows, columns = np.divmod(cells, width)
        rows, columns = rows + by_rows, columns + by_columns
        columns = columns % width if self._grid.wraps else columns
        is_on_grid = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        return np.where(is_on_grid, rows * width + columns, -1)

    def _start_of(self, cells: Array) -> Array:
        return np.searchsorted(self._starts.cells, cells).clip(None, len(self._starts.cells) - 1)

    def of(self, cells: Array) -> tuple[Array, Array]:
        """Return each cell's way, and the share of the step aside at which its path comes in."""
        grid, inf = self._grid, np.float32(np.inf)
        cost, total, rows = (
            grid.costs.take(cells),
            self._totals.take(cells),
            cells // grid.costs.shape[1],
        )
        around = {}
        for step in product((-1, 0, 1), repeat=2):
            at = self._moved(cells, *step)
            totals = self._totals.take(at)
            around[step] = (
                np.where(at < 0, inf, grid.costs.take(at)),
                np.where((at >= 0) & (totals < total), totals, inf),
            )
        best, shares = np.full(len(cells), inf), np.zeros(len(cells), np.float32)
        ways = np.full(len(cells), _UNREACHED, np.uint8)
        for way, (ahead, aside) in enumerate(zip(_AHEAD, _ASIDE, strict=True)):
            h, s = grid.sizes_at(rows)
            if ahead[0]:
                s, h = (
                    (a + b) / 2 for a, b in zip((h, s), grid.sizes_at(rows + ahead[0]), strict=True)
                )
            side, corner = around[tuple(ahead)], around[tuple(ahead + aside)]
            with np.errstate(invalid="ignore", divide="ignore"):
                offers: list[tuple[Array, Array | float]] = [
                    (step_offer(cost, *side, h), 0.0),
                    between_offer(cost, side, corner, h, s),
                ]
            if ahead[0]:
                is_open = np.minimum(side[0], around[tuple(aside)][0]) < inf
                offers.append(
                    (np.where(is_open, step_offer(cost, *corner, np.hypot(h, s)), inf), 1.0)
                )
            for offer, share in offers:
                is_better = offer < best
                np.copyto(best, offer, where=is_better)
                np.copyto(shares, share, "same_kind", is_better)
                ways[is_better] = way
        start = self._start_of(cells)
        ways[(self._starts.cells[start] == cells) & (self._starts.totals[start] == total)] = _START
        ways[total == inf] = _UNREACHED
        return ways, shares.clip(0, 1)

    def _parents(self, cells: Array, ways: Array, shares: Array) -> tuple[Array, Array]:
        """Return the neighbours at the side and at the corner. One without a share is the other."""
        side = self._moved(cells, *_AHEAD[ways].T)
        corner = self._moved(cells, *(_AHEAD + _ASIDE)[ways].T)
        return np.where(shares < 1, side, corner), np.where(shares > 0, corner, side)

    def allocation(self) -> Array:
        """Return each cell's source, or -1.

        Taking the nearer neighbour's would bend the borders towards eight directions. So each cell
        blends both neighbours' sources, and keeps the one that leads, with its lead.
        """
        size, starts = self._totals.size, self._starts
        ways, shares = np.empty(size, np.uint8), np.empty(size, np.float32)
        for part in slices(size, _CELLS_AT_ONCE):
            checkpoint()
            ways[part], shares[part] = self.of(np.arange(part.start, part.stop, dtype=np.int64))
        sources, leads = np.full(size, -1, np.int32), np.ones(size, np.float32)
        is_root = ways[starts.cells] == _START
        done = starts.cells[is_root]
        sources[done] = starts.sources[is_root]
        steps = np.array([step for step in product((-1, 0, 1), repeat=2) if any(step)]).T[..., None]
        while len(done):
            checkpoint()
            found = []
            for part in slices(len(done), _CELLS_AT_ONCE):
                cells = self._moved(done[part], *steps).ravel()
                cells = np.sort(cells[(cells >= 0) & (sources[cells] < 0) & (ways[cells] < _START)])
                cells = cells[is_run_start(cells)]
                side, corner = self._parents(cells, ways[cells], shares[cells])
                is_ready = (sources[side] >= 0) & (sources[corner] >= 0)
                cells, side, corner = cells[is_ready], side[is_ready], corner[is_ready]
                first, second = (1 - shares[cells]) * leads[side], shares[cells] * leads[corner]
                lead = first + np.where(sources[side] == sources[corner], second, -second)
                sources[cells], leads[cells] = (
                    sources[np.where(lead >= 0, side, corner)],
                    np.abs(lead),
                )
                found.append(cells)
            done = np.concatenate(found)
        return sources.reshape(self._totals.shape)

    def paths(self, targets: Array) -> tuple[Paths, Array]:
        """Return the path from each target, as columns and rows, and the source that it ends at.

        A path crosses each cell in that cell's direction. Where that would lead uphill or into a
        barrier, it goes to the centre of the neighbour that the direction came from.
        """
        height, width = self._totals.shape
        (column, row), sources = (
            np.rint(np.nan_to_num(targets, nan=-1)).T,
            np.full(len(targets), -1),
        )
        at = np.flatnonzero((row >= 0) & (row < height) & (column >= 0) & (column < width))
        cells = (row[at] * width + column[at]).astype(np.int64)
        is_reached = self._totals.take(cells) < np.inf
        at, cells = at[is_reached], cells[is_reached]
        # A position's offset from its cell's centre is in rows and columns, as the steps are.
        centres = np.column_stack([row[at], column[at]])
        offsets = targets[at, ::-1] - centres
        drawn = [(at, centres + offsets)]
        while len(at):
            checkpoint()
            ways, shares = self.of(cells)
            if (is_over := ways >= _START).any():
                start = self._start_of(cells[is_over])
                sources[at[is_over]] = self._starts.sources[start]
                drawn += self._endings(at[is_over], centres[is_over], offsets[is_over], start)
                at, cells, centres, offsets, ways, shares = (
                    each[~is_over] for each in (at, cells, centres, offsets, ways, shares)
                )
            direction = _AHEAD[ways] + shares[:, None] * _ASIDE[ways]
            with np.errstate(divide="ignore", invalid="ignore"):
                runs = np.where(
                    direction == 0, np.inf, (np.sign(direction) / 2 - offsets) / direction
                )
            step = np.sign(direction).astype(np.int64) * (
                np.arange(2) == runs.argmin(axis=1)[:, None]
            )
            onward = self._moved(cells, *step.T)
            is_downhill = (onward >= 0) & (self._totals.take(onward) < self._totals.take(cells))
            is_cornered = ~is_downhill & (shares == 1)
            detour = _AHEAD[ways] + is_cornered[:, None] * _ASIDE[ways]
            drawn.append((at[is_cornered], (centres + detour / 2)[is_cornered]))
            step = np.where(is_downhill[:, None], step, detour)
            offsets = np.where(
                is_downhill[:, None], offsets + runs.min(axis=1)[:, None] * direction - step, 0
            )
            cells, centres = self._moved(cells, *step.T), centres + step
            drawn.append((at, centres + offsets))
        owners, points = (np.concatenate(each) for each in zip(*drawn, strict=True))
        order = np.argsort(owners, kind="stable")
        return _as_paths(points[order, ::-1], owners[order], len(targets)), sources

    def _endings(
        self, at: Array, centres: Array, offsets: Array, start: Array
    ) -> list[tuple[Array, Array]]:
        """Return the last points of paths that have come to a start, whose own line is clear."""
        feet = self._starts.feet[start]
        feet[:, 0] += centres[:, 1] - self._starts.cells[start] % self._totals.shape[1]
        is_blocked = line_costs(self._grid, (centres + offsets * 0.999)[:, ::-1], feet) == np.inf
        is_outside = (feet != centres[:, ::-1]).any(axis=1) | (self._starts.totals[start] > 0)
        is_outside |= np.abs(offsets).max(axis=1) > 0.499
        return [(at[is_blocked], centres[is_blocked]), (at[is_outside], feet[is_outside, ::-1])]


def _as_paths(points: Array, owners: Array, count: int) -> Paths:
    """Return a path for each owner that has moved, without repeated points."""
    is_new = is_run_start(owners)
    is_new[1:] |= np.abs(np.diff(points, axis=0)).max(axis=1, initial=0) > 1e-9
    is_new &= np.bincount(owners[is_new], minlength=count)[owners] > 1
    points, owners = points[is_new], owners[is_new]
    firsts = run_starts(owners)
    sizes = np.diff(firsts, append=len(owners))
    return Paths(points, sizes, owners[firsts], np.full(len(sizes), OPEN), count)

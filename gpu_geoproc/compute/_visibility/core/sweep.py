"""Exact visibility in NumPy, without marching most sight lines. See octants.py for x, y and t.

With h a cell's height above the eye, its slope is s = h / x, and it is visible if s is at least the
horizon: the greatest slope of any nearer crossing in its direction t = y / x. That horizon follows
from the definition in `compute.viewshed`. A ray of direction t meets

- ring x at y + f = t x, with slope (1 - f) s(x, y) + f s(x, y + 1);
- the line y between rings x - 1 and x, with slope s(x, y) + g (s(x - 1, y) - s(x, y)), where
  g = f (x - 1) / y.

Both are linear in t, so every row or column segment is a straight line in (t, s).

Directions are cut into bins so narrow that a ring has at most one cell in each, so a ring's least
and greatest slope in a bin lie at the bin's edges or at that cell. Sweeping outward keeps both as
bounds of the horizon, in float32 with a margin for its rounding. A cell under the lower bound is
hidden, one over the upper is visible, and the rest are marched. Bins whose terrain stays under the
lower bound are skipped altogether.

The bins of all octants lie in one row, since NumPy's threads gain only from long calls.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ....runtime.progress import checkpoint
from ..._arrays import Array, join_columns, offsets_of, owners_of, ranges, run_starts, slices
from ..._raster.ground import Ground
from ...grid import Window
from ..terrain.patch import ANY_HEIGHT, TOLERANCE, VOID, Patch
from .octants import Octants
from .pieces import DIRECTION_BITS

_CROSSINGS_IN_BLOCK = 50_000
_BOUNDS_IN_BLOCK = 1_000_000
_ONE = 1 << DIRECTION_BITS  # Directions are whole multiples of 1 / _ONE, so positions are exact.
_STEP = 32  # This many rings are bounded at once.
_LOAD = 4 * _STEP  # This many rings are held at once.
_BINS = 4096  # One block of a step has about this many bins.
_MOST_CEILINGS = 6e6
# The margin for rounding, as a share of the steepest slope. It is several times what the float32
# steps can add up to.
_ROUNDING = 3e-6


def sweep(
    patch: Patch, ground: Ground, viewpoints: Array, windows: list[Window], measure: bool
) -> list[Array]:
    """Return, over each viewpoint's window, a mask of the cells whose target is visible.

    With `measure`, return instead the least height above ground that is visible. Cells beyond the
    maximum distance may hold anything.
    """
    octants = Octants(patch, ground, viewpoints, windows)
    cells = np.zeros(octants.window_starts[-1], np.float64 if measure else bool)
    if len(octants):
        _Sweep(octants, cells).run()
    results = []
    for viewpoint, window, start in zip(viewpoints, windows, octants.window_starts, strict=False):
        results.append(cells[start : start + window.cells].reshape(window.shape))
        own = window & Window.around(viewpoint["row"], viewpoint["column"])
        results[-1][own.within(window)] = 0.0 if measure else True  # An eye sees its own cell.
    return results


@dataclass(frozen=True)
class _SlopeBounds:
    """Upper bounds on the slopes of the crossings in each bin of directions.

    `steps` has one for each step of the sweep, and `groups` one for each group of `rings` rings
    within a step that was not skipped.
    """

    steps: Array
    groups: Array
    rings: int

    def reaching(self, bins: Array, floors: Array, last_rings: Array) -> tuple[Array, Array]:
        """Find the groups of rings in which a slope may reach each line's value in `floors`.

        Return the line's index and the group's first ring for each such pair.
        """
        steps, groups = self.groups.shape[1:]
        wanted = min(int(last_rings.max()) // (groups * self.rings) + 1, steps)
        found = np.flatnonzero(self.steps[bins, :wanted] >= floors[:, None])
        line, step = np.divmod(found, wanted)
        tops = self.groups.reshape(-1, groups).take(bins[line] * steps + step, axis=0)
        pair, group = np.divmod(np.flatnonzero(tops >= floors[line, None]), groups)
        line, first_rings = line[pair], (step[pair] * groups + group) * self.rings + 1
        before = first_rings <= last_rings[line]
        return line[before], first_rings[before]


def _shortfalls(
    octants: Octants, ceilings: _SlopeBounds, lifts: Array, doubts: tuple[Array, ...]
) -> Array:
    """Return how many metres higher each doubtful target would have to be to be seen.

    This marches by the definition, in float64, over only the rings that might matter. `doubts`
    holds each target's octant, bin, x and y, and a slope that its horizon is known to reach.
    """
    octant, bins, x, y, known = doubts
    slope = (octants.heights(octant, x, y, of_ground=True) + lifts[octant]) / x
    floor = np.maximum(slope - np.abs(slope) * 2e-7, known).astype(np.float32)
    horizon = slope.copy()
    for block in slices(len(x), _BOUNDS_IN_BLOCK / ceilings.steps.shape[1]):
        cell, first_ring = ceilings.reaching(bins[block], floor[block], x[block] - 1)
        cell += block.start
        for pairs in slices(len(cell), _CROSSINGS_IN_BLOCK / ceilings.rings):
            checkpoint()
            these = cell[pairs]
            # A segment that starts at the group's last ring may owe its height to that ring.
            rings = first_ring[pairs] + np.arange(ceilings.rings + 1)[:, None]
            steepest = _steepest(octants, octant[these], x[these], y[these], rings)
            firsts = run_starts(these)
            cells = these[firsts]
            horizon[cells] = np.maximum(horizon[cells], np.maximum.reduceat(steepest, firsts))
    return (horizon - slope) * x


def _steepest(octants: Octants, octant: Array, x: Array, y: Array, rings: Array) -> Array:
    """Return the slope of each line's steepest crossing, on these rings or just inside each."""
    ring = np.minimum(rings, x - 1)
    position = ring * y / x
    line = position.astype(np.int64)
    share = position - line
    corner = octants.heights(octant, ring, line)
    beyond = octants.heights(octant, ring, line + (share > 0))
    steepest = (corner + share * (beyond - corner) - TOLERANCE) / ring
    crossed = np.flatnonzero((share > 0) & (share < (y - 0.5) / x))
    ring, line, corner = (table.take(crossed) for table in (ring, line, corner))
    pair = crossed % len(x)
    at = line * x[pair] / y[pair]
    behind = octants.heights(octant[pair], ring - 1, line)
    between = (corner + (ring - at) * (behind - corner) - TOLERANCE) / at
    steepest.put(crossed, np.maximum(steepest.take(crossed), between))
    return steepest.max(axis=0)


class _Sweep:
    """One outward sweep of all octants, which writes its results into `cells`.

    A bin holds the directions above its left edge and up to its right. The axis has its own bin.
    """

    def __init__(self, octants: Octants, cells: Array) -> None:
        self._octants = octants
        self._cells = cells
        self._measure = cells.dtype != bool
        self._lifts = (
            np.zeros(len(octants)) if self._measure else octants.viewpoints["target_height"]
        )
        width = _ONE // octants.x1
        first = octants.y0 * _ONE // (octants.x1 * width)
        last = -(-np.minimum(-(-octants.y1 * _ONE // octants.x0), _ONE) // width)
        self._octant = octant = owners_of(last + 1 - first)
        self._firsts = offsets_of(last + 1 - first)[:-1]
        number = ranges(first, last + 1 - first)
        self._left, self._right = (((number - n) * width[octant]).clip(0, _ONE) for n in (1, 0))
        self._last_rings = self._find_last_rings()
        self._bounds = np.full((2, len(octant)), ANY_HEIGHT, np.float32)
        self._rings = int(self._last_rings.max())
        size = len(octant) * self._rings
        group = next((rings for rings in (4, 8, 16) if size / rings <= _MOST_CEILINGS), _STEP)
        shape = len(octant), -(-self._rings // _STEP), _STEP // group
        self._ceilings = _SlopeBounds(np.full(shape[:2], VOID, "f4"), np.empty(shape, "f4"), group)

    def _find_last_rings(self) -> Array:
        """Return the ring at which each bin leaves the window, or the viewpoint's range."""
        octants = self._octants
        octant = self._octant
        t = self._left / _ONE
        x_step, y_step = octants.step_lengths()[:, octant]
        in_range = octants.viewpoints["max_distance"][octant] / (
            np.hypot(x_step, t * y_step) + 1e-30
        )
        last = np.minimum(octants.y1[octant] / (t + 1e-30), in_range) + 1
        return np.minimum(np.where(t > 0, last, in_range + 1), octants.x1[octant]).astype(np.int64)

    def run(self) -> None:
        for inner in range(0, self._rings, _LOAD):
            slopes, origins, margins = self._load(inner)
            doubts = []
            for ring in range(inner, min(inner + _LOAD, self._rings), _STEP):
                checkpoint(ring / self._rings)
                slab = slopes[ring - inner : ring - inner + _STEP + 1]
                active = self._active(ring, slab, origins)
                for block in slices(len(active), len(active) / (1 + len(active) // _BINS) + 1):
                    doubts.append(self._step(ring, slab, origins, margins, active[block]))
            self._settle(tuple(join_columns(doubts)))

    def _load(self, inner: int) -> tuple[Array, Array, Array]:
        """Load the slopes from ring `inner` on, with the octants side by side.

        The table is void beyond their cells. Also return each octant's column of y = 0, and its
        margin for rounding.
        """
        octants = self._octants
        outer = min(inner + _LOAD, -(-self._rings // _STEP) * _STEP)
        last_rings = np.maximum.reduceat(self._last_rings, self._firsts)
        is_alive = last_rings > inner
        low = self._left[self._firsts] * inner >> DIRECTION_BITS
        reach = self._right * np.minimum(self._last_rings + _STEP, outer) >> DIRECTION_BITS
        high = np.maximum.reduceat(np.where(self._last_rings > inner, reach, 0), self._firsts) + 2
        starts = offsets_of(np.where(is_alive, high - low, 0))
        slopes = np.empty((outer - inner + 1, starts[-1] + 1), np.float32)
        slopes[:, -1] = VOID
        margins = np.zeros(len(octants), np.float32)
        for k in np.flatnonzero(is_alive).tolist():
            x = np.arange(max(inner, 1), min(outer, octants.x1[k]) + 1)
            y = np.arange(low[k], min(high[k], octants.y1[k] + 1))
            table, top, bottom = slopes[:, starts[k] : starts[k + 1]], x[0] - inner, x[-1] - inner
            table[:top] = table[bottom + 1 :] = table[:, len(y) :] = VOID
            if len(y):
                filled = table[top : bottom + 1, : len(y)]
                extra = octants.load_slopes(k, x, y, filled) + self._lifts[k] / x[0]
                if (least := filled.min()) < ANY_HEIGHT:
                    least = filled.min(where=filled > ANY_HEIGHT, initial=0)
                margins[k] = _ROUNDING * (max(filled.max(), -least, 0) + extra)
        return slopes, starts[:-1] - low, margins

    def _active(self, ring: int, slab: Array, origins: Array) -> Array:
        """Return the bins in which the rings after this one may show, or raise the horizon."""
        alive = np.flatnonzero(self._last_rings > ring)
        if self._measure:
            return alive
        octant = self._octant[alive]
        spans = np.empty((len(alive), 2), np.int64)
        spans[:, 0] = (self._left[alive] * ring >> DIRECTION_BITS) + origins[octant]
        spans[:, 1] = (self._right[alive] * (ring + _STEP) >> DIRECTION_BITS) + origins[octant] + 2
        highest = np.maximum.reduceat(slab.max(axis=0), spans.ravel())[::2]
        lifted = highest + (self._lifts[octant] + TOLERANCE) / (ring + 1)
        return alive[lifted >= self._bounds[0, alive]]

    def _step(
        self, ring: int, slab: Array, origins: Array, margins: Array, active: Array
    ) -> tuple[Array, ...]:
        """Advance the bounds of some bins, mark the visible cells, and return those in doubt."""
        # A run of bins shares its edges. The pair of edges between two runs is no bin.
        octant = self._octant[active]
        opens = np.append(True, (np.diff(active) > 1) | (np.diff(octant) > 0))
        real = np.arange(len(active)) + np.cumsum(opens) - 1
        bins = np.repeat(active, 1 + opens)
        edges = self._right[bins]
        octant = self._octant[bins]
        edges[real[opens]] = self._left[active[opens]]
        bins = bins[1:]
        x = np.arange(ring + 1, ring + _STEP + 1, dtype=np.float32)[:, None]
        index, share = _positions(ring, edges, origins[octant], slab.shape[1])
        corner, on_ring, highest = _edge_slopes(slab, index, share, x, edges)

        # A bin holds a cell if its right edge has passed one by less than the bin's width there.
        widths = ((self._right[bins] - self._left[bins]).clip(1) / _ONE).astype(np.float32)
        presence = _sign_mask(x * widths, share[:, 1:])
        cell = np.minimum(corner[:, 1:], presence)
        cell_or_sky = np.maximum(corner[:, 1:], np.negative(presence, out=presence), out=presence)
        bounds = np.empty((2, _STEP + 1, len(bins)), np.float32)
        lower, upper = bounds[:, 1:]
        np.minimum(np.minimum(on_ring[:, :-1], on_ring[:, 1:], out=lower), cell_or_sky, out=lower)
        np.maximum(np.maximum(highest[:, :-1], highest[:, 1:], out=upper), cell, out=upper)
        lower -= margins[octant[1:]]
        upper += margins[octant[1:]]
        bounds[:, 0] = np.inf
        bounds[:, 0, real] = self._bounds[:, active]
        ceilings = self._ceilings
        tops = _accumulate(bounds).reshape(_STEP // ceilings.rings, -1, len(bins)).max(axis=1)
        ceilings.groups[active, ring // _STEP] = tops.T[real]
        ceilings.steps[active, ring // _STEP] = tops.max(axis=0)[real]
        self._bounds[:, active] = bounds[:, -1, real]

        lifts = (self._lifts + TOLERANCE).astype(np.float32)
        cell += (lifts[0] if (lifts == lifts[0]).all() else lifts[octant[1:]]) / x
        floor = bounds[0, :-1]
        if self._measure:
            floor = np.where(np.isinf(bounds[0, 0]), np.inf, ANY_HEIGHT)
        found = np.flatnonzero(cell >= floor)
        row = found // len(bins)
        bins = bins.take(found - row * len(bins))
        octant = self._octant.take(bins)
        xs = row + (ring + 1)
        ys = self._right.take(bins) * xs >> DIRECTION_BITS
        wanted = (xs >= self._octants.x0.take(octant)) & (ys >= self._octants.y0.take(octant))
        slopes = cell.take(found)
        if self._octants.is_screened:
            # The target stands on the ground, under the top whose slope this is.
            wanted &= (xs <= self._octants.x1.take(octant)) & (ys <= self._octants.y1.take(octant))
            drops = self._octants.screen_heights(octant, xs * wanted, ys * wanted) / xs
            if not self._measure:
                wanted &= slopes - drops * (1 - _ROUNDING) >= bounds[0].take(found)
            slopes = slopes - drops * (1 + _ROUNDING)
        is_clear = slopes >= bounds[1].take(found)
        if not self._measure:
            self._cells[self._octants.places(octant, xs, ys)[wanted & is_clear]] = True
        doubt = np.flatnonzero(wanted & ~is_clear)
        return octant[doubt], bins[doubt], xs[doubt], ys[doubt], bounds[0].take(found[doubt])

    def _settle(self, doubts: tuple[Array, ...]) -> None:
        """Decide the cells that the bounds left in doubt, by marching their sight lines."""
        if doubts and len(doubts[0]):
            metres = _shortfalls(self._octants, self._ceilings, self._lifts, doubts)
            octant, _, x, y, _ = doubts
            self._cells[self._octants.places(octant, x, y)] = (
                metres if self._measure else metres == 0
            )


def _positions(ring: int, edges: Array, origins: Array, width: int) -> tuple[Array, Array]:
    """Find where each bin edge meets each ring of a step.

    Return the flat index, counted from the ring before, of the cell on its near side, and the share
    of the way to the next cell.
    """
    index = np.arange(_STEP)[:, None] * (edges + (width << DIRECTION_BITS))
    index += edges * (ring + 1) + (origins << DIRECTION_BITS)
    rest = index.astype(np.int32)
    rest &= _ONE - 1
    index >>= DIRECTION_BITS
    share = rest.astype(np.float32)
    share *= np.float32(1 / _ONE)
    return index, share


def _edge_slopes(
    slab: Array, index: Array, share: Array, x: Array, edges: Array
) -> tuple[Array, Array, Array]:
    """Return three slopes where each bin edge meets each ring.

    They are the near cell's, the ring's own, and the higher of the ring's and that of the line y
    just crossed. `share` is f in the module's docstring, and `weight` is g.
    """
    flat = slab.ravel()
    width = slab.shape[1]
    t = (edges / _ONE).astype(np.float32)
    corner, on_ring, highest = (
        flat[shift:].take(index, mode="wrap") for shift in (width, width + 1, 0)
    )
    on_ring -= corner
    on_ring *= share
    y = x * t
    y -= share
    weight = share * (x - 1)
    weight /= np.maximum(y, np.float32(0.5), out=y)
    highest -= corner
    highest *= weight
    # Since the last ring, an edge has crossed line y if it is now less than t past it.
    np.minimum(highest, _sign_mask(t, share), out=highest)
    np.maximum(highest, on_ring, out=highest)
    highest += corner
    on_ring += corner
    return corner, on_ring, highest


def _sign_mask(first: Array, second: Array) -> Array:
    """Return values above any slope where `first` is the greater, and otherwise under any.

    Taking a minimum with them masks an array several times faster than `np.where` does.
    """
    gap = np.subtract(first - np.float32(0.5 / _ONE), second)
    gap *= np.float32(1e32)
    return gap


def _accumulate(bounds: Array) -> Array:
    """Take the running maximum down the rings of both tables, in place and in few calls.

    Return the upper table's maxima over each four rings.
    """
    fours = bounds[:, 1:].reshape(2, _STEP // 4, 4, -1)
    for ring in range(1, 4):
        np.maximum(fours[:, :, ring], fours[:, :, ring - 1], out=fours[:, :, ring])
    tops, before = fours[1, :, 3].copy(), bounds[:, :-1:4].copy()
    for shift in (1, 2, 4):
        before[:, shift:] = np.maximum(before[:, shift:], before[:, :-shift])
    np.maximum(fours, before[:, :, None], out=fours)
    return tops

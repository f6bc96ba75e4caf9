"""Where lines between any two positions cross a grid's rows and columns.

This is the NumPy twin of `visit_crossings` in crossings.cu.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ....runtime.progress import checkpoint
from ..._arrays import Array, owners_of, paired, ranges, run_starts, weighted_slices
from ..._raster.ground import GatheredViewpoints, Ground, lowered
from ..._work import RowPiece
from ..terrain.patch import Patch

_BLOCK = 60_000


@dataclass(frozen=True)
class LineBatch:
    """Lines over the DEM, each seen from a viewpoint."""

    viewpoints: Array
    observers: Array
    """Each line's index into `viewpoints`."""
    ends: Array
    """The row and column of each line's two ends, with the shape (lines, 2, 2)."""
    numbers: Array
    """A row of further inputs for each line, whose meaning the solver defines."""

    @classmethod
    def from_viewpoints(cls, viewpoints: Array, targets: Array, numbers: Array) -> LineBatch:
        """Make a line from each viewpoint to its own row and column in `targets`."""
        ends = np.stack([paired(viewpoints["row"], viewpoints["column"]), targets], axis=1)
        return cls(viewpoints, np.arange(len(viewpoints)), ends, numbers)

    def __len__(self) -> int:
        return len(self.observers)

    def __getitem__(self, rows: Array | slice) -> LineBatch:
        # Keep only the viewpoints that are used, since there may be one for every line.
        used, observers = np.unique(self.observers[rows], return_inverse=True)
        return LineBatch(self.viewpoints[used], observers, self.ends[rows], self.numbers[rows])


@dataclass(frozen=True)
class LinesPiece(RowPiece):
    """Some of a job's lines, with the terrain under them. `rows` are their indexes in the job."""

    patch: Patch
    rows: Array
    lines: LineBatch

    @property
    def size(self) -> float:
        return len(self.rows)

    def part(self, rows: slice) -> LinesPiece:
        return replace(self, rows=self.rows[rows], lines=self.lines[rows])


@dataclass(frozen=True)
class Crossings:
    """The points where some lines cross the grid's rows, or its columns."""

    lines: Array
    """The index of each crossing's line, in ascending order."""
    t: Array
    """The share of the way along that line."""
    heights: Array
    """The terrain's height above the eye, after curvature."""
    over_void: Array
    """Whether that height is interpolated from a void."""

    def keep_least(self, least: Array, values: Array, places: Array | None = None) -> None:
        """Lower each line's entry of `least` to the minimum of its `values`, ignoring NaN.

        With `places`, also record there the first `t` at which the line has that minimum.
        """
        heads = run_starts(self.lines)
        lines = self.lines[heads]
        found = np.fmin.reduceat(values, heads)
        if places is not None:
            is_least = values == found.repeat(np.diff(heads, append=len(values)))
            t = np.minimum.reduceat(np.where(is_least, self.t, np.inf), heads)
            wins = (found < least[lines]) | ((found == least[lines]) & (t < places[lines]))
            places[lines[wins]] = t[wins]
        least[lines] = np.fmin(least[lines], found)


def crossings(
    patch: Patch,
    ground: Ground,
    lines: LineBatch,
    *,
    with_end: bool = False,
    spans: Array | None = None,
) -> Iterator[Crossings]:
    """Yield, in blocks, the crossings that lie strictly between each line's ends.

    `with_end` includes one at the second end. `spans` has the first and last `t` that are wanted of
    each line, and crossings outside them may be left out.
    """
    for axis in (0, 1):
        start, end = lines.ends[:, :, axis].T
        first, stop = np.floor(np.minimum(start, end)) + 1, np.ceil(np.maximum(start, end))
        if with_end:
            first -= (end < start) & (end % 1 == 0)
            stop += (end > start) & (end % 1 == 0)
        if spans is not None:
            reached = start + spans.T * (end - start)
            first = np.maximum(first, np.floor(reached.min(axis=0)))
            stop = np.minimum(stop, np.ceil(reached.max(axis=0)) + 1)
        counts = (stop - first).astype(np.int64).clip(0)
        for block in weighted_slices(counts, _BLOCK):
            checkpoint()
            if len(line := owners_of(counts[block]) + block.start):
                crossed = ranges(first[block].astype(np.int64), counts[block])
                yield _cross(patch, ground, lines, line, axis, crossed)


def _cross(
    patch: Patch, ground: Ground, lines: LineBatch, line: Array, axis: int, crossed: Array
) -> Crossings:
    """Interpolate the terrain where each `line` meets the `crossed` row (axis 0) or column."""
    start, end, side, last_side = (
        lines.ends[:, n, along].take(line) for along in (axis, 1 - axis) for n in (0, 1)
    )
    gone = crossed - start
    viewpoint = GatheredViewpoints(lines.viewpoints, lines.observers.take(line))
    along = side + gone * (last_side - side) / (end - start)
    # Rounding must not take a line past its end, which may be the DEM's edge.
    along = along.clip(np.minimum(side, last_side), np.maximum(side, last_side))
    before = along.astype(np.int64)
    share = along - before

    cells = [(crossed, n) if axis == 0 else (n, crossed) for n in (before, before + (share > 0))]
    near, far = (lowered(patch.at(*cell), ground, viewpoint, *cell) for cell in cells)
    over_void = patch.is_void(*cells[0]) | patch.is_void(*cells[1])
    return Crossings(line, gone / (end - start), near + share * (far - near), over_void)

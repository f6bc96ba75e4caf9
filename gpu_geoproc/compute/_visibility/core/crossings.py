"""Lines between any two positions on a grid, and where they cross its rows and columns. The twin
of crossings.cu.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ....runtime.progress import checkpoint
from ....runtime.work import Piece
from ..._arrays import Array, halves, owners_of, ranges, weighted_slices
from ..._raster.ground import GatheredViewpoints, Ground, lowered
from ..terrain.patch import Patch

_BLOCK = 60_000


@dataclass(frozen=True)
class LineBatch:
    """Each has an index into `viewpoints`, the rows and columns of its two `ends`, and some
    `numbers` whose meaning is the solver's.
    """

    viewpoints: Array
    observers: Array
    ends: Array
    numbers: Array

    def __len__(self) -> int:
        return len(self.observers)

    def __getitem__(self, rows: Array | slice) -> LineBatch:
        # Only the eyes that are used, since there may be one for every line.
        used, observers = np.unique(self.observers[rows], return_inverse=True)
        return LineBatch(self.viewpoints[used], observers, self.ends[rows], self.numbers[rows])


@dataclass(frozen=True)
class LinesPiece(Piece):
    """Some `rows` of a job's lines, with their terrain."""

    patch: Patch
    rows: Array
    lines: LineBatch

    @property
    def size(self) -> float:
        return len(self.rows)

    def part(self, rows: slice) -> LinesPiece:
        return replace(self, rows=self.rows[rows], lines=self.lines[rows])

    def split(self) -> list[LinesPiece]:
        return [self.part(rows) for rows in halves(len(self.rows))]


@dataclass(frozen=True)
class Crossings:
    """Each one's line, in rising order; its share `t` of the way; the terrain's height there above
    the eye, after curvature; and whether that comes from a void.
    """

    lines: Array
    t: Array
    heights: Array
    over_void: Array

    def keep_least(self, least: Array, values: Array, places: Array | None = None) -> None:
        """Lowers each line's `least` to that of its values that are not NaN. With `places`, also
        notes the first `t` at which it has that.
        """
        heads = np.flatnonzero(np.diff(self.lines, prepend=-1))
        lines, found = self.lines[heads], np.fmin.reduceat(values, heads)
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
    """Those strictly between the ends, or `with_end` also at the second. With `spans`, the first
    and last `t` that are wanted of each line, it may leave out others.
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
    start, end, side, last_side = (
        lines.ends[:, n, along].take(line) for along in (axis, 1 - axis) for n in (0, 1)
    )
    gone, viewpoint = (
        crossed - start,
        GatheredViewpoints(lines.viewpoints, lines.observers.take(line)),
    )
    along = side + gone * (last_side - side) / (end - start)
    # Rounding must not take a line past its end, which may be the DEM's edge.
    along = along.clip(np.minimum(side, last_side), np.maximum(side, last_side))
    before = along.astype(np.int64)
    share = along - before

    cells = [(crossed, n) if axis == 0 else (n, crossed) for n in (before, before + (share > 0))]
    near, far = (lowered(patch.at(*cell), ground, viewpoint, *cell) for cell in cells)
    over_void = patch.is_void(*cells[0]) | patch.is_void(*cells[1])
    return Crossings(line, gone / (end - start), near + share * (far - near), over_void)

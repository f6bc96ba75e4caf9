"""The octants round several viewpoints, which sweep.py handles side by side.

Within an octant, x counts rings outward and y cells along a ring, so a direction is t = y / x in
0..1. Terrain at a crossing is seen at the slope (height - tolerance) / x.
"""

from __future__ import annotations

from itertools import product

import numpy as np

from ..._arrays import Array, offsets_of
from ..._raster.ground import GatheredViewpoints, Ground, lowered
from ...grid import Window
from ..terrain.patch import TOLERANCE, Patch

# Each octant has the rows and columns in a step of x, and those in a step of y.
_STEPS = np.array(
    [
        steps
        for down, across in product((1, -1), repeat=2)
        for steps in (((down, 0), (0, across)), ((0, across), (down, 0)))
    ]
)


class Octants:
    """The octants that hold part of their viewpoint's window. Arrays have an entry for each."""

    def __init__(
        self, patch: Patch, ground: Ground, viewpoints: Array, windows: list[Window]
    ) -> None:
        self._patch, self._ground = patch, ground
        self.is_screened = patch.bare is not None
        observer = np.arange(len(viewpoints)).repeat(8)
        steps = np.tile(_STEPS, (len(viewpoints), 1, 1))
        corners = np.array([[(w.top, w.left), (w.bottom - 1, w.right - 1)] for w in windows])
        origins = np.column_stack([viewpoints["row"], viewpoints["column"]]).astype(np.int64)
        away = (corners - origins[:, None])[observer]
        ends = np.einsum("kac,kec->ake", steps, away)
        (x0, y0), (x1, y1) = ends.min(axis=2).clip(0), ends.max(axis=2)
        x0, y1 = np.maximum(x0, y0).clip(1), np.minimum(y1, x1)
        used = (x0 <= x1) & (y0 <= y1)
        self.x0, self.x1, self.y0, self.y1 = x0[used], x1[used], y0[used], y1[used]
        """The first and last ring of the window's cells, and their first and last y."""
        observer, self.steps = observer[used], steps[used]
        self.viewpoints, self._origins = viewpoints[observer], origins[observer]
        self.window_starts = offsets_of([window.cells for window in windows])
        """The index at which each window begins, when they are laid end to end."""
        strides = np.array([(window.shape[1], 1) for window in windows])[observer]
        self._origin_places = self.window_starts[observer] - (away[used, 0] * strides).sum(axis=1)
        self._x_strides, self._y_strides = np.einsum("kac,kc->ak", self.steps, strides)

    def __len__(self) -> int:
        return len(self.viewpoints)

    def places(self, octant: Array, x: Array, y: Array) -> Array:
        """Return the cells' indexes in the viewpoints' windows, laid end to end."""
        return (
            self._origin_places[octant] + x * self._x_strides[octant] + y * self._y_strides[octant]
        )

    def step_lengths(self) -> Array:
        """Return lower bounds on the metres in a step of x, and in a step of y."""
        sizes = np.column_stack([self.viewpoints["least_height"], self.viewpoints["least_width"]])
        return np.einsum("kac,kc->ak", np.abs(self.steps), sizes)

    def heights(self, octant: Array, x: Array, y: Array, of_ground: bool = False) -> Array:
        """Return float64 heights above the eye, after curvature, of the tops or `of_ground`."""
        cells = self._cells(octant, x, y)
        patch = self._patch.ground if of_ground else self._patch
        return lowered(
            patch.at(*cells), self._ground, GatheredViewpoints(self.viewpoints, octant), *cells
        )

    def screen_heights(self, octant: Array, x: Array, y: Array) -> Array:
        """Return how far the screens rise above the ground in these cells."""
        cells = self._cells(octant, x, y)
        return np.subtract(self._patch.at(*cells), self._patch.ground.at(*cells), dtype=np.float64)

    def _cells(self, octant: Array, x: Array, y: Array) -> tuple[Array, Array]:
        rows, columns = (
            self._origins[:, axis].take(octant)
            + x * self.steps[:, 0, axis].take(octant)
            + y * self.steps[:, 1, axis].take(octant)
            for axis in (0, 1)
        )
        return rows, columns

    def load_slopes(self, octant: int, x: Array, y: Array, out: Array) -> float:
        """Fill `out`, a float32 table of rings by cells, with one octant's slopes.

        Each entry's rounding is relative to its own slope plus the slope that is returned.
        """
        viewpoint = self.viewpoints[octant]
        per_x, per_y = self.steps[octant]
        ground = self._ground
        rings_are_rows = bool(per_x[0])
        row_sign, column_sign = per_x + per_y
        down, across = (x[:, None], y[None]) if rings_are_rows else (y[None], x[:, None])
        rows = self._origins[octant, 0] + row_sign * down
        columns = self._origins[octant, 1] + column_sign * across
        heights = self._patch.block(Window.around(rows, columns))[::row_sign, ::column_sign]
        heights = heights if rings_are_rows else heights.T
        base = viewpoint["elevation"] + TOLERANCE
        if ground.latitudes is not None:
            out[:] = lowered(heights, ground, viewpoint, rows, columns) - TOLERANCE
            extra = 0.0
        else:
            # On a plane the drop is a term for the ring plus one for the cell, at a fifth the cost.
            sizes = (
                (ground.height, ground.width) if rings_are_rows else (ground.width, ground.height)
            )
            x_drop, y_drop = (viewpoint["curvature"] * size**2 for size in sizes)
            rounded = heights.dtype.type(base)
            np.subtract(heights, rounded, out=out)
            out -= (x_drop * x**2 + (base - rounded)).astype(np.float32)[:, None]
            out -= (y_drop * y**2).astype(np.float32)
            extra = 2 * (x_drop + y_drop) * self.x1[octant] + 1e-3 / x[0]
        out *= (1 / x).astype(np.float32)[:, None]
        return float(extra)

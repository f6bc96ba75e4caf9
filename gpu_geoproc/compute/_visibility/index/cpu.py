"""The visibility index in NumPy. The twin of kernels.cu and kernels.cpp."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ....runtime.progress import checkpoint
from ....runtime.work import Piece
from ..._arrays import Array
from ...grid import Window
from ..terrain.patch import ANY_HEIGHT

# These fields must match `Step` in step.cuh, in name and order.
STEP = np.dtype(
    [(name, "i4") for name in ("row", "column", "next_row", "next_column")]
    + [(name, "f4") for name in ("share", "drop", "nearness", "lift", "area")]
)


@dataclass(frozen=True)
class RayTile(Piece):
    """A `window` of the index, with the rays' steps and the heights of the `held` window round it.

    Its result is the area in sight of each cell, and with `bare` also the area that has targets.
    """

    SHARED = ("steps",)

    window: Window
    held: Window
    heights: Array
    steps: Array
    offsets: Array
    """The index in `steps` at which each ray starts, and lastly their number."""
    own_area: float
    bare: Array | None
    """The ground under `heights`, if there are screens or a share is wanted."""
    most_depth: float
    """The most metres that a screen may rise without masking its cell."""

    @property
    def size(self) -> float:
        return self.window.cells

    def split(self) -> list[RayTile]:
        return [
            replace(self, window=part) for part in self.window.quarters() if self.window.cells > 1
        ]


class _Step(NamedTuple):
    """A `STEP` record as Python's numbers, which leave arrays in float32.

    The sample lies `share` of the way from the cell at (`row`, `column`) from the observer to the
    next one. `drop` is the curvature's metres there, `nearness` is 1 / distance, `lift` is the
    slope that the target's height adds, and `area` is the square metres that it stands for.
    """

    row: int
    column: int
    next_row: int
    next_column: int
    share: float
    drop: float
    nearness: float
    lift: float
    area: float


class VisibilityIndexSolver:
    """Steps all cells of a tile at once, so that a step is arithmetic on shifted slices."""

    def __init__(self, eye_height: float) -> None:
        self._eye_height = np.float32(eye_height)

    def __call__(self, rays: RayTile) -> Array:
        window = rays.window
        heights = rays.heights
        held = rays.held
        bare = rays.bare
        eye_elevations = (heights if bare is None else bare)[window.within(held)] + self._eye_height
        totals = np.full((1 if bare is None else 2, *window.shape), rays.own_area)
        for number, steps in enumerate(np.split(rays.steps, rays.offsets[1:-1])):
            checkpoint(number / len(rays.offsets))
            horizon = np.full(window.shape, ANY_HEIGHT, np.float32)
            sums = np.zeros(totals.shape, np.float32)
            for step in map(_Step._make, steps.tolist()):
                moves = (step.row, step.column), (step.next_row, step.next_column)
                part = window & held.shifted(-step.row, -step.column)
                if not (part := part & held.shifted(-step.next_row, -step.next_column)).cells:
                    break
                where = part.within(window)
                area: Array = np.array(step.area, np.float32)
                near, far = (part.shifted(*move).within(held) for move in moves)
                slope = own = _slopes(heights[near], heights[far], eye_elevations[where], step)
                if bare is not None:
                    own = _slopes(bare[near], bare[far], eye_elevations[where], step)
                    cell = near if step.share < 0.5 else far
                    is_open = heights[cell] - bare[cell] <= np.float32(rays.most_depth)
                    area = (is_open & (own > ANY_HEIGHT)) * area
                    sums[1][where] += area
                sums[0][where] += (own + step.lift >= horizon[where]) * area
                np.maximum(horizon[where], slope, out=horizon[where])
            totals += sums
        return totals.astype(np.float32)


def _slopes(near: Array, far: Array, eye_elevations: Array, step: _Step) -> Array:
    slope = far - near
    slope *= step.share
    slope += near
    slope -= eye_elevations
    slope -= step.drop
    slope *= step.nearness
    return slope

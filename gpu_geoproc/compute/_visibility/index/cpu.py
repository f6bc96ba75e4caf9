"""The visibility index in NumPy."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ....runtime.progress import checkpoint
from ..._arrays import Array
from ..terrain.patch import ANY_HEIGHT
from .pieces import Rays


class _Step(NamedTuple):
    """A record of `index.STEP`, as Python's numbers, which leave arrays in float32."""

    row: int
    column: int
    next_row: int
    next_column: int
    share: float
    drop: float
    nearness: float
    lift: float
    area: float


class Indexer:
    """All cells of a tile take the same step at once, so a step is arithmetic on shifted slices."""

    def __init__(self, eye_height: float) -> None:
        self._eye_height = np.float32(eye_height)

    def __call__(self, rays: Rays) -> Array:
        window, heights, held, bare = rays.window, rays.heights, rays.held, rays.bare
        viewpoints = (heights if bare is None else bare)[window.within(held)] + self._eye_height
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
                slope = own = _slopes(heights[near], heights[far], viewpoints[where], step)
                if bare is not None:
                    own = _slopes(bare[near], bare[far], viewpoints[where], step)
                    cell = near if step.share < 0.5 else far
                    is_open = heights[cell] - bare[cell] <= np.float32(rays.most_depth)
                    area = (is_open & (own > ANY_HEIGHT)) * area
                    sums[1][where] += area
                sums[0][where] += (own + step.lift >= horizon[where]) * area
                np.maximum(horizon[where], slope, out=horizon[where])
            totals += sums
        return totals.astype(np.float32)


def _slopes(near: Array, far: Array, viewpoints: Array, step: _Step) -> Array:
    slope = far - near
    slope *= step.share
    slope += near
    slope -= viewpoints
    slope -= step.drop
    slope *= step.nearness
    return slope

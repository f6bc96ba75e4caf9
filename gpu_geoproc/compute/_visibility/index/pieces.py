"""The rays that a tile of the visibility index is computed along."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ....runtime.work import Piece
from ..._arrays import Array
from ...grid import Window

# The same fields, in the same order, as `Step` in step.cuh.
STEP = np.dtype(
    [(name, "i4") for name in ("row", "column", "next_row", "next_column")]
    + [(name, "f4") for name in ("share", "drop", "nearness", "lift", "area")]
)


@dataclass(frozen=True)
class Rays(Piece):
    """Its result is the area in sight, and with `bare` also the area that has targets."""

    SHARED = ("steps",)

    window: Window
    held: Window
    heights: Array
    steps: Array
    offsets: Array
    """Where each ray's steps start."""
    own_area: float
    bare: Array | None
    """The ground under `heights`, if there are screens or a share is wanted."""
    most_depth: float
    """A screen that is taller than this masks its cell."""

    @property
    def size(self) -> float:
        return self.window.cells

    def split(self) -> list[Rays]:
        return [
            replace(self, window=part) for part in self.window.quarters() if self.window.cells > 1
        ]

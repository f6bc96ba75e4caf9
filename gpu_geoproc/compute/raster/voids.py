"""The level at which a DEM's cells without data block sight lines and radio paths."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..arrays import Array
from ..grid import Window
from .tiling import sample_windows

# A DEM lies well below sea level if a flood up to that would average this depth over all its
# ground. Polders and rifts do, but neither a coast's noise nor a single pit does.
_FLOOD_METRES = 0.25
_SIDE = 256
_BLOCKS_TO_JUDGE, _BLOCKS_FOR_LOWEST = 6, 16  # Along each side of the DEM.


class VoidLevel:
    """Sea level, or the lowest ground where that would put walls into the DEM's gaps.

    Finding it takes a look at the whole DEM, so that waits until a void is met."""

    def __init__(self) -> None:
        self.metres: float | None = None

    def find(self, window: Window, read: Callable[[Window], Array], has_sea: bool) -> float:
        """`read` gives the heights that a part of the DEM's `window` has, without its voids."""
        if self.metres is None:
            self.metres = 0.0
            if not has_sea or _is_well_below_sea(window, read):
                blocks = map(read, sample_windows(window, _SIDE, _BLOCKS_FOR_LOWEST))
                self.metres = float(min((b.min() for b in blocks if b.size), default=0))
        return self.metres


def _is_well_below_sea(window: Window, read: Callable[[Window], Array]) -> bool:
    flood, cells = 0.0, 0
    for heights in map(read, sample_windows(window, _SIDE, _BLOCKS_TO_JUDGE)):
        flood -= heights[heights < 0].sum(dtype=np.float64)
        cells += heights.size
    return flood > _FLOOD_METRES * cells

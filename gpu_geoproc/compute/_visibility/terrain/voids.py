"""The level at which a DEM's cells without data block sight lines and radio paths."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..._arrays import Array
from ..._raster.tiling import sample_windows
from ...grid import Window

# A DEM lies below sea level if a flood up to that would average this depth over all its ground.
# Polders and rifts do, but neither a coast's noise nor a single pit does.
_FLOOD_METRES = 0.25
# A polder averages at most this many metres below the sea. Dikes hold back no more, so a rift has
# no sea beside it.
_DEEPEST_POLDER = 10
_WIDEST_GAP, _BLENDED_CELLS = 33, 7  # Both are the sides of squares of cells.
_SIDE = 256
# These count the sampled blocks along each side of the DEM.
_BLOCKS_TO_JUDGE, _BLOCKS_FOR_LOWEST = 6, 16


class VoidLevel:
    """The elevation of voids: sea level, or the lowest ground where the sea would make walls.

    Finding it takes a look at the whole DEM, so that waits until a void is met.
    """

    def __init__(self) -> None:
        self.metres: float | None = None

    def find(self, window: Window, read: Callable[[Window], Array], has_sea: bool) -> float:
        """Return the level in metres, finding it on the first call.

        `read` gives a part of the DEM's `window`, with NaN for voids.
        """
        if self.metres is None:
            blocks = [read(block) for block in sample_windows(window, _SIDE, _BLOCKS_TO_JUDGE)]
            level = _level_by_the_sea(blocks) if has_sea else None
            if level is None:
                whole = map(read, sample_windows(window, _SIDE, _BLOCKS_FOR_LOWEST))
                level = np.fmin.reduce([np.fmin.reduce(block, None) for block in whole])
            self.metres = float(np.nan_to_num(level))
        return self.metres


def _level_by_the_sea(blocks: list[Array]) -> float | None:
    """Return the level for land above the sea or behind a dike, and None for a rift."""
    if not len(_flooded(blocks)):
        return 0
    # Resampling may have blended a code for no data into the cells along the voids.
    inland = list(map(_away_from_voids, blocks))
    if not len(low := _flooded(blocks if all(np.isnan(b).all() for b in inland) else inland)):
        return 0
    if -low.mean() > _DEEPEST_POLDER:
        return None
    # A polder's ditches and houses are often voids. Walls there would hide far more than a sea that
    # is a few metres too low shows, but a lone pit must not take the sea down with it.
    if sum(map(_gaps_in_low_ground, blocks)) > len(low) / 2000:
        return float(np.quantile(low, 0.02))
    return 0


def _flooded(blocks: list[Array]) -> Array:
    """Return the heights below sea level, or none unless the DEM as a whole lies below it."""
    low = np.concatenate([block[block < 0] for block in blocks])
    known = sum(np.count_nonzero(~np.isnan(block)) for block in blocks)
    return low if -low.sum(dtype=np.float64) > _FLOOD_METRES * known else low[:0]


def _away_from_voids(heights: Array) -> Array:
    from scipy.ndimage import maximum_filter

    return np.where(maximum_filter(np.isnan(heights), _BLENDED_CELLS), np.nan, heights)


def _gaps_in_low_ground(heights: Array) -> int:
    """Count the voids that have ground well below sea level close by on all sides."""
    from scipy.ndimage import maximum_filter, minimum_filter

    near_low = maximum_filter(heights < -1, _WIDEST_GAP)
    return int(
        np.count_nonzero(minimum_filter(near_low, _WIDEST_GAP, mode="constant") & np.isnan(heights))
    )

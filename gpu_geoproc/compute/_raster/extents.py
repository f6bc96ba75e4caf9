"""The default extent of a raster, on a map that may wrap round the world."""

from __future__ import annotations

import numpy as np

from .._arrays import Array, Bounds

# Worldwide data keep the usual map: its widest gap saves less than this share of the world.
_SAVING_WORTH_CROSSING = 0.1


def joint_bounds(wests: Array, easts: Array, ys: Array, width: float) -> Bounds:
    """Return the bounds of some spans of x, the short way round a world of this width.

    The bounds start in the range of longitudes that the westernmost span uses.
    """
    west, east = float(wests.min()), float(easts.max())
    if width and east - west > width / 2:
        laps = width * np.floor((wests - west) / width)
        order = np.argsort(wests - laps)
        starts, ends = (wests - laps)[order], (easts - laps)[order]
        # A span that passes the end of the lap covers its beginning too.
        reached = np.maximum(np.maximum.accumulate(ends), ends.max() - width)
        gaps = np.append(starts[1:], starts[0] + width) - reached
        widest = int(gaps.argmax())
        if gaps[widest] <= gaps[-1] + _SAVING_WORTH_CROSSING * width:
            east = min(float(ends.max()), west + width)
        else:
            west, east = float(starts[widest + 1]), float(reached[widest] + width)
    return west, float(ys.min()), east, float(ys.max())

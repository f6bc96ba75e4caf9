"""The search for horizons in NumPy."""

from __future__ import annotations

import numpy as np

from ..._arrays import Array
from ..._raster.ground import Ground
from ..core.crossings import HeldLines, crossings


class HorizonFinder:
    def __init__(self, ground: Ground) -> None:
        self._ground = ground

    def __call__(self, held: HeldLines) -> Array:
        """A line's numbers are its ends' distances from the eye. Gives the least slope down to a
        crossing and its share of the way, both infinite if there is none, and 1 if it has voids.
        """
        results = np.full((3, len(held.lines)), [[np.inf], [np.inf], [0]])
        for found in crossings(held.patch, self._ground, held.lines, with_end=True):
            near, far = held.lines.numbers[found.lines].T
            found.keep_least(
                results[0], -found.heights / (near + found.t * (far - near)), results[1]
            )
            results[2, found.lines[found.over_void]] = 1
        return results.T

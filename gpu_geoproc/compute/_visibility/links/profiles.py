"""The terrain under a sight line, for drawing."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._arrays import Array
from ...grid import Window
from ..core.crossings import LineBatch, crossings
from ..terrain.dem import Terrain
from ..terrain.patch import corridor


@dataclass(frozen=True)
class Profile:
    """The terrain at both ends of a line and at every crossing, in metres.

    The heights are raised by the Earth's bulge, so that the sight line is straight between the
    ends' true elevations.
    """

    distances: Array
    ground: Array
    tops: Array
    """The elevations of the screens' tops, or of the ground where there are none."""


def profile(terrain: Terrain, viewpoint: Array, ends: Array, length: float) -> Profile:
    """Return the terrain profile under a line that is `length` metres long.

    `viewpoint` is an array of one record, and `ends` has the rows and columns of both ends.
    """
    start, stop = (Window.around(*end[:, None]) for end in ends)
    patch = terrain.patch(corridor(start, stop, np.inf) or [])
    line = LineBatch(viewpoint, np.zeros(1, np.int64), ends[None], np.zeros((1, 2)))
    first, last = terrain.surface_at(*ends.T)
    heights = []
    for cells in (patch.ground, patch):
        found = list(crossings(cells, terrain.ground, line))
        t = np.concatenate([[0], *(part.t for part in found), [1]])
        levelled = (
            part.heights + viewpoint["elevation"] + viewpoint["curvature"] * length**2 * part.t
            for part in found
        )
        heights.append(np.concatenate([[first], *levelled, [last]]))
    order = np.argsort(t, kind="stable")
    return Profile(t[order] * length, heights[0][order], heights[1][order])

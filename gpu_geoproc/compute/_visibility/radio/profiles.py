"""The profiles of paths over a DEM, in NumPy. The twin of profile.cuh.

A profile has the path's two ends, and a point wherever it crosses a grid line of the axis on which
it passes more cells. There the height is linear between the cells on either side.
"""

from __future__ import annotations

import numpy as np

from ....runtime.progress import checkpoint
from ..._arrays import Array, groups_of, slices
from ..terrain.patch import Patch
from .model import RadioLink, diffraction

_POINTS_AT_ONCE = 30_000


def diffraction_along(
    patch: Patch, ends: Array, grounds: Array, metres: Array, link: RadioLink
) -> tuple[Array, Array]:
    """Return the diffraction loss of each path, and its horizon's lift.

    `ends` has the row and column of both its ends, and `grounds` the ground's elevation there.
    """
    spans = np.abs(ends[:, 1] - ends[:, 0])
    is_by_rows = spans[:, 0] >= spans[:, 1]
    major = np.where(is_by_rows[:, None], ends[..., 0], ends[..., 1])
    counts = (np.ceil(major.max(axis=1)) - np.floor(major.min(axis=1)) - 1).clip(0).astype(np.int64)
    losses, horizons = np.zeros((2, len(ends)))
    # Paths with the same number of points, along the same axis, make one table.
    kinds = np.where(metres > 0, 2 * counts + is_by_rows, -1)
    for alike in groups_of(kinds):
        if kinds[alike[0]] < 0:
            continue
        count, by_rows = divmod(int(kinds[alike[0]]), 2)
        for part in slices(len(alike), _POINTS_AT_ONCE / (count + 2)):
            checkpoint()
            paths = alike[part]
            t, h, g = _points(patch, ends[paths], grounds[paths], count, bool(by_rows))
            own = RadioLink(
                link.start[paths], link.end[paths], link.f[paths], link.a[paths], link.polarization
            )
            x = t * (metres[paths, None] / 1000)
            losses[paths], *_, horizons[paths] = diffraction(x, h, g, own)
    return losses, horizons


def _points(
    patch: Patch, ends: Array, grounds: Array, count: int, by_rows: bool
) -> tuple[Array, Array, Array]:
    """Return the profile points' shares of the way, their ground, and their screens' tops."""
    (start, end), (side, last_side) = (ends if by_rows else ends[..., ::-1]).T[..., None]
    sign = np.sign(end - start)
    crossed = sign * (np.floor(sign * start) + np.arange(1, count + 1))
    along = side + (crossed - start) * (last_side - side) / (end - start)
    # Rounding must not take a path past its end, which may be the DEM's edge.
    along = along.clip(np.minimum(side, last_side), np.maximum(side, last_side))
    line, before = crossed.astype(np.int64), along.astype(np.int64)
    share = along - before

    def heights(layer: Patch) -> Array:
        near, far = (
            layer.at(line, other) if by_rows else layer.at(other, line)
            for other in (before, before + (share > 0))
        )
        inner = near + share * np.subtract(far, near, dtype=np.float64)
        return np.hstack([grounds[:, :1], inner, grounds[:, 1:]])

    t = np.hstack([np.zeros_like(start), (crossed - start) / (end - start), np.ones_like(start)])
    ground = heights(patch.ground)
    return t, ground, ground if patch.bare is None else heights(patch)

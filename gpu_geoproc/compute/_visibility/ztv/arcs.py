"""The least horizontal arc that holds the tips in sight: 360 degrees less the widest gap between
their azimuths. A structure on the viewer's own cell has none.
"""

from __future__ import annotations

import numpy as np

from ....runtime.progress import checkpoint
from ..._arrays import Array, slices
from ..._raster.ground import Ground
from ...grid import Window

_AZIMUTHS_AT_ONCE = 200_000


def squash(ground: Ground) -> float:
    """a^2 / b^2, which turns a place on the meridian into the direction of its vertical."""
    return (ground.ellipsoid.a / ground.ellipsoid.b) ** 2


def least_arcs(
    ground: Ground, viewpoints: Array, bitmaps: Array, window: Window, tips: Array
) -> Array:
    """In degrees. `bitmaps` has a table of words for each eye, and `tips` the count in sight."""
    arcs = tips * np.float32(0)
    cells = np.flatnonzero(tips > 1)
    for part in slices(len(cells), _AZIMUTHS_AT_ONCE / len(viewpoints)):
        checkpoint()
        down, across = np.divmod(cells[part], window.shape[1])
        rows, columns = down + window.top, across + window.left
        words = bitmaps[:, down, columns // 32 - window.left // 32]
        is_seen = (words >> (columns % 32).astype(np.uint32) & 1).astype(bool)
        is_seen &= (viewpoints["row"][:, None] != rows) | (viewpoints["column"][:, None] != columns)
        azimuths = np.where(is_seen, _azimuths(ground, viewpoints[:, None], rows, columns), np.nan)
        azimuths.sort(axis=0)
        spread = np.fmax.reduce(azimuths) - azimuths[0]
        widest = np.fmax.reduce(np.diff(azimuths, axis=0), initial=0)
        arcs.flat[cells[part]] = np.nan_to_num(np.minimum(spread, 360 - widest))
    return arcs


def _azimuths(ground: Ground, viewpoint: Array, rows: Array, columns: Array) -> Array:
    """From the cells to the eye, on a plane from the grid's north."""
    across = (viewpoint["column"] - columns) * ground.width
    if ground.latitudes is None:
        return np.degrees(np.arctan2(across, (rows - viewpoint["row"]) * ground.height))
    (axis, z), turn = ground.on_meridian(rows), np.radians(across)
    up = z * squash(ground)
    north = axis * (viewpoint["z"] - z) - up * (viewpoint["axis"] * np.cos(turn) - axis)
    return np.degrees(np.arctan2(viewpoint["axis"] * np.sin(turn) * np.hypot(axis, up), north))

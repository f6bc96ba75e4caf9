"""The visibility index solver for a CPU with compiled kernels, which launches kernels.cpp."""

from __future__ import annotations

import numpy as np

from ....runtime.kernels import device
from ..._arrays import Array
from . import launchers
from .cpu import RayTile

_INDEX = device.Program(__file__, "kernels.cpp")
_INDEX_RUN = 64  # This must equal INDEX_RUN in kernels.cpp.


class VisibilityIndexSolver(launchers.VisibilityIndexSolver):
    """Steps a run of cells at once, since a thread for each cell would be slower than NumPy."""

    def __call__(self, rays: RayTile) -> Array:
        rows, columns = rays.window.shape
        directions = len(rays.offsets) - 1
        runs = -(-columns // _INDEX_RUN)
        totals = np.full((1 if rays.bare is None else 2, rows, runs * _INDEX_RUN), rays.own_area)
        _INDEX.launch(
            "add_visible_area",
            directions * runs * rows,
            heights=_padded(rays.heights),
            bare=None if rays.bare is None else _padded(rays.bare),
            **self._arguments(rays),
            totals=totals,
            cost=_INDEX_RUN * len(rays.steps) / directions,
            reports_progress=True,
        )
        return totals[..., :columns].astype(np.float32)


def _padded(heights: Array) -> Array:
    return np.pad(heights, [(0, 0), (_INDEX_RUN, _INDEX_RUN)], constant_values=np.nan)

"""The edge search on a CPU with compiled kernels, where grid.cpp takes the distance rasters."""

from __future__ import annotations

import numpy as np

from ...runtime.kernels import device
from .._work import count_blocks
from . import launchers

_PROGRAM = device.Program(__file__, "grid.cpp")
_BLOCK_CELLS = 64
_SCRATCH_WORDS = 5 * (7 * 4136 + 1)  # This is room for five of grid.cpp's `Candidates`.


class EdgeIndex(launchers.EdgeIndex):
    def _fill(self, tile: device.Struct, shape: tuple[int, int]) -> None:
        _PROGRAM.launch(
            "nearest_on_grid",
            count_blocks(shape, _BLOCK_CELLS, _BLOCK_CELLS),
            index=self._finest,
            tile=tile,
            scratch=np.empty(_SCRATCH_WORDS),
            cost=1e6,
        )


class EdgeSolver(launchers.EdgeSolver):
    INDEX = EdgeIndex

"""The edge search on a CPU with compiled kernels, whose own kernels take the distance rasters."""

from __future__ import annotations

import numpy as np

from ...runtime.kernels import device
from .._arrays import Array
from .._work import count_blocks, upload_optional
from ..grid import Grid
from . import launchers
from .queries import NearestCells

_PROGRAM = device.Program(__file__, "grid.cpp")
_GLOBE = device.Program(__file__, "globe_grid.cpp")
_BLOCK_CELLS = 64
_SCRATCH_WORDS = 5 * (7 * 4136 + 1)  # This is room for five of grid.cpp's `Candidates`.
_GLOBE_SCRATCH_WORDS = 5 * (10 * 2056 + 2)  # And this for five of globe_grid.cpp's `Chords`.


class EdgeIndex(launchers.EdgeIndex):
    def on_globe(
        self, places: Array, anchors: Array | None, limit: float, with_feet: bool
    ) -> NearestCells:
        rows, columns = shape = places.shape[:2]
        found = NearestCells(
            np.empty(shape),
            np.empty(shape, np.int64),
            np.empty(places.shape) if with_feet else None,
        )
        tile = device.Struct(
            places=device.upload(places),
            anchors=upload_optional(anchors),
            rows=rows,
            columns=columns,
            limit=limit,
            tie=self.targets.metric.tie,
            **vars(found),
        )
        _GLOBE.launch(
            "nearest_on_globe",
            count_blocks(shape, _BLOCK_CELLS, _BLOCK_CELLS),
            ellipsoid=self._ellipsoid,
            index=self._finest,
            tile=tile,
            scratch=np.empty(_GLOBE_SCRATCH_WORDS),
            cost=1e6,
        )
        return found

    def _fill(self, tile: device.Struct, grid: Grid, shape: tuple[int, int]) -> None:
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

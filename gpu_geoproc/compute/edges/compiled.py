"""The searches on a CPU with compiled kernels, where a raster has a method of its own."""

from __future__ import annotations

import numpy as np

from ...runtime.kernels import device
from ..grid import Grid, Window
from . import launchers
from .links import Cells

_PROGRAM = device.Program(__file__, "grid.cpp")
_BLOCK_CELLS = 64
_SCRATCH_WORDS = 5 * (7 * 4136 + 1)  # Five lists of `Candidates`.


class Index(launchers.Index):
    def on_grid(self, grid: Grid, window: Window, limit: float, with_feet: bool) -> Cells:
        x0, x_by_column, x_by_row, y0, y_by_column, y_by_row = grid.transform
        distances, targets = np.empty(window.shape), np.empty(window.shape, np.int64)
        rows, columns = window.shape
        feet = np.zeros((rows, columns, 2)) if with_feet else None
        tile = device.Struct(
            x0=x0,
            y0=y0,
            x_by_column=x_by_column,
            y_by_column=y_by_column,
            x_by_row=x_by_row,
            y_by_row=y_by_row,
            top=window.top,
            left=window.left,
            rows=rows,
            columns=columns,
            limit=limit,
            tie=self.targets.metric.tie,
            distances=distances,
            targets=targets,
            feet=feet,
        )
        _PROGRAM.launch(
            "nearest_on_grid",
            -(-rows // _BLOCK_CELLS) * -(-columns // _BLOCK_CELLS),
            index=self._index,
            tile=tile,
            scratch=np.empty(_SCRATCH_WORDS),
            cost=1e6,
        )
        return Cells(distances, targets, feet)


class Solver(launchers.Solver):
    INDEX = Index

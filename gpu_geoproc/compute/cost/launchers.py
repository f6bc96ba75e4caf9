"""The solver that launches kernels.cu, on a GPU or a CPU."""

from __future__ import annotations

from ...runtime.kernels import device
from .._arrays import Array
from .front import FrontSolver
from .stencil import TILE

_PROGRAM = device.Program(__file__)


class CostSolver(FrontSolver):
    def start(self, totals: Array) -> None:
        grid = self.grid
        self.share = 1.0 if device.warp() > 1 else 0.15
        self._totals = device.upload(totals)  # On a CPU the kernel lowers this very array.
        self._struct = device.Struct(
            costs=device.upload(grid.costs),
            widths=device.upload(grid.widths),
            heights=device.upload(grid.heights),
            totals=self._totals,
            rows=totals.shape[0],
            columns=totals.shape[1],
            wraps=grid.wraps,
        )

    def lower(self, corners: Array) -> Array:
        fallen = device.empty((len(corners), 5), "f4")
        _PROGRAM.launch(
            "lower_tiles",
            len(corners),
            grid=self._struct,
            corners=device.upload(corners),
            fallen=fallen,
            cost=1000 * TILE**2,
            threads_per_item=device.warp(),
            block=device.warp(),
        )
        return device.download(fallen)

    def finish(self) -> Array:
        return device.download(self._totals)

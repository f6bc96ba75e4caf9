"""Siting's solvers that launch kernels."""

from __future__ import annotations

import threading

import numpy as np

from ....runtime.kernels import device
from ..._arrays import Array
from ..._raster.structs import window_struct
from ..._work import upload_optional
from ..core.bitmaps import WORD, Bitmaps
from ..core.launchers import DeviceTally, ViewshedSolver, bitmaps_struct
from ..core.pieces import ViewshedPiece, ViewshedSetup
from .cpu import GainQuery, GainSetup

_GAINS = device.Program(__file__, "gains.cu")


class ViewshedBitmapSolver:
    """The kernel twin of `cpu.ViewshedBitmapSolver`. A CPU gives it the solver that sweeps."""

    def __init__(
        self, setup: ViewshedSetup, viewshed_solver: type[ViewshedSolver] = ViewshedSolver
    ) -> None:
        self._viewshed_solver = viewshed_solver(setup)

    def __call__(self, piece: ViewshedPiece) -> Array:
        layout = Bitmaps.of_ranges(piece.viewpoints, piece.window)
        solver = self._viewshed_solver
        words = device.zeros(layout.size, WORD)
        tally = DeviceTally(solver.setup, piece)
        seen = bitmaps_struct(words, layout.origins, layout.strides)
        solver.add(piece, solver.on_device(piece.patch), tally.struct.replace(seen=seen))
        return device.download(words)


class GainSolver:
    """The kernel twin of `cpu.GainSolver`. The viewsheds and what is covered stay on the device."""

    def __init__(self, setup: GainSetup) -> None:
        viewsheds, demand = setup.viewsheds, setup.demand
        self._viewsheds, self._demand = viewsheds, demand
        self._taken = 0
        self._lock = threading.Lock()
        self._words = upload_optional(viewsheds.words)
        self._boxes = device.upload(viewsheds.layout.boxes)
        self._cost = 20 * int(np.diff(viewsheds.layout.offsets).max())
        self._covered = device.zeros(demand.table.shape, WORD)
        self._state = device.Struct(
            window=window_struct(demand.window),
            stride=demand.table.shape[1],
            demand=device.upload(demand.table),
            covered=self._covered,
            weights=device.upload(demand.weights),
            ranks=upload_optional(demand.ranks),
        )

    def __call__(self, piece: GainQuery) -> Array:
        with self._lock:
            self._launch(piece.taken[self._taken :], None)
            self._taken = len(piece.taken)
        if piece.asked is None:
            return self._demand.table & ~device.download(self._covered)
        self._launch(piece.asked, gains := device.empty(len(piece.asked), np.int64))
        return device.download(gains)

    def _launch(self, numbers: Array, gains: device.Array | None) -> None:
        """Write these viewsheds' gains or, without `gains`, mark their cells as covered."""
        for run, read, starts in self._viewsheds.batches(numbers) if len(numbers) else ():
            _GAINS.launch(
                "score_or_take",
                len(starts),
                state=self._state,
                words=self._words if read is None else device.upload(read),
                boxes=self._boxes,
                numbers=device.upload(numbers[run]),
                starts=device.upload(starts),
                gains=None if gains is None else gains[run],
                cost=self._cost,
                threads_per_item=device.warp(),
            )

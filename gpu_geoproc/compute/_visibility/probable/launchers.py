"""The Monte Carlo solver that launches field.cu."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ....runtime.kernels import device
from ..._arrays import Array
from ..._raster.structs import window_struct
from ...grid import Window
from ..core.bitmaps import WORD, Bitmaps
from ..core.launchers import DevicePatch, DeviceTally, ViewshedSolver, bitmaps_struct
from ..core.pieces import ViewshedSetup
from .cpu import MonteCarloPiece, MonteCarloSetup
from .field import ErrorField, Taps, strips

_FIELD = device.Program(__file__, "field.cu")


class MonteCarloSolver:
    """The kernel twin of `cpu.MonteCarloSolver`.

    Each terrain is made on the device that uses it.

    A CPU gives it the `viewshed_solver` that sweeps, and makes the terrains with the GPU's kernels.
    """

    def __init__(
        self, setup: MonteCarloSetup, viewshed_solver: type[ViewshedSolver] = ViewshedSolver
    ) -> None:
        self._setup = setup
        self._viewshed_solver = viewshed_solver(ViewshedSetup(setup.ground))

    def __call__(self, piece: MonteCarloPiece) -> tuple[Array, Array]:
        setup = self._setup
        patch = piece.patch
        count = len(piece.viewpoints)
        given = self._viewshed_solver.on_device(patch).struct
        heights = device.zeros(len(patch.heights))
        bare = None if patch.bare is None else device.zeros(len(patch.heights))
        made = given.replace(heights=heights, bare=bare, is_double=True, is_bare_double=True)
        parts = [_Strip(setup.field, strip, cells.start) for strip, cells in strips(patch)]
        layout = Bitmaps.repeated(piece.window, 1)
        origins, strides = layout.origins.repeat(count), layout.strides.repeat(count)
        tables = device.zeros((len(piece.runs), layout.size), WORD)
        seen = bitmaps_struct(None, origins, strides)
        tally = DeviceTally(self._viewshed_solver.setup, piece)
        for run, table in zip(piece.runs, tables, strict=True):
            for part in parts:
                part.add_errors(setup.field.key(run), given, heights, bare)
            moved = replace(piece, viewpoints=setup.viewpoints_in(run, piece.viewpoints))
            self._viewshed_solver.add(
                moved, DevicePatch(made), tally.struct.replace(seen=seen.replace(words=table))
            )
        shape = len(piece.runs), piece.window.shape[0], -1
        return ~np.isnan(device.download(tally.values)), device.download(tables).reshape(shape)


class _Strip:
    """A rectangle of a patch, with its filter taps kept on the device for all runs."""

    def __init__(self, field: ErrorField, window: Window, start: int) -> None:
        self._window, self._start = window, start
        down, across = field.taps(*map(np.ravel, window.indexes()))
        self._lattice = Window.around(down.lattice, across.lattice)
        self._down, self._across = _taps_struct(down), _taps_struct(across)

    def add_errors(
        self, key: int, patch: device.Struct, heights: device.Array, bare: device.Array | None
    ) -> None:
        lattice = self._lattice
        columns = self._window.shape[1]
        noise, smooth = device.empty(lattice.shape), device.empty((lattice.shape[0], columns))
        _FIELD.launch(
            "draw_noise", noise.size, key=key, lattice=window_struct(lattice), noise=noise
        )
        _FIELD.launch(
            "smooth_noise",
            smooth.size,
            noise=noise,
            width=lattice.shape[1],
            across=self._across,
            columns=columns,
            smooth=smooth,
        )
        _FIELD.launch(
            "add_errors",
            self._window.cells,
            patch=patch,
            strip=window_struct(self._window),
            start=self._start,
            smooth=smooth,
            down=self._down,
            heights=heights,
            bare=bare,
        )


def _taps_struct(taps: Taps) -> device.Struct:
    starts = device.upload(taps.firsts - taps.firsts[0])
    return device.Struct(starts=starts, weights=device.upload(taps.weights))

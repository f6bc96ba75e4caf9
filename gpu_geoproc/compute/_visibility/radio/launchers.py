"""The radio solvers that launch coverage.cu."""

from __future__ import annotations

import numpy as np

from ....runtime.kernels import device
from ....runtime.progress import checkpoint
from ..._arrays import Array, slices
from ..._raster.structs import window_struct
from ..._work import threads_for, upload_optional
from ..core.crossings import LinesPiece
from ..core.launchers import DevicePatch, PatchCache, ground_struct, patch_struct
from ..core.observers import range_of
from ..core.pieces import ViewshedPiece, farthest_ring
from ..terrain.patch import Patch
from .model import Polarization
from .pieces import NO_SERVER, RadioSetup, Reception

_COVERAGE = device.Program(__file__, "coverage.cu")
_MASTS_IN_LAUNCH = 8


def layer_count(patch: Patch) -> int:
    """Return how many float32 tables profile.cuh's `Layers` needs to hold this patch."""
    if patch.ground.heights.dtype == np.float64:
        return 3
    return 1 if patch.bare is None else 2


def _layers(patch: Patch, on_device: device.Struct) -> device.Struct:
    """Split a patch on the device into the float32 tables of `Layers`."""
    count = layer_count(patch)
    cells = len(patch.heights)
    base = on_device.fields["heights" if patch.bare is None else "bare"]
    clutter = device.empty(cells, "f4") if count > 1 else None
    rest = None
    if count > 2:
        base, rest = device.empty((2, cells), "f4")
    if count > 1:
        _COVERAGE.launch(
            "split_heights", cells, patch=on_device, base=base, clutter=clutter, rest=rest, cost=5
        )
    return device.Struct(tables=[base, clutter, rest])


class SignalSolver:
    """The kernel twin of `cpu.SignalSolver`, with a thread for each cell."""

    def __init__(self, setup: RadioSetup, needs_levels: bool = True) -> None:
        self._patches = PatchCache()
        self._shared = device.Struct(
            ground=ground_struct(setup.ground),
            masts=device.upload_records(setup.masts),
            sectors=device.upload_records(setup.sectors),
            threshold=setup.threshold,
            least_wanted=-np.inf if needs_levels else setup.threshold,
        )

    def __call__(self, piece: ViewshedPiece) -> Reception:
        window = piece.window
        device_patch = self.on_device(piece.patch)
        levels, servers = device.empty(window.shape, "f4"), device.empty(window.shape, "i4")
        reception = self._shared.replace(
            patch=device_patch.struct,
            window=window_struct(window),
            inside=upload_optional(piece.inside),
            levels=levels,
            servers=servers,
        )
        _COVERAGE.launch(
            "clear_reception", window.cells, reception=reception, no_server=NO_SERVER, cost=2
        )
        self.add(piece, device_patch, reception)
        return Reception(window, device.download(levels), device.download(servers))

    def on_device(self, patch: Patch) -> DevicePatch:
        return self._patches.on_device(patch)

    def add(
        self, piece: ViewshedPiece, device_patch: DevicePatch, reception: device.Struct
    ) -> None:
        viewpoints = device.upload_records(piece.viewpoints)
        layers = device_patch.derived(_layers, piece.patch)
        for batch in slices(len(piece.viewpoints), _MASTS_IN_LAUNCH):
            checkpoint(batch.start / len(piece.viewpoints))
            own = piece.viewpoints[batch]
            if (part := piece.window & range_of(own)).cells:
                _COVERAGE.launch(
                    "find_signal_levels",
                    threads_for(part.shape),
                    reception=reception,
                    layers=layers,
                    viewpoints=viewpoints,
                    first_viewpoint=batch.start,
                    last_viewpoint=batch.stop,
                    window=window_struct(part),
                    cost=len(own) * (1000 + 50 * farthest_ring(own, part)),
                )


class DiffractionSolver:
    """The kernel twin of `cpu.DiffractionSolver`, with a thread for each path."""

    def __init__(self, polarization: Polarization) -> None:
        """Ignore the polarization, which is already in each line's admittance."""

    def __call__(self, piece: LinesPiece) -> Array:
        lines = piece.lines
        results = device.empty((len(lines), 2))
        _COVERAGE.launch(
            "find_diffraction",
            len(lines),
            patch=patch_struct(piece.patch),
            elevations=device.upload(lines.viewpoints["elevation"][lines.observers]),
            ends=device.upload(lines.ends),
            numbers=device.upload(lines.numbers),
            results=results,
            cost=1000 + 100 * max(piece.patch.window.shape),
        )
        return device.download(results)

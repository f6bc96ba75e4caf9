"""The buffer solvers on a CPU with compiled kernels."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...runtime.kernels import device
from ..geodesy.launchers import Geodesics
from ..wkb import Wkb
from . import kernel_solver
from .cpu import Circles

if TYPE_CHECKING:
    from .dissolving import Runs


class Buffers(kernel_solver.Buffers):
    circles = Circles  # NumPy's are mirrored, and shared between latitudes.
    geodesics = Geodesics


class Merges:
    def __init__(self, memory: float) -> None:
        from .overlays import KernelOverlays

        self._overlays = KernelOverlays(device.current(), memory)

    def __call__(self, runs: Runs) -> Wkb:
        return self._overlays.merged(runs.polygons, runs.offsets)

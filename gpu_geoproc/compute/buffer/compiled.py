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
    def __init__(self, _: None) -> None:
        self._host = device.current()

    def __call__(self, runs: Runs) -> Wkb:
        from .overlays import KernelOverlays

        return KernelOverlays(self._host, runs.memory).merged(runs.polygons, runs.offsets)

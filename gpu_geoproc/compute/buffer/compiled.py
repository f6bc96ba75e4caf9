"""The buffer solvers on a CPU with compiled kernels."""

from __future__ import annotations

from ..geodesy.launchers import Geodesics
from . import kernel_solver
from .cpu import Circles


class Buffers(kernel_solver.Buffers):
    circles = Circles  # NumPy's are mirrored, and shared between latitudes.
    geodesics = Geodesics

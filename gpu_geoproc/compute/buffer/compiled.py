"""The buffer solver on a CPU with compiled kernels."""

from __future__ import annotations

from ..geodesy.launchers import Geodesics
from .cpu import Circles
from .kernel_buffers import KernelBuffers
from .pieces import BufferTask
from .solver import BufferSolver


def buffer_solver(task: BufferTask) -> BufferSolver:
    # NumPy's circles are faster on a CPU: they are mirrored, and shared between latitudes.
    return BufferSolver(task.options, Circles, Geodesics, KernelBuffers(task))

"""The buffer solvers that launch kernels. Overlays stay on the CPU."""

from __future__ import annotations

import numpy as np

from ...runtime.kernels import device
from .._arrays import Array
from ..geodesy import sincos_degrees
from ..geodesy.launchers import Geodesics, ellipsoid_struct
from .kernel_buffers import KernelBuffers
from .pieces import BufferTask, Centres, CircleStyle
from .solver import BufferSolver

_PROGRAM = device.Program(__file__)


class Circles:
    """Draws the rings of planar or geodesic circles."""

    def __init__(self, ring: CircleStyle) -> None:
        self._ellipsoid = ring.ellipsoid
        self._directions = device.upload(np.column_stack(sincos_degrees(ring.azimuths)))

    def __call__(self, centres: Centres) -> Array:
        rings = device.empty((len(centres.radii), len(self._directions), 2))
        circles = device.Struct(
            centres=device.upload(centres.points),
            radii=device.upload(centres.radii),
            directions=self._directions,
            vertices=len(self._directions),
            rings=rings,
        )
        if self._ellipsoid is None:
            _PROGRAM.launch("planar_circles", rings.size // 2, circles=circles, cost=10)
        else:
            ellipsoid = ellipsoid_struct(self._ellipsoid)
            eastern = len(rings) * (len(self._directions) // 2 + 1)
            _PROGRAM.launch(
                "geodesic_circles", eastern, circles=circles, ellipsoid=ellipsoid, cost=800
            )
        return device.download(rings)


def buffer_solver(task: BufferTask) -> BufferSolver:
    return BufferSolver(task.options, Circles, Geodesics, KernelBuffers(task))

"""The buffer solvers by kernel. Circles and geodesics run on the device; GEOS stays on the host."""

from __future__ import annotations

import cupy as cp
import numpy as np

from ...runtime.gpu import cuda
from ..arrays import Array
from ..geodesy import sincos_degrees
from ..geodesy.gpu import Geodesics, ellipsoid_struct
from . import solver
from .pieces import Centres, Ring

_PROGRAM = cuda.Program(__file__)


class Circles:
    def __init__(self, ring: Ring) -> None:
        self._ellipsoid = ring.ellipsoid
        self._directions = cuda.upload(np.column_stack(sincos_degrees(ring.azimuths)))

    def __call__(self, centres: Centres) -> Array:
        rings = cp.empty((len(centres.radii), len(self._directions), 2))
        circles = cuda.Struct(
            centres=cuda.upload(centres.points),
            radii=cuda.upload(centres.radii),
            directions=self._directions,
            vertices=len(self._directions),
            rings=rings,
        )
        if self._ellipsoid is None:
            _PROGRAM.launch("planar_circles", rings.size // 2, circles=circles, cost=10)
        else:
            ellipsoid = ellipsoid_struct(self._ellipsoid)
            _PROGRAM.launch(
                "geodesic_circles", rings.size // 2, circles=circles, ellipsoid=ellipsoid, cost=800
            )
        return cuda.download(rings)


class Buffers(solver.Buffers):
    circles = Circles
    geodesics = Geodesics

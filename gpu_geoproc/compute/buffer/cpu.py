"""The buffer solvers with NumPy and pyproj."""

from __future__ import annotations

import numpy as np

from .._arrays import Array
from ..geodesy import sincos_degrees
from ..geodesy.cpu import Geodesics
from .latitude_bands import interpolated
from .pieces import Centres, Ring, Task
from .solver import BufferSolver


class Circles:
    def __init__(self, ring: Ring) -> None:
        self._ring = ring

    def __call__(self, centres: Centres) -> Array:
        azimuths, radii = self._ring.azimuths, centres.radii[:, None]
        x, y = centres.points[:, :1], centres.points[:, 1:]
        rings = np.empty((len(radii), len(azimuths), 2))
        if self._ring.ellipsoid is None:
            east, north = sincos_degrees(azimuths)
            np.add(x, radii * east, out=rings[..., 0])
            np.add(y, radii * north, out=rings[..., 1])
            return rings
        # The western half mirrors the eastern, which halves the geodesics to solve.
        segments = self._ring.segments
        eastern = np.arange(2 * segments + 1) * 90 / segments
        twin = np.rint(np.minimum(azimuths, 360 - azimuths) * segments / 90).astype(np.int64)
        geodesics = Geodesics(self._ring.ellipsoid)

        def solve(latitudes: Array, radii: Array = radii[:1]) -> Array:
            return np.hstack(geodesics.direct(np.zeros(1), latitudes[:, None], eastern, radii))

        are_alike = (radii == radii[:1]).all()
        halves = interpolated(solve, y[:, 0]) if are_alike else solve(y[:, 0], radii)
        east, latitude = np.hsplit(halves, 2)
        np.add(x, east[:, twin] * np.where(azimuths > 180, -1, 1), out=rings[..., 0])
        rings[..., 1] = latitude[:, twin]
        return rings


def buffer_solver(task: Task) -> BufferSolver:
    return BufferSolver(task.options, Circles, Geodesics)

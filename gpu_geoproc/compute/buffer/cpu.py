"""The buffer solvers with NumPy and pyproj."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.polynomial.chebyshev import chebpts2, chebvander

from .._arrays import Array
from ..geodesy import sincos_degrees
from ..geodesy.cpu import Geodesics
from .pieces import BufferTask, Centres, CircleStyle
from .solver import BufferSolver

_BAND = 2.0  # The height of a band of latitude, in degrees.
_NODES = chebpts2(12)  # The nodes include the band's edges, so no jump over a pole can hide there.
_TO_TERMS = np.linalg.inv(chebvander(_NODES, len(_NODES) - 1))
# A series has converged if its last terms are below these degrees, or 0.06 micrometres.
_LAST_TERM = 5e-13


class Circles:
    """Draws the rings of planar or geodesic circles."""

    def __init__(self, ring: CircleStyle) -> None:
        self._ring = ring

    def __call__(self, centres: Centres) -> Array:
        azimuths = self._ring.azimuths
        radii = centres.radii[:, None]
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
        halves = _interpolated_by_latitude(solve, y[:, 0]) if are_alike else solve(y[:, 0], radii)
        east, latitude = np.hsplit(halves, 2)
        np.add(x, east[:, twin] * np.where(azimuths > 180, -1, 1), out=rings[..., 0])
        rings[..., 1] = latitude[:, twin]
        return rings


def buffer_solver(task: BufferTask) -> BufferSolver:
    return BufferSolver(task.options, Circles, Geodesics)


def _interpolated_by_latitude(solve: Callable[[Array], Array], latitudes: Array) -> Array:
    """Return `solve(latitudes)`, a row of degrees for each latitude, by Chebyshev interpolation.

    Circles of one radius differ only by their latitude, and smoothly. So where a band of latitude
    holds many, a few are solved and a polynomial through those gives the rest. Bands whose series
    has not converged, as near a pole, are solved point by point.
    """
    numbers = np.floor(latitudes / _BAND).clip(None, 90 / _BAND - 1)
    order = np.argsort(numbers)
    bands, starts, counts = np.unique(numbers[order], return_index=True, return_counts=True)
    busy = np.flatnonzero(counts >= 2 * len(_NODES))
    if not len(busy):
        return solve(latitudes)
    samples = solve(((bands[busy, None] + (_NODES + 1) / 2) * _BAND).ravel())
    terms = _TO_TERMS @ samples.reshape(len(busy), len(_NODES), -1)
    is_smooth = np.abs(terms[:, -2:]).max(axis=(1, 2)) < _LAST_TERM

    basis = chebvander(2 * (latitudes / _BAND - numbers) - 1, len(_NODES) - 1)
    values, is_left = np.empty((len(latitudes), samples.shape[1])), np.ones(len(latitudes), bool)
    for band, series in zip(busy[is_smooth], terms[is_smooth], strict=True):
        rows = order[starts[band] : starts[band] + counts[band]]
        # BLAS would start threads of its own for a product this large.
        values[rows], is_left[rows] = np.einsum("ij,jk->ik", basis[rows], series), False
    if is_left.any():
        values[is_left] = solve(latitudes[is_left])
    return values

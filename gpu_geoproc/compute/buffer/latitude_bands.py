"""Circles of one radius differ only by their latitude, and smoothly. So where a band of latitude
holds many, a few are solved and a polynomial through those gives the rest.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.polynomial.chebyshev import chebpts2, chebvander

from .._arrays import Array

_BAND = 2.0  # Degrees.
_NODES = chebpts2(12)  # They include the band's edges, so no jump over a pole can hide there.
_TO_TERMS = np.linalg.inv(chebvander(_NODES, len(_NODES) - 1))
_LAST_TERM = 5e-13  # Degrees, or 0.06 micrometres.


def interpolated(solve: Callable[[Array], Array], latitudes: Array) -> Array:
    """What `solve` gives, a row of degrees for each latitude. Bands whose series has not died out,
    as near a pole, are solved point by point.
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

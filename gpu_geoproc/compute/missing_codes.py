"""Finds numbers such as -999 that were meant as "no data" and never declared so."""

from __future__ import annotations

import numpy as np

from .arrays import Array

_LOW_CODES = (
    -99,
    -99.9,
    -99.99,
    -999,
    -999.9,
    -999.99,
    -9998,
    -9999,
    -9999.9,
    -99999,
    -999999,
    -32767,
    -32768,
    -2147483647,
    -2147483648,
)
_HIGH_CODES = (9999, 32767, 65535, 99999)


def likely_code(values: Array, extremes: tuple[float, float] | None = None) -> float | None:
    """The lowest or highest value, if it is a usual code and no other comes within half its size
    of it. Real depths pass through -999, and a code stands alone. `extremes` saves finding them."""
    lowest, highest = extremes or (
        edge.reduce(values, None, initial=0) for edge in (np.fmin, np.fmax)
    )
    for extreme, codes in ((lowest, _LOW_CODES), (highest, _HIGH_CODES)):
        if any(abs(extreme / code - 1) < 1e-7 for code in codes):
            gaps = np.abs(values - extreme)
            if not ((gaps > 0) & (gaps < abs(extreme) / 2)).any():
                return float(extreme)
    return None

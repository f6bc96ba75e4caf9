"""Finds numbers such as -999 that were meant as "no data" and never declared so."""

from __future__ import annotations

import numpy as np

from .arrays import Array, as_floats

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
_USUAL_VOIDS = (-9999, -32767, -32768, -99999)
_GREATEST_HEIGHT = 1e9
_SIDE_OF_SAMPLE = 1000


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


def code_in_raster(table: Array) -> float | None:
    """Return the `likely_code` among some evenly spread cells of a raster."""
    rows, columns = (1 + side // _SIDE_OF_SAMPLE for side in table.shape)
    return likely_code(as_floats(table[::rows, ::columns]))


def blank_usual_voids(heights: Array, extremes: tuple[float, float] | None = None) -> float | None:
    """Set the values to NaN that no DEM means as heights, and return one of them, if any."""
    lowest, highest = extremes or (edge.reduce(heights, None) for edge in (np.fmin, np.fmax))
    if not (lowest <= max(_USUAL_VOIDS) or highest > _GREATEST_HEIGHT):
        return None
    is_void = np.isin(heights, _USUAL_VOIDS) | (np.abs(heights) > _GREATEST_HEIGHT)
    found = float(heights[is_void][0]) if is_void.any() else None
    heights[is_void] = np.nan
    return found


def undeclared_void(noun: str, code: float) -> str:
    return (
        f"The {noun} holds {code:g} without declaring it as no data. Such cells are taken as voids."
    )

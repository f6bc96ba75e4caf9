"""Detection of numbers such as -999 that were meant as "no data" and never declared so."""

from __future__ import annotations

import math

import numpy as np

from ...runtime.errors import InputError
from ...runtime.progress import Monitor
from .._arrays import Array, as_floats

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
    -3.402823e38,
    -3.4028235e38,
)
_HIGH_CODES = (9999, 32767, 65535, 99999)
_USUAL_VOIDS = (-9999, -32767, -32768, -99999)
_GREATEST_HEIGHT = 1e9
_SIDE_OF_SAMPLE = 1000
_HIGHEST_CERTAIN_CODE = -999
NO_CODE = math.nan
"""The `missing_value` that takes every number as it is, as when the codes are already removed."""


def _isolated_code(values: Array, extremes: tuple[float, float]) -> float | None:
    """Return the lowest or highest value, if it is a usual code that stands apart from the rest.

    Real depths pass through -999, whereas no other value comes within half a code's size of it.
    """
    return next((code for code in usual_codes(extremes) if not _count_near(code, values)), None)


def usual_codes(extremes: tuple[float, float]) -> list[float]:
    """Return whichever of the lowest and the highest value are usual codes for no data."""
    return [
        float(extreme)
        for extreme, codes in zip(extremes, (_LOW_CODES, _HIGH_CODES), strict=True)
        if any(abs(extreme / code - 1) < 1e-7 for code in codes)
    ]


def _count_near(code: float, values: Array) -> int:
    """Count the other values that come within half the code's size of it."""
    gaps = np.abs(values - code)
    return int(np.count_nonzero((gaps > 0) & (gaps < abs(code) / 2)))


def is_code_among(code: float, cells: Array) -> bool:
    """Return whether a usual code means no data in a sample of a raster's cells.

    Resampling blends a code with its neighbours, so it need not stand apart if it fills whole
    regions.
    """
    near = _count_near(code, cells)
    own = int(np.count_nonzero(_is_code(cells, code)))
    return not near or (abs(code) >= 999 and own > max(cells.size / 20, 4 * near))


def code_in_raster(table: Array) -> float | None:
    """Return the code for no data among some evenly spread cells of a raster, if there is one."""
    rows, columns = (1 + side // _SIDE_OF_SAMPLE for side in table.shape)
    cells = as_floats(table[::rows, ::columns])
    return next(
        (code for code in usual_codes(_extremes(cells)) if is_code_among(code, cells)), None
    )


def blank_usual_voids(heights: Array, extremes: tuple[float, float] | None = None) -> float | None:
    """Replace impossible heights with NaN in place, and return one of them, if there was any."""
    lowest, highest = extremes or _extremes(heights)
    if not (lowest <= max(_USUAL_VOIDS) or highest > _GREATEST_HEIGHT):
        return None
    is_void = np.isin(heights, _USUAL_VOIDS) | (np.abs(heights) > _GREATEST_HEIGHT)
    found = float(heights[is_void][0]) if is_void.any() else None
    heights[is_void] = np.nan
    return found


def undeclared_void(noun: str, code: float) -> str:
    """Return the warning that a raster holds a code for no data that it does not declare."""
    return (
        f"The {noun} holds {code:g} without declaring it as no data. Such cells are taken as voids."
    )


def without_codes(
    values: Array, what: str, given: float | None, monitor: Monitor, *, may_ask: bool = True
) -> Array:
    """Return the values with NaN for infinity and for the codes that mean no data.

    A code that nothing else can explain is left out, and one that may be a value is refused.
    `given` is the user's own code. If it is no usual one and does not occur, it says that every
    number is meant. `may_ask` is false where there is no MISSING_VALUE to settle a doubt with.
    A single number, which serves all rows, is always meant.
    """
    if not values.ndim:
        return values
    if np.isinf(extremes := _extremes(values)).any():
        return without_codes(
            np.where(np.isinf(values), np.nan, values), what, given, monitor, may_ask=may_ask
        )
    if given is not None and math.isnan(given):
        return values
    if given is not None:
        is_missing = _is_code(values, given)
        if not (is_missing.any() or usual_codes((given, given))):
            return values
        values = np.where(is_missing, np.nan, values)
        extremes = _extremes(values)
    while code := _isolated_code(values, extremes):
        if _is_certain_code(code, values):
            monitor.warn(f"{what} holds {code:g}, a usual code for no data. It counts as missing.")
            values = np.where(_is_code(values, code), np.nan, values)
            extremes = _extremes(values)
        elif given is not None:
            raise InputError(
                f"{what} holds {code:g}, far from its other values, and MISSING_VALUE names only "
                f"{given:g}. Replace the codes with NULL, and then set it to an unusual number."
            )
        elif may_ask:
            raise InputError(
                f"{what} holds {code:g}, far from its other values. If that means no data, set "
                f"MISSING_VALUE to {code:g}. If it is a value, set it to one that does not occur, "
                "such as -12345."
            )
        else:
            monitor.warn(f"{what} holds {code:g}, far from its other values. It counts as a value.")
            break
    return values


def table_without_codes(table: Array, what: str, given: float | None, monitor: Monitor) -> Array:
    """Apply `without_codes` to each column, since each has values of its own magnitude."""
    columns = list(table.T)
    titles = [what] if len(columns) == 1 else [f"Column {n} of {what}" for n in range(len(columns))]
    cleaned = [without_codes(*own, given, monitor) for own in zip(columns, titles, strict=True)]
    is_unchanged = all(new is old for new, old in zip(cleaned, columns, strict=True))
    return table if is_unchanged else np.column_stack(cleaned)


def _extremes(values: Array) -> tuple[float, float]:
    lowest, highest = (float(edge.reduce(values, None, initial=0)) for edge in (np.fmin, np.fmax))
    return lowest, highest


def _is_code(values: Array, code: float) -> Array:
    """Return a mask of the values that equal the code, to single precision.

    A float32 raster holds -9999.9 as -9999.900390625.
    """
    return np.abs(values - np.float64(code)) <= 1e-7 * abs(code)


def _is_certain_code(code: float, values: Array) -> bool:
    """Return whether the code cannot be a real value.

    A count may be 9999 and a level -99, and among wells that pump 300 a day, one may pump 999.
    """
    if code > _HIGHEST_CERTAIN_CODE:
        return False
    others = values[(code < values) & (values < code / 10)]
    return bool(np.any([_is_code(others, other) for other in _LOW_CODES], axis=0).all())

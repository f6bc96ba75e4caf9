"""Conversions from what callers pass to plain arrays.

GeoPandas and pandas objects are recognised by their attributes, so neither is imported.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.errors import InputError
from .._arrays import Array, as_floats, is_missing, masked_rows
from .geoarrow import ArrowGeometries

_MOST_GROUPS = 10**8


def nan_masked(values: ArrayLike) -> Array:
    """Convert to float64, as a masked array only if some entry is NaN or masked."""
    array = as_floats(values)
    if np.isnan(array.min(initial=0)):
        return np.ma.masked_array(array, np.isnan(array))
    return array


def as_plain_array(given: Any, what: str) -> Array:
    """Convert to an array of at least one dimension. A GeoDataFrame gives its geometries."""
    if hasattr(type(given), "geometry"):
        given = given.geometry
    try:
        return np.atleast_1d(given if np.ma.isMaskedArray(given) else np.asarray(given))
    except ValueError as error:
        raise InputError(f"The {what} have rows of different lengths. Give a table.") from error


def holds_geometries(array: Array) -> bool:
    """Return whether the array is meant as a list of geometries, not as a table of numbers."""
    return array.ndim == 1 and array.dtype.kind in "OSU"


def as_shapes(given: Any, what: str) -> Array:
    """Convert to a new array of Shapely geometries, with None for the missing ones.

    Coordinates become points.
    """
    import shapely

    from .._geometry.tidy import tidy_shapes

    array = as_plain_array(given, what)
    if not holds_geometries(array):
        points = as_coordinates(array, what)
        is_masked = masked_rows(len(points), points)
        return np.where(is_masked, np.array(None), shapely.points(as_floats(points, 0)))
    shapes = np.array(array, object)
    shapes[masked_rows(len(shapes), array)] = None
    for row in np.flatnonzero(~shapely.is_valid_input(shapes)):
        if not is_missing(shapes[row]):
            raise InputError(
                f"The {what} must be Shapely geometries, or (n, 2) coordinates, and one is a "
                f"{type(shapes[row]).__name__}. Convert WKT with shapely.from_wkt, and GeoJSON "
                "with shapely.geometry.shape."
            )
        shapes[row] = None
    tidy_shapes(shapes)
    # GeoPandas makes a point of NaN from a table's row that has no coordinates.
    rows = np.flatnonzero((shapely.get_type_id(shapes) == 0) & ~shapely.is_empty(shapes))
    shapes[rows[np.isnan(shapely.get_x(shapes[rows]) + shapely.get_y(shapes[rows]))]] = None
    return shapes


def as_coordinates(given: Any, what: str) -> Array:
    """Convert one point or many to (n, 2) x and y, with the missing ones masked."""
    if isinstance(given, ArrowGeometries):
        xyz, is_other = given.wkb.points()
        given = given if is_other.any() else xyz[:, :2]
    array = as_plain_array(given, what)
    if holds_geometries(array):
        array = _coordinates_of(as_shapes(array, what), what)
    elif array.shape in ((0,), (2,)):
        array = array.reshape(-1, 2)
    if array.size and (array.ndim != 2 or array.shape[1] != 2):
        raise InputError(
            f"The {what} must have the shape (n, 2), not {array.shape}. Give Shapely points, or "
            "np.column_stack([x, y])."
        )
    return nan_masked(array).reshape(-1, 2)


def _coordinates_of(shapes: Array, what: str) -> Array:
    import shapely

    counts = shapely.get_num_coordinates(shapes)
    if len(others := shapes[counts > 1]):
        raise InputError(
            f"The {what} must be single points, and one is a {others[0].geom_type}. Take their "
            "centroids or their parts, or use `proximity` for distances between any geometries."
        )
    points = np.full((len(shapes), 2), np.nan)
    points[counts == 1] = shapely.get_coordinates(shapes)
    return points


def as_groups(groups: ArrayLike, count: int) -> Array:
    """Return the group number of each of `count` rows, or -1 for a row without a group.

    Numbers stay as they are. Other labels are numbered in sorted order, or in the order of their
    pandas categories.
    """
    # NumPy would turn a NaN in a list of names into the name "nan".
    is_list = isinstance(groups, list | tuple)
    array = np.array(groups, object) if is_list else as_plain_array(groups, "groups")
    if array.shape != (count,):
        raise InputError(f"The groups have the shape {array.shape}. Give {count} numbers or names.")
    is_known = ~masked_rows(count, array)
    labels = np.asarray(array)
    if labels.dtype.kind == "O":
        is_known &= ~np.array([is_missing(label) for label in labels], bool)
    else:
        is_known &= labels == labels  # NaN and NaT differ from themselves.
    labels = labels[is_known]
    numbers = np.full(count, -1, np.int64)
    if (categories := getattr(getattr(groups, "dtype", None), "categories", None)) is not None:
        labels = np.unique(categories.get_indexer(labels), return_inverse=True)[1]
    if labels.dtype.kind == "O" and all(isinstance(x, int | float | np.number) for x in labels):
        labels = labels.astype(np.float64)
    if labels.dtype.kind in "biuf":
        if not np.isfinite(labels).all() or (labels < 0).any() or (labels % 1).any():
            raise InputError(
                f"The groups must be {count} whole numbers, each 0 or more, or names. Convert "
                "other numbers to text."
            )
        if labels.max(initial=0) > max(count, _MOST_GROUPS):
            raise InputError(
                f"A group's number is {labels.max():.0f}, and there is a result for each number "
                "from 0. Convert codes to text."
            )
        numbers[is_known] = labels
        return numbers
    try:
        numbers[is_known] = np.unique(labels, return_inverse=True)[1]
    except TypeError as error:
        raise InputError("The groups mix names and numbers. Convert them all to text.") from error
    return numbers


def require_choice(what: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"The {what} is '{value}'. Choose one of {', '.join(choices)}.")

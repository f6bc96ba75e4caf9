"""The samples that a surface is made from, and the errors of estimates against them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.errors import InputError
from ...runtime.progress import Monitor
from .._arguments.inputs import as_coordinates
from .._arguments.missing_codes import table_without_codes
from .._arguments.skipped import usable
from .._arrays import Array, as_floats, as_points, as_values, masked_rows, require_finite
from .._point_search import kd_trees

_PROBES = 500
_BUNCHED = 8


def as_samples(
    points: ArrayLike, values: ArrayLike, missing_value: float | None, monitor: Monitor
) -> tuple[Array, Array]:
    """Return (n, 2) sample places and (n, m) values, with NaN where value or place is missing."""
    places, is_placed = as_places(points, "samples")
    table = as_floats(values)
    known = np.where(np.isfinite(table), table, 0)
    if table.ndim == 2 and len(table) == len(places) and table.shape[1]:
        require_finite(known, "values")
    else:
        as_values(known, len(places), "values")
        table = np.broadcast_to(table, len(places))[:, None]
    table = table_without_codes(table, "`values`", missing_value, monitor)
    usable("sample", monitor, place=is_placed, value=~np.isnan(table).all(axis=1))
    return places, table if is_placed.all() else np.where(is_placed[:, None], table, np.nan)


def as_places(points: ArrayLike, what: str) -> tuple[Array, Array]:
    """Return (n, 2) points, with zeros for the missing ones, and a mask of those present."""
    given = as_coordinates(points, what)
    return as_points(as_floats(given, 0), what), ~masked_rows(len(given), given)


def require_samples(count: int) -> None:
    if not count:
        raise InputError("There are no samples. Give at least one point with a value.")


def clustering_warning(embedded: Array) -> str | None:
    """Return a warning if the samples are bunched in clusters or along lines, or else None.

    The test compares two distances to the nearest sample: from another sample, and from midway
    between two random ones. `embedded` is what `Metric.embed` gives.
    """
    tree = kd_trees.without_stacks(embedded, 2, leaf_size=64)
    some, others = embedded[np.random.default_rng(0).integers(0, len(embedded), (2, _PROBES))]
    steps = tree.query(some, [2])[0]
    if not (steps := steps[steps > 0]).size:
        return None
    ratio = np.quantile(tree.query((some + others) / 2)[0], 0.75) / np.median(steps)
    if ratio < _BUNCHED:
        return None
    return (
        f"The samples are bunched, as in clusters or along lines: the gaps are {ratio:,.0f} "
        "times their spacing. The map is far less certain there than leave-one-out errors say, "
        "and has steps where the nearest samples change. Thin them or use more neighbours, and "
        "test by holding out whole groups."
    )


def logarithms(values: Array, what: str = "value(s)") -> Array:
    """Return the natural logarithms, or refuse values that are 0 or less."""
    if count := np.count_nonzero(values <= 0):
        raise InputError(
            f"{count:,} {what} are 0 or less, and have no logarithm. Turn the logarithm off, add "
            "a constant to the values, or mark those as missing."
        )
    return np.log(values)


@dataclass(frozen=True)
class ErrorStatistics:
    """The statistics of estimation errors, where an error is the estimate minus the value."""

    count: int
    rmse: float
    mae: float
    bias: float

    @classmethod
    def of(cls, estimates: Array, values: Array) -> ErrorStatistics | None:
        """Summarise the errors where there is both an estimate and a value, or return None."""
        errors = (estimates - values)[~np.isnan(estimates - values)]
        if not len(errors):
            return None
        scores = np.sqrt(np.mean(errors**2)), np.abs(errors).mean(), errors.mean()
        return cls(len(errors), *map(float, scores))

    def __str__(self) -> str:
        return (
            f"RMSE {self.rmse:.6g}, MAE {self.mae:.6g} and bias {self.bias:.4g}, at "
            f"{self.count:,} point(s)"
        )

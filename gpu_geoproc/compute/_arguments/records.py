"""Defaults for the gaps in a record of columns, such as observers from an incomplete table."""

from __future__ import annotations

from dataclasses import MISSING, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.job import Job
from .._arrays import Array, as_floats


def or_default(values: ArrayLike, default: float) -> Array:
    """Fill the gaps in a column with the default.

    A single NaN for all rows is a mistake, and is left for the caller to refuse.
    """
    array = as_floats(values, default)
    return np.where(np.isnan(array), default, array) if array.ndim else array


def filled(record: Any) -> dict[str, Array]:
    """Return each field of a record as floats, with gaps set to its default, or else to NaN."""
    return {
        f.name: or_default(getattr(record, f.name), np.nan if f.default is MISSING else f.default)
        for f in fields(record)
    }


def warn_of_defaults(job: Job, *records: Any) -> None:
    """Warn of the missing values that take their field's default.

    A gap in a column is easily overlooked, and a mast of the default 1.6 m is seldom meant.
    """
    for record in filter(None, records):
        for field in fields(record):
            if not isinstance(field.default, float | bool) or np.isnan(field.default):
                continue
            if missing := np.isnan(as_floats(getattr(record, field.name))).sum():
                job.monitor.warn(
                    f"{type(record).__name__}.{field.name} has {missing:,} missing value(s), which "
                    f"take the default, {field.default:g}."
                )

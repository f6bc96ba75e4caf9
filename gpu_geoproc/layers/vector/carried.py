"""Attributes that a tool only carries, which keep the form in which they were read.

Making a Python object of each value costs more than the tools' own work. So a file's text and dates
stay bytes, and features that QGIS has read stay features, unless a writer needs their values.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import overload

import numpy as np

from ...compute._arrays import Array
from ...compute.wkb import Wkb
from .columns import join_columns, nullable, nulls
from .encoded import EncodedColumn
from .feature_rows import FeatureRows

Column = Array | EncodedColumn
"""The values of one field."""
Carried = Column | FeatureRows
"""The values of one field, or of all a layer's fields. Only its length and rows can be taken."""
Write = Callable[[Wkb | None, Sequence[Carried]], None]
"""A function that appends rows, given their geometries (or None) and their columns."""


def row_count(geometries: Wkb | None, columns: Sequence[Carried]) -> int:
    """Return the number of rows that are handed to a writer, with geometry or without."""
    return len(columns[0] if geometries is None else geometries)


def by_field(carried: Sequence[Carried]) -> list[Column]:
    """Return a column for each field."""
    columns: list[Column] = []
    for part in carried:
        columns += part.columns() if isinstance(part, FeatureRows) else [part]
    return columns


def values_of(column: Column) -> Array:
    return column.values() if isinstance(column, EncodedColumn) else column


def as_values(carried: Sequence[Carried]) -> list[Array]:
    """Return an array of values for each field."""
    return list(map(values_of, by_field(carried)))


def column_at(carried: Sequence[Carried], index: int) -> Array:
    """Return the values of the field with this index, and leave the others as they are."""
    for part in carried:
        width = len(part.fields) if isinstance(part, FeatureRows) else 1
        if index < width:
            return part.column(index) if isinstance(part, FeatureRows) else values_of(part)
        index -= width
    raise IndexError(index)


def join_carried(batches: Sequence[Sequence[Carried]]) -> list[Carried]:
    """Join the columns of several batches, which may have been read in different ways."""
    if len(batches) == 1:
        return list(batches[0])
    forms = {tuple(isinstance(part, np.ndarray) or type(part) for part in b) for b in batches}
    alike = batches if len(forms) == 1 else map(as_values, batches)
    return [
        join_columns(parts) if isinstance(parts[0], np.ndarray) else parts[0].join(parts)
        for parts in zip(*alike, strict=True)
    ]


@overload
def picked(column: Array, rows: Array) -> Array: ...
@overload
def picked(column: EncodedColumn, rows: Array) -> EncodedColumn: ...
def picked(column: Column, rows: Array) -> Column:
    """Return these rows of a column, with NULL for a row of -1."""
    values = column[rows]
    if rows.min(initial=0) >= 0:
        return values
    if isinstance(values, EncodedColumn):
        return values.with_nulls(rows < 0)
    return nullable(values, nulls(values) | (rows < 0))

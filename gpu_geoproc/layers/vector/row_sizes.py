"""Cuts rows into batches by their bytes, since a repeated geometry or text is copied for each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from qgis.core import QgsFeature

from ...compute._arrays import Array, slices, weighted_slices
from ...compute.wkb import Wkb
from .carried import Carried, row_count
from .encoded import EncodedColumn
from .feature_rows import FeatureRows

_BATCH_BYTES = 8 << 20
# A text that repeats often enough to matter shows in a sample. A prime step misses few cycles.
_SAMPLE_STEP = 29
# These were measured on QGIS's memory layers, where a letter takes two bytes.
_FEATURE_BYTES, _GEOMETRY_BYTES, _VALUE_BYTES, _OBJECT_BYTES = 200, 300, 16, 40


def bytes_in_memory(geometries: Wkb | None, columns: Sequence[Carried]) -> Array:
    """Estimate the bytes that each row takes in a temporary layer."""
    count = row_count(geometries, columns)
    sizes = _FEATURE_BYTES + sum(map(_value_bytes, columns)) + 2 * _letters(columns, count)
    return sizes if geometries is None else sizes + _GEOMETRY_BYTES + geometries.sizes


def _value_bytes(column: Carried) -> int:
    if isinstance(column, FeatureRows):
        return _VALUE_BYTES * len(column.fields)
    is_number = isinstance(column, np.ndarray) and column.dtype != object
    return _VALUE_BYTES if is_number else _VALUE_BYTES + _OBJECT_BYTES


def _letters(columns: Sequence[Carried], count: int) -> Array:
    """Estimate the letters of text in each row, from a sample where they are not known."""
    letters = np.zeros(count, np.int64)
    for column in columns:
        if isinstance(column, EncodedColumn):
            letters += column.sizes
        elif isinstance(column, FeatureRows) or column.dtype == object:
            lengths = _lengths(column[::_SAMPLE_STEP])
            letters += np.repeat(np.array(lengths, np.int64), _SAMPLE_STEP)[:count]
    return letters


def _lengths(sample: Array | FeatureRows) -> list[int]:
    if not isinstance(sample, FeatureRows):
        return [len(value) if isinstance(value, str) else 0 for value in sample.tolist()]
    copies = list(map(QgsFeature, sample.features))
    for copy in copies:
        copy.clearGeometry()
    return [copy.approximateMemoryUsage() // 2 for copy in copies]


def batches(
    sizes: Array, columns: Sequence[Carried] = (), most_rows: float = np.inf
) -> Iterator[slice]:
    """Yield runs of rows that take a few megabytes. `sizes` are the bytes of their geometries."""
    sizes = sizes + _letters(columns, len(sizes))
    if sizes.sum() <= _BATCH_BYTES:
        return slices(len(sizes), min(most_rows, len(sizes)))
    return weighted_slices(np.maximum(sizes, _BATCH_BYTES / most_rows), _BATCH_BYTES)

"""Cuts rows into batches by their bytes, since a repeated geometry or text is copied for each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ...compute.arrays import Array, slices, weighted_slices

_BATCH_BYTES = 8 << 20
# A text that repeats often enough to matter shows in a sample. A prime step misses few cycles.
_SAMPLE_STEP = 29


def batches(
    sizes: Array, columns: Sequence[Array] = (), most_rows: float = np.inf
) -> Iterator[slice]:
    """Yield runs of rows that take a few megabytes. `sizes` are the bytes of their geometries."""
    for column in columns:
        if column.dtype == object:
            sample = column[::_SAMPLE_STEP].tolist()
            lengths = [len(value) if isinstance(value, str) else 0 for value in sample]
            sizes = sizes + np.repeat(lengths, _SAMPLE_STEP)[: len(sizes)]
    if sizes.sum() <= _BATCH_BYTES:
        return slices(len(sizes), min(most_rows, len(sizes)))
    return weighted_slices(np.maximum(sizes, _BATCH_BYTES / most_rows), _BATCH_BYTES)

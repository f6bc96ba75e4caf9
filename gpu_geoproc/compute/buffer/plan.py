"""Cuts a stream of geometries into pieces of about equal work."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from ..arrays import Array, weighted_slices
from .pieces import Options, Shapes

PIECE_BYTES = 4 << 20
"""Output in a piece: little enough for reading, buffering and writing to overlap."""
# GEOS takes about as long over a byte of input as circles take over this many bytes of output.
_GEOS_WEIGHT = 60


def pieces_of(
    batches: Iterable[Shapes], count: int, options: Options, limit: float, threads: int
) -> Iterator[Shapes]:
    """Pieces shrink towards the end, so that the threads finish together."""
    for batch in batches:
        weights = output_bytes(batch, options)
        left = (count - np.arange(len(weights))) * weights.mean()
        # The count may be too low, and then the end is unknown.
        shrinking = np.divide((threads - 1) * limit, left, out=np.ones(len(left)), where=left > 0)
        yield from map(batch.part, weighted_slices(weights * shrinking.clip(1, 4), limit))
        count -= len(weights)


def output_bytes(shapes: Shapes, options: Options) -> Array:
    """Each row's work, as the bytes of circles that would take as long."""
    sizes, circle = shapes.geometries.sizes, 64 * options.segments_for(shapes.distances)
    by_geos = (sizes > 46) | (shapes.inner is not None)
    return np.where(by_geos, _GEOS_WEIGHT * (sizes + circle / 4), circle + 100)

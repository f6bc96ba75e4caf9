"""Cuts a stream of geometries into pieces of about equal work."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from ...runtime.backend import BackendProfile
from .._arrays import Array, weighted_slices
from .pieces import Options, Shapes

PIECE_BYTES = 4 << 20
"""The output of one piece: little enough for reading, buffering and writing to overlap."""
# GEOS and the kernel take about as long on a byte of input as circles take on this many bytes of
# output.
_GEOS_WEIGHT, _KERNEL_WEIGHT = 60, 5
_SIDE_WEIGHT = 15  # A sweep has many steps for each piece, so its pieces are larger.
_RING_WEIGHT = 3  # Two circles are drawn for a ring, and then copied into it.
_PLANE_METRES = 1000  # From about this distance on, a geodesic buffer is drawn in stretches.
_LONGEST_POINT = 46  # These are the bytes of a multipoint of one point, with Z and M.


def pieces_of(
    batches: Iterable[Shapes],
    count: int,
    options: Options,
    limit: float,
    threads: int,
    profile: BackendProfile,
) -> Iterator[Shapes]:
    """Cut the batches into pieces of about `limit` bytes of work.

    The pieces shrink towards the end of the `count` rows, so that the threads finish together.
    """
    by_kernel = not (profile.scratch_grows_with_work or (options.is_one_sided and options.frame))
    for batch in batches:
        weights = output_bytes(batch, options, by_kernel)
        left = (count - np.arange(len(weights))) * weights.mean()
        # The count may be too low, and then the end is unknown.
        shrinking = np.divide((threads - 1) * limit, left, out=np.ones(len(left)), where=left > 0)
        yield from map(batch.part, weighted_slices(weights * shrinking.clip(1, 4), limit))
        count -= len(weights)


def outline_plan(
    first: Shapes, options: Options, threads: int, profile: BackendProfile
) -> tuple[int, int]:
    """Return the number of threads and the bytes in a piece, for buffers made by kernel.

    The limits were measured on 16 cores. More threads take the GIL from the one that reads and
    writes, and the whole run gets slower.
    """
    if options.frame and np.abs(first.distances).max() >= _PLANE_METRES:
        return min(threads, 4), PIECE_BYTES
    if profile.has_thread_per_item:  # A launch needs many features to fill the card.
        return min(threads, 4), 4 * PIECE_BYTES
    return min(threads, 8), PIECE_BYTES


def outline_vertices(shapes: Shapes, options: Options) -> Array:
    """Estimate the number of vertices in each row's buffer."""
    return shapes.geometries.sizes / 8 + 4 * options.segments_for(shapes.distances)


def output_bytes(shapes: Shapes, options: Options, by_kernel: bool = False) -> Array:
    """Estimate each row's work, as the bytes of circles that would take as long to make."""
    sizes, circle = shapes.geometries.sizes, 64 * options.segments_for(shapes.distances)
    # A long geodesic distance is drawn in stretches, at about the pace of GEOS.
    is_quick = by_kernel & (np.abs(shapes.distances) < (_PLANE_METRES if options.frame else np.inf))
    slow_weight = _SIDE_WEIGHT if options.is_planar_side else _GEOS_WEIGHT
    outline = np.where(is_quick, _KERNEL_WEIGHT, slow_weight) * (sizes + circle / 4)
    circles = 1 if shapes.inner is None else _RING_WEIGHT
    return np.where(sizes > _LONGEST_POINT, outline, circles * circle + 100)

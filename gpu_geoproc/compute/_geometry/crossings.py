"""Estimates how often curves cross themselves, from a random sample of their pieces.

GEOS keeps about a kilobyte for each crossing and cannot be interrupted, while n edges can cross
n^2 / 2 times. A sample of about the square root of n tells the two cases apart beforehand.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import shapely

from ...runtime.progress import checkpoint
from .._arrays import (
    Array,
    offsets_of,
    owners_of,
    ranks_in_runs,
    sample_indices,
    slices,
    weighted_slices,
)
from ..geodesy.curves import Curves

# A sample is large enough to show this many crossings when its row is at the limit.
_HITS_AT_LIMIT = 40
_PAIRS_AT_ONCE = 200_000


def estimated_crossings(counts: Array, limits: Array, draw: Callable[[Array], Array]) -> Array:
    """Estimate, for each row, the pairs of its pieces that cross or run together.

    Row i has the next counts[i] pieces, and `draw` gives the (n, points, 2) polylines of any piece
    numbers. An estimate is good to about a fifth near its row's limit, and is 0 where the row has
    too few pieces to reach it. It does not depend on the other rows.
    """
    shares = np.sqrt(_HITS_AT_LIMIT / limits)
    sizes = np.where(counts**2.0 / 2 > limits, np.ceil(counts * shares), 0).astype(np.int64)
    if not sizes.any():
        return np.zeros(len(counts))
    rows = owners_of(sizes)
    places = np.random.default_rng(0).random(sizes.max())[ranks_in_runs(sizes)]
    pieces = offsets_of(counts)[rows] + (places * counts[rows]).astype(np.int64)
    pieces, firsts = np.unique(pieces, return_index=True)
    rows = rows[firsts]
    sizes = np.bincount(rows, minlength=len(counts))

    lines = shapely.linestrings(_side_by_side(draw(pieces), rows))
    tree = shapely.STRtree(lines)
    hits = np.zeros(len(counts))
    for some in weighted_slices(sizes[rows], _PAIRS_AT_ONCE):
        checkpoint()
        one, other = tree.query(lines[some])
        one, other = one[one + some.start < other], other[one + some.start < other]
        meets = shapely.intersects(lines[some][one], lines[other])
        meets[meets] = ~shapely.touches(lines[some][one[meets]], lines[other[meets]])
        hits += np.bincount(rows[other[meets]], minlength=len(counts))
    return hits * (counts / sizes.clip(1)) ** 2


def self_crossings(curves: Curves, rows: Array, limits: Array) -> Array:
    """Estimate the crossings among each row's edges. `rows` has each curve's row, ascending."""
    edges = curves.edges
    counts = np.bincount(rows[curves.owners[edges]], minlength=len(limits))
    return estimated_crossings(counts, limits, lambda some: curves.edge_ends(edges[some]))


def _side_by_side(polylines: Array, rows: Array) -> Array:
    """Scale each row's polylines into a square of its own, so that one tree serves all rows."""
    _, starts, number = np.unique(rows, return_index=True, return_inverse=True)
    polylines = np.nan_to_num(polylines, posinf=0, neginf=0)
    low = np.minimum.reduceat(polylines.min(axis=1), starts)
    span = np.maximum.reduceat(polylines.max(axis=1), starts) - low
    scaled = (polylines - low[number, None]) / span.clip(1e-300)[number, None]
    scaled[..., 0] += 2 * number[:, None]
    return scaled


def crossings_between(edges: Array, owners: Array, limit: float) -> float:
    """Estimate how often (n, 2, 2) edges of different owners cross.

    The estimate is good to about a fifth near the limit.
    """
    some = sample_indices(len(edges), int(len(edges) * np.sqrt(_HITS_AT_LIMIT / limit)))
    if len(some) < 2:
        return 0
    lines = np.asarray(shapely.linestrings(edges[some]))
    owners = owners[some]
    hits = 0
    tree = shapely.STRtree(lines.copy())
    for part in slices(len(lines), 10 * _PAIRS_AT_ONCE / len(lines)):
        checkpoint()
        one, other = tree.query(lines[part], "crosses")
        hits += int(np.count_nonzero(owners[part][one] < owners[other]))
    return hits * (len(edges) / len(some)) ** 2

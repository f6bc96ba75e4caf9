"""Estimates from a sample how many boxes overlap, which is what GEOS and a tree search pay for.

A box is its low corner followed by minus its high corner.
"""

from __future__ import annotations

import math

import numpy as np

from .._arrays import Array, sample_indices
from ..geodesy.curves import Curves

_MOST_SAMPLED_EDGES = 4000


def touching(first: Array, second: Array) -> Array:
    """Return a matrix that says whether each of the first boxes meets each of the second."""
    axes = first.shape[1] // 2
    meets = np.ones((len(first), len(second)), bool)
    for side in range(2 * axes):
        meets &= first[:, side, None] <= -second[:, side - axes]
    return meets


def overlapping_pairs(sample: Array, count: int, share: float = 1) -> float:
    """Estimate the overlapping pairs among `count` boxes, from a sample of them.

    With a `share` below 1, only that share of the sample is used, without the boxes that meet the
    most others.
    """
    meets = touching(sample, sample)
    np.fill_diagonal(meets, False)
    usual = np.argsort(meets.sum(axis=0))[: int(len(sample) * share)]
    return float(meets[np.ix_(usual, usual)].mean()) * count**2 / 2


def boxes_of_edges(edges: Array) -> Array:
    # Column by column is several times faster than pair by pair.
    boxes = np.empty((len(edges), 4))
    for axis in (0, 1):
        a, b = edges[:, 0, axis], edges[:, 1, axis]
        np.minimum(a, b, out=boxes[:, axis])
        np.negative(np.maximum(a, b), out=boxes[:, 2 + axis])
    return boxes


def overlapping_edges(curves: Curves) -> float:
    """Estimate the pairs of edges whose boxes overlap. In a spiky polygon that is most pairs."""
    edges = curves.edges
    size = min(math.isqrt(len(edges)), _MOST_SAMPLED_EDGES)
    if size < 2:
        return 0
    some = curves.edge_ends(edges[sample_indices(len(edges), size)])
    return overlapping_pairs(boxes_of_edges(some), len(edges))


def roughly(estimate: float) -> str:
    """Write an estimate with two significant digits, for a message."""
    return f"{float(f'{estimate:.2g}'):,.0f}"

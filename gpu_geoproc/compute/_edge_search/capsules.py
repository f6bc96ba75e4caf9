"""Capsules round long, slanting geometries, whose boxes overlap too much to rule any out.

Lines from one hub are the usual case. A capsule is all that lies within a radius of a segment. Its
row holds the segment's two ends, and then the radius. search.cuh has the same test.
"""

from __future__ import annotations

import numpy as np

from ...runtime.progress import checkpoint
from .._arrays import Array, dots, norms, offsets_of, owners_of, slices, squares
from .trees import nodes_over

_EDGES_AT_ONCE = 1 << 16
_LEAST_OVERLAP = 6
_FEWEST_BOXES = 32
_SLENDER = 0.05  # A slender capsule has a radius under this share of its length.
_ROUNDING = 1e-12  # The margin for rounding, as a share of the greatest coordinate.


def boxes_overlap(boxes: Array) -> bool:
    """Return whether many of the boxes cover an average place, so that capsules are worth it."""
    if len(boxes) < _FEWEST_BOXES:
        return False
    axes = boxes.shape[1] // 2
    sides = [-boxes[:, axis] - boxes[:, axes + axis] for axis in range(axes)]
    whole = [-boxes[:, axis].min() - boxes[:, axes + axis].min() for axis in range(axes)]
    first, second = np.argsort(whole)[-2:]
    return bool(
        (sides[first] * sides[second]).sum() > _LEAST_OVERLAP * whole[first] * whole[second]
    )


def around_rows(edges: Array, sizes: Array) -> Array:
    """Return a bounding capsule for each row, which has the next `sizes` edges."""
    rows = np.flatnonzero(sizes)
    starts, owners = offsets_of(sizes)[rows], owners_of(sizes[rows])
    ends = np.hstack([edges[starts, 0], edges[starts + sizes[rows] - 1, 1]])
    greatest = max(edges.max(), -edges.min())
    radii = np.empty(len(edges))
    for block in slices(len(edges), _EDGES_AT_ONCE):
        checkpoint()
        some, segments = edges[block], ends[owners[block]]
        radii[block] = np.maximum(
            *(_distances_to_segments(some[:, end], segments) for end in (0, 1))
        )
        if edges.shape[1] > 2:  # On the ellipsoid an edge bulges from its chord.
            radii[block] += norms(some[:, 2])
    capsules = np.zeros((len(sizes), ends.shape[1] + 1))
    capsules[rows, :-1] = ends
    capsules[rows, -1] = np.maximum.reduceat(radii, starts) + _ROUNDING * greatest
    return capsules


def directions_and_offsets(starts: Array, ends: Array) -> Array:
    """Return each segment's direction and sideways offset, as a point to sort it by.

    Segments that run side by side have points close together, whatever their lengths.
    """
    steps = ends - starts
    angles = np.arctan2(steps[:, 1], steps[:, 0])
    away = starts - np.median(starts, axis=0)
    offsets = away[:, 1] * np.cos(angles) - away[:, 0] * np.sin(angles)
    return np.column_stack([angles * norms(steps).mean(), offsets])


def around_nodes(leaves: Array) -> Array | None:
    """Return a capsule for each node of one tree, from those of its leaves.

    Return None if neighbouring leaves run in different directions, so that their capsules would
    rule out no more than their boxes.
    """
    nodes = nodes_over(leaves, np.array([0, len(leaves)]), _enclosing)
    inner = nodes[1:-1:2]
    lengths = _lengths(inner)
    return nodes if np.mean(inner[:, -1] < _SLENDER * lengths) > 0.5 else None


def are_tighter(capsules: Array, boxes: Array) -> bool:
    """Return whether one tree's capsules cover less ground than another's boxes.

    A search then opens fewer of them. Scattered lines with one bearing fill their capsule too
    sparsely.
    """
    lengths = _lengths(capsules)
    widths = 2 * capsules[:, -1]
    sides = np.sort(-np.add(*np.hsplit(boxes, 2)))
    return bool(((lengths + widths) * widths).sum() < (sides[:, -1] * sides[:, -2]).sum())


def gaps(capsules: Array, boxes: Array) -> Array:
    """Return a lower bound of the distance between each capsule and its box."""
    low, negated_high = np.hsplit(boxes, 2)
    half_diagonals = norms(low + negated_high) / 2
    return (
        _distances_to_segments((low - negated_high) / 2, capsules)
        - capsules[:, -1]
        - half_diagonals
    )


def _lengths(capsules: Array) -> Array:
    return norms(np.subtract(*np.hsplit(capsules[:, :-1], 2)))


def _distances_to_segments(points: Array, segments: Array) -> Array:
    axes = points.shape[1]
    step, away = segments[:, axes : 2 * axes] - segments[:, :axes], points - segments[:, :axes]
    shares = (dots(away, step) / np.maximum(squares(step), 1e-200)).clip(0, 1)
    return norms(away - shares[:, None] * step)


def _enclosing(left: Array, right: Array, out: Array) -> Array:
    """Write to `out` the capsule that holds each pair of capsules.

    Its segment lies midway between the two, once they run the same way, and as far along as either
    reaches.
    """
    (a, b), (c, d) = np.hsplit(left[:, :-1], 2), np.hsplit(right[:, :-1], 2)
    is_against = dots(b - a, d - c)[:, None] < 0
    ends = np.hstack([a + np.where(is_against, d, c), b + np.where(is_against, c, d)]) / 2
    start, stop = np.hsplit(ends, 2)
    step = stop - start
    shares = np.array([dots(end - start, step) for end in (a, b, c, d)])
    shares = shares[..., None] / np.maximum(squares(step), 1e-200)[:, None]
    ends = np.hstack([start + shares.min(axis=0) * step, start + shares.max(axis=0) * step])
    radii = [
        _distances_to_segments(end, ends) + child[:, -1]
        for child, end in ((left, a), (left, b), (right, c), (right, d))
    ]
    out[:, :-1], out[:, -1] = ends, np.max(radii, axis=0)
    return out

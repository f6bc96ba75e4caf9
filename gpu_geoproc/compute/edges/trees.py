"""Binary trees over runs of leaves, in arrays and without links.

A node is a span of leaves, and its children are the span's halves. Leaf i is row 2i, and the node
that is cut before leaf m is row 2m - 1, so any number of trees lie end to end. A box is its low
corner followed by minus its high corner: the box of two boxes is then their minimum.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from ..arrays import Array, bounds_of

_BITS, _BITS_AT_ONCE = 28, 4


def node_of(low: Array, high: Array) -> Array:
    return np.where(high - low == 1, 2 * low, (low + high) // 2 * 2 - 1)


def nodes_over(leaves: Array, starts: Array, combine: np.ufunc) -> Array:
    """A row for each node, from those of its leaves. Tree t has the leaves from starts[t]."""
    nodes = np.zeros((2 * len(leaves), leaves.shape[1]))
    if not nodes.size:
        return nodes
    nodes[::2] = leaves
    low, high, levels = starts[:-1], starts[1:], []
    while (is_inner := high - low > 1).any():
        low, high = low[is_inner], high[is_inner]
        levels.append((low, middle := (low + high) // 2, high))
        low, high = np.stack([low, middle], 1).ravel(), np.stack([middle, high], 1).ravel()
    for low, middle, high in reversed(levels):
        left, right = nodes.take(node_of(low, middle), 0), nodes.take(node_of(middle, high), 0)
        nodes[2 * middle - 1] = combine(left, right, out=left)
    return nodes


def point_boxes(points: Array) -> Array:
    return np.hstack([points, -points])


def squared_gaps(first: Array, second: Array) -> Array:
    axes = first.shape[1] // 2
    apart = np.maximum(first[:, :axes] + second[:, axes:], second[:, :axes] + first[:, axes:])
    np.maximum(apart, 0, out=apart)
    return np.einsum("ij,ij->i", apart, apart)


def hilbert_keys(points: Array) -> Array:
    """Each (n, 2) point's place along a Hilbert curve. Unlike a Z curve it never jumps, so every
    run of it has a compact box."""
    keys = np.zeros(len(points), np.int64)
    if not len(points):
        return keys
    xmin, ymin, xmax, ymax = bounds_of(points)
    scale = (2**_BITS - 1) / max(xmax - xmin, ymax - ymin, 1e-200)
    x = ((points[:, 0] - xmin) * scale).astype(np.int32)
    y = ((points[:, 1] - ymin) * scale).astype(np.int32)
    digits, turns = _hilbert_steps()
    turn, mask = np.zeros(len(points), np.int32), 2**_BITS_AT_ONCE - 1
    for shift in range(_BITS - _BITS_AT_ONCE, -1, -_BITS_AT_ONCE):
        entry = (turn << _BITS_AT_ONCE | x >> shift & mask) << _BITS_AT_ONCE | y >> shift & mask
        keys, turn = keys << 2 * _BITS_AT_ONCE | digits.take(entry), turns.take(entry)
    return keys


@cache
def _hilbert_steps() -> tuple[Array, Array]:
    """For each orientation of the curve and some bits of x and y: the key's next bits, and the
    orientation after them. An orientation is whether it is mirrored, and whether transposed."""
    side = 2**_BITS_AT_ONCE
    is_mirrored, is_transposed, x, y = np.indices((2, 2, side, side), np.int32).reshape(4, -1)
    digits = np.zeros(len(x), np.int64)
    for bit in reversed(range(_BITS_AT_ONCE)):
        right, up = (x >> bit & 1) ^ is_mirrored, (y >> bit & 1) ^ is_mirrored
        right, up = np.where(is_transposed, [up, right], [right, up])
        digits = digits << 2 | (3 * right) ^ up
        is_mirrored, is_transposed = is_mirrored ^ (right & ~up), is_transposed ^ (1 - up)
    return digits, 2 * is_mirrored + is_transposed

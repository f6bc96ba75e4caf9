"""Binary trees over runs of leaves, in arrays and without links.

A node is a span of leaves, and its children are the span's halves. Leaf i is row 2i, and the node
that is cut before leaf m is row 2m - 1, so any number of trees lie end to end. A box is its low
corner followed by minus its high corner: the box of two boxes is then their minimum.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from ...runtime.progress import checkpoint
from .._arrays import Array, bounds_of, halves, is_run_start, offsets_of, owners_of, ranges

_BITS, _BITS_AT_ONCE = 28, 4
_LEAST_CROWD = 8
MOST_NODES = 16_384


def node_of(low: Array, high: Array) -> Array:
    """Return the row of the node that spans the leaves from `low` up to `high`."""
    return np.where(high - low == 1, 2 * low, (low + high) // 2 * 2 - 1)


def nodes_over(leaves: Array, starts: Array, combine: Callable[..., Array]) -> Array:
    """Combine the leaves' rows into a row for each node. Tree t has the leaves from starts[t]."""
    nodes = np.zeros((2 * len(leaves), leaves.shape[1]))
    if not nodes.size:
        return nodes
    nodes[::2] = leaves
    low, high, levels = starts[:-1], starts[1:], []
    while (is_inner := high - low > 1).any():
        low, high = low[is_inner], high[is_inner]
        middle = (low + high) // 2
        levels.append((low, middle, high))
        low, high = np.stack([low, middle], 1).ravel(), np.stack([middle, high], 1).ravel()
    for low, middle, high in reversed(levels):
        left, right = nodes.take(node_of(low, middle), 0), nodes.take(node_of(middle, high), 0)
        nodes[2 * middle - 1] = combine(left, right, out=left)
    return nodes


def root_nodes(count: int, leaves: int) -> Array:
    """Return the root of one tree for each of `count` queries, as columns of (query, low, high)."""
    every = np.arange(count)
    return np.stack([every, np.zeros_like(every), np.full_like(every, leaves)])


def walk(start: Array, step: Callable[[Array], Array]) -> None:
    """Traverse trees from the nodes in `start`, until `step` returns no more to follow them.

    Each node is a column of whole numbers. A wide level is taken in halves, which bounds the
    memory.
    """
    waiting = [start]
    while waiting:
        checkpoint()
        nodes = waiting.pop()
        if nodes.shape[1] > MOST_NODES:
            waiting += [nodes[:, half] for half in reversed(halves(nodes.shape[1]))]
        elif nodes.shape[1]:
            waiting.append(step(nodes))


def children(nodes: Array, low: int | Array) -> Array:
    """Return each node twice, with the halves of the span in its rows `low` and `low` + 1."""
    columns = np.arange(nodes.shape[1])
    middle = (nodes[low, columns] + nodes[low + 1, columns]) // 2
    both = nodes.repeat(2, axis=1)
    both[low + 1, 2 * columns] = both[low, 2 * columns + 1] = middle
    return both


def point_boxes(points: Array) -> Array:
    return np.hstack([points, -points])


def squared_gaps(first: Array, second: Array) -> Array:
    """Return the squared distance between each pair of boxes, or 0 where they meet."""
    axes = first.shape[1] // 2
    apart = np.maximum(first[:, :axes] + second[:, axes:], second[:, :axes] + first[:, axes:])
    np.maximum(apart, 0, out=apart)
    return np.einsum("ij,ij->i", apart, apart)


def hilbert_order(points: Array) -> tuple[Array, Array, Array]:
    """Return the order along a Hilbert curve, and the starts and sizes of its large stacks.

    One far outlier puts all the other points in a few cells of the curve. So the points of each
    crowded cell are ordered again, along a curve over their own bounds.
    """
    keys = hilbert_keys(points)
    order = np.argsort(keys, kind="stable")
    is_first = is_run_start(keys[order])
    while True:
        starts = np.flatnonzero(is_first)
        sizes = np.diff(starts, append=len(order))
        starts, sizes = starts[sizes >= _LEAST_CROWD], sizes[sizes >= _LEAST_CROWD]
        if not len(starts):
            return order, starts, sizes
        at, cells, firsts = ranges(starts, sizes), owners_of(sizes), offsets_of(sizes)[:-1]
        crowds = points[order[at]]
        crowds -= np.minimum.reduceat(crowds, firsts)[cells]
        spans = np.maximum.reduceat(crowds, firsts).max(axis=1)
        if not spans.max() > 0:
            return order, starts, sizes
        keys = hilbert_keys(crowds / np.where(spans > 0, spans, 1)[cells, None])
        by_key = np.lexsort((keys, cells))
        order[at] = order[at][by_key]
        is_first[at[1:]] |= np.diff(keys[by_key]) != 0


def hilbert_keys(points: Array) -> Array:
    """Return the position of each of (n, 2) points along a Hilbert curve.

    Unlike a Z curve it never jumps, so every run of it has a compact box.
    """
    keys = np.zeros(len(points), np.int64)
    if not len(points):
        return keys
    xmin, ymin, xmax, ymax = bounds_of(points)
    scale = (2**_BITS - 1) / max(xmax - xmin, ymax - ymin, 1e-200)
    x = ((points[:, 0] - xmin) * scale).astype(np.int32)
    y = ((points[:, 1] - ymin) * scale).astype(np.int32)
    digits, turns = _hilbert_steps()
    mask = 2**_BITS_AT_ONCE - 1
    turn = np.zeros(len(points), np.int32)
    for shift in range(_BITS - _BITS_AT_ONCE, -1, -_BITS_AT_ONCE):
        entry = (turn << _BITS_AT_ONCE | x >> shift & mask) << _BITS_AT_ONCE | y >> shift & mask
        keys, turn = keys << 2 * _BITS_AT_ONCE | digits.take(entry), turns.take(entry)
    return keys


@cache
def _hilbert_steps() -> tuple[Array, Array]:
    """Return look-up tables of a key's next bits, and of the curve's orientation after them.

    Both are indexed by the orientation and some bits of x and y. An orientation is whether the
    curve is mirrored, and whether it is transposed.
    """
    side = 2**_BITS_AT_ONCE
    is_mirrored, is_transposed, x, y = np.indices((2, 2, side, side), np.int32).reshape(4, -1)
    digits = np.zeros(len(x), np.int64)
    for bit in reversed(range(_BITS_AT_ONCE)):
        right, up = (x >> bit & 1) ^ is_mirrored, (y >> bit & 1) ^ is_mirrored
        right, up = np.where(is_transposed, [up, right], [right, up])
        digits = digits << 2 | (3 * right) ^ up
        is_mirrored, is_transposed = is_mirrored ^ (right & ~up), is_transposed ^ (1 - up)
    return digits, 2 * is_mirrored + is_transposed

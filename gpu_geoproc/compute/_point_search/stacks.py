"""Stacks of equal points, such as addresses that were geocoded to a town's centre."""

from __future__ import annotations

import numpy as np

from .._arrays import Array

_SAMPLE_STEP = 17


def has_stack(points: Array, least: int = 8) -> bool:
    """Return whether `least` points of a sample coincide.

    A stack that is large enough to cost time shows in a sample, which is quick to sort.
    """
    sample = points[::_SAMPLE_STEP]
    keys = np.sort(sample[:, 0] + np.pi * sample[:, 1])
    return bool((keys[least - 1 :] == keys[: 1 - least]).any())


def sorted_into_stacks(rows: Array) -> tuple[Array, Array]:
    """Return an order that puts equal rows together, and which places in it begin a new group."""
    order = np.lexsort(rows.T)
    return order, np.append(True, (rows[order[1:]] != rows[order[:-1]]).any(axis=1))


def distinct(rows: Array) -> tuple[Array, Array]:
    """Group equal rows, and return each group's first row and each row's group.

    The first rows are in ascending order.
    """
    order, is_first = sorted_into_stacks(rows)
    leaders = np.empty(len(rows), np.int64)
    leaders[order] = order[is_first][np.cumsum(is_first) - 1]
    is_leader = leaders == np.arange(len(rows))
    return np.flatnonzero(is_leader), (np.cumsum(is_leader) - 1)[leaders]


def unstacked(points: Array) -> tuple[Array, Array | slice]:
    """Return one point of each stack, and the index that spreads their results over all again."""
    if not has_stack(points):
        return points, slice(None)
    firsts, spots = distinct(points)
    return points[firsts], spots


def without_surplus(points: Array, keep: int) -> Array | None:
    """Return the indexes of the first `keep` points of each stack, or None if that is all points.

    A whole stack would otherwise tie in every search.
    """
    x = np.sort(points[:, 0])
    if not (x[keep:] == x[:-keep]).any():
        return None
    order = np.lexsort(points.T[::-1])
    surplus = (points[order[keep:]] == points[order[:-keep]]).all(axis=1)
    return np.sort(np.append(order[:keep], order[keep:][~surplus])) if surplus.any() else None

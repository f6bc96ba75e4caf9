"""Finds stacks of equal geometries, such as addresses that were geocoded to a town's centre.

All the members of a stack tie, so a search would measure every one. With a stack's members side by
side in the tree, it measures the first few and passes over the rest.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._arrays import Array, owners_of, ranges


def stacked(
    order: Array, starts: Array, sizes: Array, keys_of: Callable[[Array], Array]
) -> Array | None:
    """Sort some runs of `order` in place, so that equal geometries follow each other by row.

    Return for each position that of its stack's first member, or None if there is no stack.
    """
    if not len(starts):
        return None
    at, runs = ranges(starts, sizes), owners_of(sizes)
    rows = order[at]
    keys = keys_of(rows)
    by_key = np.lexsort((rows, *keys.T, runs))
    order[at], keys = rows[by_key], keys[by_key]
    is_copy = (keys[1:] == keys[:-1]).all(axis=1) & (runs[1:] == runs[:-1])
    if not is_copy.any():
        return None
    firsts = np.arange(len(order))
    firsts[at[1:][is_copy]] = 0
    return np.maximum.accumulate(firsts)

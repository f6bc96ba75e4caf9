"""Guards for SciPy's k-d tree, against the cases in which a query measures every point."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...runtime.progress import checkpoint
from .._arrays import Array, join_columns, slices
from .stacks import has_stack, without_surplus

_PAIRS_BETWEEN_CHECKS = 1e8
_LEAST_QUERIES = 512


def without_stacks(points: Array, keep: int, leaf_size: int = 10) -> Any:
    """Build a tree for the distances of up to `keep` nearest points.

    SciPy cannot divide a stack of equal points, so only that many of each are indexed.
    """
    from scipy.spatial import KDTree

    if has_stack(points) and (kept := without_surplus(points, keep)) is not None:
        points = points[kept]
    return KDTree(points, leaf_size, balanced_tree=False, compact_nodes=False)


def query(
    tree: Any, points: Array, ranks: int | Sequence[int], limit: float = np.inf
) -> tuple[Array, Array]:
    """Call `tree.query` on a few points at a time, so that a cancel is noticed.

    It cannot be interrupted, and from the centre of a circle of points it measures them all.
    """
    found = []
    for block in slices(max(len(points), 1), max(_PAIRS_BETWEEN_CHECKS / tree.n, _LEAST_QUERIES)):
        checkpoint()
        found.append(tree.query(points[block], ranks, distance_upper_bound=limit))
    if len(found) == 1:
        return found[0]
    distances, indexes = join_columns(found)
    return distances, indexes

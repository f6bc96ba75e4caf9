"""The one rule that ranks neighbours at the same distance."""

from __future__ import annotations

import numpy as np

from .._arrays import Array, offsets_of


def with_ties_broken(
    order: Array, owners: Array, distances: Array, targets: Array, tie: float
) -> Array:
    """Put each run of tied pairs in the order of their targets, changing `order` in place.

    `order` sorts pairs by their `owners`, which are already in that order, and then by distance.
    Distances that follow each other within the `tie` form a run.
    """
    tied = (np.diff(distances[order]) <= tie) & (np.diff(owners) == 0)
    if tied.any():
        members = np.flatnonzero(np.append(tied, False) | np.append(False, tied))
        by_target = np.lexsort((targets[order[members]], offsets_of(~tied)[members]))
        order[members] = order[members][by_target]
    return order

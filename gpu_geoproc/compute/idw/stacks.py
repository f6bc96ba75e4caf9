"""Merging of stacks: many samples at one spot, such as addresses geocoded to a town's centre.

They all tie, so every cell near them would visit them all. A few of each stack are kept, enough to
fill a neighbourhood, and the first of those stands for the rest: it has their number as its mass,
and their mean as its value.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._arrays import Array
from .._point_search.stacks import has_stack, sorted_into_stacks
from ..geodesy import Metric

_LEAST_WORTH_MERGING = 64


@dataclass(frozen=True)
class MergedStacks:
    kept: Array
    """The indexes of the samples that stay, in their order."""
    values: Array
    """The values of the samples that stay."""
    masses: Array
    """The number of samples that each of those stands for."""
    means_of_others: Array
    """The mean of the other values in each sample's stack, or NaN for a sample in none."""


def merged(
    on_map: Array, values: Array, keep: int, alone_in: tuple[Metric, Array] | None
) -> MergedStacks | None:
    """Cut each stack down to `keep` samples, or return None if no stack is worth merging.

    `alone_in` is a metric and the samples in its coordinates. With it, a stack that ties in
    distance with some other sample is left as it is.
    """
    least = keep + _LEAST_WORTH_MERGING
    if not has_stack(on_map, 3):
        return None
    order, is_first = sorted_into_stacks(on_map)
    starts = np.flatnonzero(is_first)
    spot = np.cumsum(is_first) - 1
    sizes = np.diff(starts, append=len(order))
    rank = np.arange(len(order)) - starts[spot]
    is_stack = sizes > least
    if alone_in and is_stack.any():
        is_stack[is_stack] = _are_alone(*alone_in, order[starts], is_stack)
    if not is_stack.any():
        return None

    is_surplus = is_stack[spot] & (rank >= keep)
    is_pooled = is_surplus | is_first
    masses, means = np.ones(len(order)), values.copy()
    masses[order[starts]] = np.bincount(spot, is_pooled)
    means[order[starts]] = (
        np.add.reduceat(values[order] * is_pooled[:, None], starts) / masses[order[starts], None]
    )
    others = np.full(values.shape, np.nan)
    members = np.flatnonzero(is_stack[spot])
    totals = np.add.reduceat(values[order], starts)[spot[members]]
    others[order[members]] = (totals - values[order[members]]) / (sizes[spot[members], None] - 1)
    kept = np.sort(order[~is_surplus])
    return MergedStacks(kept, means[kept], masses[kept], others)


def _are_alone(metric: Metric, points: Array, spots: Array, chosen: Array) -> Array:
    from scipy.spatial import cKDTree

    space = metric.embed(*points[spots].T)
    reach = float(metric.reach(metric.tie))
    return cKDTree(space).query_ball_point(space[chosen], reach, return_length=True) == 1

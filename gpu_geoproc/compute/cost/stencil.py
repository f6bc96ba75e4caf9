"""The update of one cell from its neighbours. This is the twin of the offers in kernels.cu.

A path reaches a cell from some point of the line between a neighbour at its side, a, and one at its
corner, b (Tsitsiklis, "Efficient algorithms for globally optimal trajectories", 1995). A step to
either costs its length times the mean of both cells' costs, which gives the offers E_a and E_b.
With the lesser mean c, the step's length h to a, and s from a to b, the slope along that line is

    d = (E_a - c h - E_b + c sqrt(h^2 + s^2)) / s,

and the best point between them offers E_a - c h + h sqrt(c^2 - d^2). No offer falls when a
neighbour's total rises, so any order of updates ends at the same totals.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._arrays import Array

TILE = 32  # This must equal COST_TILE in kernels.cu, and the next two the constants there.
SETTLED = np.float32(1 - 1e-6)
"""A total that falls by a smaller share than this leaves its neighbours as they are."""
_RISE, _LEAST_RISE = np.float32(1 + 2.4e-7), np.float32(1e-20)


@dataclass(frozen=True)
class CostGrid:
    """Costs and lengths in float32, scaled so that both are usually near 1."""

    costs: Array
    """The cost of a unit of length in each cell, which is infinite where nothing passes."""
    widths: Array
    heights: Array
    """These two have the size of each row's cells."""
    wraps: bool
    """Whether the last column borders the first, as on a map of the world."""

    def sizes_at(self, rows: Array) -> tuple[Array, Array]:
        return self.widths.take(rows, mode="clip"), self.heights.take(rows, mode="clip")


def above(totals: Array) -> Array:
    """Return the least that a cell may have after these, so that a path never runs in a circle."""
    return totals * _RISE + _LEAST_RISE


def step_offer(cost: Array, other_cost: Array, total: Array, length: Array) -> Array:
    return np.maximum(total + (cost + other_cost) * (length / 2), above(total))


def between_offer(
    cost: Array, side: tuple[Array, Array], corner: tuple[Array, Array], h: Array, s: Array
) -> tuple[Array, Array]:
    """Return the offer from between two neighbours, or infinity, and its share of the way to b.

    Each neighbour is given as its cost and its total.
    """
    diagonal = np.sqrt(h * h + s * s)
    least = np.minimum(side[0], corner[0])
    c = (cost + least) / 2
    start = side[1] + (side[0] - least) * (h / 2)
    slope = (start - corner[1] - (corner[0] - least) * (diagonal / 2)) / s
    is_between = (slope > 0) & (slope * diagonal < c * s)
    along = np.sqrt(np.abs(c * c - slope * slope))
    offer = np.maximum(start + h * along, above(np.maximum(side[1], corner[1])))
    return np.where(is_between, offer, np.float32(np.inf)), slope * h / (along * s)

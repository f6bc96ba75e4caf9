"""Traces the outlines of labelled points on a lattice, by marching squares."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import shapely
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from .._arrays import Array, crosses, is_run_start
from .lattice import STEPS, RoadLattice

_WEST = 2
_CLEARANCE = 0.02  # An outline keeps this share of a step from every point, so that none touch.
Crossing = Callable[[Array, Array], Array]
"""Takes labelled points and a neighbour of each, and gives the share of the way to the border."""


def trace(
    lattice: RoadLattice, labels: Array, members: Array, crossing: Crossing
) -> tuple[Array, Array]:
    """Return the polygons round the `members`, and the label of each. Other labels are -1.

    An outline has a vertex between each point and each neighbour with another label. Both of them
    get the very same one, so polygons do not overlap.
    """
    around = lattice.neighbours
    rows, ways = np.nonzero(labels[members, None] != labels[around[:, members]].T)
    inner = members[rows]
    outer, own = around[ways, inner], labels[inner]
    if not len(inner):
        return np.zeros(0, object), own

    # With its points on the left, an outline turns round this point, goes on, or turns away.
    left = (ways + 1) % 4
    beside = around[left, inner]
    corner = np.where(beside < len(labels) - 1, around[ways, beside], around[left, outer])
    turns_in = labels[beside] != own
    turns_out = ~turns_in & (labels[corner] == own)
    keys = 4 * inner.astype(np.int64) + ways
    following = np.searchsorted(
        keys,
        np.select(
            [turns_in, turns_out],
            [keys - ways + left, 4 * corner.astype(np.int64) + (ways + 3) % 4],
            4 * beside.astype(np.int64) + ways,
        ),
    )

    is_swapped = (labels[outer] >= 0) & (outer < inner)
    first, second = np.where(is_swapped, [outer, inner], [inner, outer])
    steps = lattice.step * STEPS[:, ::-1][np.where(is_swapped, (ways + 2) % 4, ways)]
    shares = crossing(first, second).clip(_CLEARANCE, 1 - _CLEARANCE)
    vertices = lattice.points[first] + shares[:, None] * steps
    # Where three labels meet in a square, their outlines meet in its middle, and leave no gap.
    square = labels[[inner, outer, corner, beside]]
    is_meeting = (square[0] != square[2]) & (square[1] != square[3])
    is_meeting &= (square != np.roll(square, 1, axis=0)).sum(axis=0) > 2
    halves = STEPS[ways] + STEPS[left]
    middles = (
        np.column_stack([2 * lattice.columns[inner], 2 * lattice.rows[inner]]) + halves[:, ::-1]
    )

    rings, order = _cycles(following)
    is_used = np.column_stack([np.ones(len(order), bool), is_meeting[order]])
    points = np.stack([vertices[order], middles[order] * (lattice.step / 2)], axis=1)[is_used]
    owners = rings[order].repeat(is_used.sum(axis=1))
    origins = vertices[order[is_run_start(rings[order])]][rings]
    is_hole = np.bincount(rings, crosses(vertices - origins, vertices[following] - origins)) < 0

    shells = _polygon_of_rings(lattice, inner, ways, rings)
    by_polygon = np.lexsort((is_hole, shells))
    polygons = shapely.polygons(
        shapely.linearrings(points, indices=owners)[by_polygon], indices=shells[by_polygon]
    )
    found = np.empty(len(polygons), own.dtype)
    found[shells[rings]] = own
    return polygons, found


def _components(count: int, firsts: Array, seconds: Array) -> Array:
    graph = coo_matrix((np.ones(len(firsts), bool), (firsts, seconds)), (count, count))
    return connected_components(graph, directed=False)[1]


def _cycles(following: Array) -> tuple[Array, Array]:
    """Return the cycle of each element of a permutation, and the order that walks them all."""
    every = np.arange(len(following))
    cycles = _components(len(every), every, following)
    lasts = np.zeros(cycles.max() + 1, np.int64)
    lasts[cycles] = every
    ahead, steps = following.copy(), np.ones(len(every), np.int64)
    ahead[lasts], steps[lasts] = lasts, 0
    while (further := steps[ahead]).any():
        steps, ahead = steps + further, ahead[ahead]
    return cycles, np.lexsort((-steps, cycles))


def _polygon_of_rings(lattice: RoadLattice, inner: Array, ways: Array, rings: Array) -> Array:
    """Return the polygon of each ring. The two at the ends of a run of equal labels share one."""
    ends = np.flatnonzero(ways % 2 == 0)
    ends = ends[
        np.lexsort((ways[ends] != _WEST, lattice.columns[inner[ends]], lattice.rows[inner[ends]]))
    ]
    return _components(rings.max() + 1, rings[ends[::2]], rings[ends[1::2]])

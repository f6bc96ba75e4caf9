"""The tree of tiles that makes IDW over all samples close to linear.

Across a tile, the weight of a sample that lies well outside it is smooth, so a polynomial through
a small grid of Chebyshev nodes follows it closely. Going down the tree, each tile adds the samples
that have just become far to the two sums at its nodes, and hands them to its children by
interpolation, which loses nothing. Leaves add the few near samples directly.

This is the downward pass of an interpolation-based fast multipole method (Fong and Darve, "The
black-box fast multipole method", J. Comput. Phys. 228, 2009), with no tree over the samples. For a
tile with nodes (x_i, y_j) and Lagrange polynomials L_i, a far sample's weight is

    w(x, y) = sum over i and j of L_i(x) L_j(y) w(x_i, y_j).

That is linear in w, so sum(w z) and sum(w) over all far samples are interpolated in the same way.

Every single weight is kept to a relative error of 8e-6, so the result holds for any values.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .._arrays import Array, owners_of, ranks_in_runs, run_starts
from .._interpolation.targets import TargetSites
from .problem import IdwProblem

# Up to each power: the tile radii from which a sample is far, and the nodes on a side. These are
# the cheapest pairs that keep the error above; the tests measure it again.
SCHEMES = {
    0.5: (2.0, 9),
    1: (2.0, 10),
    2: (2.0, 12),
    3: (2.0, 14),
    4: (2.0, 16),
    6: (2.0, 20),
    10: (2.5, 21),
    16: (3.0, 24),
    22: (4.0, 23),
    30: (5.0, 23),
}
_POINTS_IN_LEAF = 256
_FEWEST_FLOAT32_SAMPLES = 250
_DIRECT_UP_TO_SAMPLES = 24


@dataclass(frozen=True)
class TileLevel:
    """One level of the tree: tiles of one size. Each array has a first axis of tiles."""

    parents: Array
    """Each tile's index in the level above."""
    boxes: Array
    """Each tile's centre x and y, half width and half height, on the map."""
    nodes: TargetSites
    """Each tile's lattice of Chebyshev nodes."""
    centres: Array
    """The tiles' centres, in the space of `Metric.embed`."""
    far_band: Array
    """A sample is far if its squared separation from the centre lies strictly between these two."""


@dataclass(frozen=True)
class TileTree:
    """The tiles over a piece's targets, from the root down, with `order` nodes on a side."""

    order: int
    levels: list[TileLevel]
    rows: Array
    columns: Array
    """`rows` and `columns` index each leaf's targets among the sites. Some may repeat."""


@dataclass(frozen=True)
class SampleLists:
    """A list of sample indexes for each tile, stored end to end."""

    samples: Array
    offsets: Array

    def chunks(self, lists: Array, length: int) -> Array:
        """Cut the lists into chunks of at most `length`, as rows of (i, start, stop).

        The chunks with the number i cover the list lists[i].
        """
        starts, stops = self.offsets[lists], self.offsets[lists + 1]
        counts = -(-(stops - starts) // length)
        tile = owners_of(counts)
        start = starts[tile] + ranks_in_runs(counts) * length
        return np.column_stack([tile, start, np.minimum(start + length, stops[tile])])


def may_sum_in_float32(problem: IdwProblem) -> bool:
    """Return whether float32 pays. With few samples, float64's digits cost next to nothing."""
    return len(problem.points) >= _FEWEST_FLOAT32_SAMPLES


def chebyshev_nodes(order: int) -> Array:
    """Return the Chebyshev nodes x_i = cos(pi (i + 1/2) / order), in -1..1."""
    return np.cos(np.pi * (np.arange(order) + 0.5) / order)


def barycentric_basis(order: int) -> Array:
    """Return two rows: the Chebyshev nodes x_i, and their weights b_i in `lagrange`."""
    nodes = chebyshev_nodes(order)
    return np.stack([nodes, (-1) ** np.arange(order) * np.sqrt(1 - nodes**2)])


def lagrange(order: int, coordinates: Array, centre: Array, half: Array) -> Array:
    """Evaluate each node's Lagrange polynomial, along a new last axis.

    This is the barycentric formula:

        L_i(x) = (b_i / (x - x_i)) / sum over k of b_k / (x - x_k),  b_i = (-1)^i sqrt(1 - x_i^2)

    See Berrut and Trefethen, "Barycentric Lagrange interpolation", SIAM Review 46, 2004.
    """
    position = ((coordinates - centre) / np.maximum(half, 1e-300)).clip(-1, 1)
    nodes, weights = barycentric_basis(order)
    gaps = position[..., None] - nodes
    terms = weights / np.where(gaps == 0, 1e-200, gaps)
    return terms / terms.sum(axis=-1, keepdims=True)


def build_tree(problem: IdwProblem, sites: TargetSites) -> TileTree:
    separation, order = next(SCHEMES[top] for top in SCHEMES if problem.options.power <= top)
    if problem.grid:
        # Where samples are sparse, larger leaves have less overhead and few more near samples.
        cells_each = problem.grid.window.cells / len(problem.points)
        side = (32, 64, 128)[np.digitize(cells_each, (600, 1e4))]
        rows, columns, parents = _grid_leaves(sites.shape, side)
        x, y = sites.map_x[0, columns], sites.map_y[rows, 0]
    else:
        rows, columns, parents = _point_leaves(sites)
        x, y = sites.map_x[0, columns], sites.map_y[0, columns]
    low = np.column_stack([x.min(axis=1), y.min(axis=1)])
    high = np.column_stack([x.max(axis=1), y.max(axis=1)])

    if len(problem.points) <= _DIRECT_UP_TO_SAMPLES or math.prod(sites.shape) <= 2 * order**2:
        level = _level(problem, np.zeros(len(low), np.int64), low, high, 1, math.inf)
        return TileTree(1, [level], rows, columns)
    levels = []
    for parent in parents:
        levels.append(_level(problem, parent, low, high, order, separation))
        by_parent = np.argsort(parent, kind="stable")
        starts = run_starts(parent[by_parent])
        low = np.minimum.reduceat(low[by_parent], starts)
        high = np.maximum.reduceat(high[by_parent], starts)
    return TileTree(order, levels[::-1], rows, columns)


def _grid_leaves(shape: tuple[int, ...], side: int) -> tuple[Array, Array, list[Array]]:
    """Return each square leaf's rows and columns, and each level's parents from the leaves up."""
    down, across = (-(-length // side) for length in shape)
    i, j = np.divmod(np.arange(down * across), across)
    rows = np.minimum(i[:, None] * side + np.arange(min(side, shape[0])), shape[0] - 1)
    columns = np.minimum(j[:, None] * side + np.arange(min(side, shape[1])), shape[1] - 1)
    parents = []
    while True:
        i, j = np.divmod(np.arange(down * across), across)
        down, across = (down + 1) // 2, (across + 1) // 2
        parents.append(i // 2 * across + j // 2)
        if len(i) == 1:
            return rows, columns, parents


def _point_leaves(sites: TargetSites) -> tuple[Array, Array, list[Array]]:
    """Return what `_grid_leaves` does, by median splits of points across their longer side."""
    count = sites.shape[1]
    depth = max(0, math.ceil(math.log2(count / _POINTS_IN_LEAF)))
    members = np.minimum(np.arange(-(-count >> depth) << depth), count - 1)[None]
    for _ in range(depth):
        x, y = sites.map_x[0, members], sites.map_y[0, members]
        along = np.where((np.ptp(x, axis=1) > np.ptp(y, axis=1))[:, None], x, y)
        half = members.shape[1] // 2
        members = np.take_along_axis(members, np.argpartition(along, half), 1).reshape(-1, half)
    sizes = [1 << level for level in range(depth, 0, -2)] + [1]
    return np.zeros((len(members), 1), np.int64), members, [np.arange(size) // 4 for size in sizes]


def _level(
    problem: IdwProblem, parents: Array, low: Array, high: Array, order: int, separation: float
) -> TileLevel:
    metric = problem.options.metric
    nodes = chebyshev_nodes(order)
    middle, half = (low + high) / 2, (high - low) / 2
    map_x = middle[:, 0, None, None] + half[:, 0, None, None] * nodes
    map_y = middle[:, 1, None, None] + half[:, 1, None, None] * nodes[:, None]
    sites = TargetSites.at(map_x, map_y, metric, problem.options.frame)
    middles = TargetSites.at(middle[:, 0], middle[:, 1], metric, problem.options.frame)
    centres = metric.embed(middles.x, middles.y)

    band = np.full((len(low), 2), np.inf)
    if separation < math.inf and metric.is_planar:
        # The margin keeps the rounding of large coordinates small beside a far sample's distance.
        band[:, 0] = (separation * np.hypot(*half.T) + 1e-9 * np.abs(middle).max(axis=1)) ** 2
    elif separation < math.inf:
        band = _band_on_sphere(
            metric.embed(sites.x, sites.y), centres, separation, metric.surface.f
        )
    return TileLevel(parents, np.hstack([middle, half]), sites, centres, band)


def _band_on_sphere(nodes: Array, centres: Array, separation: float, flattening: float) -> Array:
    """Return the band of squared chords in which a sample is far from each tile on the Earth.

    Distance has a second kink around a tile's antipode, so samples there count as near too. A tile
    that the map bends too much for a polynomial has no far samples at all.
    """
    order = nodes.shape[1]
    away = nodes - centres[:, None, None]
    radius = np.sqrt(np.einsum("tijk,tijk->tij", away, away).max(axis=(1, 2)))
    # The Chebyshev coefficients of the map over the tile: c_m = 2 / order sum_i T_m(x_i) f(x_i).
    # Those from degree 2 measure how it bends, and the last ones what a polynomial leaves out.
    basis = np.cos(np.arange(order)[:, None] * np.arccos(chebyshev_nodes(order))) * 2 / order
    spectrum = np.abs(basis @ away.transpose(3, 0, 1, 2) @ basis.T).max(axis=0)
    degree = np.maximum.outer(np.arange(order), np.arange(order))
    is_plain = spectrum[:, degree >= 2].sum(axis=1) <= 0.15 * radius + 1e-13
    is_plain &= spectrum[:, degree == order - 1].max(axis=1) <= 1e-7 * radius + 1e-14

    near = 1.15 * separation * radius + 1e-9
    beyond = np.pi - near - 2 * np.pi * flattening
    # An angle a on the unit sphere has the chord 2 sin(a / 2).
    band = (2 * np.sin(np.column_stack([near, beyond]) / 2)) ** 2
    return np.where((is_plain & (near < beyond))[:, None], band, np.inf)

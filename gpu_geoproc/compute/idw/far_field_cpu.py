"""Descends the tree of `far_field` in NumPy, depth first."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...runtime.progress import checkpoint
from ..arrays import Array, paired, slices
from .far_field import Level, Tree, build_tree, lagrange
from .problem import Cells, Problem, Sites, Spots
from .weights import exact_below, inverse_power, squared_arcs, weighted_means

# Pairs in a block: within the L2 cache, and too few for BLAS to start threads of its own.
_BLOCK_PAIRS = 48_000


class FarField:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._metric = problem, problem.options.metric
        self._space = np.ascontiguousarray(self._metric.embed(*problem.points.T).T)

    def __call__(self, piece: Cells | Spots) -> Array:
        sites = self._problem.sites(piece)
        tree, means = build_tree(self._problem, sites), np.empty(sites.shape)
        everything = np.arange(len(self._problem.points)), self._space, self._problem.values
        with np.errstate(all="ignore"):
            for tile in range(len(tree.levels[0].parents)):
                self._descend(
                    tree, sites, means, 0, tile, everything, np.zeros((2, tree.order, tree.order))
                )
        return self._problem.restore(means)

    def _descend(
        self,
        tree: Tree,
        sites: Sites,
        means: Array,
        depth: int,
        tile: int,
        samples: tuple[Array, ...],
        sums: Array,
    ) -> None:
        """`samples` are those not yet in `sums`, the two sums at this tile's nodes."""
        level, (numbers, space, values) = tree.levels[depth], samples
        away = space - level.centres[tile, :, None]
        squared = np.einsum("ds,ds->s", away, away)
        is_far = (squared > level.far_band[tile, 0]) & (squared < level.far_band[tile, 1])
        if is_far.any():
            far, near = np.flatnonzero(is_far), np.flatnonzero(~is_far)
            nodes = level.nodes.x[tile], level.nodes.y[tile]
            added = self._sums(*nodes, (numbers[far], space.take(far, 1), values[far]), check=False)
            sums = sums + added.reshape(sums.shape)
            samples = numbers[near], space.take(near, 1), values[near]

        if depth + 1 == len(tree.levels):
            self._finish(tree, sites, means, tile, samples, sums)
            return
        below = tree.levels[depth + 1]
        for child in np.flatnonzero(below.parents == tile):
            nodes = below.nodes.map_x[child], below.nodes.map_y[child]
            self._descend(
                tree, sites, means, depth + 1, child, samples, _inherit(level, tile, sums, *nodes)
            )

    def _finish(
        self,
        tree: Tree,
        sites: Sites,
        means: Array,
        tile: int,
        near: tuple[Array, ...],
        sums: Array,
    ) -> None:
        rows, columns = tree.rows[tile, :, None], tree.columns[tile, None]
        map_x, map_y, x, y = (
            array[
                rows if len(array) > 1 else rows[:1] * 0,
                columns if array.shape[1] > 1 else columns[:, :1] * 0,
            ]
            for array in (sites.map_x, sites.map_y, sites.x, sites.y)
        )
        own = None if sites.own is None else sites.own[columns[0]]
        far = _inherit(tree.levels[-1], tile, sums, map_x, map_y).reshape(2, -1)
        total = far + self._sums(x, y, near, own)
        leaf = total[0] / total[1]
        again = np.flatnonzero(~np.isfinite(total).all(axis=0))
        if len(again):
            targets = paired(x, y)
            for part in slices(len(again), _BLOCK_PAIRS / max(1, len(near[0]))):
                these = again[part]
                leaf[these] = self._carefully(
                    targets[these], None if own is None else own[these], near, far[:, these]
                )
        means[rows, columns] = leaf.reshape(len(rows), -1)

    def _sums(
        self,
        x: Array,
        y: Array,
        samples: tuple[Array, ...],
        own: Array | None = None,
        check: bool = True,
    ) -> Array:
        """sum(w z) and sum(w) at each target. One matrix product gives |t|^2 - 2 t.s + |s|^2, which
        cancels for a very close sample; with `check`, such a target's sums are NaN."""
        problem, metric, (numbers, space, values) = self._problem, self._metric, samples
        targets = metric.embed(x, y).reshape(-1, len(space)).T
        sums = np.zeros((2, targets.shape[1]))
        if not len(numbers):
            return sums + 0 * targets[0]
        origin = np.nan_to_num(targets[:, targets.shape[1] // 2, None])
        scale = 1 / problem.length if metric.is_planar else 1.0
        smoothing = (problem.options.smoothing / problem.length) ** 2
        right = np.ones((len(space) + 2, targets.shape[1]))
        right[:-2] = (targets - origin) * scale
        right[-2] = np.einsum("dt,dt->t", right[:-2], right[:-2])
        left = np.ones((len(space) + 2, len(numbers)))
        left[:-2] = (space - origin) * (-2 * scale)
        left[-1] = np.einsum("ds,ds->s", left[:-2], left[:-2]) / 4 + smoothing * metric.is_planar
        factors = np.stack([values, left[-2]])

        closest = np.full(targets.shape[1], np.inf)
        for block in slices(len(numbers), _BLOCK_PAIRS / targets.shape[1]):
            checkpoint()
            squared = left[:, block].T @ right
            itself = None if own is None else numbers[block, None] == own
            if itself is not None:
                squared[itself] = 1.0 + np.nanmax(right[-2]) * metric.is_planar
            if check:
                np.minimum(closest, squared.min(axis=0), out=closest)
            if not metric.is_planar:
                squared = self._on_ground(squared, numbers[block], x, y, targets[2]) + smoothing
            weights = inverse_power(squared, problem.options.power)
            if itself is not None:
                weights[itself] = 0
            sums += factors[:, block] @ weights
        sums[:, closest <= 1e-7 * right[-2] + 1e-26 * (not metric.is_planar)] = np.nan
        return sums

    def _on_ground(
        self, squared_chords: Array, numbers: Array, x: Array, y: Array, z: Array
    ) -> Array:
        problem, surface = self._problem, self._metric.surface
        squared = squared_arcs(squared_chords, self._space[2, numbers, None], z, surface.f)
        sample, target = np.nonzero(squared_chords > 4 * (1 - exact_below(problem.options)))
        if len(sample):
            exact = self._metric.distance(
                *problem.points[numbers[sample]].T, *paired(x, y)[target].T
            )
            squared[sample, target] = (exact / surface.a) ** 2
        return squared * (surface.a / problem.length) ** 2

    def _carefully(
        self, targets: Array, own: Array | None, near: tuple[Array, ...], far: Array
    ) -> Array:
        """Means for targets on or next to a sample."""
        problem, (numbers, _, values) = self._problem, near
        if not len(numbers):
            return np.full(len(targets), np.nan)
        distances = self._metric.distance(
            targets[:, :1], targets[:, 1:], *problem.points[numbers].T
        )
        if own is not None:
            distances[own[:, None] == numbers] = np.inf
        squared = (distances**2 + problem.options.smoothing**2) / problem.length**2
        weights = np.where(np.isinf(distances), 0, inverse_power(squared, problem.options.power))
        total = far + np.stack([weights @ values, weights.sum(axis=1)])
        # Where a weight overflows, the far samples' are nothing beside it.
        alone = weighted_means(
            distances[None], values[None], replace(problem.options, min_points=1)
        )[0]
        return np.where(np.isfinite(total).all(axis=0), total[0] / total[1], alone)


def _inherit(level: Level, tile: int, sums: Array, x: Array, y: Array) -> Array:
    """The tile's two polynomials at a lattice, x (1, b) by y (a, 1), or at points (1, b)."""
    centre_x, centre_y, half_x, half_y = level.boxes[tile]
    across = lagrange(sums.shape[1], x[0], centre_x, half_x)
    down = lagrange(sums.shape[1], y.ravel(), centre_y, half_y)
    if y.shape[1] == 1:
        return down @ sums @ across.T
    return np.einsum("ctj,tj->ct", down @ sums, across)

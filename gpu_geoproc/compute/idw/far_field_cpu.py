"""IDW over all samples in NumPy, by the method of far_field.py. It is the twin of far_field.cu."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...runtime.progress import checkpoint
from .._arrays import Array, offsets_of, paired, ranges, run_starts, slices, weighted_slices
from .._interpolation.targets import PointBlock, Tile
from ..geodesy.arcs import squared_embedded
from .far_field import SampleLists, TileLevel, build_tree, lagrange, may_sum_in_float32
from .problem import IdwProblem
from .weights import inverse_power, tolerance, weighted_means

# The pairs in one call to NumPy. With fewer, threads spend their time waiting for the GIL.
_BLOCK_PAIRS = 400_000
_SEPARATED_PAIRS = 100_000

Measure = Callable[[Array, Array], Callable[[slice], Array]]
"""A function that takes tiles and a row of samples for each, and returns another. That one takes a
slice of those tiles, and gives the smoothed squared distances from their targets to their samples,
in the problem's unit of length.
"""


class FarFieldSolver:
    """Descends the tree of tiles, a level at a time."""

    def __init__(self, problem: IdwProblem) -> None:
        self._problem = problem
        self._metric = problem.options.metric
        self._space = np.ascontiguousarray(self._metric.embed(*problem.points.T).T)
        is_simple = self._metric.is_planar and problem.options.power in (1, 2, 3)
        self._real = np.float32 if is_simple and may_sum_in_float32(problem) else np.float64
        self._smoothing = (problem.options.smoothing / problem.length) ** 2

    def __call__(self, piece: Tile | PointBlock) -> Array:
        sites = self._problem.sites(piece)
        count = len(self._problem.points)
        tree = build_tree(self._problem, sites)
        near = SampleLists(np.arange(count, dtype=np.int32), np.array([0, count]))
        above = None
        fields = self._problem.fields
        # Each tile's nodes hold sum(w z) of each field, and then sum(w).
        sums = np.zeros((len(tree.levels[0].parents), fields + 1, tree.order, tree.order))
        rows, columns = tree.rows[:, :, None], tree.columns[:, None]
        with np.errstate(all="ignore"):
            for level in tree.levels:
                near, far = self._separate(level, near)
                if above is not None:
                    nodes = level.nodes.map_x, level.nodes.map_y
                    sums = _inherit(above.boxes[level.parents], sums[level.parents], *nodes)
                self._accumulate(far, self._to_nodes(level), None, sums)
                above = level

            map_x, map_y, x, y = (
                _at(array, rows, columns) for array in (sites.map_x, sites.map_y, sites.x, sites.y)
            )
            own = None if sites.own is None else sites.own[columns]
            sums = _inherit(tree.levels[-1].boxes, sums, map_x, map_y)
            self._accumulate(near, self._to_targets(x, y), own, sums)
            means = np.empty((fields, *sites.shape))
            means[:, rows, columns] = self._finish(near, x, y, own, sums)
        return self._problem.restore(means)

    def _separate(
        self, level: TileLevel, inherited: SampleLists
    ) -> tuple[SampleLists, SampleLists]:
        """Divide the samples that are near each tile's parent into near and far for the tile."""
        chunks = inherited.chunks(level.parents, _SEPARATED_PAIRS)
        tiles, starts, counts = chunks[:, 0], chunks[:, 1], chunks[:, 2] - chunks[:, 1]
        near, far = [inherited.samples[:0]], [inherited.samples[:0]]
        far_counts = np.zeros(len(chunks))
        for block in weighted_slices(counts, _SEPARATED_PAIRS):
            checkpoint()
            samples = inherited.samples.take(ranges(starts[block], counts[block]))
            bands = (*level.centres[tiles[block]].T, *level.far_band[tiles[block]].T)
            *centre, far_from, far_to = (np.repeat(values, counts[block]) for values in bands)
            squared = sum(
                (a.take(samples) - c) ** 2 for a, c in zip(self._space, centre, strict=True)
            )
            is_far = (squared > far_from) & (squared < far_to)
            near.append(samples.compress(~is_far))
            far.append(samples.compress(is_far))
            far_counts[block] = np.add.reduceat(is_far, offsets_of(counts[block])[:-1], dtype=int)

        def lists(parts: list[Array], each: Array) -> SampleLists:
            totals = np.bincount(tiles, each, len(level.parents)).astype(np.int64)
            return SampleLists(np.concatenate(parts), offsets_of(totals))

        return lists(near, counts - far_counts), lists(far, far_counts)

    def _accumulate(
        self, lists: SampleLists, measure: Measure, own: Array | None, sums: Array
    ) -> None:
        """Add each tile's listed samples to the sums at its targets.

        Lists are cut into chunks of one length, padded with weightless repeats, so that one NumPy
        call serves many tiles.
        """
        counts = np.diff(lists.offsets)
        size = math.prod(sums.shape[2:])
        if not counts.any():
            return
        pairs = _BLOCK_PAIRS if self._metric.is_planar else _BLOCK_PAIRS // 10
        typical = counts[counts > 0].mean()
        length = max(1, int(min(typical, 8 * math.sqrt(typical), 256, pairs / size)))
        chunks = lists.chunks(np.arange(len(sums)), length)
        # Samples are gathered for several calls at once, which takes the GIL less often.
        step = max(1, pairs // (size * length))
        for block in slices(len(chunks), step * min(length, 16)):
            tile, start, stop = chunks[block].T
            places = start[:, None] + np.arange(length)
            samples = lists.samples[np.minimum(places, stop[:, None] - 1)]
            factors = np.ones((len(tile), sums.shape[1], length), self._real)
            factors[:, :-1] = self._problem.values[samples].swapaxes(1, 2)
            factors *= (places < stop[:, None])[:, None]
            added = np.empty((len(tile), sums.shape[1], size, 1))
            squared = measure(tile, samples)
            for part in slices(len(tile), step):
                checkpoint()
                weights = inverse_power(squared(part), self._problem.options.power)
                if own is not None:
                    weights[own[tile[part], ..., None] == samples[part, None, None]] = 0
                # BLAS takes two vectors in half the time of one matrix of two columns.
                added[part] = weights.reshape(-1, 1, size, length) @ factors[part, ..., None]
            firsts = run_starts(tile)
            if len(firsts) < len(tile):
                added = np.stack([part.sum(axis=0) for part in np.split(added, firsts[1:])])
            sums[tile[firsts]] += added.reshape(-1, *sums.shape[1:])

    def _to_nodes(self, level: TileLevel) -> Measure:
        """Return the `Measure` of distances to a level's Chebyshev nodes.

        On the plane, |t - s|^2 is one matrix product. About a tile's centre it cancels by no more
        than a factor of 9, since far samples lie at least twice as far out as the nodes.
        """
        if not self._metric.is_planar:
            return self._to_targets(level.nodes.x, level.nodes.y)
        length = self._problem.length
        centres = level.centres.T[..., None]
        x, y = (
            (axis.reshape(len(axis), -1) - centre) / length
            for axis, centre in zip(
                np.broadcast_arrays(level.nodes.x, level.nodes.y), centres, strict=True
            )
        )
        nodes = np.stack([x * x + y * y, -2 * x, -2 * y, np.ones(x.shape)], -1, dtype=self._real)

        def measure(tile: Array, samples: Array) -> Callable[[slice], Array]:
            x, y = (self._space.take(samples, axis=1) - centres[:, tile]) / length
            terms = np.ones((len(tile), 4, samples.shape[1]), self._real)
            terms[:, 1], terms[:, 2], terms[:, 3] = x, y, x * x + y * y + self._smoothing
            return lambda part: nodes[tile[part]] @ terms[part]

        return measure

    def _to_targets(self, x: Array, y: Array) -> Measure:
        """Return the `Measure` of distances to targets, given each tile's x and y."""

        def measure(tile: Array, samples: Array) -> Callable[[slice], Array]:
            return lambda part: self._squared(
                x[tile[part], ..., None], y[tile[part], ..., None], samples[part, None, None]
            )

        return measure

    def _squared(self, x: Array, y: Array, samples: Array) -> Array:
        problem, metric = self._problem, self._metric
        if metric.is_planar:
            # On a lattice these two are small, and only their sum has a value for every pair.
            across = ((x - self._space[0, samples]) / problem.length) ** 2
            down = ((y - self._space[1, samples]) / problem.length) ** 2 + self._smoothing
            return across.astype(self._real, copy=False) + down.astype(self._real, copy=False)

        targets, others = np.moveaxis(metric.embed(x, y), -1, 0), self._space[:, samples]
        degrees = x, y, problem.points[samples, 0], problem.points[samples, 1]
        squared = squared_embedded(metric, tolerance(problem.options), targets, others, degrees)
        return squared / problem.length**2 + self._smoothing

    def _finish(
        self, near: SampleLists, x: Array, y: Array, own: Array | None, sums: Array
    ) -> Array:
        """Divide sum(w z) by sum(w).

        Where a weight overflowed, the target is on or next to a sample. The far ones then weigh
        nothing, and the near ones are summed again with relative weights.
        """
        problem = self._problem
        options = replace(problem.options, min_points=1)
        means = (sums[:, :-1] / sums[:, -1:]).swapaxes(0, 1)
        is_off_earth = np.isnan(x + y)
        again = ~np.isfinite(sums).all(axis=1) & ~is_off_earth
        for tile in np.flatnonzero(again.any(axis=(1, 2))):
            samples = near.samples[near.offsets[tile] : near.offsets[tile + 1]]
            targets = paired(x[tile], y[tile])
            spots = np.flatnonzero(again[tile])
            for block in slices(len(spots), _SEPARATED_PAIRS / len(samples)):
                checkpoint()
                these = spots[block]
                distances = self._metric.distance(
                    *targets[these].T[..., None], *problem.points[samples].T
                )
                if own is not None:
                    distances[own[tile, 0, these, None] == samples] = np.inf
                row, column = np.divmod(these, means.shape[3])
                means[:, tile, row, column] = weighted_means(
                    distances[None], problem.values[samples][None], options
                )[0].T
        means[:, np.broadcast_to(is_off_earth, means.shape[1:])] = np.nan
        return means


def _at(array: Array, rows: Array, columns: Array) -> Array:
    """Return array[rows, columns], without expanding an axis whose length is 1."""
    if array.shape[0] == 1:
        rows = np.zeros_like(rows[:, :1])
    if array.shape[1] == 1:
        columns = np.zeros_like(columns[..., :1])
    return array[rows, columns]


def _inherit(boxes: Array, sums: Array, x: Array, y: Array) -> Array:
    """Interpolate the sums at each tile's nodes to its targets.

    The targets are a lattice, with x of shape (t, 1, b) and y of (t, a, 1), or points, with both of
    shape (t, 1, b).
    """
    order = sums.shape[2]
    centre_x, centre_y, half_x, half_y = boxes.T[..., None]
    across = lagrange(order, x[:, 0], centre_x, half_x)[:, None]
    rows = lagrange(order, y.reshape(len(y), -1), centre_y, half_y)[:, None] @ sums
    if y.shape[2] == 1:
        return rows @ across.swapaxes(2, 3)
    return (rows * across).sum(axis=3)[:, :, None]

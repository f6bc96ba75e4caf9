"""Which samples a barrier hides from a target, in NumPy. This is the twin of barriers.cuh.

A segment blocks when target and sample lie strictly on its two sides and the line between them
meets it, its ends included. So nothing leaks through a vertex, and a sample on a barrier serves
both sides.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import shapely

from ...runtime.progress import checkpoint
from .._arrays import Array, run_starts, slices
from .._edge_search.trees import children, hilbert_order, node_of, nodes_over, root_nodes, walk
from .._geometry.overlaps import boxes_of_edges
from .problem import IdwProblem

_BLOCK = 100_000
_SAMPLE_STEP = 61
# A group of targets tests each nearby segment, up to _MOST_NEAR plus _MOST_NEAR_TARGET for each
# target. With more segments, it is quicker to search their tree for each sight line.
_MOST_NEAR, _MOST_NEAR_TARGET = 1500, 400


class Barriers:
    """A spatial index of the barrier segments, which tests sight lines to samples."""

    def __init__(self, problem: IdwProblem) -> None:
        self._segments = problem.barriers
        self._samples = problem.on_map
        self._period = problem.period
        lines = shapely.linestrings(self._segments)
        self._tree = shapely.STRtree(lines)
        self._sampled = shapely.STRtree(lines[::_SAMPLE_STEP])

    def hidden(self, targets: Array, candidates: Array) -> Array:
        """Return a (g, m, k) mask of the samples that are hidden from each target.

        `targets` is (g, m, 2): g groups of m close points on the map. `candidates` is (g, k): the
        indexes of each group's samples.
        """
        hidden = np.zeros((*targets.shape[:2], candidates.shape[1]), bool)
        samples = self._samples[candidates]
        undecided = np.zeros(candidates.shape, bool)
        if self._period:
            # A line takes the short way round the world, which may differ within a group.
            first = self._laps(targets[..., :1].min(axis=1), samples)
            last = self._laps(targets[..., :1].max(axis=1), samples)
            samples[..., 0] += first * self._period
            undecided = first != last
        spans = np.concatenate([targets, samples], axis=1)
        low, high = spans.min(axis=1), spans.max(axis=1)
        high[:, 0] += np.where(undecided.any(axis=1), self._period, 0)

        boxes = shapely.box(*low.T, *high.T)
        is_crowded = self._are_crowded(boxes, targets.shape[1])
        if is_crowded.any():
            hidden[is_crowded] = self._hidden_line_by_line(
                targets[is_crowded], candidates[is_crowded]
            )
            boxes[is_crowded] = None
        groups, segments = self._tree.query(boxes)
        starts = run_starts(groups)
        for group, nearby in zip(groups[starts], np.split(segments, starts[1:]), strict=False):
            for part in slices(len(nearby), _BLOCK / candidates.shape[1]):
                checkpoint()
                ends = self._segments[nearby[part]]
                sample, segment = np.nonzero(
                    _may_block(targets[group], samples[group], ends) | undecided[group, :, None]
                )
                self._mark(
                    hidden[group].T,
                    targets[group],
                    self._samples[candidates[group]],
                    sample,
                    ends[segment],
                )
        return hidden

    def _are_crowded(self, boxes: Array, targets_each: int) -> Array:
        """Mask the groups with too many segments near to test each, judged by a sample of them."""
        counts = np.zeros(len(boxes), np.int64)
        most = _MOST_NEAR + _MOST_NEAR_TARGET * targets_each
        if len(self._segments) > most:
            for part in slices(len(boxes), 10 * _BLOCK / len(self._sampled)):
                checkpoint()
                met = self._sampled.query(boxes[part])[0]
                counts[part] = np.bincount(met, minlength=part.stop - part.start)
        return counts * _SAMPLE_STEP > most

    def _hidden_line_by_line(self, targets: Array, candidates: Array) -> Array:
        starts, ends = np.broadcast_arrays(targets[:, :, None], self._samples[candidates][:, None])
        lines = np.concatenate([starts, ends], axis=-1)
        if self._period:
            lines[..., 2] += self._period * self._laps(lines[..., 0], ends)
        return self._box_tree.blocks(lines.reshape(-1, 4)).reshape(lines.shape[:-1])

    @cached_property
    def _box_tree(self) -> _BoxTree:
        return _BoxTree(self._segments)

    def _laps(self, target_x: Array, samples: Array) -> Array:
        """Return the turns round the world that bring each sample nearest to its target."""
        return np.rint((target_x - samples[..., 0]) / self._period)

    def _mark(
        self, hidden: Array, targets: Array, samples: Array, sample: Array, ends: Array
    ) -> None:
        """Test pairs of a sample and a segment at every target, and mark the hits in `hidden`."""
        tx, ty = targets.T
        for pairs in slices(len(sample), _BLOCK / len(targets)):
            which = sample[pairs]
            sx, sy = samples[which, :1], samples[which, 1:]
            if self._period:
                sx = sx + self._period * self._laps(tx, samples[which, None])
            blocked = _is_blocked((tx, ty, sx, sy), ends[pairs].reshape(-1, 4).T[..., None])
            firsts = run_starts(which)
            hidden[which[firsts]] |= np.logical_or.reduceat(blocked, firsts)


class _BoxTree:
    """A bounding-box tree of the segments. Each line descends it until a segment blocks it."""

    def __init__(self, segments: Array) -> None:
        segments = segments[hilbert_order(segments.mean(axis=1))[0]]
        self._segments = segments.reshape(-1, 4)
        self._margin = 1e-12 * np.abs(segments).max()
        self._boxes = nodes_over(boxes_of_edges(segments), np.array([0, len(segments)]), np.minimum)

    def blocks(self, lines: Array) -> Array:
        """Return which lines are blocked. Each is a target's x and y, and then a sample's."""
        is_blocked = np.zeros(len(lines), bool)

        def step(nodes: Array) -> Array:
            nodes = nodes[:, ~is_blocked[nodes[0]]]
            nodes = nodes[:, self._may_meet(lines.take(nodes[0], 0), node_of(*nodes[1:]))]
            # Trying one segment of each node soon settles a line that many segments block.
            tried = self._segments.take((nodes[1] + nodes[2]) // 2, 0)
            is_blocked[nodes[0, _is_blocked(lines.take(nodes[0], 0).T, tried.T)]] = True
            return children(nodes[:, (nodes[2] - nodes[1] > 1) & ~is_blocked[nodes[0]]], 1)

        walk(root_nodes(len(lines), len(self._segments)), step)
        return is_blocked

    def _may_meet(self, lines: Array, nodes: Array) -> Array:
        """Return which lines may meet their node's box, by the separating axis test."""
        boxes = self._boxes.take(nodes, 0)
        x1, y1, x2, y2 = lines.T
        x, y = (boxes[:, :2] - boxes[:, 2:]).T / 2
        width, height = self._margin - (boxes[:, :2] + boxes[:, 2:]).T / 2
        across, up = np.abs(x2 - x1), np.abs(y2 - y1)
        overlaps = np.abs(x - (x1 + x2) / 2) <= width + across / 2
        overlaps &= np.abs(y - (y1 + y2) / 2) <= height + up / 2
        return overlaps & (np.abs(_side(x1, y1, x2, y2, x, y)) <= width * up + height * across)


def _is_blocked(lines: Iterable[Array], segments: Iterable[Array]) -> Array:
    tx, ty, sx, sy = lines
    ax, ay, bx, by = segments
    apart = _side(ax, ay, bx, by, tx, ty) * _side(ax, ay, bx, by, sx, sy) < 0
    return apart & (_side(tx, ty, sx, sy, ax, ay) * _side(tx, ty, sx, sy, bx, by) <= 0)


def _side(x1: Array, y1: Array, x2: Array, y2: Array, x: Array, y: Array) -> Array:
    """Return the orientation of (x, y), which is positive to the left of the line."""
    return (x2 - x1) * (y - y1) - (y2 - y1) * (x - x1)


def _may_block(targets: Array, samples: Array, ends: Array) -> Array:
    """Return a (samples, segments) mask of the segments in the strip from targets to sample."""
    middle = targets.mean(axis=0)
    radius = np.hypot(*(targets - middle).T).max() + 1e-9 * np.abs(ends).max()
    away = samples - middle
    length = np.hypot(*away.T)[:, None]
    heading = away / np.maximum(length, 1e-300)
    a, b = (ends - middle).transpose(1, 2, 0)
    possible = np.ones((len(samples), len(ends)), bool)
    for axis, reach in ((heading, length), (heading[:, ::-1] * [-1, 1], 0)):
        first, second = axis @ a, axis @ b
        possible &= (np.maximum(first, second) >= -radius) & (
            np.minimum(first, second) <= reach + radius
        )
    return possible

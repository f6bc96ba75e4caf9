"""Which samples a barrier hides, on the CPU. The twin of barriers.cuh.

A segment blocks when target and sample lie strictly on its two sides and the line between them
meets it, its ends included. So nothing leaks through a vertex, and a sample on a barrier serves
both sides.
"""

from __future__ import annotations

import numpy as np
import shapely

from ...runtime.progress import checkpoint
from ..arrays import Array, slices
from .problem import Problem

_BLOCK = 100_000


class Barriers:
    def __init__(self, problem: Problem) -> None:
        self._segments, self._samples, self._period = (
            problem.barriers,
            problem.on_map,
            problem.period,
        )
        self._tree = shapely.STRtree(shapely.linestrings(self._segments))

    def hidden(self, targets: Array, candidates: Array) -> Array:
        """For groups of close map points (g, m, 2) and their candidates (g, k): (g, m, k)."""
        hidden = np.zeros((*targets.shape[:2], candidates.shape[1]), bool)
        samples = self._samples[candidates]
        if self._period:
            # Each is taken the short way round the world, which may differ within a group.
            first, last = (
                self._laps(edge(targets[..., :1], axis=1), samples) for edge in (np.min, np.max)
            )
            samples[..., 0] += first * self._period
        spans = np.concatenate([targets, samples], axis=1)
        low, high = spans.min(axis=1), spans.max(axis=1)
        undecided = first != last if self._period else np.zeros(candidates.shape, bool)
        high[:, 0] += undecided.any(axis=1) * self._period

        groups, segments = self._tree.query(shapely.box(*low.T, *high.T))
        starts = np.flatnonzero(np.diff(groups, prepend=-1))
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

    def _laps(self, target_x: Array, samples: Array) -> Array:
        return np.rint((target_x - samples[..., 0]) / self._period)

    def _mark(
        self, hidden: Array, targets: Array, samples: Array, sample: Array, ends: Array
    ) -> None:
        tx, ty = targets.T
        for pairs in slices(len(sample), _BLOCK / len(targets)):
            which = sample[pairs]
            sx, sy = samples[which, :1], samples[which, 1:]
            if self._period:
                sx = sx + self._period * self._laps(tx, samples[which, None])
            ax, ay, bx, by = ends[pairs].reshape(-1, 4).T[..., None]
            apart = _side(ax, ay, bx, by, tx, ty) * _side(ax, ay, bx, by, sx, sy) < 0
            blocked = apart & (_side(tx, ty, sx, sy, ax, ay) * _side(tx, ty, sx, sy, bx, by) <= 0)
            firsts = np.flatnonzero(np.diff(which, prepend=-1))
            hidden[which[firsts]] |= np.logical_or.reduceat(blocked, firsts)


def _side(x1: Array, y1: Array, x2: Array, y2: Array, x: Array, y: Array) -> Array:
    return (x2 - x1) * (y - y1) - (y2 - y1) * (x - x1)


def _may_block(targets: Array, samples: Array, ends: Array) -> Array:
    """(samples, segments): whether the segment enters the strip from the group to the sample."""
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

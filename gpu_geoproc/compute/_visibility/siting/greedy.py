"""Lazy greedy selection: only the best-ranked candidates are scored again.

A gain can only fall, so an old one is a bound, and only the leaders need a new one (M. Minoux,
"Accelerated greedy algorithms for maximizing submodular set functions", 1978). A leader who beats
all whose viewsheds may overlap its own keeps its gain until its turn comes. So many are taken in
one round, and sorting them by gain gives the order of the plain greedy choice.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ....runtime.job import Job
from ..._arrays import Array

_MOST_BLOCKS = 512  # The overlap grid has at most about this many blocks on a side.
_AROUND = np.indices((3, 3)).reshape(2, 9, 1) - 1


def choose(
    boxes: Array, gains_of: Callable[[Array, Array], Array], count: int, needed: int, job: Job
) -> tuple[Array, Array]:
    """Return the chosen candidates in order, and their gains.

    The choice stops at `count`, or when the gains add up to `needed`, or when no candidate adds
    any. `boxes` bound the viewsheds. `gains_of` is given all who are taken, and those to score.
    """
    blocks = _OverlapGrid(boxes)
    taken, gains = np.zeros((2, 0), np.int64)
    bounds = gains_of(taken, np.arange(len(boxes)))
    is_stale = np.zeros(len(boxes), bool)
    while True:
        best = int(bounds.argmax())
        is_settled = (gains > bounds[best]) | ((gains == bounds[best]) & (taken < best))
        done = max(is_settled.sum() / count, int(gains[is_settled].sum()) / max(needed, 1))
        job.progress(done)
        if not bounds[best] or is_settled.sum() >= count or gains[is_settled].sum() >= needed:
            break
        leaders = _leaders(bounds)
        last, least = leaders[-1], bounds[leaders[-1]]
        if len(asked := leaders[is_stale[leaders]]):
            bounds[asked] = gains_of(taken, asked)
            is_stale[asked] = False
        leaders = leaders[
            (bounds[leaders] > least) | ((bounds[leaders] == least) & (leaders <= last))
        ]
        winners = blocks.local_winners(leaders[np.lexsort((leaders, -bounds[leaders]))])
        taken, gains = np.append(taken, winners), np.append(gains, bounds[winners])
        bounds[winners] = 0
        is_stale |= blocks.near(winners)

    order = np.lexsort((taken, -gains))[:count]
    order = order[np.cumsum(gains[order]) - gains[order] < needed]
    return taken[order], gains[order]


def _leaders(bounds: Array) -> Array:
    """Return the candidates with the highest bounds above 0, the best first.

    The lowest index wins a tie.
    """
    count = min(max(64, len(bounds) // 16), len(bounds))
    leaders = np.flatnonzero(bounds >= max(np.partition(bounds, -count)[-count], 1))
    return leaders[np.argsort(-bounds[leaders], kind="stable")[:count]]


class _OverlapGrid:
    """A grid of blocks that tells which candidates' viewsheds may overlap.

    Two boxes can overlap only if their corners lie in the same block, or in neighbouring ones.
    """

    def __init__(self, boxes: Array) -> None:
        corners = boxes[:, :2] - boxes[:, :2].min(axis=0)
        sides = np.maximum(
            (boxes[:, 2:] - boxes[:, :2]).max(axis=0), corners.max(axis=0) // _MOST_BLOCKS + 1
        )
        self._places = (corners // sides + 1).T
        self._shape = tuple(self._places.max(axis=1) + 2)

    def local_winners(self, ranked: Array) -> Array:
        """Return the candidates that outrank every candidate whose viewshed may overlap theirs."""
        ranks = np.arange(len(ranked))
        firsts = np.full(self._shape, len(ranked))
        np.minimum.at(firsts, tuple(self._places[:, ranked]), ranks)
        return ranked[firsts[self._around(ranked)].min(axis=0) == ranks]

    def near(self, chosen: Array) -> Array:
        """Return a mask of the candidates whose viewsheds may overlap those of the chosen ones."""
        is_near = np.zeros(self._shape, bool)
        is_near[self._around(chosen)] = True
        return is_near[tuple(self._places)]

    def _around(self, chosen: Array) -> tuple[Array, ...]:
        return tuple(self._places[:, None, chosen] + _AROUND)

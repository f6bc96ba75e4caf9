"""Points along long lines, which give NumPy's search a close limit to start from.

A vertex says little of how near a long edge is, and a search with a wide limit opens every line of
a bundle.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._arrays import Array, norms, owners_of
from .._point_search import kd_trees
from .shapes import IndexedTargets
from .surfaces import surface_of

MOST_WANTED = 8
_SAMPLES_PER_TARGET, _MOST_SAMPLES = 128, 500_000
_ROUNDING = 1e-12  # The margin for rounding, as a share of the greatest coordinate.


class EdgeSamples:
    """Points that are spread evenly along the targets' edges, and a vertex of each target."""

    def __init__(self, targets: IndexedTargets) -> None:
        shapes, order = targets.shapes, targets.order
        self._surface = surface_of(targets.metric)
        edges = shapes.trees.edges
        passed = np.append(0, norms(edges[:, 1] - edges[:, 0]).cumsum())
        count = min(_SAMPLES_PER_TARGET * len(order), _MOST_SAMPLES)
        # Equal steps would put the samples of equal lines abreast, with wide gaps between them.
        shares = (np.arange(count) + np.random.default_rng(0).random(count)) / count
        edge, along = np.divmod(np.interp(shares * passed[-1], passed, np.arange(len(passed))), 1)
        edge = edge.astype(np.int64).clip(max=len(edges) - 1)
        on_chords = edges[edge, 0] + along[:, None] * (edges[edge, 1] - edges[edge, 0])
        points = self._surface.feet(on_chords, edges[edge])[0]

        leaves = np.zeros(len(shapes.sizes), np.int64)
        leaves[order] = np.arange(len(order))
        self._points = np.vstack([points, shapes.start(order)])
        self._leaves = leaves[np.append(owners_of(shapes.sizes)[edge], order)]
        self._margin = _ROUNDING * np.abs(self._points).max()
        self._trees: dict[int, list[Any]] = {}

    def search_radii(self, places: Array, wanted: int) -> Array:
        """Return a distance within which each place has `wanted` targets.

        The targets are dealt in turn into that many trees, so that each tree gives a different one.
        """
        if wanted not in self._trees:
            self._trees[wanted] = [
                kd_trees.without_stacks(self._points[self._leaves % wanted == turn], 1)
                for turn in range(wanted)
            ]
        chords = [kd_trees.query(tree, places, 1)[0] for tree in self._trees[wanted]]
        return self._surface.longest(np.max(chords, axis=0) + self._margin)

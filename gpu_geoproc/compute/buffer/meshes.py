"""Refuses a union of thin polygons that cross so often that the result would fill the memory.

Where the edges of two polygons cross and no other covers the place, the union has a vertex. A
sample of the edges gives the number of those beforehand.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import shapely

from ...runtime.errors import InputError
from ...runtime.progress import checkpoint
from ..arrays import Array, slices
from ..geometry.polygons import curves_of, simple_paths

# The last merge of so many takes about 3 GB, and cannot be cancelled.
_MOST_VERTICES = 10_000_000
_SAMPLED_POLYGONS, _SAMPLED_EDGES, _SAMPLED_CROSSINGS = 200, 1500, 2000
_FEWEST_FOUND = 30  # Fewer crossings in a sample may be a fluke.
_FEWEST_POLYGONS = 50


def refuse_mesh(groups: Array, draw: Callable[[Array], Array]) -> None:
    """Judge the group that has the most polygons. `draw` gives the polygons of any rows."""
    if len(groups) < _FEWEST_POLYGONS:
        return
    rows = np.flatnonzero(groups == np.bincount(groups).argmax())
    if len(rows) < _FEWEST_POLYGONS:
        return
    rows = np.random.default_rng(0).permutation(rows)
    sample = draw(rows[:_SAMPLED_POLYGONS])
    points, owners, weight = _sampled_crossings(sample)
    weight *= (len(rows) / len(sample)) ** 2
    fewest = max(_FEWEST_FOUND, _MOST_VERTICES / weight)

    for some in slices(len(rows), _SAMPLED_POLYGONS):
        if len(points) < fewest:
            return
        checkpoint()
        polygon, point = shapely.STRtree(points.copy()).query(draw(rows[some]), "contains")
        # Rounding may put a crossing inside one of its own two polygons.
        covered = point[(owners[point] != some.start + polygon[:, None]).all(axis=1)]
        points, owners = np.delete(points, covered), np.delete(owners, covered, axis=0)
    if len(points) >= fewest:
        vertices = float(f"{len(points) * weight:.2g}")
        raise InputError(
            "The buffers are thin and cross each other so often that their union would have about "
            f"{vertices:,.0f} vertices, and the limit is {_MOST_VERTICES:,}. "
            "Use a larger distance (DISTANCE), simplify the lines first, or do not dissolve them."
        )


def _sampled_crossings(polygons: Array) -> tuple[Array, Array, float]:
    """Return some points where two polygons' edges cross, those two for each, and how many
    crossings each point stands for."""
    rings, rows, _ = simple_paths(polygons)
    curves, generator = curves_of(rings), np.random.default_rng(0)
    edges = curves.edges
    if not len(edges):
        return np.zeros(0, object), np.zeros((0, 2), np.int64), 1
    some = generator.choice(edges, min(len(edges), _SAMPLED_EDGES), replace=False)
    lines = shapely.linestrings(curves.points[some[:, None] + [0, 1]])
    owners = rows[curves.owners[some]]
    pairs = shapely.STRtree(lines.copy()).query(lines, "intersects").T
    pairs = pairs[owners[pairs[:, 0]] < owners[pairs[:, 1]]]
    kept = generator.permutation(pairs)[:_SAMPLED_CROSSINGS]
    # Edges that only touch or run together, as those of equal buffers do, make no new vertex.
    crossing = kept[shapely.crosses(*lines[kept.T])]
    weight = (len(edges) / len(some)) ** 2 * max(len(pairs) / _SAMPLED_CROSSINGS, 1)
    return shapely.intersection(*lines[crossing.T]), owners[crossing], weight

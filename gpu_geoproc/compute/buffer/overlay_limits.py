"""Refuses overlays whose cost would grow with the square of their edges.

A union has a vertex wherever the edges of two polygons cross and no third covers the place. GEOS
also compares each two remaining edges whose boxes overlap, as those of lines from a hub do. A
sample of the edges gives both numbers beforehand.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import shapely

from ...runtime.errors import InputError
from ...runtime.progress import checkpoint
from .._arrays import Array, sample_indices, slices
from .._geometry.overlaps import overlapping_edges, roughly
from .._geometry.polygons import curves_of, simple_paths

# The last merge of a union with this many vertices takes about 3 GB, and cannot be cancelled.
_MOST_VERTICES = 10_000_000
_SAMPLED_POLYGONS, _SAMPLED_EDGES, _SAMPLED_CROSSINGS = 200, 1500, 2000
_FEWEST_FOUND = 30  # Fewer crossings in a sample may be a fluke.
_FEWEST_POLYGONS = 50
_ROUNDING = 1e-12  # The rounding error, as a share of the largest coordinate.
# The most pairs of edges whose boxes overlap. They take about two minutes, and the last call cannot
# be cancelled.
_MOST_BESIDE = 1_000_000_000
_FEWEST_BESIDE = 300
_ADVICE = "Use a larger distance (DISTANCE), simplify the lines first, or do not dissolve them."


def refuse_costly_union(groups: Array, draw: Callable[[Array], Array]) -> None:
    """Raise an `InputError` if the union of the group with the most polygons would cost too much.

    `groups` has each row's group, and `draw` returns the polygons of any rows.
    """
    if len(groups) < _FEWEST_POLYGONS:
        return
    rows = np.flatnonzero(groups == np.bincount(groups).argmax())
    if len(rows) < _FEWEST_POLYGONS:
        return
    rows = np.random.default_rng(0).permutation(rows)
    sample = draw(rows[:_SAMPLED_POLYGONS])
    edges, owners, weight = _sampled_edges(sample)
    weight *= len(rows) / len(sample)
    margin = _ROUNDING * np.abs(edges).max(initial=0)

    def uncovered(points: Array, owners: Array, fewest: float) -> Array:
        """Return the points that lie only in their own polygons, or none if they are too few."""
        kept = np.arange(len(points))
        for some in slices(len(rows), _SAMPLED_POLYGONS):
            if len(kept) < fewest:
                break
            checkpoint()
            # A point on a third outline is covered too, or coincident buffers would all count.
            polygon, point = shapely.STRtree(points[kept]).query(
                draw(rows[some]), "dwithin", margin
            )
            is_foreign = (owners[kept[point]] != some.start + polygon[:, None]).all(axis=1)
            kept = np.delete(kept, point[is_foreign])
        return kept if len(kept) >= fewest else kept[:0]

    points, pairs, share = _sampled_crossings(edges, owners)
    each = weight**2 / share
    if count := len(uncovered(points, pairs, max(_FEWEST_FOUND, _MOST_VERTICES / each))):
        raise InputError(
            "The buffers are thin and cross each other so often that their union would have about "
            f"{roughly(count * each)} vertices, and the limit is {_MOST_VERTICES:,}. {_ADVICE}"
        )

    fewest = max(_FEWEST_BESIDE, _MOST_BESIDE / weight**2)
    if len(edges) ** 2 / 2 >= fewest and _pairs_beside(edges, owners) >= fewest:
        kept = uncovered(shapely.points(edges.mean(axis=1)), owners[:, None], fewest**0.5)
        if (count := _pairs_beside(edges[kept], owners[kept])) >= fewest:
            raise InputError(
                f"The buffers are long and thin, and about {roughly(count * weight**2)} pairs of "
                f"their edges lie beside each other. The limit is {_MOST_BESIDE:,}. {_ADVICE}"
            )


def refuse_spikes(shapes: Array) -> None:
    """Raise an `InputError` if a line or polygon is too spiky to go to GEOS whole."""
    for shape in shapes[shapely.get_num_coordinates(shapes) ** 2.0 / 2 > _MOST_BESIDE]:
        checkpoint()
        pairs = overlapping_edges(curves_of(simple_paths(np.array([shape]))[0]))
        if pairs > _MOST_BESIDE:
            raise InputError(
                f"A feature is so spiky that about {roughly(pairs)} pairs of its edges lie beside "
                f"each other, and the limit is {_MOST_BESIDE:,}. Check the order of its vertices, "
                "or simplify it first."
            )


def _sampled_edges(polygons: Array) -> tuple[Array, Array, float]:
    """Return some edges, the polygon of each, and how many edges each stands for."""
    rings, rows, _ = simple_paths(polygons)
    curves = curves_of(rings)
    edges = curves.edges
    some = edges[sample_indices(len(edges), _SAMPLED_EDGES)]
    weight = max(len(edges) / _SAMPLED_EDGES, 1)
    return curves.edge_ends(some), rows[curves.owners[some]], weight


def _pairs_beside(edges: Array, owners: Array) -> int:
    """Count the pairs of edges of different polygons whose boxes overlap."""
    if not len(edges):
        return 0
    lines = shapely.linestrings(edges)
    one, other = shapely.STRtree(lines.copy()).query(lines)
    return int(np.count_nonzero(owners[one] < owners[other]))


def _sampled_crossings(edges: Array, owners: Array) -> tuple[Array, Array, float]:
    """Sample the points where the edges of two polygons cross.

    Return the points, the two polygons of each, and the share of all crossings that was sampled.
    """
    lines = np.asarray(shapely.linestrings(edges)) if len(edges) else np.zeros(0, object)
    pairs = shapely.STRtree(lines.copy()).query(lines, "intersects").T
    pairs = pairs[owners[pairs[:, 0]] < owners[pairs[:, 1]]]
    kept = pairs[sample_indices(len(pairs), _SAMPLED_CROSSINGS)]
    # Edges that only touch or run together, as those of equal buffers do, make no new vertex.
    crossing = kept[shapely.crosses(*lines[kept.T])]
    share = _SAMPLED_CROSSINGS / max(len(pairs), _SAMPLED_CROSSINGS)
    return shapely.intersection(*lines[crossing.T]), owners[crossing], share

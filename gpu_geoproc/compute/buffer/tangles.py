"""Finds tangles: features whose offset curves cross themselves far more than their size suggests.

GEOS cuts a feature's whole offset curve at every crossing before it drops the inner ones. For a GPS
track that stands still, or many parts on one spot, those grow with the square of the vertices.
"""

from __future__ import annotations

import numpy as np
import shapely

from .._arrays import Array, as_sort_keys, is_run_start
from .._geometry.crossings import estimated_crossings
from .._geometry.polygons import POLYGON, curves_of, simple_parts
from ..geodesy.curves import Curves
from .pieces import Options

# GEOS and the kernel each take about a second on this many crossings. Real coasts and roads stay
# well below.
MOST_FOR_GEOS, MOST_FOR_KERNEL = 100_000, 500_000
# Crossings for each edge. A winding track has the usual number, and a short feature with far more
# is given up sooner. The free ones are allowed on top, since they cost no more than the edge does.
_USUAL_FOR_EDGE, _FREE_FOR_EDGE = 20, 4
# With fewer vertices, even a scribble stays under the limits.
FEWEST_VERTICES = 100
# GEOS leaves out a vertex at an inner turn that is this share of the distance from the last.
THINNED_SHARE = 0.01
_MOST_THINNINGS = 40


def are_tangled(geometries: Array, distances: Array, options: Options, most: int) -> Array:
    """Return a mask of the features whose offset curves have over about `most` self-crossings."""
    is_tangled = np.zeros(len(geometries), bool)
    rows = np.flatnonzero(shapely.get_num_coordinates(geometries) >= FEWEST_VERTICES)
    if not len(rows):
        return is_tangled
    paths, owners = _offset_paths(geometries[rows], distances[rows])
    reach = np.abs(distances[rows])[owners]
    with np.errstate(invalid="ignore", over="ignore"):
        curves = _thinned(curves_of(paths), THINNED_SHARE * reach)
        edges = curves.edges
        counts = np.bincount(owners[curves.owners[edges]], minlength=len(rows))
        limits = (_USUAL_FOR_EDGE * counts).clip(most / 2, most) + _FREE_FOR_EDGE * counts
        crossings = estimated_crossings(
            counts, limits, lambda some: _offset_edges(curves, edges[some], reach, options)
        )
    is_tangled[rows] = crossings > limits
    return is_tangled


def _offset_paths(geometries: Array, distances: Array) -> tuple[Array, Array]:
    """Return the paths that have an offset curve on their left, and their rows, ascending."""
    parts, rows = simple_parts(geometries)
    is_drawn = (shapely.get_type_id(parts) == POLYGON) | (distances[rows] > 0)
    parts, rows = parts[is_drawn], rows[is_drawn]
    # A small square stands in for a point, since its corners are drawn round.
    is_dot = shapely.length(parts) == 0
    x, y = shapely.bounds(parts[is_dot])[:, :2].T
    side = 2 * THINNED_SHARE * np.abs(distances[rows[is_dot]])
    parts[is_dot] = shapely.box(x, y, x + side, y + side)

    is_area = shapely.get_type_id(parts) == POLYGON
    rings, polygon = shapely.get_rings(parts[is_area], return_index=True)
    ring_rows = rows[is_area][polygon]
    is_shell = is_run_start(polygon)
    goes_inward = is_shell == (distances[ring_rows] < 0)
    is_backwards = shapely.is_ccw(rings) != goes_inward
    rings[is_backwards] = shapely.reverse(rings[is_backwards])
    # GEOS draws nothing inside a ring that is narrower than twice the distance.
    west, south, east, north = shapely.bounds(rings).T
    is_narrow = np.minimum(east - west, north - south) < 2 * np.abs(distances[ring_rows])
    is_kept = ~(goes_inward & is_narrow)

    lines, line_rows = parts[~is_area], rows[~is_area]
    paths = np.concatenate([rings[is_kept], lines, shapely.reverse(lines)])
    rows = np.concatenate([ring_rows[is_kept], line_rows, line_rows])
    order = np.argsort(rows, kind="stable")
    return paths[order], rows[order]


def _thinned(curves: Curves, shortest: Array) -> Curves:
    """Drop about the vertices that GEOS drops, so that a dense line is not taken for a tangle."""
    points, owners = curves.points, curves.owners
    for _ in range(_MOST_THINNINGS):
        steps, is_edge = np.diff(as_sort_keys(points)), np.diff(owners) == 0
        short = np.flatnonzero(is_edge & (np.abs(steps) <= shortest[owners[1:]]))
        corner = short[np.append(is_edge[1:], False)[short]]
        corner = corner[(steps[corner].conj() * steps[corner + 1]).imag >= 0]
        # Two neighbouring corners are never dropped in the same round.
        corner = corner[(corner % 2 == 0) | ~np.isin(corner, [corner - 1, corner + 1])]
        dropped = np.union1d(corner, short[steps[short] == 0]) + 1
        if not len(dropped):
            break
        points, owners = np.delete(points, dropped, axis=0), np.delete(owners, dropped)
    return Curves(points, owners)


def _offset_edges(curves: Curves, edges: Array, distances: Array, options: Options) -> Array:
    """Return a rough offset curve beside each edge and round its end corner, as (n, 4, 2)."""
    points, path = as_sort_keys(curves.points), curves.owners[edges]
    after = np.minimum(edges + 2, len(points) - 1)
    is_last = (after == edges + 1) | (curves.owners[after] != path)
    start, corner = points[edges], points[edges + 1]
    heading = np.angle(corner - start)
    turn = np.angle((points[after] - corner) * (corner - start).conj())
    turn[is_last] = -np.pi
    angles = heading[:, None] + turn[:, None] * [0, 0, 0.5, 1]
    offsets = 1j * distances[path, None] * np.exp(1j * angles)
    # At an inner turn the curve cuts across. If the offset edges do not meet, GEOS leads it half
    # way back to the vertex, unless the joins are finely rounded.
    offsets[turn > 0, 2] *= np.cos(turn[turn > 0] / 2)
    if options.segments < 8 or options.join != "round":
        offsets[distances[path] * np.tan(turn / 2) > np.abs(corner - start), 2] /= 2
    polylines = np.column_stack([start, corner, corner, corner]) + offsets
    return np.stack([polylines.real, polylines.imag], axis=-1)

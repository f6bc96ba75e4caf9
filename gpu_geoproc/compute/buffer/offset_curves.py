"""Raw offset curves of planar paths in NumPy, for the buffers that are swept.

GEOS's own buffer first simplifies its input by up to 1% of the distance, ten times our tolerance.
So the curve is drawn here, loops and all, and only what it winds around is kept. The winding number
is the count of strips and corner pieces that cover a point (Chen and McMains, 2005).
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import shapely

from .._arrays import (
    Array,
    as_sort_keys,
    offsets_of,
    owners_of,
    ranges,
    ranks_in_runs,
    ranks_in_sorted,
)
from ..geodesy import sincos_degrees
from ..geodesy.curves import Curves, require_vertices
from .pieces import Options

# A corner this slight (half its turn, in radians) is mitred, which is 1e-5 too far at most.
_SLIGHT = 0.004
_TAPER = 1e-6
_ROUNDING = 1e-14  # The rounding error, as a share of the largest coordinate.
# An outline crosses itself with the square of its vertices, so long ones are unioned from parts.
MOST_EDGES = 48


@dataclass(frozen=True)
class StyledPaths(Curves):
    """Polylines, each with the distance and the style in which it is to be buffered."""

    is_corner: Array
    """Whether each point is a vertex of the input, and not one that was added along an edge."""
    distances: Array
    segments: Array
    caps: Array
    """The (n, 2) cap styles at each path's start and end."""
    left_shares: Array
    """The share of the distance that lies on each path's left. Below 1, both caps must be flat."""
    scales: Array | None = None
    """The scale at each point, if the points are not in the distances' units.

    A row holds the four entries of the matrix that takes a small step into those units, and then
    the four of its inverse.
    """

    @property
    def marked(self) -> Curves:
        """The same polylines, with points of the form (x, y, is a corner)."""
        return Curves(np.column_stack([self.points, self.is_corner]), self.owners)

    def __getitem__(self, paths: Array) -> StyledPaths:
        offsets = self.offsets
        return self.parts(paths, offsets[paths], offsets[paths + 1] - offsets[paths])

    def parts(self, paths: Array, starts: Array, sizes: Array) -> StyledPaths:
        """Return runs of points as new paths, each in the style of the path that it comes from."""
        points = ranges(starts, sizes)
        return StyledPaths(
            self.points[points],
            owners_of(sizes),
            self.is_corner[points],
            self.distances[paths],
            self.segments[paths],
            self.caps[paths],
            self.left_shares[paths],
            None if self.scales is None else self.scales[points],
        )


def in_short_runs(paths: StyledPaths, most_edges: int = MOST_EDGES) -> tuple[StyledPaths, Array]:
    """Cut the paths that have many corners into runs, and return the runs and the path of each.

    Two runs share an edge and end flat on it, so that every strip and every join is in one of them.
    """
    corners = np.flatnonzero(paths.is_corner)
    owners, offsets = paths.owners[corners], paths.offsets
    rank = ranks_in_sorted(owners)
    is_long = np.bincount(owners)[owners] > most_edges + 1
    is_cut = is_long & (rank > 0) & (rank % (most_edges // 2) == 0)
    cuts = corners[is_cut & (corners + 2 < offsets[owners + 1])]
    starts = np.union1d(offsets[:-1], cuts)
    path = paths.owners[starts]
    is_inner = np.column_stack([starts > offsets[path], np.append(np.diff(path) == 0, False)])
    stops = np.where(is_inner[:, 1], np.roll(starts, -1) + 2, offsets[path + 1])
    runs = paths.parts(path, starts, stops - starts)
    return replace(runs, caps=np.where(is_inner, "flat", runs.caps)), path


def dot_outlines(distances: Array, cap: str, options: Options) -> Array:
    """Return the round or square buffer of a point at the origin, for each distance."""
    if cap == "square":
        return np.asarray(shapely.box(-distances, -distances, distances, distances))
    counts = 4 * options.segments_for(distances)
    dot = owners_of(counts)
    azimuth = 90 - ranks_in_runs(counts) * 360 / counts[dot]
    ring = np.column_stack(sincos_degrees(azimuth)) * distances[dot, None]
    return np.asarray(shapely.polygons(shapely.linearrings(ring, indices=dot)))


def offset_curves(paths: StyledPaths, options: Options) -> Array:
    """Return a ring for each path that winds round its buffer.

    A one-sided buffer lies on the path's right. Points and directions are complex numbers here, so
    that a product is a rotation.
    """
    # Each path is walked there and back, with the offset on the right hand.
    offsets = paths.offsets
    lengths = np.diff(offsets) - 1
    path = owners_of(2 * lengths)
    last = lengths[path]
    step = ranks_in_runs(2 * lengths)
    here, before, after = (
        offsets[path] + last - np.abs((step + shift) % (2 * last) - last) for shift in (0, -1, 1)
    )
    points = paths.points[:, 0] + 1j * paths.points[:, 1]
    arriving, leaving = points[here] - points[before], points[after] - points[here]
    if paths.scales is not None:
        arriving, leaving = (_times(paths.scales[here, :4], edge) for edge in (arriving, leaving))
    shortest = np.minimum(np.abs(arriving), np.abs(leaving))
    arriving, leaving = arriving / np.abs(arriving), leaving / np.abs(leaving)
    turn = np.angle(leaving / arriving)
    turn[(before == after) | (np.abs(turn) > np.pi - 1e-12)] = np.pi

    has_round_joins = options.join == "round" and not options.is_one_sided
    all_round = (paths.caps == "round").all(axis=1)[path] & has_round_joins
    # A closed line runs on over its own start. GEOS loses area between edges that only rounding
    # parts, so the offset narrows by a trace along the path. A side on the plane stays exact, and
    # is guarded by `nearly_touch` instead.
    taper = np.where(all_round | options.is_planar_side, 0, _TAPER)
    distance = paths.distances[path] * (1 - taper * (here - offsets[path]) / last)
    half = turn / 2
    on_left = distance * paths.left_shares[path]
    width_in = np.where((step > 0) & (step <= last), distance, on_left)
    distance = width_out = np.where(step < last, distance, on_left)
    style = np.where(paths.is_corner[here], options.join, "round").astype("U6")
    style[step == 0], style[step == last] = paths.caps[:, 0], paths.caps[:, 1]
    if options.is_one_sided:
        returning = (step == 0) | (step >= last)
        style[returning], half[returning] = "flat", np.pi / 2

    # Most corners are two points: the offset edges' ends, each moved on by `overshoot` distances.
    meet = np.tan(half)
    clipped = (options.mitre_limit - np.cos(half)) / np.maximum(np.sin(half), _SLIGHT)
    trimmed = (half < _SLIGHT) & (-2 * meet * distance <= shortest)
    if options.is_one_sided:
        # In a sharper turn, each strip has a corner across the other edge that nothing else covers.
        trimmed &= half >= -np.pi / 4 - 1e-9
    overshoot = np.select(
        [trimmed, half < 0, style == "mitre", style == "square"],
        [meet, 0, np.minimum(meet, clipped), 1],
        0,
    )
    start = width_in * arriving * (overshoot - 1j)
    end = width_out * leaving * (-overshoot - 1j)

    # The other corners have an arc between those points. An inner corner's arc runs backwards,
    # through the vertex. On a path that is round all over it can stay just inside the chords
    # instead, and cross far less.
    widest_step = np.pi / 2 / paths.segments[path]
    inner, outer = ~trimmed & (half < 0), ~trimmed & (half > 0) & (style == "round")
    fit = np.abs(turn) / widest_step
    # GEOS takes the nearest count of steps, so a simple line's side has the vertices of QGIS's.
    is_nearest = options.is_planar_side and options.tolerance is None
    steps = (np.floor(fit + 0.5) if is_nearest else np.ceil(fit - 1e-9)).clip(1).astype(np.int64)
    between = np.select([outer, inner & all_round, inner], [steps - 1, steps + 1, 1], 0)
    radius = distance * np.select([outer, all_round], [1, np.cos(widest_step / 2)], 0)

    require_vertices(between.sum() + 2 * len(between))
    corner, firsts = owners_of(between + 2), offsets_of(between + 2)
    along = np.arange(len(corner)) - firsts[corner] - inner[corner]
    ring = -1j * (radius * arriving)[corner] * np.exp(1j * along * (turn / steps)[corner])
    # A whole mitre's two points differ only by rounding. GEOS can lose the area over such an edge.
    is_one_point = trimmed | ((style == "mitre") & (half > 0) & (meet <= clipped))
    end[is_one_point] = start[is_one_point]
    ring[firsts[:-1]], ring[firsts[1:] - 1] = start, end
    if paths.scales is not None:
        ring = _times(paths.scales[here[corner], 4:], ring)
    ring += points[here[corner]]
    owners = path[corner]
    if options.is_planar_side:  # Most of these rings are the result as they stand.
        is_new = np.append(True, (np.diff(ring) != 0) | (np.diff(owners) != 0))
        is_new |= np.bincount(owners, is_new)[owners] < 3
        ring, owners = ring[is_new], owners[is_new]
    return np.asarray(shapely.linearrings(ring.real, ring.imag, indices=owners))


def nearly_touch(paths: StyledPaths, rings: Array) -> Array:
    """Return the indexes of the paths whose ring has a vertex within rounding of an edge.

    GEOS may take the wrong faces of such a ring for its inside. A path is tested only if one of its
    edges makes no headway along the chord from its start to its end.
    """
    points = as_sort_keys(paths.points)
    edges = paths.edges
    offsets = paths.offsets
    path = paths.owners[edges]
    chords = points[offsets[1:] - 1] - points[offsets[:-1]]
    ahead = ((points[edges + 1] - points[edges]) * chords[path].conj()).real
    turning = np.unique(path[ahead <= 0])
    blur = _ROUNDING * np.abs(shapely.bounds(rings[turning])).max(axis=1)
    return turning[shapely.minimum_clearance(rings[turning]) < blur]


def _times(matrices: Array, steps: Array) -> Array:
    """Apply (n, 4) matrices to steps that are held as complex numbers."""
    a, b, c, d = matrices.T
    return (a + 1j * c) * steps.real + (b + 1j * d) * steps.imag

"""Cuts lines into stretches short enough to be buffered on a plane of their own."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

import numpy as np

from ...runtime.errors import InputError
from .._arrays import Array, crosses, owners_of, ranges
from ..geodesy import Frame
from ..geodesy.curves import PROBED_SHARE, PROBES, CurveEdges, Curves, ground_gap, subdivide
from .azimuthal_planes import DISTORTION, INPUT_TOLERANCE, AzimuthalPlanes, farthest_drawable
from .offset_curves import MOST_EDGES, StyledPaths
from .pieces import Options

# A vertex that is nearer to the last than this share of the distance is a repeat.
LEAST_STEP = 1e-7
# Stretches overlap by this share of a plane's radius, or flat ends would leave slivers between
# them.
_OVERLAP = 0.2


def plane_radius(frame: Frame, distances: Array) -> Array:
    """Return how far from a plane's centre a path may run, in metres, for each buffer distance.

    From a point at radius r, the plane misjudges a distance d by up to r^2 (1 - t cot t) / 2 d,
    where t is d in radians.
    """
    arc = np.maximum(distances / frame.ellipsoid.a, 1e-3)
    radius = frame.ellipsoid.a * arc * np.sqrt(2 * DISTORTION / (1 - arc / np.tan(arc)))
    return np.minimum(radius, 0.6 * (farthest_drawable(frame) * 1.0002 - distances))


def checked_lonlat(frame: Frame, points: Array) -> Array:
    """Return the longitude and latitude of map points, and refuse any that lie off the Earth."""
    lonlat = np.array(frame.to_lonlat(points[:, :2]))
    if not (np.abs(lonlat[:, 1]) <= 90.00001).all() or not np.isfinite(lonlat).all():
        raise InputError(
            "A geometry lies off the Earth in its CRS. Check that the layer's CRS is the right one."
        )
    lonlat[:, 1] = lonlat[:, 1].clip(-90, 90)
    return lonlat


def with_short_edges(lines: Curves, distances: Array, frame: Frame) -> tuple[Curves, Array]:
    """Split the long edges of the lines, and drop repeated points.

    Return the lines with points of the form (x, y, is a corner), and the metres along them to each
    point.
    """
    longest = plane_radius(frame, distances) / 2

    def is_long(edges: CurveEdges) -> Array:
        # An edge may go round the world and end where it began.
        stops = [
            edges.start_image,
            *(checked_lonlat(frame, edges.at(s)) for s in PROBES),
            edges.end_image,
        ]
        length = sum(ground_gap(frame.ellipsoid, *leg) for leg in pairwise(stops))
        return length > longest[edges.owners]

    marked = Curves(np.column_stack([lines.points, np.ones(len(lines.points))]), lines.owners)
    traced = subdivide(
        marked, lambda points, _: checked_lonlat(frame, points), is_long, clear_corner_flags
    )
    gaps = np.append(0, ground_gap(frame.ellipsoid, traced.images[:-1], traced.images[1:]))
    firsts = traced.offsets[:-1]
    gaps[firsts] = 0
    # Along a pole's line in longitude and latitude, both ends of the run are needed.
    is_new = gaps > np.maximum(LEAST_STEP * distances[traced.owners], 1e-8)
    is_new[firsts] = True
    moves_next = np.append(is_new[1:], False)
    moves_next[firsts[1:] - 1] = False
    at_pole = np.abs(traced.images[:, 1]) == 90
    keep = is_new | (moves_next & at_pole)
    return Curves(traced.points[keep], traced.owners[keep]), np.cumsum(gaps * is_new)[keep]


def cut(
    lines: Curves, along: Array, closed: Array, caps: Array, radii: Array, options: Options
) -> tuple[Curves, Array, Array, Array]:
    """Cut the lines that have an edge into stretches.

    `along` is the length up to each point, and `radii` says how far from its middle a stretch of
    each line may run. Return the stretches, and the line, the middle point and the two cap styles
    of each.
    """
    offsets, edge = lines.offsets, lines.edges
    edge = edge[along[edge + 1] > along[edge]]
    line = lines.owners[edge]
    first = offsets[:-1]
    all_round = (
        (options.join == "round") & (not options.is_one_sided) & (closed | (caps == "round"))
    )
    by_length = (along[edge] - along[first[line]]) // (1.2 * radii[line])
    by_count = (edge - first[line]) // MOST_EDGES * all_round[line]
    is_start = np.append(
        True, (np.diff(line) != 0) | (np.diff(by_length) != 0) | (np.diff(by_count) != 0)
    )
    start, line = edge[is_start], line[is_start]
    final = offsets[line + 1] - 1
    stop = np.minimum(np.append(start[1:], len(along)), final)

    # A stretch that is not round all over runs on into the next, and round a closed line's start.
    wraps = closed[line] & (stop == final) & ~all_round[line]
    overlap = np.where(wraps & (start == first[line]), 0, _OVERLAP * radii[line])
    onward = np.where(wraps, first[line], stop)
    reached = np.searchsorted(along, along[onward] + overlap, "right").clip(onward + 1, None)
    extra = (np.minimum(reached, final) - onward) * ~all_round[line]
    counts = np.column_stack([stop - start + 1, extra])
    taken = ranges(np.column_stack([start, onward + 1]).ravel(), counts.ravel())
    stretches = Curves(lines.points[taken], owners_of(counts.sum(axis=1)))

    ends_line = np.column_stack([start == first[line], ~wraps & (stop + extra == final)])
    inner_style = np.where(all_round[line], "round", "flat")[:, None]
    styles = np.where(ends_line & ~closed[line, None], caps[line, None], inner_style)
    middle = np.searchsorted(along, (along[start] + along[stop]) / 2).clip(start, stop)
    return stretches, line, lines.points[middle], styles


def flatten(stretches: StyledPaths, planes: AzimuthalPlanes, frame: Frame) -> StyledPaths:
    """Project each stretch onto its plane, densified to follow its edges as the map draws them."""
    distances = stretches.distances

    def image(points: Array, owners: Array) -> Array:
        return planes.project(checked_lonlat(frame, points), owners)

    def strays(edges: CurveEdges) -> Array:
        chord = edges.end_image - edges.start_image
        error = np.zeros(len(chord))
        for share in PROBES:
            away = image(edges.at(share), edges.owners) - edges.start_image
            error = np.maximum(error, np.abs(crosses(away, chord)))
        allowed = np.maximum(PROBED_SHARE * INPUT_TOLERANCE * distances[edges.owners], 1e-7)
        return error > allowed * np.hypot(*chord.T)

    traced = subdivide(stretches.marked, image, strays, clear_corner_flags)
    keep = np.append(True, np.hypot(*np.diff(traced.images, axis=0).T) > 5e-9)
    keep[traced.offsets[:-1]] = True
    is_corner = traced.points[keep, 2] > 0
    return replace(
        stretches, points=traced.images[keep], owners=traced.owners[keep], is_corner=is_corner
    )


def clear_corner_flags(points: Array, owners: Array) -> Array:
    """Mark the points that `subdivide` adds as not being corners of the input."""
    points[:, 2] = 0
    return points

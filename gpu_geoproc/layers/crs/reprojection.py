"""Reprojects lines and extents to another layer's map, across the antimeridian too."""

from __future__ import annotations

import numpy as np

from ...compute._arrays import Array, Bounds
from ...compute.geodesy.curves import PROBED_SHARE, PROBES, CurveEdges, Curves, subdivide
from ...runtime.errors import InputError
from .coordinates import CoordinateSpace

# An edge is followed to this share of its path's size, but no closer than these metres.
_SHARE_OF_PATH = 1e-5
_FINEST_METRES = 0.05


def paths_on(
    space: CoordinateSpace, paths: Curves, source: CoordinateSpace, most_metres: float = np.inf
) -> Curves:
    """Reproject paths from `source` to `space`, adding vertices where their edges bend.

    An edge is straight in its own layer's CRS, so it gains the vertices that it needs to stray less
    than `most_metres`, or a share of the path's size. A path that crosses the map's seam runs on
    beyond it.
    """
    if source.crs == space.crs or not len(paths.points):
        return Curves(space.reproject(paths.points, source), paths.owners)
    width = space.world_width
    starts = paths.offsets[:-1]
    spans = np.maximum.reduceat(paths.points, starts) - np.minimum.reduceat(paths.points, starts)
    metres = np.minimum(_SHARE_OF_PATH * np.hypot(*spans.T) * source.unit, most_metres)
    metres = np.maximum(metres, _FINEST_METRES)

    def step(start: Array, end: Array) -> Array:
        return wrapped_near(end - start, 0, width)

    def strays(edges: CurveEdges) -> Array:
        chord = step(edges.start_image, edges.end_image)
        allowed = PROBED_SHARE * metres[edges.owners] / space.unit
        # Over a quarter of the world, the short way round may not be the way that the edge goes.
        is_wrong = np.abs(chord[:, 0]) > (width / 4 or np.inf)
        for share in PROBES:
            away = step(edges.start_image, space.reproject(edges.at(share), source))
            across = np.abs(away[:, 0] * chord[:, 1] - away[:, 1] * chord[:, 0])
            is_wrong |= across > allowed * np.hypot(*chord.T)
            is_wrong |= np.hypot(*away.T) > np.hypot(*chord.T) + allowed
        return is_wrong

    traced = subdivide(paths, lambda points, _: space.reproject(points, source), strays)
    points = traced.images
    if width:
        laps = np.append(0, np.cumsum(np.nan_to_num(np.rint(np.diff(points[:, 0]) / width))))
        points[:, 0] -= width * (laps - laps[traced.offsets[:-1]][traced.owners])
    return Curves(points, traced.owners)


def wrapped_near(points: Array, x: Array | float, width: float) -> Array:
    """Move points by whole world widths to lie nearest to `x`. A `width` of 0 moves none."""
    if not width:
        return points
    return np.column_stack(
        [points[:, 0] - width * np.rint((points[:, 0] - x) / width), points[:, 1]]
    )


def boxes_of(paths: Curves) -> Array:
    """Return xmin, ymin, xmax and ymax for each path, with NaN if any vertex is NaN."""
    starts = paths.offsets[:-1]
    if not len(starts):
        return np.zeros((0, 4))
    return np.hstack([edge.reduceat(paths.points, starts) for edge in (np.minimum, np.maximum)])


def bounds_on(space: CoordinateSpace, bounds: Bounds, source: CoordinateSpace) -> Bounds:
    """Reproject an extent of `source` to a map that wraps, where it may run on past the seam."""
    xmin, ymin, xmax, ymax = bounds
    ring = np.array([[xmin, ymin], [xmax, ymin], [xmax, ymax], [xmin, ymax], [xmin, ymin]])
    west, south, east, north = boxes_of(paths_on(space, Curves(ring, np.zeros(5, int)), source))[0]
    if not np.isfinite([west, south, east, north]).all():
        raise InputError(
            "Part of the extent has no place in the output's CRS. Give it in that CRS."
        )
    if space.is_geographic and not source.world_width:
        # The outline goes round a pole that lies inside it.
        pole = space.world_width / 4
        x, y = source.reproject(np.array([[0, -pole], [0, pole]]), space).T
        holds_south, holds_north = (xmin < x) & (x < xmax) & (ymin < y) & (y < ymax)
        if holds_south:
            south = -pole
        if holds_north:
            north = pole
        if holds_south or holds_north:
            west, east = -2 * pole, 2 * pole
    return float(west), float(south), float(east), float(north)

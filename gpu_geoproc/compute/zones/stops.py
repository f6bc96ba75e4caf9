"""Closes zones along the outlines of rectangles that were solved apart.

A stop is where a zone's stretch of an outline starts or ends: a row of the axis along which it
runs, the zone, the other coordinate, and that along the axis. Where the rectangles on both sides of
a line agree, their stretches cancel.
"""

from __future__ import annotations

import numpy as np

from .._arrays import Array, ranges
from .ground import NO_ZONE, corners_of


def stops_of(cells: Array, corner_zones: Array, points: Array, side: Array, zones: Array) -> Array:
    """The stops round some cells. At each of the points, two zones meet on that side of a cell."""
    points = np.vstack([points, corners_of(cells).reshape(-1, 2)]).repeat(2, axis=0)
    zones = np.append(zones, corner_zones.repeat(2))
    axes = np.append(side.repeat(2) % 2, np.tile([0, 1], 4 * len(cells)))
    x, y = points.T
    stops = np.column_stack([axes, zones, np.where(axes, x, y), np.where(axes, y, x)])
    return np.asarray(stops[zones != NO_ZONE])


def are_on(stops: Array, box: Array) -> Array:
    axes = stops[:, 0].astype(np.int64)
    return np.asarray((stops[:, 2] == box[1 - axes]) | (stops[:, 2] == box[3 - axes]))


def closing(stops: Array) -> tuple[Array, Array]:
    """The (n, 2, 2) segments along which an odd number of rectangles have a zone, and the zones on
    the two sides of each.
    """
    pairs = stops[np.lexsort(stops.T[::-1])].reshape(-1, 2, 4)
    stops = pairs[pairs[:, 0, 3] != pairs[:, 1, 3]].reshape(-1, 4)
    # Stretches are cut at each other's ends, so that two neighbours share one segment.
    places, ranks = np.unique(stops[:, [0, 2, 3]], axis=0, return_inverse=True)
    first, last = ranks.reshape(-1, 2).T
    steps, zones = ranges(first, last - first), stops[::2, 1].astype(np.int64).repeat(last - first)
    order = np.lexsort((zones, steps))
    steps, zones = steps[order], zones[order]
    is_second = (np.arange(len(steps)) - np.searchsorted(steps, steps)) % 2 == 1
    sides = np.column_stack([np.full(len(steps), NO_ZONE), zones])
    sides[is_second, 0] = zones[np.flatnonzero(is_second) - 1]
    is_kept = ~np.roll(is_second, -1)
    ends = places[steps[is_kept, None] + [0, 1]]
    return np.where(ends[..., :1], ends[..., 1:], ends[..., :0:-1]), sides[is_kept]

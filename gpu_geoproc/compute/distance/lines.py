"""Lines that join pairs of points along the shortest path."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.errors import InputError
from .. import wkb
from .._arguments.inputs import as_coordinates
from .._arguments.public import public
from .._arrays import Array, as_floats, offsets_of, owners_of, ranks_in_runs
from ..geodesy import LONLAT, PLANAR, Frame, Metric
from ..geodesy.cpu import Geodesics
from ..geodesy.crs import Crs, CrsLike
from ..geodesy.curves import Curves, refine

_TOLERANCE = 5e-4  # A drawn line may stray from its geodesic by this share of its length.
_LONGEST_STEP = 1e6  # A step of at most these metres never skips over the seam unseen.


@public
def connecting_lines(
    starts: ArrayLike,
    ends: ArrayLike,
    metric: Metric = PLANAR,
    frame: Frame = LONLAT,
    *,
    crs: CrsLike = None,
) -> wkb.Wkb:
    """Return the shortest line between each pair of map points.

    Geodesics are densified until they are right as drawn, and cut where the map is cut. A part that
    the map cannot show is left out.

    Parameters
    ----------
    starts, ends : (n, 2) array_like
        In the map's coordinates, or as Shapely points.
    metric : Metric, default PLANAR
        A planar one gives straight lines.
    frame : Frame, default LONLAT
        The map, unless the metric is planar.
    crs : str, int or CRS, optional
        By default the inputs' own. In degrees, or on a stretched map, the lines are geodesics.

    Returns
    -------
    Wkb
        A multilinestring for each pair.

    Examples
    --------
    >>> import shapely
    >>> lines = connecting_lines(np.array([[0, 0]]), np.array([[3, 4]]))
    >>> shapely.from_wkb(lines.to_bytes()[0]).length
    5.0
    """
    system = Crs.of(crs, starts, ends)
    first, last = (as_floats(as_coordinates(points, "lines' ends")) for points in (starts, ends))
    if len(first) != len(last):
        raise InputError(f"There are {len(first):,} starts and {len(last):,} ends. Give pairs.")
    metric, on_map = system.metric_and_frame(metric, frame)
    if metric.is_planar or not len(first):
        return wkb.from_lines(np.stack([first, last], axis=1))
    return _geodesic_lines(first, last, metric, on_map or LONLAT)


def _geodesic_lines(starts: Array, ends: Array, metric: Metric, frame: Frame) -> wkb.Wkb:
    import shapely

    geodesics = Geodesics(metric.surface)
    origin, goal = frame.to_lonlat(starts), frame.to_lonlat(ends)
    azimuth, length = geodesics.inverse(*origin.T, *goal.T)

    def lonlat_at(along: Array, line: Array) -> Array:
        lon, lat = origin[line].T
        return np.column_stack(geodesics.direct(lon, lat, azimuth[line], along[:, 0]))

    # Each line is a curve in one parameter, the distance along it.
    steps = np.ceil(length / _LONGEST_STEP).clip(1).astype(np.int64)
    line = owners_of(steps + 1)
    along = ranks_in_runs(steps + 1) * (length / steps)[line]
    tolerance = np.maximum(length * _TOLERANCE, 1e-3)
    curves, _ = refine(Curves(along[:, None], line), lonlat_at, frame, tolerance, through_seam=True)

    lonlat, line = curves.points, curves.owners
    first, last = curves.offsets[:-1], curves.offsets[1:] - 1
    lonlat[first], lonlat[last] = origin, goal
    breaks = np.diff(line) != 0
    on_map = frame.from_lonlat(lonlat)
    for ends_at, given in ((first, starts), (last, ends)):
        # The given points stand as they are, unless they lie beyond the seam.
        usual = np.abs(lonlat[ends_at, 0]) <= 180
        on_map[ends_at[usual]] = given[usual]
    if frame.has_seam:
        lonlat[:, 0] -= 360 * np.rint(lonlat[:, 0] / 360)
        on_map, line, breaks = _cut_at_seam(lonlat, on_map, line, frame)

    shown = np.isfinite(on_map).all(axis=1)
    part = offsets_of(breaks | ~shown[1:] | ~shown[:-1])
    shown &= np.bincount(part)[part] > 1
    _, heads, part = np.unique(part[shown], return_index=True, return_inverse=True)
    parts = shapely.linestrings(on_map[shown], indices=part)
    lines = shapely.multilinestrings(
        parts, indices=line[shown][heads], out=np.full(len(starts), None)
    )
    return wkb.Wkb.from_bytes(shapely.to_wkb(lines))


def _cut_at_seam(
    lonlat: Array, on_map: Array, line: Array, frame: Frame
) -> tuple[Array, Array, Array]:
    """Add a vertex on each side of every crossing of the antimeridian.

    Return the map points, the line of each, and which edges end a part.
    """
    breaks = np.diff(line) != 0
    edge = np.flatnonzero(~breaks & (np.abs(np.diff(lonlat[:, 0])) > 180))
    (lon, lat), (next_lon, next_lat) = lonlat[edge].T, lonlat[edge + 1].T
    seam = np.copysign(180.0, lon)
    share = (180 - np.abs(lon)) / np.maximum(360 - np.abs(next_lon - lon), 1e-300)
    crossing = lat + share * (next_lat - lat)
    added = frame.from_lonlat(np.column_stack([seam, crossing, -seam, crossing]).reshape(-1, 2))
    at = np.repeat(edge + 1, 2)
    breaks = np.insert(breaks, at, np.tile([True, False], len(edge)))
    return np.insert(on_map, at, added, axis=0), np.insert(line, at, line[at]), breaks

"""The antimeridian and the poles, where a world map has edges that the Earth has not."""

from __future__ import annotations

import numpy as np
import shapely
from shapely.affinity import translate
from shapely.geometry.base import BaseGeometry

from .._arrays import Array
from ..geodesy import Frame
from ..geodesy.curves import Curves
from .polygons import as_multipolygon, curves_of, repaired, simple_parts

WORLD = shapely.box(-180, -90, 180, 90)
# Data sets miss 180 and 90 by rounding. This share of the world's width is about 40 cm.
_SLACK = 1e-8
# A polygon can reach both seams only if it is wider than this share of the equator. A map that
# tapers to the poles is still wider than this at 85 degrees.
_NARROWEST_WORLD = 0.05
_ROUNDED_DEGREES = 1e-4  # A projection and its inverse may lose this much, near a pole too.


def enclosed(rings: Curves, polygon: Array, is_large: Array) -> Array:
    """Return polygons in longitude and latitude, cut at the antimeridian and closed over the poles.

    Each ring has its own inside on its left. `polygon` has each ring's polygon, whose first ring is
    its shell.
    """
    lines = shapely.linearrings(rings.points, indices=rings.owners)
    edges = rings.edges
    jumps = np.abs(np.diff(rings.points[:, 0]))[edges] > 180
    is_awkward = is_large & ~shapely.is_ccw(lines)
    is_awkward[rings.owners[edges[jumps]]] = True

    polygons = shapely.polygons(lines, indices=polygon)
    offsets = rings.offsets
    for awkward in np.unique(polygon[is_awkward]):
        shell, *holes = (
            _left_of(rings.points[offsets[ring] : offsets[ring + 1]], is_large[ring])
            for ring in range(*np.searchsorted(polygon, [awkward, awkward + 1]))
        )
        polygons[awkward] = shell.difference(shapely.union_all(holes)) if holes else shell
    return repaired(polygons)


def _left_of(ring: Array, is_large: bool) -> BaseGeometry:
    """Return the part of the world that lies on the left of a ring in longitude and latitude.

    A small ring's direction is not trusted, since drawing may turn a sliver over.
    """
    lon, lat = ring.T
    laps = -np.append(0, np.cumsum(np.rint(np.diff(lon) / 360)))
    if laps[-1] == 0:
        unwrapped = shapely.Polygon(np.column_stack([lon + 360 * laps, lat]))
        inside = fold(unwrapped.buffer(0), (-180, 180))
        holds_both_poles = is_large and not unwrapped.exterior.is_ccw
        return WORLD.difference(inside) if holds_both_poles else inside

    # Round a pole: lay laps end to end until both ends are off the map, close them over the pole,
    # and cut out the middle.
    pole = 90 * np.sign(laps[-1] if is_large else lat[0])
    copies = np.arange(-2 - np.abs(laps).max(), 3 + np.abs(laps).max())[:, None]
    x = (lon[:-1] + 360 * (laps[:-1] + copies * laps[-1])).ravel()
    y = np.tile(lat[:-1], len(copies))
    start = int(np.argmax(lat[:-1] * pole))
    x, y = (values[start : len(values) - len(lat) + start + 2] for values in (x, y))
    closed = shapely.Polygon(np.column_stack([[*x, x[-1], x[0]], [*y, 2 * pole, 2 * pole]]))
    return as_multipolygon(closed.buffer(0).intersection(WORLD))


def fold(shape: BaseGeometry, x_range: tuple[float, float]) -> BaseGeometry:
    """Move what lies beyond either seam of a map to its other side."""
    west, east = x_range
    xmin, ymin, xmax, ymax = shape.bounds
    if shape.is_empty or (west <= xmin and xmax <= east):
        return shape
    width = east - west
    window = shapely.box(west, ymin - 1, east, ymax + 1)
    laps = range(int((xmin - west) // width), int((xmax - west) // width) + 1)
    parts = [as_multipolygon(translate(shape, -lap * width).intersection(window)) for lap in laps]
    return shapely.union_all(parts)


def true_boundaries(areas: Array, frame: Frame | None) -> tuple[Array, Array]:
    """Return the lines that bound multipolygons on the ground, and their rows.

    A polygon that is cut at the seam, or closed along a pole, has edges there that bound nothing.
    """
    boundaries = shapely.boundary(areas)
    if frame and frame.x_range:
        width = frame.world_width
        xmin, _, xmax, _ = shapely.bounds(areas).T
        for row in np.flatnonzero(np.abs(xmax - xmin - width) <= 2 * _SLACK * width):
            boundaries[row] = _without_seam(boundaries[row], frame, width)
    elif frame and frame.has_seam:
        west, east = frame.from_lonlat(np.array([[-90.0, 0], [90, 0]]))[:, 0]
        xmin, _, xmax, _ = shapely.bounds(areas).T
        for row in np.flatnonzero(xmax - xmin > _NARROWEST_WORLD * abs(east - west) * 2):
            boundaries[row] = _without_curved_seam(boundaries[row], frame)
    return simple_parts(boundaries)


def _without_seam(boundary: BaseGeometry, frame: Frame, width: float) -> BaseGeometry:
    """Drop the edges along the poles, and along both sides of an upright seam."""
    rings = curves_of(shapely.get_parts(boundary))
    edges = rings.edge_ends(rings.edges)
    west = boundary.bounds[0]
    slack = 2 * _SLACK * width
    latitude = frame.to_lonlat(edges.reshape(-1, 2))[:, 1].reshape(-1, 2)
    dropped = (np.abs(latitude) >= 90 - 720 * _SLACK).all(axis=1)
    sides = []
    for x in (west, west + width):
        on_seam = (np.abs(edges[..., 0] - x) <= slack).all(axis=1)
        dropped |= on_seam
        sides.append(shapely.union_all(shapely.linestrings(edges[on_seam] * [0, 1] + [west, 0])))
    # Where only one side of the seam is covered, it is a true boundary.
    unmatched = shapely.get_parts(sides[0].symmetric_difference(sides[1]))
    lines = [*shapely.linestrings(edges[~dropped]), *unmatched[shapely.length(unmatched) > slack]]
    return shapely.line_merge(shapely.MultiLineString(lines))


def _without_curved_seam(boundary: BaseGeometry, frame: Frame) -> BaseGeometry:
    """Drop the edges along the poles and the seams of a map such as Equal Earth.

    Its two seams are curved, and match by latitude.
    """
    rings = curves_of(shapely.get_parts(boundary))
    edges = rings.edge_ends(rings.edges)
    lon, lat = frame.to_lonlat(edges.reshape(-1, 2)).T.reshape(2, -1, 2)
    is_dropped = (np.abs(lat) >= 90 - _ROUNDED_DEGREES).all(axis=1)
    seam = np.flatnonzero((np.abs(lon) >= 180 - _ROUNDED_DEGREES).all(axis=1) & ~is_dropped)
    # The inverse projection may give either sign there, so the map is asked which side it is.
    latitudes = lat[seam]
    west, east = (
        np.hypot(*(_on_seam(side, latitudes.ravel(), frame) - edges[seam].reshape(-1, 2)).T)
        for side in (-180, 180)
    )
    is_west = (west < east).reshape(-1, 2)
    sides = {-180: is_west.all(axis=1), 180: ~is_west.any(axis=1)}
    if not (is_dropped.any() or all(map(np.any, sides.values()))):
        return boundary
    spans = shapely.linestrings(np.stack([0 * latitudes, latitudes], axis=-1))
    lines = []
    for side, is_on in sides.items():
        is_dropped[seam[is_on]] = True
        unmatched = shapely.union_all(spans[is_on]) - shapely.union_all(spans[sides[-side]])
        for part in shapely.get_parts(unmatched):
            if part.length > _ROUNDED_DEGREES:
                lines.append(shapely.LineString(_on_seam(side, np.array(part.xy[1]), frame)))
    lines += list(shapely.linestrings(edges[~is_dropped]))
    return shapely.line_merge(shapely.MultiLineString(lines), directed=True)


def _on_seam(longitude: float, latitudes: Array, frame: Frame) -> Array:
    return frame.from_lonlat(np.column_stack([np.full(len(latitudes), longitude), latitudes]))

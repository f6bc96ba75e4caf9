"""Geodesic buffers of any geometry.

Points, lines and the boundaries of polygons are each buffered on local planes, and the pieces are
drawn on the map and unioned there. A polygon then gains that band, or loses it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import shapely

from ...runtime.progress import checkpoint
from ..arrays import Array, offsets_of, owners_of, weighted_slices
from ..geodesy import Frame, sincos_degrees
from ..geodesy.cpu import GeodesicSolver
from ..geodesy.curves import Curves
from ..geometry import seam
from ..geometry.polygons import EMPTY, POLYGON, collect, curves_of, simple_parts
from . import stretches
from .outline import Paths, outlines
from .overlays import Overlays
from .pieces import Options
from .planar import require_lines
from .planes import Planes, draw, farthest_drawable, whole_world

# A long coast is drawn in blocks, which moves the progress bar and bounds the memory.
_VERTICES_IN_BLOCK = 20_000
_SHARE_OF_DRAWING = 0.85
# Of the distance, on the side of a boundary that does not move. It covers the error of drawing.
_IDLE_SIDE = 0.004


def buffers(geometries: Array, distances: Array, sweep: Sweep) -> Array:
    options, frame = sweep.options, sweep.frame
    require_lines(geometries, options)
    parts, rows = simple_parts(geometries)
    kinds = shapely.get_type_id(parts)
    areas, spikes = _areas(parts[kinds == POLYGON], rows[kinds == POLYGON], len(geometries))
    spikes[distances <= 0] = None
    is_turned = _turn_rings(areas, distances, frame) if options.join != "round" else None
    rings, ring_rows = seam.true_boundaries(areas, frame)
    spikes, spike_rows = simple_parts(spikes)
    boundaries, boundary_rows = np.append(rings, spikes), np.append(ring_rows, spike_rows)

    # Points and lines have no inside to shrink, but one side of a line may be the other.
    wanted = (kinds != POLYGON) & ((distances[rows] > 0) | options.is_one_sided)
    parts, rows = parts[wanted], rows[wanted]
    if options.is_one_sided:
        parts = np.where(
            (options.side == "left") == (distances[rows] > 0), shapely.reverse(parts), parts
        )
    caps = np.repeat([options.cap, "round"], [len(parts), len(boundaries)])
    left_shares = np.full(len(caps), float(not options.is_one_sided))
    if is_turned is not None:
        left_shares[len(parts) + np.flatnonzero(is_turned[ring_rows])] = _IDLE_SIDE
    parts, rows = np.append(parts, boundaries), np.append(rows, boundary_rows)

    reach = np.abs(distances)
    everywhere = reach > farthest_drawable(frame) * 1.001
    drawn = (reach[rows] > 0) & ~everywhere[rows]
    capped = np.minimum(reach, farthest_drawable(frame))
    pieces, part = sweep.around(parts[drawn], capped[rows[drawn]], caps[drawn], left_shares[drawn])
    bands = sweep.overlays.unions(pieces, rows[drawn][part], len(geometries))
    if everywhere[rows].any():
        bands[rows[everywhere[rows]]] = whole_world(frame)

    has_area = ~shapely.is_empty(areas)
    if frame.x_range:
        areas[has_area] = [seam.fold(area, frame.x_range) for area in areas[has_area]]
    grows, shrinks = has_area & (distances >= 0), has_area & (distances < 0)
    if options.side == "outside":
        bands[grows] = shapely.difference(bands[grows], areas[grows])
        bands[shrinks] = shapely.intersection(areas[shrinks], bands[shrinks])
    else:
        bands[grows] = shapely.union(areas[grows], bands[grows])
        bands[shrinks] = shapely.difference(areas[shrinks], bands[shrinks])
    return bands


def _turn_rings(areas: Array, distances: Array, frame: Frame) -> Array:
    """In place, makes the side to which each area moves the right of its rings, and gives the rows
    where it could. Without round joins, a band on the other side could show beyond a thin part."""
    west, south, east, north = shapely.bounds(areas).T
    rows = np.flatnonzero(~shapely.is_empty(areas))
    if frame.x_range:  # Rings that go round the world are cut up, and lose their direction.
        rows = rows[(east - west)[rows] < 0.99 * np.ptp(frame.x_range)]
    middles = np.column_stack([west + east, south + north])[rows] / 2
    (a, b), (c, d) = frame.metres_per_unit(middles, 1e-3).transpose(1, 2, 0)
    rows = rows[a * d > b * c]  # The others are mirrored, or off the map.
    clockwise = shapely.normalize(areas[rows])
    areas[rows] = np.where(distances[rows] < 0, clockwise, shapely.reverse(clockwise))
    return np.isin(np.arange(len(areas)), rows)


def _areas(polygons: Array, rows: Array, count: int) -> tuple[Array, Array]:
    """Each row's polygons as one valid multipolygon; and the lines and points to which parts of
    them have collapsed, which grow as a boundary does."""
    areas, spikes = shapely.force_2d(collect(polygons, rows, count)), np.full(count, None)
    for row in np.flatnonzero(~shapely.is_valid(areas)):
        mended, _ = simple_parts(shapely.make_valid(shapely.force_2d(polygons[rows == row])))
        has_area = shapely.get_type_id(mended) == POLYGON
        areas[row] = shapely.union_all(mended[has_area]) if has_area.any() else EMPTY
        spikes[row] = shapely.GeometryCollection(list(mended[~has_area]))
    return areas, spikes


@dataclass(frozen=True)
class Sweep:
    options: Options
    frame: Frame
    geodesics: GeodesicSolver
    overlays: Overlays

    def around(
        self, parts: Array, distances: Array, caps: Array, left_shares: Array
    ) -> tuple[Array, Array]:
        """Pieces on the map that cover the buffers of points and lines, and each one's part."""
        results = [(np.full(0, None), np.zeros(0, np.int64))]
        if len(parts):
            lines, along = stretches.short_edged(curves_of(parts), distances, self.frame)
            offsets = lines.offsets
            is_dot = along[offsets[:-1]] == along[offsets[1:] - 1]
            if not is_dot.all():
                closed = shapely.is_closed(parts) & (np.diff(offsets) > 3)
                results.append(
                    self._around_lines(lines, along, closed, distances, caps, left_shares)
                )
            for cap in () if self.options.is_one_sided else ("round", "square"):
                dots = np.flatnonzero(is_dot & (caps == cap))
                pieces, dot = self._around_dots(lines.points[offsets[dots]], distances[dots], cap)
                results.append((pieces, dots[dot]))
        pieces, part = (np.concatenate(column) for column in zip(*results, strict=True))
        return pieces, part

    def _around_dots(self, points: Array, distances: Array, cap: str) -> tuple[Array, Array]:
        planes = Planes(self.geodesics, stretches.on_ground(self.frame, points))
        if cap == "square" or not len(points):
            return self._draw(
                shapely.box(-distances, -distances, distances, distances), planes, distances
            )
        counts = 4 * self.options.segments_for(distances)
        dot = owners_of(counts)
        azimuth = 90 - (np.arange(len(dot)) - offsets_of(counts)[dot]) * 360 / counts[dot]
        ring = np.column_stack(sincos_degrees(azimuth)) * distances[dot, None]
        circles = shapely.polygons(shapely.linearrings(ring, indices=dot))
        return draw(circles, planes, distances, self.frame, are_circles=True)

    def _around_lines(
        self,
        lines: Curves,
        along: Array,
        closed: Array,
        distances: Array,
        caps: Array,
        left_shares: Array,
    ) -> tuple[Array, Array]:
        radii = stretches.plane_radius(self.frame, distances)
        parts, line, middles, styles = stretches.cut(
            lines, along, closed, caps, radii, self.options
        )
        offsets, results = parts.offsets, []
        for block in weighted_slices(np.diff(offsets), _VERTICES_IN_BLOCK):
            checkpoint(_SHARE_OF_DRAWING * block.start / len(line))
            points = slice(offsets[block.start], offsets[block.stop])
            these = Curves(parts.points[points], parts.owners[points] - block.start)
            pieces, stretch = self._around_stretches(
                these,
                middles[block],
                distances[line[block]],
                styles[block],
                left_shares[line[block]],
            )
            results.append((pieces, line[block][stretch]))
        checkpoint(_SHARE_OF_DRAWING)
        pieces, owners = (np.concatenate(column) for column in zip(*results, strict=True))
        return pieces, owners

    def _around_stretches(
        self, parts: Curves, middles: Array, distances: Array, styles: Array, left_shares: Array
    ) -> tuple[Array, Array]:
        planes = Planes(self.geodesics, stretches.on_ground(self.frame, middles))
        flat, is_corner = stretches.flatten(parts, planes, self.frame, distances)
        segments = self.options.segments_for(distances)
        paths = Paths(flat.points, flat.owners, is_corner, distances, segments, styles, left_shares)
        return self._draw(self.overlays.wound(outlines(paths, self.options)), planes, distances)

    def _draw(self, shapes: Array, planes: Planes, distances: Array) -> tuple[Array, Array]:
        # Mitres and square caps reach farther than the distance, and may pass the antipode.
        limit = farthest_drawable(self.frame) * 1.0002
        far = np.hypot(*np.abs(shapely.bounds(shapes)).reshape(-1, 2, 2).max(axis=1).T) > limit
        shapes[far] = shapely.intersection(shapes[far], shapely.Point(0, 0).buffer(limit, 256))
        return draw(shapes, planes, distances, self.frame)

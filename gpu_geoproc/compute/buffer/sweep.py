"""The sweep: buffers that are put together from the offset curves of short stretches.

Points, lines and the boundaries of polygons are buffered piece by piece, and the pieces are unioned
on the map. A polygon then gains that band, or loses it. Geodesic buffers that are too large for the
kernel are made this way. So are the planar ones that are one-sided, too tangled for GEOS, or wrong
as GEOS draws them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np
import shapely

from ...runtime.errors import InputError
from ...runtime.progress import checkpoint
from .._arrays import Array, join_columns, weighted_slices
from .._geometry import seam
from .._geometry.polygons import (
    EMPTY,
    POLYGON,
    collect,
    curves_of,
    simple_parts,
    union_of,
    without_cracks,
)
from ..geodesy import Frame
from ..geodesy.curves import Curves
from . import scribbles, stretches
from .azimuthal_planes import farthest_drawable, whole_world
from .offset_curves import StyledPaths, dot_outlines, in_short_runs, nearly_touch, offset_curves
from .overlay_limits import refuse_costly_union, refuse_spikes
from .overlays import Overlays
from .pieces import Options

# A long coast is drawn in blocks, which moves the progress bar and bounds the memory.
_VERTICES_IN_BLOCK = 20_000
_SHARE_OF_DRAWING = 0.85
# The band's width on the side of a boundary that does not move, as a share of the distance. It
# covers the error of drawing.
_IDLE_SIDE = 0.004


def on_plane(geometries: Array, distances: Array, options: Options, overlays: Overlays) -> Array:
    """Return the swept planar buffer of each geometry."""
    if not len(geometries):
        return geometries
    return without_cracks(buffers(geometries, distances, PlanarSweep(options, overlays)))


def buffers(geometries: Array, distances: Array, sweep: Sweep) -> Array:
    """Return the buffer of each geometry, on the plane or the ellipsoid as `sweep` measures it."""
    options, frame = sweep.options, sweep.options.frame
    if options.is_one_sided:
        _require_lines(geometries)
    parts, rows = simple_parts(geometries)
    kinds = shapely.get_type_id(parts)
    polygons, polygon_rows = parts[kinds == POLYGON], rows[kinds == POLYGON]
    needs_area = (distances == 0) | ((distances > 0) & (options.side == "outside"))
    refuse_spikes(polygons)
    is_scribble = scribbles.find_scribbles(polygons, polygon_rows, needs_area)
    areas, spikes = mended_areas(
        polygons[~is_scribble], polygon_rows[~is_scribble], len(geometries)
    )
    spikes[distances <= 0] = None
    is_oriented = _orient_rings(areas, distances, frame) if options.join != "round" else None
    rings, ring_rows = seam.true_boundaries(areas, frame)
    spikes, spike_rows = simple_parts(spikes)
    loops, scribble = shapely.get_rings(polygons[is_scribble], return_index=True)
    boundaries = np.concatenate([rings, spikes, loops])
    boundary_rows = np.concatenate([ring_rows, spike_rows, polygon_rows[is_scribble][scribble]])

    # Points and lines have no inside to shrink, but one side of a line may be the other.
    wanted = (kinds != POLYGON) & ((distances[rows] > 0) | options.is_one_sided)
    parts, rows = parts[wanted], rows[wanted]
    if options.is_one_sided:
        parts = np.where(
            (options.side == "left") == (distances[rows] > 0), shapely.reverse(parts), parts
        )
    caps = np.repeat([options.cap, "round"], [len(parts), len(boundaries)])
    left_shares = np.full(len(caps), 0.0 if options.is_one_sided else 1.0)
    if is_oriented is not None:
        # A ring that is cut open at a seam may have lost its direction.
        is_sided = is_oriented[ring_rows] & shapely.is_closed(rings)
        left_shares[len(parts) + np.flatnonzero(is_sided)] = _IDLE_SIDE
    parts, rows = np.append(parts, boundaries), np.append(rows, boundary_rows)

    reach = np.abs(distances)
    farthest = farthest_drawable(frame) if frame else np.inf
    everywhere = reach > farthest * 1.001
    drawn = (reach[rows] > 0) & ~everywhere[rows]
    capped = np.minimum(reach, farthest)
    pieces, part = sweep.around(parts[drawn], capped[rows[drawn]], caps[drawn], left_shares[drawn])
    refuse_costly_union(rows[drawn][part], pieces.take)
    bands = sweep.overlays.unions(pieces, rows[drawn][part], len(geometries))
    if frame and everywhere[rows].any():
        bands[rows[everywhere[rows]]] = whole_world(frame)

    x_range = frame.x_range if frame else None
    has_area = ~shapely.is_empty(areas)
    if x_range:
        areas[has_area] = [seam.fold(area, x_range) for area in areas[has_area]]
    for row in np.unique(polygon_rows[is_scribble]):
        areas[row] = scribbles.area_beyond(bands[row], polygons[polygon_rows == row], x_range)
        has_area[row] = True
    checkpoint()
    grows, shrinks = has_area & (distances >= 0), has_area & (distances < 0)
    if options.side == "outside":
        bands[grows] = shapely.difference(bands[grows], areas[grows])
        bands[shrinks] = shapely.intersection(areas[shrinks], bands[shrinks])
    else:
        bands[grows] = shapely.union(areas[grows], bands[grows])
        bands[shrinks] = shapely.difference(areas[shrinks], bands[shrinks])
    return bands


def _require_lines(geometries: Array) -> None:
    if (shapely.get_dimensions(simple_parts(geometries)[0]) != 1).any():
        raise InputError(
            "Only lines have a left and a right side. Choose both sides or outside only, "
            "or convert polygons to lines first."
        )


def _orient_rings(areas: Array, distances: Array, frame: Frame | None) -> Array:
    """Orient each area in place so that it moves to the right of its rings.

    Return a mask of the rows where that could be done. Without round joins, a band on the other
    side could show beyond a thin part.
    """
    west, south, east, north = shapely.bounds(areas).T
    rows = np.flatnonzero(~shapely.is_empty(areas))
    if frame:
        if frame.x_range:  # Rings that go round the world are cut up, and lose their direction.
            rows = rows[(east - west)[rows] < 0.99 * np.ptp(frame.x_range)]
        middles = np.column_stack([west + east, south + north])[rows] / 2
        (a, b), (c, d) = frame.metres_per_unit(middles, 1e-3).transpose(1, 2, 0)
        rows = rows[a * d > b * c]  # The others are mirrored, or off the map.
    clockwise = shapely.normalize(areas[rows])
    areas[rows] = np.where(distances[rows] < 0, clockwise, shapely.reverse(clockwise))
    return np.isin(np.arange(len(areas)), rows)


def mended_areas(polygons: Array, rows: Array, count: int) -> tuple[Array, Array]:
    """Return each row's polygons as one valid multipolygon, and the parts that collapsed.

    Those are lines and points, which a buffer grows as it does a boundary.
    """
    areas, spikes = shapely.force_2d(collect(polygons, rows, count)), np.full(count, None)
    for row in np.flatnonzero(~shapely.is_valid(areas)):
        checkpoint()
        mended, _ = simple_parts(shapely.make_valid(shapely.force_2d(polygons[rows == row])))
        has_area = shapely.get_type_id(mended) == POLYGON
        areas[row] = union_of(mended[has_area]) if has_area.any() else EMPTY
        spikes[row] = shapely.GeometryCollection(list(mended[~has_area]))
    return areas, spikes


class Sweep(ABC):
    """Draws the bands round points and lines. A subclass says how the map is measured."""

    def __init__(self, options: Options, overlays: Overlays) -> None:
        self.options, self.overlays = options, overlays

    @abstractmethod
    def _measured(self, lines: Curves, distances: Array) -> tuple[Curves, Array, Array]:
        """Measure the lines for `stretches.cut`.

        Return the lines without repeated points, the length along them to each point, and how far
        from its middle a stretch of each line may run.
        """

    @abstractmethod
    def _around_dots(self, points: Array, distances: Array, cap: str) -> tuple[Array, Array]:
        """Return polygons on the map that cover the points' buffers, and the point of each."""

    @abstractmethod
    def _around_stretches(self, paths: StyledPaths, middles: Array) -> tuple[Array, Array]:
        """Return polygons on the map that cover the paths' buffers, and the path of each."""

    def around(
        self, parts: Array, distances: Array, caps: Array, left_shares: Array
    ) -> tuple[Array, Array]:
        """Return polygons that cover the buffers of points and lines, and the part of each."""
        results = [(np.full(0, None), np.zeros(0, np.int64))]
        if len(parts):
            lines, along, radii = self._measured(curves_of(parts), distances)
            offsets = lines.offsets
            is_dot = along[offsets[:-1]] == along[offsets[1:] - 1]
            if not is_dot.all():
                closed = shapely.is_closed(parts) & (np.diff(offsets) > 3)
                short, line, middles, styles = stretches.cut(
                    lines, along, closed, caps, radii, self.options
                )
                paths = StyledPaths(
                    short.points[:, :2],
                    short.owners,
                    short.points[:, 2] > 0,
                    distances[line],
                    self.options.segments_for(distances[line]),
                    styles,
                    left_shares[line],
                )
                for block in weighted_slices(np.diff(paths.offsets), _VERTICES_IN_BLOCK):
                    checkpoint(_SHARE_OF_DRAWING * block.start / len(line))
                    some = np.arange(block.start, block.stop)
                    pieces, stretch = self._around_stretches(paths[some], middles[some])
                    results.append((pieces, line[some][stretch]))
                checkpoint(_SHARE_OF_DRAWING)
            dot_caps = () if self.options.is_one_sided else ("round", "square")
            for cap in dot_caps:
                dots = np.flatnonzero(is_dot & (caps == cap))
                for block in weighted_slices(np.full(len(dots), 4), _VERTICES_IN_BLOCK):
                    checkpoint()
                    some = dots[block]
                    points = lines.points[offsets[some], :2]
                    pieces, dot = self._around_dots(points, distances[some], cap)
                    results.append((pieces, some[dot]))
        pieces, part = join_columns(results)
        return pieces, part

    def _path_buffers(self, paths: StyledPaths) -> Array:
        """Return the buffer of each path, in the paths' own coordinates."""
        runs, path = in_short_runs(paths)
        rings = offset_curves(runs, self.options)
        if self.options.is_planar_side:
            shapes = self._one_sided_buffers(runs, rings)
        else:
            shapes = self.overlays.fill_rings(rings)
        if len(path) == len(paths.distances):
            return shapes
        refuse_costly_union(path, shapes.take)
        return self.overlays.unions(shapes, path, len(paths.distances))

    def _one_sided_buffers(self, runs: StyledPaths, rings: Array) -> Array:
        """Return the areas that the offset curves of one-sided buffers wind round.

        A ring that does not touch itself is its own answer, as it is for nearly every road.
        """
        shapes = np.asarray(shapely.polygons(shapely.reverse(rings)))
        crossed = np.flatnonzero(~shapely.is_simple(rings))
        if not len(crossed):
            return shapes
        if len(touching := crossed[nearly_touch(runs[crossed], rings[crossed])]):
            # A union is robust where finding what a ring winds round is not.
            corners, run = in_short_runs(runs[touching], most_edges=2)
            pieces = self.overlays.fill_rings(offset_curves(corners, self.options))
            shapes[touching] = self.overlays.snapped_unions(pieces, run, len(touching))
        others = np.setdiff1d(crossed, touching)
        shapes[others] = self.overlays.fill_rings(rings[others])
        return shapes


class PlanarSweep(Sweep):
    def _measured(self, lines: Curves, distances: Array) -> tuple[Curves, Array, Array]:
        gaps = np.append(0, np.hypot(*np.diff(lines.points, axis=0).T))
        gaps[lines.offsets[:-1]] = 0
        is_new = gaps > stretches.LEAST_STEP * distances[lines.owners]
        is_new[lines.offsets[:-1]] = True
        along = np.cumsum(gaps[is_new])
        corners = np.column_stack([lines.points[is_new], np.ones(len(along))])
        return Curves(corners, lines.owners[is_new]), along, np.full(len(distances), np.inf)

    def _around_dots(self, points: Array, distances: Array, cap: str) -> tuple[Array, Array]:
        shapes = dot_outlines(distances, cap, self.options)
        moves = points.repeat(shapely.get_num_coordinates(shapes), axis=0)
        return shapely.transform(shapes, lambda xy: xy + moves), np.arange(len(points))

    def _around_stretches(self, paths: StyledPaths, middles: Array) -> tuple[Array, Array]:
        return self._path_buffers(paths), np.arange(len(middles))

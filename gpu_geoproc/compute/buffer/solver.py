"""Sends each row the cheapest way that is right: circles straight into WKB, outlines by kernel, and
the rest to GEOS."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from .. import wkb
from ..arrays import Array
from ..geodesy import Ellipsoid, Frame, wrap_longitude
from ..geodesy.cpu import GeodesicSolver
from ..wkb import Wkb
from .pieces import Buffered, Centres, Ring, Shapes, Task

if TYPE_CHECKING:
    from .overlays import Overlays

_RETRIED_PARTS = 16


class Buffers:
    """Each back end supplies its circles and geodesics, and may add outlines. Shapely is imported
    only where a row needs it, so that points can be buffered without it."""

    circles: Callable[[Ring], Callable[[Centres], Array]]
    geodesics: Callable[[Ellipsoid], GeodesicSolver]

    def __init__(self, task: Task) -> None:
        self._options, self._memory = task.options, task.memory

    def __call__(self, shapes: Shapes) -> Buffered:
        return self._buffers(shapes) if shapes.inner is None else self._bands(shapes, shapes.inner)

    def _outlines(self, shapes: Shapes, remaining: Array) -> Iterator[tuple[Array, Wkb]]:
        """Rows among the remaining ones, which the caller keeps up to date, and their buffers."""
        return iter(())

    def _overlays(self) -> Overlays:
        from .overlays import Overlays

        return Overlays()

    def _buffers(self, shapes: Shapes) -> Buffered:
        groups = list(self._circles(shapes))
        remaining = shapes.geometries.sizes > 0
        for rows, _ in groups:
            remaining[rows] = False
        others = int(remaining.sum())
        for rows, outlines in self._outlines(shapes, remaining):
            groups.append((rows, outlines))
            remaining[rows] = False
        if len(rows := np.flatnonzero(remaining)):
            groups.append((rows, self._by_geos(shapes.geometries[rows], shapes.distances[rows])))
        return Buffered(wkb.scatter(len(remaining), groups), others - len(rows), len(rows))

    def _circles(self, shapes: Shapes) -> Iterator[tuple[Array, Wkb]]:
        frame = self._options.frame
        if frame and not frame.x_range:
            return
        if not len(rows := np.flatnonzero(self._options.makes_circles(shapes))):
            return
        centres, radii = shapes.geometries.points()[0][rows, :2], shapes.distances[rows]
        segments = self._options.segments_for(radii)
        if frame:
            centres = np.array(frame.to_lonlat(centres))
            centres[:, 0] = wrap_longitude(centres[:, 0])
            segments[~_draws_true(frame, centres, radii, segments)] = 0
        for count in np.unique(segments[segments > 0]).tolist():
            these = segments == count
            ring = Ring(count, frame.ellipsoid if frame else None)
            rings = self.circles(ring)(Centres(0, centres[these], radii[these]))
            if frame:
                rings = frame.from_lonlat(rings.reshape(-1, 2)).reshape(rings.shape)
            yield rows[these], wkb.from_rings(rings)

    def _by_geos(self, geometries: Wkb, distances: Array) -> Wkb:
        from ..geometry import polygons, tidy
        from . import geodesic, sweep

        shapes, options = tidy.readable(geometries), self._options
        tidy.tidy_shapes(shapes)  # `iter_buffers` takes a caller's own bytes.
        with polygons.geos_failure_explained("The geometries cannot be buffered"):
            if options.frame is None:
                return polygons.to_multipolygon_wkb(self._on_plane(shapes, distances))
            geodesics = self.geodesics(options.frame.ellipsoid)
            on_ground = geodesic.GeodesicSweep(options, self._overlays(), options.frame, geodesics)
            return polygons.to_multipolygon_wkb(sweep.buffers(shapes, distances, on_ground))

    def _on_plane(self, shapes: Array, distances: Array) -> Array:
        """The sweep takes the tangles, and the features on which GEOS gives up."""
        from shapely.errors import GEOSException

        from . import meshes, sweep, tangles

        buffers = np.full(len(shapes), None)
        is_swept = tangles.are_tangled(shapes, distances, self._options, tangles.MOST_FOR_GEOS)
        meshes.refuse_spikes(shapes[~is_swept])
        waiting = [np.flatnonzero(~is_swept)]
        while waiting:
            rows = waiting.pop()
            try:
                buffers[rows] = self._planar_by_geos(shapes[rows], distances[rows])
            except GEOSException:  # It does not say on which row.
                if len(rows) > 1:
                    waiting += np.array_split(rows, min(len(rows), _RETRIED_PARTS))
                else:
                    is_swept[rows] = True
        if is_swept.any():
            on_plane = sweep.PlanarSweep(self._options, self._overlays())
            buffers[is_swept] = sweep.buffers(shapes[is_swept], distances[is_swept], on_plane)
        return buffers

    def _planar_by_geos(self, shapes: Array, distances: Array) -> Array:
        from . import planar

        return planar.buffers(shapes, distances, self._options, self._overlays())

    def _bands(self, shapes: Shapes, inner: Array) -> Buffered:
        geometries, count = shapes.geometries, len(inner)
        # The next ring of one feature starts where the last ended, so that buffer is reused.
        blobs = np.array(geometries.to_bytes(), object)
        follows = np.append(False, (inner[1:] == shapes.distances[:-1]) & (blobs[1:] == blobs[:-1]))
        is_hollow = ~np.isnan(inner) & (geometries.sizes > 0)
        fresh = np.flatnonzero(is_hollow & ~follows)
        made = self._buffers(
            Shapes(
                Wkb.join([geometries, geometries[fresh]]), np.append(shapes.distances, inner[fresh])
            )
        )
        others = np.arange(count) - 1
        others[fresh] = count + np.arange(len(fresh))
        hollow, whole = np.flatnonzero(is_hollow), np.flatnonzero(~is_hollow)
        grows = (shapes.distances > inner)[hollow]
        larger, smaller = (np.where(way, hollow, others[hollow]) for way in (grows, ~grows))
        bands = self._overlays().differences(made.polygons[larger], made.polygons[smaller])
        rings = wkb.scatter(count, [(hollow, bands), (whole, made.polygons[whole])])
        return replace(made, polygons=rings)


def _draws_true(frame: Frame, centres: Array, radii: Array, segments: Array) -> Array:
    """Whether a circle needs no cutting and no more vertices on a map with upright meridians.

    A line that is straight there bends on the ground by at most 1.1 tan(latitude) / R, and an edge
    of length L with curvature k strays by k L^2 / 8.
    """
    arc = radii / (frame.ellipsoid.a * (1 - frame.ellipsoid.e2))
    highest = np.minimum(np.radians(np.abs(centres[:, 1])) + arc, np.pi / 2)
    edge = 2 * arc * np.sin(np.pi / 4 / segments)
    stray = (1.1 * np.tan(highest) + arc) * edge**2 / 8
    reach = np.abs(centres[:, 0]) + np.degrees(arc / np.cos(highest))
    return (stray <= 9e-4 * arc) & (reach < 180) & (highest < np.radians(89.9))

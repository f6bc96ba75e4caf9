"""Sends each row by the cheapest route that gives the right buffer.

Circles are written straight into WKB, other features go to the kernel if there is one, and the rest
go to GEOS.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from .. import wkb
from .._arrays import Array
from ..geodesy import Ellipsoid, Frame, wrap_longitude
from ..geodesy.cpu import GeodesicSolver
from ..wkb import Wkb
from . import annuli
from .pieces import BufferResult, Centres, CircleStyle, Options, Shapes

if TYPE_CHECKING:
    from .kernel_buffers import KernelBuffers
    from .overlays import Overlays

_RETRIED_PARTS = 16


class BufferSolver:
    """Buffers a piece of `Shapes` with the circles, geodesics and kernels that a back end gives it.

    Shapely is imported only where a row needs it, so that points can be buffered without it.
    """

    def __init__(
        self,
        options: Options,
        circle_solver: Callable[[CircleStyle], Callable[[Centres], Array]],
        geodesic_solver: Callable[[Ellipsoid], GeodesicSolver],
        kernels: KernelBuffers | None = None,
    ) -> None:
        self._options = options
        self._circle_solver = circle_solver
        self._geodesic_solver = geodesic_solver
        self._kernels = kernels

    def __call__(self, shapes: Shapes) -> BufferResult:
        is_invalid = shapes.is_invalid
        found = 0
        if is_invalid is None:
            shapes, is_invalid = self._tidied_and_checked(shapes)
            found = int(is_invalid.sum())
        if shapes.inner is None:
            return replace(self._buffers(shapes, is_invalid), invalid=found)
        return replace(self._bands(shapes, shapes.inner, is_invalid), invalid=found)

    def _tidied_and_checked(self, shapes: Shapes) -> tuple[Shapes, Array]:
        """Return the shapes without what GEOS cannot compute on, and a mask of the invalid ones."""
        geometries = shapes.geometries
        is_invalid = np.zeros(len(shapes.distances), bool)
        _, may_be_invalid = geometries.points()
        if self._kernels and may_be_invalid.any():
            may_be_invalid = may_be_invalid & ~self._kernels.prove_valid(geometries, may_be_invalid)
        if not len(rows := np.flatnonzero(may_be_invalid)):
            return shapes, is_invalid
        from .._geometry import tidy, validity

        found = tidy.readable(geometries[rows])
        tidy.tidy_shapes(found)
        is_invalid[rows[list(validity.validity_faults(found))]] = True
        if not is_invalid.any():
            return shapes, is_invalid
        blobs = geometries.to_bytes()
        for row in np.flatnonzero(is_invalid):
            blobs[row] = tidy.tidied(blobs[row] or b"")
        return replace(shapes, geometries=Wkb.from_bytes(blobs)), is_invalid

    def _overlays(self) -> Overlays:
        from .overlays import Overlays

        return self._kernels.overlays() if self._kernels else Overlays()

    def _buffers(self, shapes: Shapes, is_invalid: Array) -> BufferResult:
        groups = list(self._circles(shapes))
        remaining = shapes.geometries.sizes > 0
        for rows, _ in groups:
            remaining[rows] = False
        others = int(remaining.sum())
        if self._kernels:
            for rows, outlines in self._kernels.buffers(shapes, remaining, is_invalid):
                groups.append((rows, outlines))
                remaining[rows] = False
        if len(rows := np.flatnonzero(remaining)):
            made = self._by_geos(shapes.geometries[rows], shapes.distances[rows], is_invalid[rows])
            groups.append((rows, made))
        return BufferResult(wkb.scatter(len(remaining), groups), others - len(rows), len(rows))

    def _circle_plan(self, shapes: Shapes) -> tuple[Array, Array]:
        """Return each row's centre, and its segments if its buffer is a plain circle, or else 0."""
        frame = self._options.frame
        centres = shapes.geometries.points()[0][:, :2].copy()
        segments = np.zeros(len(centres), np.int64)
        if frame and not frame.x_range:
            return centres, segments
        rows = np.flatnonzero(self._options.makes_circles(shapes))
        radii = shapes.distances[rows]
        segments[rows] = self._options.segments_for(radii)
        if frame and len(rows):
            centres[rows] = frame.to_lonlat(centres[rows])
            centres[rows, 0] = wrap_longitude(centres[rows, 0])
            segments[rows] *= _are_plain_circles(frame, centres[rows], radii, segments[rows])
        return centres, segments

    def _circles(self, shapes: Shapes) -> Iterator[tuple[Array, Wkb]]:
        """Yield the rows whose buffer is a plain circle, with their WKB, for each segment count."""
        frame, radii = self._options.frame, shapes.distances
        centres, segments = self._circle_plan(shapes)
        for count in np.unique(segments[segments > 0]).tolist():
            these = np.flatnonzero(segments == count)
            ring = CircleStyle(count, frame.ellipsoid if frame else None)
            rings = self._circle_solver(ring)(Centres(0, centres[these], radii[these]))
            if frame:
                rings = frame.from_lonlat(rings.reshape(-1, 2)).reshape(rings.shape)
            yield these, wkb.from_rings(rings)

    def _by_geos(self, geometries: Wkb, distances: Array, is_invalid: Array) -> Wkb:
        from .._geometry import polygons, tidy
        from . import geodesic_sweep, sweep

        shapes = tidy.readable(geometries)
        options = self._options
        tidy.tidy_shapes(shapes)  # `iter_buffers` takes a caller's own bytes.
        with polygons.geos_failure_explained("The geometries cannot be buffered"):
            if options.frame is None:
                return polygons.to_multipolygon_wkb(self._on_plane(shapes, distances, is_invalid))
            geodesics = self._geodesic_solver(options.frame.ellipsoid)
            on_ellipsoid = geodesic_sweep.GeodesicSweep(
                options, self._overlays(), options.frame, geodesics
            )
            return polygons.to_multipolygon_wkb(sweep.buffers(shapes, distances, on_ellipsoid))

    def _on_plane(self, shapes: Array, distances: Array, is_invalid: Array) -> Array:
        """Return planar buffers without the outline kernel.

        GEOS makes most. The sweep takes single sides, tangles, and the features on which GEOS
        fails.
        """
        from shapely.errors import GEOSException

        from . import overlay_limits, sweep, tangles

        if self._options.is_one_sided:
            return sweep.on_plane(shapes, distances, self._options, self._overlays())
        buffers = np.full(len(shapes), None)
        is_swept = tangles.are_tangled(shapes, distances, self._options, tangles.MOST_FOR_GEOS)
        overlay_limits.refuse_spikes(shapes[~is_swept])
        waiting = [np.flatnonzero(~is_swept)]
        while waiting:
            rows = waiting.pop()
            try:
                buffers[rows] = self._planar_by_geos(
                    shapes[rows], distances[rows], is_invalid[rows]
                )
            except GEOSException:  # GEOS does not say which row failed.
                if len(rows) > 1:
                    waiting += np.array_split(rows, min(len(rows), _RETRIED_PARTS))
                else:
                    is_swept[rows] = True
        buffers[is_swept] = sweep.on_plane(
            shapes[is_swept], distances[is_swept], self._options, self._overlays()
        )
        return buffers

    def _planar_by_geos(self, shapes: Array, distances: Array, is_invalid: Array) -> Array:
        """Return GEOS's buffers with their faults corrected, less the polygon if that is asked."""
        import shapely

        from .._geometry.polygons import bands_between
        from . import geos_buffers, geos_faults

        def buffers(rows: Array | slice, reach: Array, options: Options) -> Array:
            drawn = geos_buffers.buffers(shapes[rows], reach, options, self._overlays())
            return geos_faults.corrected_buffers(
                shapes[rows], reach, is_invalid[rows], drawn, options
            )

        results = buffers(slice(None), distances, self._options)
        if self._options.side == "outside":
            rows = shapely.get_dimensions(shapes) == 2

            areas = buffers(rows, np.zeros_like(distances[rows]), Options())
            results[rows] = bands_between(results[rows], areas, distances[rows] > 0)
        if self._kernels:
            # The kernel leaves mostly the shapes that were too close to call, and GEOS makes an
            # invalid polygon of those now and then.
            invalid = ~shapely.is_valid(results)
            results[invalid] = shapely.make_valid(results[invalid])
        return results

    def _bands(self, shapes: Shapes, inner: Array, is_invalid: Array) -> BufferResult:
        """Return the band between each row's two distances, or its buffer where `inner` is NaN."""
        geometries = shapes.geometries
        count = len(inner)
        # The next ring of one feature starts where the last ended, so that buffer is reused.
        blobs = np.array(geometries.to_bytes(), object)
        follows = np.append(False, (inner[1:] == shapes.distances[:-1]) & (blobs[1:] == blobs[:-1]))
        is_hollow = ~np.isnan(inner) & (geometries.sizes > 0)
        fresh = np.flatnonzero(is_hollow & ~follows)
        edges = Shapes(
            Wkb.join([geometries, geometries[fresh]]), np.append(shapes.distances, inner[fresh])
        )
        made = self._buffers(edges, np.append(is_invalid, is_invalid[fresh]))
        others = np.arange(count) - 1
        others[fresh] = count + np.arange(len(fresh))
        hollow, whole = np.flatnonzero(is_hollow), np.flatnonzero(~is_hollow)
        grows = (shapes.distances > inner)[hollow]
        larger = np.where(grows, hollow, others[hollow])
        smaller = np.where(grows, others[hollow], hollow)
        is_annulus = self._are_annuli(edges, larger, smaller)
        groups = [(whole, made.polygons[whole])]
        if len(rows := np.flatnonzero(is_annulus)):
            circles = made.polygons[larger[rows]], made.polygons[smaller[rows]]
            groups.append((hollow[rows], annuli.with_holes(*circles)))
        if len(rows := np.flatnonzero(~is_annulus)):
            buffers = made.polygons[larger[rows]], made.polygons[smaller[rows]]
            groups.append((hollow[rows], self._overlays().differences(*buffers)))
        return replace(made, polygons=wkb.scatter(count, groups))

    def _are_annuli(self, edges: Shapes, larger: Array, smaller: Array) -> Array:
        """Return a mask of the pairs of rows whose buffers are circles, one within the other."""
        frame, radii = self._options.frame, edges.distances
        centres, segments = self._circle_plan(edges)
        farthest = np.full(len(radii), frame.ellipsoid.a) if frame else np.abs(centres).max(axis=1)
        are_circles = (segments[larger] > 0) & (segments[smaller] > 0)
        return are_circles & annuli.are_nested(
            radii[larger], radii[smaller], segments[larger].clip(1), farthest[larger]
        )


def _are_plain_circles(frame: Frame, centres: Array, radii: Array, segments: Array) -> Array:
    """Return a mask of the geodesic circles that need neither cutting nor more vertices.

    The map must have upright meridians. A line that is straight there bends on the ground by at
    most 1.1 tan(latitude) / R, and an edge of length L with curvature k strays by k L^2 / 8.
    """
    arc = radii / (frame.ellipsoid.a * (1 - frame.ellipsoid.e2))
    highest = np.minimum(np.radians(np.abs(centres[:, 1])) + arc, np.pi / 2)
    edge = 2 * arc * np.sin(np.pi / 4 / segments)
    stray = (1.1 * np.tan(highest) + arc) * edge**2 / 8
    reach = np.abs(centres[:, 0]) + np.degrees(arc / np.cos(highest))
    return (stray <= 9e-4 * arc) & (reach < 180) & (highest < np.radians(89.9))

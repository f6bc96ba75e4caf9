"""Sends each row the cheapest way that is right: circles straight into WKB, the rest to GEOS."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from .. import wkb
from ..arrays import Array
from ..geodesy import Ellipsoid, Frame, wrap_longitude
from ..geodesy.cpu import GeodesicSolver
from ..wkb import Wkb
from .pieces import Centres, Options, Ring, Shapes


class Buffers:
    """Each back end supplies its circles and geodesics. Shapely is imported only where a row needs
    it, so that points can be buffered without it."""

    circles: Callable[[Ring], Callable[[Centres], Array]]
    geodesics: Callable[[Ellipsoid], GeodesicSolver]

    def __init__(self, options: Options) -> None:
        self._options = options

    def __call__(self, shapes: Shapes) -> Wkb:
        return self._buffers(shapes) if shapes.inner is None else self._bands(shapes, shapes.inner)

    def _buffers(self, shapes: Shapes) -> Wkb:
        groups = list(self._circles(shapes))
        remaining = shapes.geometries.sizes > 0
        for rows, _ in groups:
            remaining[rows] = False
        if remaining.any():
            rows = np.flatnonzero(remaining)
            groups.append((rows, self._by_geos(shapes.geometries[rows], shapes.distances[rows])))
        return wkb.scatter(len(remaining), groups)

    def _circles(self, shapes: Shapes) -> Iterator[tuple[Array, Wkb]]:
        frame = self._options.frame
        if frame and not frame.x_range:
            return
        rows = np.flatnonzero(self._options.makes_circles(shapes))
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
        from . import geodesic, planar, polygons

        shapes, options = polygons.from_wkb(geometries), self._options
        if options.frame is None:
            return polygons.to_multipolygon_wkb(planar.buffers(shapes, distances, options))
        geodesics = self.geodesics(options.frame.ellipsoid)
        buffers = geodesic.buffers(shapes, distances, options, options.frame, geodesics)
        return polygons.to_multipolygon_wkb(buffers)

    def _bands(self, shapes: Shapes, inner: Array) -> Wkb:
        import shapely

        from . import polygons

        bands = polygons.from_wkb(self._buffers(shapes))
        # The next ring of one feature starts where the last ended, so that buffer is reused.
        blobs = np.array(shapes.geometries.to_bytes(), object)
        follows = np.append(False, (inner[1:] == shapes.distances[:-1]) & (blobs[1:] == blobs[:-1]))
        others, hollow = np.roll(bands, 1), ~np.isnan(inner)
        fresh = np.flatnonzero(hollow & ~follows)
        others[fresh] = polygons.from_wkb(
            self._buffers(Shapes(shapes.geometries[fresh], inner[fresh]))
        )
        grows = shapes.distances > inner
        larger, smaller = np.where(grows, bands, others), np.where(grows, others, bands)
        bands[hollow] = shapely.difference(larger[hollow], smaller[hollow])
        return polygons.to_multipolygon_wkb(bands)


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

"""Buffers whole features by kernel, on a GPU or on the CPU."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ...runtime.kernels import device
from ...runtime.native import library
from ..arrays import Array
from ..geometry.rows import Partial
from ..geometry.survey import survey
from ..wkb import LINESTRING, MULTIPOINT, MULTIPOLYGON, POINT, POLYGON, Wkb, scatter
from . import solver
from .local_planes import farthest_reach, local_planes
from .outlines import TRUE_CURVES, Features, outlines
from .pieces import Shapes

if TYPE_CHECKING:
    from .overlays import Overlays


class Buffers(solver.Buffers):
    def _overlays(self) -> Overlays:
        from .overlays import KernelOverlays

        host = library.load().host
        return KernelOverlays(host, self._memory) if host else super()._overlays()

    def _planar_by_geos(self, shapes: Array, distances: Array) -> Array:
        """These are mostly the shapes that were too close to call, of which GEOS makes an invalid
        polygon now and then."""
        import shapely

        buffers = super()._planar_by_geos(shapes, distances)
        if not self._options.is_one_sided:
            invalid = ~shapely.is_valid(buffers)
            buffers[invalid] = shapely.make_valid(buffers[invalid])
        return buffers

    def _outlines(self, shapes: Shapes, remaining: Array) -> Iterator[tuple[Array, Wkb]]:
        options = self._options
        if options.is_one_sided or options.mitre_limit < 1 or not remaining.any():
            return
        if options.frame and np.abs(shapes.distances[remaining]).min() > farthest_reach(
            options.frame
        ):
            return
        yield self._on_this_target(shapes, remaining)
        # What is too long for one thread of a GPU is quick for a core.
        if device.warp() > 1 and remaining.any() and (host := library.load().host):
            with device.using(host):
                made = self._on_this_target(shapes, remaining)
            yield made

    def _on_this_target(self, shapes: Shapes, remaining: Array) -> tuple[Array, Wkb]:
        from . import dialects

        options, geometries, distances = self._options, shapes.geometries, shapes.distances
        wanted, planes = remaining & (distances != 0), None
        if options.frame or options.side == "outside":
            # Invalid shapes are mended first, and circles must be truer than a plane makes them.
            found = survey(geometries, wanted, self._memory)
            wanted = found.kinds >= LINESTRING
        if options.frame:
            corner = np.hypot(1, options.mitre_limit if options.join == "mitre" else 1)
            rows, planes = np.flatnonzero(wanted), np.zeros((len(wanted), 10))
            reach = corner * np.abs(distances[rows])
            planes[rows], wanted[rows] = local_planes(found.boxes[rows], reach, options.frame)
        dialect = TRUE_CURVES if options.frame else dialects.of_this_geos()
        if dialect is None:
            return np.zeros(0, np.int64), Wkb.join([])
        segments = options.segments_for(distances)
        if options.tolerance and not options.frame:
            kinds = geometries.types()
            segments = options.geos_segments(distances, ~np.isin(kinds, (POINT, MULTIPOINT)))
            wanted = wanted & (kinds <= MULTIPOLYGON)  # A collection may have corners or not.
        features = Features(geometries, distances, segments, planes)
        made = outlines(features, wanted, options, dialect, self._memory)
        if options.side == "outside":
            return made.rows, self._outside(made, shapes, found.kinds[made.rows] == POLYGON)
        return made.rows, made.polygons

    def _outside(self, made: Partial, shapes: Shapes, has_area: Array) -> Wkb:
        areas, lines = np.flatnonzero(has_area), np.flatnonzero(~has_area)
        both = Wkb.join([made.polygons[areas], shapes.geometries[made.rows[areas]]])
        grows, first = shapes.distances[made.rows[areas]] > 0, np.arange(len(areas))
        larger, smaller = (both[first + len(areas) * way] for way in (~grows, grows))
        bands = self._overlays().differences(larger, smaller)
        return scatter(len(has_area), [(areas, bands), (lines, made.polygons[lines])])

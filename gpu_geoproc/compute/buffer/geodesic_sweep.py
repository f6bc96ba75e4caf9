"""The sweep on the ellipsoid."""

from __future__ import annotations

import numpy as np
import shapely

from .._arrays import Array
from .._geometry import seam
from ..geodesy import Frame
from ..geodesy.cpu import GeodesicSolver
from ..geodesy.curves import Curves
from . import stretches, thin_buffers
from .azimuthal_planes import AzimuthalPlanes, draw, farthest_drawable
from .offset_curves import StyledPaths, dot_outlines
from .overlays import Overlays
from .pieces import Options
from .sweep import Sweep


class GeodesicSweep(Sweep):
    """Buffers each stretch on an azimuthal plane of its own, and draws it back on the map."""

    def __init__(
        self, options: Options, overlays: Overlays, frame: Frame, geodesics: GeodesicSolver
    ) -> None:
        super().__init__(options, overlays)
        self._frame, self._geodesics = frame, geodesics

    def _measured(self, lines: Curves, distances: Array) -> tuple[Curves, Array, Array]:
        radii = stretches.plane_radius(self._frame, distances)
        return *stretches.with_short_edges(lines, distances, self._frame), radii

    def _around_dots(self, points: Array, distances: Array, cap: str) -> tuple[Array, Array]:
        shapes = dot_outlines(distances, cap, self.options)
        planes = self._planes_at(points)
        if cap == "square":
            return self._draw(shapes, planes, distances)
        return draw(shapes, planes, distances, self._frame, are_circles=True)

    def _around_stretches(self, paths: StyledPaths, middles: Array) -> tuple[Array, Array]:
        scaled, thin = thin_buffers.find_thin_paths(paths, self._frame, self.options)
        others = np.delete(np.arange(len(middles)), thin)
        pieces, stretch = np.full(0, None), others
        if len(others):
            pieces, stretch = self._on_planes(paths[others], middles[others])
        if not len(thin):
            return pieces, stretch
        shapes = self._path_buffers(scaled)
        if x_range := self._frame.x_range:
            shapes[:] = [seam.fold(shape, x_range) for shape in shapes]
        return np.append(pieces, shapes), np.append(others[stretch], thin)

    def _on_planes(self, paths: StyledPaths, middles: Array) -> tuple[Array, Array]:
        planes = self._planes_at(middles)
        return self._draw(
            self._path_buffers(stretches.flatten(paths, planes, self._frame)),
            planes,
            paths.distances,
        )

    def _planes_at(self, points: Array) -> AzimuthalPlanes:
        return AzimuthalPlanes(self._geodesics, stretches.checked_lonlat(self._frame, points))

    def _draw(
        self, shapes: Array, planes: AzimuthalPlanes, distances: Array
    ) -> tuple[Array, Array]:
        # Mitres and square caps reach farther than the distance, and may pass the antipode.
        limit = farthest_drawable(self._frame) * 1.0002
        far = np.hypot(*np.abs(shapely.bounds(shapes)).reshape(-1, 2, 2).max(axis=1).T) > limit
        shapes[far] = shapely.intersection(shapes[far], shapely.Point(0, 0).buffer(limit, 256))
        return draw(shapes, planes, distances, self._frame)

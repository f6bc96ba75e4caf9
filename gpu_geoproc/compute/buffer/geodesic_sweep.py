"""The sweep on the ellipsoid.

A buffer that is very thin for the length of its edges takes no plane. An edge that is straight on
the map bends on an azimuthal plane, where following it to a fraction of a centimetre would take a
vertex every few metres. But the outline is almost straight on the map too. So it is drawn there,
and each vertex is offset by the map's own scale at that place.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import shapely

from .._arrays import Array
from .._geometry import seam
from ..geodesy import Frame
from ..geodesy.cpu import GeodesicSolver
from ..geodesy.curves import CurveEdges, Curves, ground_gap, subdivide
from . import stretches
from .azimuthal_planes import INPUT_TOLERANCE, AzimuthalPlanes, draw, farthest_drawable
from .local_planes import distortion, local_planes
from .offset_curves import StyledPaths, dot_outlines
from .overlays import Overlays
from .pieces import Options
from .sweep import Sweep

# A path is thin if an azimuthal plane would cut one of its edges into about this many parts.
_MANY_CUTS = 10
# Along an edge the scale may change by this share. The outline then strays by its square.
_MOST_CHANGE = 0.005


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
        scaled, thin = _thin_paths(paths, self._frame, self.options)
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


def _thin_paths(paths: StyledPaths, frame: Frame, options: Options) -> tuple[StyledPaths, Array]:
    """Return the thin paths, with the map's scale at each point, and their indices in `paths`."""
    lonlat = stretches.checked_lonlat(frame, paths.points)
    edges = paths.edges
    sags = ground_gap(frame.ellipsoid, lonlat[edges], lonlat[edges + 1]) ** 2 / 8
    allowed = INPUT_TOLERANCE * paths.distances[paths.owners[edges]] * frame.ellipsoid.a
    thin = np.unique(paths.owners[edges[sags > _MANY_CUTS**2 * allowed]])
    paths = paths[thin]
    if not len(thin):
        return paths, thin
    reach = options.farthest_corner * paths.distances

    def scales(points: Array, owners: Array) -> Array:
        """Return the matrices to metres and back, or NaN where they do not span the buffer."""
        boxes = points[:, [0, 0, 1, 1]]
        if frame.x_range:  # The scale depends on y alone, and the seam is cut afterwards.
            boxes[:, :2] = np.mean(frame.x_range)
        planes, holds = local_planes(boxes, reach[owners], frame)
        a, b, c, d = planes[:, 2:6].T
        is_usable = holds & (a * d > b * c)  # A mirrored map would turn the outline over.
        return np.where(is_usable[:, None], planes[:, 2:], np.nan)

    def changes(edges: CurveEdges) -> Array:
        return distortion(edges.start_image[:, :4].T, edges.end_image[:, 4:].T) > _MOST_CHANGE

    traced = subdivide(paths.marked, scales, changes, stretches.clear_corner_flags)
    is_unusable = np.isnan(traced.images[:, 0])
    kept = np.setdiff1d(np.arange(len(thin)), traced.owners[is_unusable])
    scaled = replace(
        paths,
        points=traced.points[:, :2],
        owners=traced.owners,
        is_corner=traced.points[:, 2] > 0,
        scales=traced.images,
    )
    return scaled[kept], thin[kept]

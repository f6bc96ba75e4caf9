"""Geodesic buffers that are very thin for the length of their edges.

An edge that is straight on the map bends on an azimuthal plane, where following it to a fraction of
a centimetre would take a vertex every few metres. But the outline is almost straight on the map
too. So it is drawn there, and each vertex is offset by the map's own scale at that place.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._arrays import Array
from ..geodesy import Frame
from ..geodesy.curves import CurveEdges, ground_gap, subdivide
from .azimuthal_planes import INPUT_TOLERANCE
from .local_planes import distortion, local_planes
from .offset_curves import StyledPaths
from .pieces import Options
from .stretches import checked_lonlat, clear_corner_flags

# A path is thin if an azimuthal plane would cut one of its edges into about this many parts.
_MANY_CUTS = 10
# Along an edge the scale may change by this share. The outline then strays by its square.
_MOST_CHANGE = 0.005


def find_thin_paths(
    paths: StyledPaths, frame: Frame, options: Options
) -> tuple[StyledPaths, Array]:
    """Return the thin paths, with the map's scale at each point, and their indices in `paths`."""
    lonlat = checked_lonlat(frame, paths.points)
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

    traced = subdivide(paths.marked, scales, changes, clear_corner_flags)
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

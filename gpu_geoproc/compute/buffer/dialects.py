"""Finds how the installed GEOS draws offset curves, by trying shapes that show the differences.

If it matches no known dialect, the kernel stands aside and GEOS makes every planar buffer. The same
goes for a GEOS that is newer than any that the kernel was compared with, since a few shapes cannot
show every change.
"""

from __future__ import annotations

from functools import cache

import numpy as np
import shapely

from .._geometry import polygons
from . import geos_buffers
from .outlines import Dialect, OutlineInputs, launch_outlines
from .overlays import Overlays
from .pieces import CAPS, JOINS, Options

_NEWEST_COMPARED = 3, 15  # The comparison is tests/compare_with_geos.py.
_KNOWN = [
    *(Dialect(1e-3, step, skips) for step in (1e-4, 1e-6) for skips in (True, False)),
    Dialect(1e-3, 1e-4, skips_narrow_loops=True, caps_join_both_sides=True),
]
_PROBES = [
    # Slight turns each way, after and before the longer edge.
    "LINESTRING (0 0, 9 0, 12 0.1, 30 0.1, 33 0.28, 40 0.701, 60 1.9, 61 1.9605)",
    # Steps shorter than a hundredth of the distance, and some longer.
    "LINESTRING (0 0, 3 0.1, 3.004 0.106, 3.009 0.103, 6 1, 6.01 1.02, 6.03 1.01, 9 3.1)",
    "LINESTRING (0 0, 5 0.7, 5.00004 0.69997)",
    # A last edge that is thinned on one side only.
    "LINESTRING (-5 0, 0 0, 0.004 0.003, 2.5 -0.2)",
    # Inner turns whose offset edges do not meet, near the ends.
    "LINESTRING (0 0, 0.3 0.1, 0.4 0.6, 5 0.7, 1 1.9, 1.1 2.1)",
    # A narrow loop, whose inner curve would leave a hole.
    "LINESTRING (0 0, 0.31 -0.1, 0.62 0, 0.8 0.27, 0.8 0.6, 0.61 0.86, 0.3 0.95, 0 0.85,"
    " -0.2 0.6, -0.2 0.26, 0 0)",
    "LINESTRING (0 0, 0.2 0.01, 0.4 0, 0.41 0.2, 0.4 0.4, 0.2 0.41, 0 0.4, -0.01 0.2,"
    " -0.01 0.1, 0 0)",
    "POLYGON ((0 0, 9 0.1, 20 0, 19 9, 9 4, 1 8, 0 0), (2 2, 5 2.1, 5.1 4.7, 2 5, 2 2))",
    "MULTIPOINT (0 0, 1.1 0.3)",
]
_MEMORY = 1 << 20


@cache
def installed_dialect() -> Dialect | None:
    """Return the dialect in which the kernel matches the installed GEOS, or None.

    The probes are buffered on the current kernel target.
    """
    if shapely.geos_version[:2] > _NEWEST_COMPARED:
        return None
    shapes = np.tile(shapely.from_wkt(_PROBES), 2)
    distances = np.repeat([1.0, -1.0], len(_PROBES))
    styles = [
        Options(segments, cap=cap, join=join)
        for segments, cap, join in zip((5, 8, 3), CAPS, JOINS, strict=True)
    ]
    expected = [geos_buffers.buffers(shapes, distances, options, Overlays()) for options in styles]

    def agrees(dialect: Dialect) -> bool:
        for options, buffers in zip(styles, expected, strict=True):
            features = OutlineInputs(
                polygons.to_wkb(shapes), distances, options.segments_for(distances)
            )
            made = launch_outlines(features, np.ones(len(shapes), bool), options, dialect, _MEMORY)
            ours, theirs = polygons.from_wkb(made.polygons), buffers[made.rows]
            for measure in (shapely.area, shapely.length):
                if not np.allclose(measure(ours), measure(theirs), rtol=1e-12, atol=0):
                    return False
        return True

    return next(filter(agrees, _KNOWN), None)

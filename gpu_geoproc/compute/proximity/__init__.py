"""Proximity between geometries of any kind: the nearest, totals within a distance, and rasters.

The distance between two geometries is the least between any of their points, and 0 where they meet
or one holds the other. An edge is straight in the coordinates that it is given in. A missing,
empty or masked geometry has no neighbours and is nobody's neighbour.
"""

from .._edge_search.matches import Matches, Summary
from .api import Options, distance_raster, iter_distance_tiles, matrix, nearest, totals
from .raster import DistanceTile

__all__ = [
    "DistanceTile",
    "Matches",
    "Options",
    "Summary",
    "distance_raster",
    "iter_distance_tiles",
    "matrix",
    "nearest",
    "totals",
]

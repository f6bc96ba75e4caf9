"""Exact visibility over a DEM.

The eye is over the centre of its cell. Each cell is lowered by (1 - refraction) d^2 / 2R, and
terrain is linear along the row and column lines that join cell centres. A target is visible unless
terrain rises over a micrometre above its sight line where that crosses such a line. A crossing
that needs a void's height does not block.
"""

from ..raster.terrain import Terrain
from .coverage import Coverage, viewshed
from .index import IndexOptions, iter_visibility_index, visibility_index
from .links import LinkOptions, Links, Network, Targets, links
from .observers import Observers
from .pieces import OUTPUTS, Output
from .sampling import SamplingCheck

__all__ = [
    "OUTPUTS",
    "Coverage",
    "IndexOptions",
    "LinkOptions",
    "Links",
    "Network",
    "Observers",
    "Output",
    "SamplingCheck",
    "Targets",
    "Terrain",
    "iter_visibility_index",
    "links",
    "viewshed",
    "visibility_index",
]

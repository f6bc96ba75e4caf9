"""Exact visibility over a DEM.

The eye is over the centre of its cell. Each cell is lowered by (1 - refraction) d^2 / 2R, and
terrain is linear along the row and column lines that join cell centres. A target is visible unless
terrain rises over a micrometre above its sight line where that crosses such a line. Voids block
as ground at sea level, and get no result. With screens, the crossings use their tops, and eyes and
targets stand on the ground, or on cover under 2 m.
"""

from ..raster.area import StudyArea
from ..raster.screens import ScreenOptions, screened
from ..raster.terrain import Terrain
from .coverage import Coverage, viewshed
from .index import IndexOptions, iter_visibility_index, visibility_index
from .links import LinkOptions, Links, Network, Targets, links
from .observers import Observers
from .pieces import OUTPUTS, Output
from .relocation import relocated
from .sampling import SamplingCheck
from .sites.api import Search, Sites, SitingOptions, siting
from .sites.demand import DemandPoints
from .sites.shortlist import shortlist
from .skylines import Panoramas, Skylines, skyline
from .structures.api import Structures, VisibleZone, ZtvOptions, ztv
from .uncertainty.api import ErrorOptions, probable_viewshed

__all__ = [
    "OUTPUTS",
    "Coverage",
    "DemandPoints",
    "ErrorOptions",
    "IndexOptions",
    "LinkOptions",
    "Links",
    "Network",
    "Observers",
    "Output",
    "Panoramas",
    "SamplingCheck",
    "ScreenOptions",
    "Search",
    "Sites",
    "SitingOptions",
    "Skylines",
    "Structures",
    "StudyArea",
    "Targets",
    "Terrain",
    "VisibleZone",
    "ZtvOptions",
    "iter_visibility_index",
    "links",
    "probable_viewshed",
    "relocated",
    "screened",
    "shortlist",
    "siting",
    "skyline",
    "viewshed",
    "visibility_index",
    "ztv",
]

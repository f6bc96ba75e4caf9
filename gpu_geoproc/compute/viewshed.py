"""Exact visibility over a DEM.

An observer's eye is over the centre of its cell. Each cell is lowered by (1 - refraction) d^2 / 2R,
and terrain is linear along the row and column lines that join cell centres. A target is visible
unless terrain rises over a micrometre above its sight line where that crosses such a line. Voids
block as ground at sea level, and get no result. With screens, the crossings use their tops, and
eyes and targets stand on the ground, or on cover under 2 m.
"""

from ._visibility.core.observers import Observers
from ._visibility.core.pieces import OUTPUTS, Output
from ._visibility.index.api import IndexOptions, iter_visibility_index, visibility_index
from ._visibility.index.sampling import SamplingCheck
from ._visibility.links.api import LinkOptions, Links, Network, Targets, links
from ._visibility.probable.api import ErrorOptions, probable_viewshed
from ._visibility.siting.api import Search, Sites, SitingOptions, siting
from ._visibility.siting.demand import DemandPoints
from ._visibility.siting.shortlist import shortlist
from ._visibility.skyline.api import Panoramas, Skylines, skyline
from ._visibility.terrain.area import StudyArea
from ._visibility.terrain.dem import Terrain
from ._visibility.terrain.screens import ScreenOptions, screened
from ._visibility.viewshed.api import Coverage, viewshed
from ._visibility.viewshed.relocation import relocated
from ._visibility.ztv.api import Structures, VisibleZone, ZtvOptions, ztv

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

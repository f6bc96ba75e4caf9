"""TINs, polyhedral surfaces and multipatches: 3-D shapes made of faces.

From above their faces share edges, overlap or stand upright, which no valid multipolygon may.
"""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
from osgeo import ogr

from ...compute.wkb import MULTIPOLYGON, Wkb
from .geometry import tidied_wkb, with_edited_rows

TYPES = (ogr.wkbPolyhedralSurface, ogr.wkbTIN)


def is_made_of_faces(shape: Any) -> bool:
    """Return whether a shape is a 3-D multipolygon whose parts share whole edges.

    That is how QGIS hands over a multipatch.
    """
    import shapely

    if not (isinstance(shape, shapely.MultiPolygon) and shape.has_z):
        return False
    seen: set[frozenset[tuple[float, ...]]] = set()
    for face in shape.geoms:
        corners = list(face.exterior.coords)
        edges = {frozenset(ends) for ends in pairwise(corners) if ends[0] != ends[1]}
        if edges & seen:
            return True
        seen |= edges
    return False


def footprint(blob: bytes) -> bytes:
    """Return the WKB of the ground that a surface covers, seen from above."""
    import shapely

    faces = shapely.get_parts(shapely.from_wkb(tidied_wkb(blob)))
    ground = shapely.union_all(shapely.make_valid(shapely.force_2d(faces)))
    return bytes(shapely.to_wkb(ground, byte_order=1))


def as_multipolygons(geometries: Wkb) -> Wkb:
    """Turn surfaces into multipolygons of their faces, the only form that QGIS writes to files."""
    return with_edited_rows(geometries, np.isin(geometries.types(), TYPES), tidied_wkb)


def stored_type(code: int) -> int:
    """Return the ISO type code of a layer once its rows have been through `as_multipolygons`."""
    return code - code % 1000 + MULTIPOLYGON if code % 1000 in TYPES else code

"""Layers of Shapely geometries, and some seeded ones in UTM."""

import numpy as np
import shapely
from pyproj import Transformer

from tests.support.mixed_shapes import mixed_shapes
from tests.support.qgis_helpers import UTM, vector

WGS84 = "EPSG:4326"
ORIGIN = np.array([500_000, 5_000_000])
MIXED = mixed_shapes(3, 80, ORIGIN, ORIGIN + 100, 12)
LINES, POLYGONS = MIXED[1::8], np.append(MIXED[2::8], MIXED[3::8])


def layer(geometries, crs=UTM, **columns):
    """Of collections, if the geometries are of several types."""
    kinds = {shape.geom_type for shape in geometries if shape is not None}
    if len(kinds) > 1:
        kinds = {"GeometryCollection"}
        geometries = [shape and shapely.GeometryCollection([shape]) for shape in geometries]
    wkts = shapely.to_wkt(np.array(geometries, object), rounding_precision=-1)
    return vector(kinds.pop(), wkts, crs, **columns)


def named(geometries, crs=UTM):
    return layer(geometries, crs, name=[f"n{row}" for row in range(len(geometries))])


def moved(shape, source, target, step=None):
    transform = Transformer.from_crs(source, target, always_xy=True).transform
    shape = shapely.segmentize(shape, step) if step else shape
    return shapely.transform(shape, lambda xy: np.column_stack(transform(*xy.T)))

"""Fits a layer's geometry type to its rows, and rows to their layer, without changing any shape.

QGIS takes the type of a GeoJSON, KML or DXF layer from its first feature, and then gives all the
others as they are.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from qgis.core import Qgis, QgsWkbTypes

from ...compute.wkb import MULTIPOINT, MULTIPOLYGON, POINT, Wkb
from .geometry import to_qgis
from .schema import Schema


def types_in(columns: Iterable[Wkb]) -> set[Qgis.WkbType]:
    """Return the geometry types that occur in these columns."""
    codes = {code for column in columns for code in np.unique(column.codes()).tolist()}
    return {_as_type(code) for code in codes - {0}}


def _as_type(code: int) -> Qgis.WkbType:
    """Return QGIS's type for a WKB code, with 2.5D types as their ISO Z types.

    QGIS marks a 2.5D type with the highest bit, which makes its own number negative.
    """
    return Qgis.WkbType(1000 + (code & 0xFFFF) if code >> 31 else code)


def kinds_of(types: Iterable[Qgis.WkbType]) -> set[Qgis.GeometryType]:
    """Return the kinds, such as point, line and polygon, to which these types belong."""
    return set(map(QgsWkbTypes.geometryType, types))


def widest_type(types: set[Qgis.WkbType]) -> Qgis.WkbType:
    """Return the type that holds all of these, which must be of one kind."""
    widest = min(map(QgsWkbTypes.flatType, types), key=int)
    for test, widen in (
        (QgsWkbTypes.isCurvedType, QgsWkbTypes.curveType),
        (QgsWkbTypes.isMultiType, QgsWkbTypes.multiType),
        (QgsWkbTypes.hasZ, QgsWkbTypes.addZ),
        (QgsWkbTypes.hasM, QgsWkbTypes.addM),
    ):
        if any(map(test, types)):
            widest = widen(widest)
    return widest


def have_same_dimensions(types: Iterable[Qgis.WkbType]) -> bool:
    return len({(QgsWkbTypes.hasZ(kind), QgsWkbTypes.hasM(kind)) for kind in types}) <= 1


def conformed(geometries: Wkb, schema: Schema) -> Wkb:
    """Give rows the layer's geometry type where that loses nothing.

    For example, a Shapefile's polygons become multipolygons. Any other row stays as it is.
    """
    wanted = schema.type_code
    codes = geometries.codes()
    rows = np.flatnonzero((codes != wanted) & (codes > 0))
    if not len(rows) or not wanted % 1000:
        return geometries
    is_multi = MULTIPOINT <= wanted % 1000 <= MULTIPOLYGON
    if is_multi and (codes[rows] + (MULTIPOINT - POINT) == wanted).all():
        return geometries.as_multi(rows)
    blobs = geometries.to_bytes()
    layer_type = Qgis.WkbType(wanted)
    for row in rows:
        shape = to_qgis(blobs[row])
        # QGIS crashes as it turns a polygon with an empty part into another kind.
        if _holds(layer_type, shape.wkbType(), shape.constGet().partCount()):
            fitted = shape.coerceToType(layer_type)
            if len(fitted) == 1:
                blobs[row] = fitted[0].asWkb().data()
    return Wkb.from_bytes(blobs)


def _holds(layer: Qgis.WkbType, row: Qgis.WkbType, parts: int) -> bool:
    lost = (QgsWkbTypes.hasZ, QgsWkbTypes.hasM, QgsWkbTypes.isCurvedType)
    return (
        len(kinds_of([layer, row])) == 1
        and not any(test(row) and not test(layer) for test in lost)
        and (parts <= 1 or QgsWkbTypes.isMultiType(layer))
    )

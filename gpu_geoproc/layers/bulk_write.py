"""Writes a GeoPackage layer column by column, as QGIS's writer would lay it out."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from osgeo import gdal, ogr
from qgis.core import QgsField, QgsWkbTypes

from ..compute.arrays import Array
from ..compute.wkb import Wkb
from . import arrow
from .columns import BOOLEAN, DATE, INTEGER, LONG, REAL, TEXT
from .crs import spatial_reference
from .schema import Schema

_TYPES = {
    INTEGER: ("i", ogr.OFTInteger),
    LONG: ("l", ogr.OFTInteger64),
    REAL: ("g", ogr.OFTReal),
    BOOLEAN: ("b", ogr.OFTInteger),
    TEXT: ("U", ogr.OFTString),
    DATE: ("tdD", ogr.OFTDate),
}
# The file is in a scratch folder until it is whole, so a journal would protect nothing.
_SQLITE = {"OGR_SQLITE_JOURNAL": "OFF", "OGR_SQLITE_SYNCHRONOUS": "OFF"}


def can_write(schema: Schema) -> bool:
    return all(
        field.type() in _TYPES and field.typeName().lower() != "json" for field in schema.fields
    )


class GeoPackageWriter:
    def __init__(self, path: Path, name: str, schema: Schema) -> None:
        self._schema, self._key, self._geometry = schema, schema.key_column, schema.geometry_column
        flat, has_z, has_m = (
            ask(schema.wkb_type)
            for ask in (QgsWkbTypes.flatType, QgsWkbTypes.hasZ, QgsWkbTypes.hasM)
        )
        with gdal.config_options(_SQLITE):
            self._dataset = gdal.GetDriverByName("GPKG").Create(
                str(path), 0, 0, 0, gdal.GDT_Unknown
            )
        self._dataset.StartTransaction()
        kind = (
            ogr.GT_SetModifier(int(flat), int(has_z), int(has_m))
            if schema.has_geometry
            else ogr.wkbNone
        )
        self._layer = self._dataset.CreateLayer(
            name, spatial_reference(schema.crs), kind, schema.layer_options
        )
        for field in schema.fields:
            if field.name().lower() != self._key.lower():
                self._layer.CreateField(_definition(field))

    def write(self, geometries: Wkb | None, columns: Sequence[Array]) -> None:
        batch: list[tuple[str, str, Array | Wkb]] = []
        for field, column in zip(self._schema.fields, columns, strict=True):
            if field.name().lower() != self._key.lower():
                batch.append((field.name(), _TYPES[field.type()][0], column))
            elif self._schema.keeps_keys:
                batch.append((self._key, "l", column))
        if geometries is not None:
            batch.append((self._geometry, "Z", geometries))
        arrow.write_batch(
            self._layer, batch, [f"FID={self._key}", f"GEOMETRY_NAME={self._geometry}"]
        )

    def finish(self) -> None:
        self._dataset.CommitTransaction()
        self._dataset.FlushCache()
        self._dataset.Close()

    def close(self) -> None:
        del self._layer, self._dataset


def _definition(field: QgsField) -> ogr.FieldDefn:
    definition = ogr.FieldDefn(field.name(), _TYPES[field.type()][1])
    if field.type() == BOOLEAN:
        definition.SetSubType(ogr.OFSTBoolean)
    if field.type() == TEXT:
        definition.SetWidth(max(field.length(), 0))
    if field.alias():
        definition.SetAlternativeName(field.alias())
    if field.comment():
        definition.SetComment(field.comment())
    return definition

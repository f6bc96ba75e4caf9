"""Writes a file column by column through GDAL, laid out as QGIS's writer would lay it out."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from osgeo import gdal, ogr
from qgis.core import QgsField

from ....compute.wkb import MULTIPOLYGON, POINT, Wkb
from ...crs.coordinates import spatial_reference
from ...gdal_errors import close_written
from ..carried import Carried, Column, by_field
from ..columns import BINARY, BOOLEAN, DATE, DATE_TIME, INTEGER, LONG, MAP, NESTED, REAL, TEXT, TIME
from ..format_guards import MOST_TEXT_BYTES
from ..schema import Schema
from . import arrow

FORMATS = ("GPKG", "ESRI Shapefile", "FlatGeobuf", "CSV", "Parquet")
_TYPES = {
    INTEGER: ("i", ogr.OFTInteger),
    LONG: ("l", ogr.OFTInteger64),
    REAL: ("g", ogr.OFTReal),
    BOOLEAN: ("b", ogr.OFTInteger),
    TEXT: ("u", ogr.OFTString),
    DATE: ("tdD", ogr.OFTDate),
}
# `ArrowWriter` takes none of these types. Any other type, such as a list, becomes text.
_OTHER_TYPES = {DATE_TIME: ogr.OFTDateTime, TIME: ogr.OFTTime, BINARY: ogr.OFTBinary}
_GEOPACKAGE_TYPES = {*_TYPES, DATE_TIME, BINARY, MAP}
_WIDEST = {INTEGER: 10, LONG: 20, BOOLEAN: 1}


def can_write(schema: Schema, driver: str) -> bool:
    """Return whether a bulk writer supports this format, geometry type and fields."""
    names = {name.lower() for name in schema.fields.names()}
    # GDAL matches a batch's columns by name, in any case.
    has_clear_names = len(names) == len(schema.fields) and "" not in names
    if driver != "GPKG" and (not names or "geometry" in names):
        has_clear_names = False
    is_plain = POINT <= schema.type_code % 1000 <= MULTIPOLYGON or not schema.has_geometry
    types = _GEOPACKAGE_TYPES if driver == "GPKG" else _TYPES
    return (
        driver in FORMATS
        and has_clear_names
        and is_plain
        and all(field.type() in types for field in schema.fields)
    )


def create_layer(
    path: Path, driver: str, name: str, schema: Schema, options: list[str]
) -> tuple[gdal.Dataset, ogr.Layer]:
    dataset = gdal.GetDriverByName(driver).Create(str(path), 0, 0, 0, gdal.GDT_Unknown)
    dimensions, flat = divmod(schema.type_code, 1000)
    kind = ogr.GT_SetModifier(flat, dimensions & 1, dimensions >> 1)
    reference = spatial_reference(schema.crs) if schema.has_geometry else None
    layer = dataset.CreateLayer(name, reference, kind, options)
    for field in schema.fields:
        if driver != "GPKG" or field.name().lower() != schema.key_column.lower():
            layer.CreateField(_definition(field, driver))
    return dataset, layer


def _definition(field: QgsField, driver: str) -> ogr.FieldDefn:
    kind = field.type()
    width, precision = max(field.length(), 0), max(field.precision(), 0)
    stored = _TYPES[kind][1] if kind in _TYPES else _OTHER_TYPES.get(kind, ogr.OFTString)
    definition = ogr.FieldDefn(field.name(), stored)
    widest = MOST_TEXT_BYTES if kind == TEXT and "Shapefile" in driver else _WIDEST.get(kind)
    if widest:
        definition.SetWidth(width if 0 < width <= widest else widest)
    elif kind not in (DATE, DATE_TIME):
        definition.SetWidth(width + 1 if precision > 0 else width)  # GDAL counts the point.
        definition.SetPrecision(precision if kind == REAL else 0)
    if kind in NESTED:
        definition.SetSubType(ogr.OFSTJSON)
    if kind == BOOLEAN:
        definition.SetSubType(ogr.OFSTBoolean)
    if field.alias():
        definition.SetAlternativeName(field.alias())
    if field.comment():
        definition.SetComment(field.comment())
    return definition


class ArrowWriter:
    values_between_checks = 100_000

    def __init__(self, path: Path, driver: str, schema: Schema, options: list[str]) -> None:
        self._dataset, self._layer = create_layer(path, driver, path.stem, schema, options)
        # A format may have shortened the names.
        self._columns = [
            (made.name, _TYPES[field.type()][0])
            for made, field in zip(self._layer.schema, schema.fields, strict=True)
        ]
        self._driver = driver
        self._schema = schema
        self._geometry = self._layer.GetGeometryColumn() or schema.geometry_column
        self._holds_geometry = self._layer.GetLayerDefn().GetGeomFieldCount() > 0

    def write(self, geometries: Wkb | None, columns: Sequence[Carried]) -> None:
        batch: list[tuple[str, str, Column | Wkb]] = [
            (*described, column)
            for described, column in zip(self._columns, by_field(columns), strict=True)
        ]
        if geometries is not None and self._holds_geometry:
            batch.append((self._geometry, "z", geometries))
        # Without FID=, GDAL would take a column named OGC_FID for the row numbers.
        options = ["FID=\t", f"GEOMETRY_NAME={self._geometry}"]
        if self._driver == "Parquet":
            self._write_copy(batch, options)
        else:
            arrow.write_batch(self._layer, batch, options)

    def _write_copy(self, batch: list[tuple[str, str, Column | Wkb]], options: list[str]) -> None:
        """Write a batch by way of a memory layer, whose buffers are GDAL's own.

        Parquet's driver takes the buffers over, so it must not be given Python's.
        """
        # GDAL 3.11 merged the vector driver Memory into MEM.
        driver = (
            "MEM" if gdal.GetDriverByName("MEM").GetMetadataItem(gdal.DCAP_VECTOR) else "Memory"
        )
        dataset, copy = create_layer(Path(), driver, "batch", self._schema, [])
        with dataset:
            if self._holds_geometry:
                named = ogr.GeomFieldDefn(self._geometry)
                copy.AlterGeomFieldDefn(0, named, ogr.ALTER_GEOM_FIELD_DEFN_NAME_FLAG)
            arrow.write_batch(copy, batch, options)
            stream = copy.GetArrowStream(["INCLUDE_FID=NO"])
            for part in iter(stream.GetNextRecordBatch, None):
                self._layer.WriteArrowBatch(stream.GetSchema(), part)

    def finish(self) -> None:
        self._dataset.FlushCache()

    def close(self) -> None:
        close_written(self._dataset)

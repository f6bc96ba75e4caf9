"""Finds files that GDAL's Arrow stream would silently read differently from QGIS."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import numpy as np
from osgeo import gdal, ogr

from ...gdal_errors import reading
from ...origin import PlainFile
from ...sqlite import sql

# These formats store a date as a number, which cannot be 31 February.
_WITH_SOUND_DATES = ("Parquet", "OpenFileGDB")
# SQLite stores any value in any column. These conditions find those that the stream would change.
_MISFITS = {
    (ogr.OFTDate, ogr.OFSTNone): "date({0}, '+0 days') IS NOT {0} OR {0} < '0001'",
    (ogr.OFTInteger, ogr.OFSTInt16): "{0} NOT BETWEEN -32768 AND 32767",
    # Multiplying by 2^29 + 1 and back rounds a double to the digits of a float (Veltkamp).
    (ogr.OFTReal, ogr.OFSTFloat32): "{0} * 536870913.0 - ({0} * 536870913.0 - {0}) IS NOT {0} "
    "OR ({0} <> 0 AND abs({0}) NOT BETWEEN 1.2e-38 AND 3.4e38)",
}
_DBF_HEADER = _DBF_FIELD = 32
_DBF_DATE = 8


def may_misread(
    dataset: gdal.Dataset, layer: ogr.Layer, file: PlainFile, fields: Sequence[ogr.FieldDefn]
) -> bool:
    """Return whether the stream may give other rows than QGIS, or other values of these fields."""
    if file.format == "GPKG":
        return not layer.GetFIDColumn() or _has_misfits(dataset, layer, fields)
    # The stream rounds a float's text, and QGIS keeps all its digits.
    if file.format == "CSV" and any(f.GetSubType() == ogr.OFSTFloat32 for f in fields):
        return True
    if file.format in _WITH_SOUND_DATES or not any(f.type == ogr.OFTDate for f in fields):
        return False
    # The stream turns 31 February into 2 March, where QGIS gives NULL.
    return file.format != "ESRI Shapefile" or _may_have_impossible_dates(dataset)


def has_index(file: PlainFile) -> bool:
    """Return whether a GeoPackage has an index, in whose order a query for ids alone may come."""
    if file.format != "GPKG":
        return False
    query = "SELECT 1 FROM sqlite_master WHERE type = 'index' AND tbl_name = {} COLLATE NOCASE"
    with reading(file.path), gdal.OpenEx(file.path, gdal.OF_VECTOR) as dataset:
        layer = dataset.GetLayer(file.layer)
        return layer is None or _finds(dataset, query.format(_literal(layer.GetName())))


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _finds(dataset: gdal.Dataset, query: str) -> bool:
    with dataset.ExecuteSQL(sql.statement(query, "LIMIT 1")) as found:
        return found.GetNextFeature() is not None


def _has_misfits(dataset: gdal.Dataset, layer: ogr.Layer, fields: Sequence[ogr.FieldDefn]) -> bool:
    # The stream trusts a table's key and stored count, which a view need not honour, and a
    # program that lacks GDAL's triggers leaves stale.
    table = sql.quoted(layer.GetName())
    stored = layer.GetFeatureCount()
    doubts = [
        f"sqlite_master WHERE type = 'view' AND name = {_literal(layer.GetName())} COLLATE NOCASE",
        sql.statement("(SELECT count(*) AS n FROM", table, f") WHERE n <> {stored}"),
    ]
    conditions = [
        f"({condition.format(sql.quoted(field.name))})"
        for field in fields
        if (condition := _MISFITS.get((field.type, field.GetSubType())))
    ]
    if conditions:
        # A chain of ORs would pass SQLite's limit on an expression's depth in a wide table.
        doubts.append(f"{table} WHERE 1 IN ({', '.join(conditions)})")
    return any(_finds(dataset, sql.statement("SELECT 1 FROM", doubt)) for doubt in doubts)


def _may_have_impossible_dates(dataset: gdal.Dataset) -> bool:
    """Return whether a Shapefile's table has a date that does not exist, or cannot be checked."""
    tables = [Path(name) for name in dataset.GetFileList() if name.lower().endswith(".dbf")]
    if len(tables) != 1 or not tables[0].is_file():
        return True
    with tables[0].open("rb") as file:
        header, width = struct.unpack("<8xHH20x", file.read(_DBF_HEADER))
        described = file.read(header - _DBF_HEADER)
        count = len(described) // _DBF_FIELD
        fields = np.frombuffer(described, np.uint8, count * _DBF_FIELD).reshape(count, _DBF_FIELD)
        kinds, sizes = fields[:, 11], fields[:, 16].astype(np.int64)
        # Each record starts with a byte that marks it as deleted or not.
        starts = (1 + np.cumsum(sizes) - sizes)[kinds == ord("D")]
        if (sizes[kinds == ord("D")] != _DBF_DATE).any() or 1 + sizes.sum() > width:
            return True
        found: set[bytes] = set()
        while block := file.read(width * (1 + (8 << 20) // width)):
            for start in starts.tolist() if len(block) >= width else ():
                cells = np.ndarray(len(block) // width, "<u8", block, start, (width,))
                found.update(np.unique(cells).view(f"S{_DBF_DATE}").tolist())
    return not all(map(_is_date_or_null, found))


def _is_date_or_null(text: bytes) -> bool:
    if text.strip() in (b"", b"00000000"):
        return True
    try:
        # GDAL pads an early year with spaces.
        return text.lstrip().isdigit() and bool(date(int(text[:4]), int(text[4:6]), int(text[6:])))
    except ValueError:
        return False

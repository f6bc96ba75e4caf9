"""Reads a plain file column by column, about twenty times faster than feature by feature.

It takes only what is known to come out as QGIS reads it. Before the first row it checks the layer
and its field types, and in each batch the text and the geometry. At the first doubt it stops, and
QGIS reads the rest.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from osgeo import gdal, ogr
from qgis.core import Qgis, QgsField, QgsWkbTypes

from ....compute.wkb import MULTIPOINT, MULTIPOLYGON, POINT, Wkb
from ...gdal_errors import reading
from ...origin import PlainFile
from ...sqlite import sql
from ..columns import BOOLEAN, DATE, INTEGER, LONG, REAL, TEXT, Batch
from . import arrow

# This maps GDAL's type and subtype to QGIS's type and the formats that the stream may use. Short
# integers and floats are left out, because the stream wraps or rounds values that QGIS keeps.
_KNOWN_TYPES = {
    (ogr.OFTInteger, ogr.OFSTNone): (INTEGER, ("i",)),
    (ogr.OFTInteger, ogr.OFSTBoolean): (BOOLEAN, ("b",)),
    (ogr.OFTInteger64, ogr.OFSTNone): (LONG, ("l",)),
    (ogr.OFTReal, ogr.OFSTNone): (REAL, ("g",)),
    (ogr.OFTString, ogr.OFSTNone): (TEXT, ("u", "U")),
    (ogr.OFTDate, ogr.OFSTNone): (DATE, ("tdD",)),
}
# Elsewhere the stream turns 31 February into 2 March, and nothing shows that it has.
_FORMATS_WITH_DATES = ("GPKG", "Parquet")
# Before this version, the thread that reads a GeoPackage ahead could crash or repeat rows. See
# https://github.com/OSGeo/gdal/pull/12935.
_SAFE_READ_AHEAD = 3_11_04_00
_POINT_SIZES = np.array([21, 29, 29, 37])


def read_columns(
    file: PlainFile, fields: Sequence[QgsField], wkb_type: Qgis.WkbType, rows: int
) -> Iterator[Batch]:
    """Yield a layer's features in QGIS's order. After `UnusualDataError`, QGIS reads the rest."""
    dataset = stream = batch = None
    names = [field.name() for field in fields]
    try:
        with reading(file.path), gdal.config_options(_stream_options()):
            # QGIS decodes a Shapefile's text itself, with the layer's encoding.
            options = ["ENCODING="] if file.format == "ESRI Shapefile" else []
            dataset = gdal.OpenEx(file.path, gdal.OF_VECTOR, open_options=options)
            layer = dataset.GetLayer(file.layer)
            if layer is None or not _is_known_layer(dataset, layer, file, names):
                raise arrow.UnusualDataError
            layer.SetIgnoredFields([f.name for f in layer.schema if f.name not in names])
            stream = layer.GetArrowStream([f"MAX_FEATURES_IN_BATCH={rows}"])
            kinds = arrow.formats(stream.GetSchema())
        # Parquet's ids are its row numbers, and not in the stream.
        key = layer.GetFIDColumn() or ("" if file.format == "Parquet" else "OGC_FID")
        if not _are_known_columns(file, layer, kinds, fields, key):
            raise arrow.UnusualDataError
        geometry = next(reversed(kinds))
        start = 0
        while True:
            with reading(file.path), gdal.config_options(_stream_options()):
                batch = stream.GetNextRecordBatch()
            if batch is None:
                return
            columns = arrow.read_batch(batch, kinds)
            geometries = _as_qgis_gives(columns[geometry], wkb_type)
            if geometries is None or (file.format == "CSV" and _has_empty_points(geometries)):
                raise arrow.UnusualDataError
            ids = columns[key] if key else np.arange(start, start + len(geometries), dtype=np.int64)
            start += len(ids)
            yield Batch(ids, geometries, [columns[name] for name in names])
    finally:
        # A traceback would keep the file open. The dataset goes last, as the others point into it.
        del batch, stream, dataset


def _stream_options() -> dict[str, str]:
    is_safe = int(gdal.VersionInfo()) >= _SAFE_READ_AHEAD
    return {} if is_safe else {"OGR_GPKG_STREAM_BASE_IMPL": "YES"}


def _is_known_layer(
    dataset: gdal.Dataset, layer: ogr.Layer, file: PlainFile, names: list[str]
) -> bool:
    """Return whether GDAL's Arrow stream gives this layer's rows and dates as QGIS would."""
    if layer.GetLayerDefn().GetGeomFieldCount() != 1:
        return False
    dates = [f.name for f in layer.schema if f.name in names and f.type == ogr.OFTDate]
    if file.format != "GPKG":
        return not dates or file.format in _FORMATS_WITH_DATES
    # The stream trusts a table's key and stored count, which a view need not honour, and a
    # program that lacks GDAL's triggers leaves stale.
    table = layer.GetName()
    literal = "'" + table.replace("'", "''") + "'"
    doubts = [f"sqlite_master WHERE type = 'view' AND name = {literal} COLLATE NOCASE"]
    stored = layer.GetFeatureCount()
    doubts.append(
        sql.statement("(SELECT count(*) AS n FROM", sql.quoted(table), f") WHERE n <> {stored}")
    )
    for column in map(sql.quoted, dates):
        is_odd = f"date({column}, '+0 days') IS NOT {column} OR {column} < '0001'"
        doubts.append(f"{sql.quoted(table)} WHERE {is_odd}")
    for doubt in doubts:
        with dataset.ExecuteSQL(sql.statement("SELECT 1 FROM", doubt, "LIMIT 1")) as found:
            if found.GetNextFeature() is not None:
                return False
    return bool(layer.GetFIDColumn())


def _are_known_columns(
    file: PlainFile, layer: ogr.Layer, kinds: dict[str, str], fields: Sequence[QgsField], key: str
) -> bool:
    """Return whether the stream holds the key, the fields in QGIS's types, and then geometry."""
    *columns, geometry = kinds or [""]
    if kinds.get(geometry) not in ("z", "Z") or (key and kinds.get(key) != "l"):
        return False
    if set(columns) - {key} != {field.name() for field in fields} - {key}:
        return False
    stored = {field.name: (field.type, field.GetSubType()) for field in layer.schema}
    if key and key == layer.GetFIDColumn():
        stored[key] = ogr.OFTInteger64, ogr.OFSTNone
    for field in fields:
        kind, formats = _KNOWN_TYPES.get(stored.get(field.name(), (None, None)), (None, ()))
        if field.type() != kind or not field.name() or kinds[field.name()] not in formats:
            return False
        if kind == TEXT and file.encoding.upper() != "UTF-8":
            return False
    return True


def _has_empty_points(geometries: Wkb) -> bool:
    """Return whether any row is POINT EMPTY, which QGIS puts at 0, 0 in a CSV file."""
    return bool((np.isnan(geometries.points()[0][:, 0]) & (geometries.types() == POINT)).any())


def _as_qgis_gives(geometries: Wkb, wkb_type: Qgis.WkbType) -> Wkb | None:
    """Return the geometries as QGIS gives them, or None if that is in doubt.

    Every row must be little-endian ISO WKB of a type from point to multipolygon. A GeoPackage's
    rows come as they were stored, in any dialect.
    """
    if geometries.plain_points is not None and not QgsWkbTypes.isMultiType(wkb_type):
        return geometries
    sizes = geometries.sizes
    present = np.flatnonzero(sizes)
    starts, sizes = geometries.offsets[present], sizes[present]
    if sizes.min(initial=9) < 9 or (geometries.data[starts] != 1).any():
        return None
    dimensions, types = np.divmod(geometries.codes()[present], 1000)
    if ((dimensions > 3) | (types < POINT) | (types > MULTIPOLYGON)).any():
        return None
    is_single = types < MULTIPOINT
    if ((types == POINT) & (sizes != _POINT_SIZES[dimensions])).any():
        return None
    # Nine bytes are taken for an empty geometry from here on, so their count must be 0.
    if geometries.data[starts[sizes == 9, None] + np.arange(5, 9)].any():
        return None
    # A part has a byte order of its own.
    if (geometries.data[starts[~is_single & (sizes > 9)] + 9] != 1).any():
        return None
    if QgsWkbTypes.isMultiType(wkb_type) and is_single.any():
        return geometries.as_multi(present[is_single])
    return geometries

"""Reads a plain file column by column, about twenty times faster than feature by feature.

It gives only what is known to come out as QGIS reads it. Before the first row it checks the layer,
and in each batch the values and the geometry. At the first doubt it stops, and QGIS reads the rest.
"""

from __future__ import annotations

from collections.abc import Generator, Sequence

import numpy as np
from osgeo import gdal, ogr
from qgis.core import Qgis, QgsField, QgsWkbTypes

from ....compute.wkb import MULTIPOINT, MULTIPOLYGON, POINT, Wkb
from ...gdal_errors import reading
from ...origin import PlainFile
from ..batch import Batch
from ..carried import values_of
from ..columns import TEXT
from ..feature_read import Wanted
from . import arrow, doubts
from .arrow import UnusualDataError
from .cells import as_column, codec_of

# Before this version, the thread that reads a GeoPackage ahead could crash or repeat rows. See
# https://github.com/OSGeo/gdal/pull/12935.
_SAFE_READ_AHEAD = 3_11_04_00
_POINT_SIZES = np.array([21, 29, 29, 37])
# QGIS decodes a Shapefile's text itself, with the layer's encoding. GeoJSON's dates are checked as
# text, since the stream would turn 31 February into 2 March.
_OPEN_OPTIONS = {"ESRI Shapefile": ["ENCODING="], "GeoJSON": ["DATE_AS_STRING=YES"]}
# Reading a row in bulk to drop it costs about this share of reading one through QGIS.
_LEAST_SHARE = 0.05


def read_columns(
    file: PlainFile, wanted: Wanted, wkb_type: Qgis.WkbType, rows: int, kept: int | None = None
) -> Generator[Batch, None, None]:
    """Yield all a file's features in its order. After `UnusualDataError`, QGIS reads the rest.

    `kept` is the number of rows that the caller will keep, if that is not all.
    """
    dataset = stream = batch = None
    fields = {field.name(): field for field in (*wanted.used, *wanted.carried)}
    codec = codec_of(file.encoding)
    try:
        with reading(file.path), gdal.config_options(_stream_options()):
            options = _OPEN_OPTIONS.get(file.format, [])
            dataset = gdal.OpenEx(file.path, gdal.OF_VECTOR, open_options=options)
            layer = dataset.GetLayer(file.layer)
            if layer is None or layer.GetLayerDefn().GetGeomFieldCount() != 1:
                raise UnusualDataError
            if kept is not None and kept < _LEAST_SHARE * layer.GetFeatureCount(force=0):
                raise UnusualDataError
            stored = _stored_fields(layer, fields, codec)
            if doubts.may_misread(dataset, layer, file, list(stored.values())):
                raise UnusualDataError
            _ignore_all_but(layer, {_raw_name(field) for field in stored.values()})
            # Without the second option, which came with GDAL 3.11, date-times lose their zones.
            stream = layer.GetArrowStream(
                [f"MAX_FEATURES_IN_BATCH={rows}", "DATETIME_AS_STRING=YES"]
            )
            names, formats = arrow.described(stream.GetSchema())
        # Parquet's ids are its row numbers, and not in the stream.
        has_ids = file.format != "Parquet" or bool(layer.GetFIDColumn())
        first = 1 if has_ids else 0
        is_expected = names[first:-1] == list(map(_raw_name, stored.values()))
        if not is_expected or formats[-1] not in ("z", "Z") or (has_ids and formats[0] != "l"):
            raise UnusualDataError
        # A field that the layer's definition lacks is its key.
        places = dict.fromkeys(fields, 0) | {name: n for n, name in enumerate(stored, first)}
        start = 0
        while True:
            with reading(file.path), gdal.config_options(_stream_options()):
                batch = stream.GetNextRecordBatch()
            if batch is None:
                return
            read = arrow.read_batch(batch, formats)
            geometries = _as_qgis_gives(read[-1].values, wkb_type)
            if geometries is None or (file.format == "CSV" and _has_empty_points(geometries)):
                raise UnusualDataError
            ids = read[0].values if has_ids else np.arange(len(geometries), dtype=np.int64) + start
            start += len(ids)
            columns = {
                name: as_column(read[places[name]], field.type(), codec)
                for name, field in fields.items()
            }
            yield Batch(
                ids,
                geometries,
                [values_of(columns[field.name()]) for field in wanted.used],
                carried=[columns[field.name()] for field in wanted.carried],
            )
    finally:
        # A traceback would keep the file open. The dataset goes last, as the others point into it.
        del batch, stream, dataset


def _stream_options() -> dict[str, str]:
    is_safe = int(gdal.VersionInfo()) >= _SAFE_READ_AHEAD
    return {} if is_safe else {"OGR_GPKG_STREAM_BASE_IMPL": "YES"}


def _raw_name(field: ogr.FieldDefn) -> bytes:
    """Return a field's name as the file has it. GDAL gives bytes for one that is not UTF-8."""
    name: str | bytes = field.name
    return name if isinstance(name, bytes) else name.encode(errors="surrogateescape")


def _ignore_all_but(layer: ogr.Layer, chosen: set[bytes]) -> None:
    ignored = [field for field in layer.schema if _raw_name(field) not in chosen]
    # Some drivers must be told by name, but a name that is not UTF-8 cannot be handed back to GDAL.
    names = [f.name for f in ignored if f.name == _raw_name(f).decode(errors="replace")]
    layer.SetIgnoredFields(names)
    for field in ignored:
        field.SetIgnored(True)


def _stored_fields(
    layer: ogr.Layer, fields: dict[str, QgsField], codec: str
) -> dict[str, ogr.FieldDefn]:
    """Return GDAL's definitions of these fields but the key, by name and in the file's order."""
    every: Sequence[ogr.FieldDefn] = layer.schema
    names = [_raw_name(field).decode(codec, "replace") for field in every]
    stored = {name: field for name, field in zip(names, every, strict=True) if name in fields}
    # GDAL matches the names of fields to ignore in any case.
    are_distinct = len({name.lower() for name in names}) == len(names) and "" not in names
    if not are_distinct or not fields.keys() - stored.keys() <= {layer.GetFIDColumn()}:
        raise UnusualDataError
    # QGIS parses a JSON field that it calls text, and so spells it differently.
    if any(f.GetSubType() == ogr.OFSTJSON and fields[n].type() == TEXT for n, f in stored.items()):
        raise UnusualDataError
    return stored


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

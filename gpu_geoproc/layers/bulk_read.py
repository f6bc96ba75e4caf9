"""Reads a plain file column by column, about twenty times faster than feature by feature."""

from __future__ import annotations

from collections.abc import Generator

import numpy as np
from osgeo import gdal, ogr

from . import arrow, sql
from .columns import Batch
from .gdal_errors import reading
from .origin import PlainFile


def read_columns(file: PlainFile, names: list[str], rows: int) -> Generator[Batch, None, bool]:
    """Returns False, having yielded nothing, if a column might not come out as QGIS gives it."""
    stream = batch = None
    try:
        with reading(file.path):
            # QGIS decodes a Shapefile's text itself, with the layer's encoding.
            options = ["ENCODING="] * (file.format == "ESRI Shapefile")
            dataset = gdal.OpenEx(file.path, gdal.OF_VECTOR, open_options=options)
            layer = dataset.GetLayer(file.layer)
            if layer is None or layer.GetLayerDefn().GetGeomFieldCount() != 1:
                return False
            if file.format == "GPKG" and not _is_orderly(dataset, layer, names):
                return False
            layer.SetIgnoredFields(
                [field.name for field in layer.schema if field.name not in names]
            )
            stream = layer.GetArrowStream([f"MAX_FEATURES_IN_BATCH={rows}"])
            kinds = arrow.formats(stream.GetSchema())
        # Parquet's ids are its row numbers, and not in the stream.
        key = layer.GetFIDColumn() or ("" if file.format == "Parquet" else "OGC_FID")
        if not _suits(file, kinds, [*names, *filter(None, [key])]):
            return False
        start, geometry = 0, next(reversed(kinds))
        while True:
            with reading(file.path):
                batch = stream.GetNextRecordBatch()
            if batch is None:
                return True
            columns = arrow.read_batch(batch, kinds)
            ids = columns[key] if key else np.arange(start, start + batch.GetLength())
            start += len(ids)
            yield Batch(ids, columns[geometry], [columns[name] for name in names])
    finally:
        # These point into the dataset, so they must go first.
        del batch, stream


def _suits(file: PlainFile, kinds: dict[str, str], names: list[str]) -> bool:
    is_utf8 = file.encoding.upper() == "UTF-8" or file.format not in ("ESRI Shapefile", "CSV")
    return (
        bool(kinds)
        and all(map(arrow.can_read, kinds.values()))
        and set(names) <= kinds.keys() - {""}
        and [name for name, kind in kinds.items() if kind in "zZ"] == [*kinds][-1:]
        and (is_utf8 or "u" not in kinds.values())
    )


def _is_orderly(dataset: gdal.Dataset, layer: ogr.Layer, names: list[str]) -> bool:
    """The stream gives id 0 to every row of a view without a key, and 1970 for a malformed date."""
    for field in layer.schema:
        if field.name in names and field.type == ogr.OFTDate:
            column, table = sql.quoted(field.name), sql.quoted(layer.GetName())
            words = ["SELECT 1 FROM", table, "WHERE date(", column, ") IS NOT", column, "LIMIT 1"]
            with dataset.ExecuteSQL(" ".join(words)) as malformed:
                if malformed.GetNextFeature() is not None:
                    return False
    return bool(layer.GetFIDColumn())

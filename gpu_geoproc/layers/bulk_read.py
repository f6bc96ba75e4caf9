"""Reads a plain file column by column, about twenty times faster than feature by feature."""

from __future__ import annotations

from collections.abc import Generator

import numpy as np
from osgeo import gdal

from . import arrow
from .columns import Batch
from .gdal_errors import reading
from .origin import PlainFile


def read_columns(file: PlainFile, names: list[str], rows: int) -> Generator[Batch, None, bool]:
    """Returns False, having yielded nothing, if a column might not come out as QGIS gives it."""
    is_shapefile = file.format == "ESRI Shapefile"
    is_utf8 = file.encoding.upper() == "UTF-8" or not (is_shapefile or file.format == "CSV")
    stream = batch = None
    try:
        with reading(file.path):
            # QGIS decodes a Shapefile's text itself, with the layer's encoding.
            dataset = gdal.OpenEx(
                file.path, gdal.OF_VECTOR, open_options=["ENCODING="] * is_shapefile
            )
            layer = dataset.GetLayer(file.layer)
            if layer is None or layer.GetLayerDefn().GetGeomFieldCount() != 1:
                return False
            layer.SetIgnoredFields(
                [field.name for field in layer.schema if field.name not in names]
            )
            stream = layer.GetArrowStream([f"MAX_FEATURES_IN_BATCH={rows}"])
            kinds = arrow.formats(stream.GetSchema())
        key, geometry = layer.GetFIDColumn() or "OGC_FID", next(reversed(kinds))
        if not (
            all(map(arrow.can_read, kinds.values()))
            and {*names, *[key] * (file.format != "Parquet")} <= kinds.keys()
            and [name for name, kind in kinds.items() if kind in "zZ"] == [geometry]
            and (is_utf8 or "u" not in kinds.values())
        ):
            return False
        start = 0
        while True:
            with reading(file.path):
                batch = stream.GetNextRecordBatch()
            if batch is None:
                return True
            columns = arrow.read_batch(batch, kinds)
            # Parquet's ids are its row numbers, and not in the stream.
            ids = columns.get(key, np.arange(start, start := start + batch.GetLength()))
            yield Batch(ids, columns[geometry], [columns[name] for name in names])
    finally:
        # These point into the dataset, so they must go first.
        del batch, stream

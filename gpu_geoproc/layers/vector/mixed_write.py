"""Writes rows of mixed geometry types through GDAL, since QGIS's writer drops their Z and M."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from osgeo import ogr
from qgis.PyQt.QtCore import QByteArray

from ...compute._arrays import Array
from ...compute.wkb import Wkb
from ..gdal_errors import close_written
from .bulk.writer import create_layer
from .schema import Schema
from .textual import as_text


class MixedWriter:
    cells_between_checks = 50_000

    def __init__(
        self, path: Path, driver: str, name: str, schema: Schema, options: list[str]
    ) -> None:
        self._dataset, self._layer = create_layer(path, driver, name, schema, options)
        self._keeps_keys = schema.keeps_keys
        self._key = schema.fields.lookupField(schema.key_column) if driver == "GPKG" else -1
        self._is_in_transaction = self._dataset.TestCapability(ogr.ODsCTransactions)
        if self._is_in_transaction:
            self._dataset.StartTransaction()

    def write(self, geometries: Wkb | None, columns: Sequence[Array]) -> None:
        blobs = geometries.to_bytes() if geometries else []
        for blob, *values in zip(blobs, *(column.tolist() for column in columns), strict=True):
            feature = ogr.Feature(self._layer.GetLayerDefn())
            if self._key >= 0:
                key = values.pop(self._key)
                feature.SetFID(key if self._keeps_keys else ogr.NullFID)
            for number, value in enumerate(values):
                feature.SetField(number, _for_gdal(value))
            if blob:
                feature.SetGeometryDirectly(ogr.CreateGeometryFromWkb(blob))
            self._layer.CreateFeature(feature)

    def finish(self) -> None:
        if self._is_in_transaction:
            self._dataset.CommitTransaction()
        self._dataset.FlushCache()

    def close(self) -> None:
        close_written(self._dataset)


def _for_gdal(value: object) -> object:
    return value.data() if isinstance(value, QByteArray) else as_text(value)

"""Writes feature by feature to one of QGIS's sinks, which serve every format and provider."""

from __future__ import annotations

from collections.abc import Sequence

from qgis.core import QgsFeature, QgsFeatureSink, QgsGeometry
from qgis.PyQt import sip

from ..compute.arrays import Array
from ..compute.wkb import Wkb
from .schema import Schema


class SinkWriter:
    def __init__(self, sink: QgsFeatureSink, identifier: str, schema: Schema) -> None:
        self._sink, self.identifier, self._feature = sink, identifier, QgsFeature(schema.fields)

    def write(self, geometries: Wkb | None, columns: Sequence[Array]) -> None:
        blobs = [None] * len(columns[0]) if geometries is None else geometries.to_bytes()
        feature, shape, add, fast = (
            self._feature,
            QgsGeometry(),
            self._sink.addFeature,
            QgsFeatureSink.Flag.FastInsert,
        )
        for blob, *values in zip(blobs, *(column.tolist() for column in columns), strict=True):
            if blob:
                shape.fromWkb(blob)
                feature.setGeometry(shape)
            else:
                feature.clearGeometry()
            feature.setAttributes(values)
            if not add(feature, fast):
                raise RuntimeError(self._sink.lastError() or "a row was refused")

    def finish(self) -> None:
        if not self._sink.flushBuffer():
            raise RuntimeError(self._sink.lastError() or "the last rows were refused")
        if hasattr(self._sink, "finalize"):  # From QGIS 3.42.
            self._sink.finalize()

    def close(self) -> None:
        sip.delete(self._sink)

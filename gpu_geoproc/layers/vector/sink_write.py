"""Writes feature by feature to one of QGIS's sinks, which serve every format and provider."""

from __future__ import annotations

from collections.abc import Sequence

from qgis.core import QgsFeature, QgsFeatureSink, QgsGeometry
from qgis.PyQt import sip

from ...compute._arrays import Array
from ...compute.wkb import Wkb
from .schema import Schema


class SinkWriter:
    cells_between_checks = 100_000

    def __init__(self, sink: QgsFeatureSink, schema: Schema, problem: str = "") -> None:
        """`problem` is why the sink could not be created, if it could not."""
        self._sink, self._feature = sink, QgsFeature(schema.fields)
        if problem:
            self.close()
            raise RuntimeError(problem)

    def _cause(self, message: str) -> str:
        return message

    def write(self, geometries: Wkb | None, columns: Sequence[Array]) -> None:
        blobs = [None] * len(columns[0]) if geometries is None else geometries.to_bytes()
        table = zip(*(c.tolist() for c in columns), strict=True) if columns else [()] * len(blobs)
        feature, shape, fast = self._feature, QgsGeometry(), QgsFeatureSink.Flag.FastInsert
        # Looking a method up on one of QGIS's objects costs a tenth of the loop.
        parse, set_geometry = shape.fromWkb, feature.setGeometry
        set_attributes, add = feature.setAttributes, self._sink.addFeature
        for blob, values in zip(blobs, map(list, table), strict=True):
            if blob:
                parse(blob)
                set_geometry(shape)
            else:
                feature.clearGeometry()
            set_attributes(values)
            if not add(feature, fast):
                raise RuntimeError(self._cause(self._sink.lastError()) or "a row was refused")

    def finish(self) -> None:
        if not self._sink.flushBuffer():
            raise RuntimeError(self._cause(self._sink.lastError()) or "the last rows were refused")
        if hasattr(self._sink, "finalize"):  # From QGIS 3.42.
            self._sink.finalize()

    def close(self) -> None:
        sip.delete(self._sink)

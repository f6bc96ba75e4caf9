"""Batches of arrays to a Processing feature sink."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from osgeo import gdal
from qgis.core import (
    QgsApplication,
    QgsDataSourceUri,
    QgsFeature,
    QgsFeatureSink,
    QgsGeometry,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsVectorFileWriter,
)
from qgis.PyQt import sip

from ..compute.arrays import Array, slices
from ..compute.wkb import Wkb
from ..runtime.errors import OutputError
from ..runtime.job import Job
from . import bulk_write
from .gdal_errors import writing
from .schema import Schema
from .staging import free_bytes, readable_size, scratch_folder, staged

__all__ = ["Destination", "Schema", "Write"]

Write = Callable[[Wkb | None, Sequence[Array]], None]

_MOST_COLUMNS = {
    "ESRI Shapefile": 255,
    "MapInfo File": 250,
    "GPKG": 1998,
    "SQLite": 1998,
    "XLSX": 2000,
    "ODS": 2000,
    "CSV": 2000,
    "postgres": 1598,
}
_MOST_COLUMNS_ELSEWHERE = 20_000
_MOST_SHAPEFILE_BYTES = 2**31
_CELLS_BETWEEN_CHECKS = 100_000


class Destination:
    """Where a sink parameter points: a file, a named layer of a GeoPackage, or another provider."""

    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        name: str,
        value: object,
        context: QgsProcessingContext,
        job: Job,
    ) -> None:
        self._algorithm, self._name, self._context, self._job = algorithm, name, context, job
        is_definition = isinstance(value, QgsProcessingOutputLayerDefinition)
        self._definition = QgsProcessingOutputLayerDefinition(value) if is_definition else None
        self._value = value
        text = algorithm.parameterAsFileOutput({name: value}, name, context) or "memory:"
        self.result: str = text
        """What the tool returns, once written."""

        provider = re.match(r"(\w{3,}):", text)
        self._format = provider[1] if provider else ""
        self._path: Path | None = None
        self._table: str | None = None
        if self._definition and self._definition.useRemapping():
            return
        if self._format == "ogr":
            uri = QgsDataSourceUri(text[4:])
            if uri.database().lower().endswith(".gpkg") and uri.table():
                self._format, self._path, self._table = "GPKG", Path(uri.database()), uri.table()
        elif not provider and not text.startswith("/vsi"):
            self._format = QgsVectorFileWriter.driverForExtension(Path(text).suffix[1:])
            self._path = Path(text if self._format else text + ".gpkg")
            self._format = self._format or "GPKG"

    def require_columns(self, count: int, advice: str) -> None:
        most = _MOST_COLUMNS.get(self._format, _MOST_COLUMNS_ELSEWHERE)
        if count > most:
            raise OutputError(
                f"The result has {count:,} columns, and this format holds {most:,}. {advice}."
            )

    def require_room(self, size: float, advice: str) -> None:
        if self._format == "memory":
            # A feature in memory takes several times its size on disk.
            size, room, place = (
                4 * size,
                QgsApplication.systemMemorySizeMb() * 2**20,
                "memory holds",
            )
        elif self._path:
            room, place = free_bytes(self._path), "the disk has"
            if self._format == "ESRI Shapefile" and room > 2 * _MOST_SHAPEFILE_BYTES:
                room, place = 2 * _MOST_SHAPEFILE_BYTES, "a Shapefile holds"
        else:
            return
        if 0 < room < size:
            raise OutputError(
                f"The result needs about {readable_size(size)}, and {place} {readable_size(room)}. "
                f"{advice}."
            )

    @contextmanager
    def open(self, schema: Schema) -> Iterator[Write]:
        job, rows = self._job, 0
        with ExitStack() as stack:
            with job.timing("writing"):
                writer = self._start(schema, stack)
            stack.callback(_abandon, writer)

            def write(geometries: Wkb | None, columns: Sequence[Array]) -> None:
                nonlocal rows
                count = len(columns[0] if geometries is None else geometries)
                shapes = geometries if schema.has_geometry else None
                for part in slices(count, _CELLS_BETWEEN_CHECKS / (len(columns) + 2)):
                    job.check_cancelled()
                    with job.timing("writing"), writing(self.result):
                        writer.write(
                            None if shapes is None else shapes[part], [c[part] for c in columns]
                        )
                rows += count

            yield write
            job.check_cancelled()
            with job.timing("writing"), writing(self.result):
                writer.finish()
                stack.close()
        self._announce()
        how = "feature by feature" if isinstance(writer, _SinkWriter) else "in bulk"
        job.monitor.info(f"Wrote {rows:,} row(s) {how}.")

    def _start(self, schema: Schema, stack: ExitStack) -> _SinkWriter | bulk_write.GeoPackageWriter:
        if self._path is None:
            writer = self._sink(self._value, schema)
            self.result = writer.identifier
            return writer
        place = _as_layer_of(self._path, self._table) if self._table else staged(self._path)
        path = stack.enter_context(place)
        options = dict(self._definition.createOptions) if self._definition else {}
        if (
            self._format == "GPKG"
            and bulk_write.can_write(schema)
            and not options.keys() - {"fileEncoding"}
        ):
            with writing(self._path):
                return bulk_write.GeoPackageWriter(path, path.stem, schema)
        unlisted = QgsProcessingOutputLayerDefinition(str(path))
        unlisted.createOptions = options
        return self._sink(unlisted, schema)

    def _sink(self, value: object, schema: Schema) -> _SinkWriter:
        flags = QgsFeatureSink.SinkFlags()
        if not schema.keeps_keys and (schema.keeps_keys is None or self._format != "GPKG"):
            flags |= QgsFeatureSink.SinkFlag.RegeneratePrimaryKey
        options = schema.layer_options if self._format == "GPKG" else []
        layout = schema.fields, schema.wkb_type, schema.crs
        sink, identifier = self._algorithm.parameterAsSink(
            {self._name: value}, self._name, self._context, *layout, flags, {}, [], options
        )
        if sink is None:
            raise OutputError(
                f"Cannot create {self.result}. Check its name and that its folder is writable."
            )
        return _SinkWriter(sink, identifier, schema)

    def _announce(self) -> None:
        """Has QGIS load the finished file, if it was asked to."""
        if self._path is None:
            return
        self.result = f"{self._path}|layername={self._table}" if self._table else str(self._path)
        if self._definition and self._definition.destinationProject:
            title = (
                self._definition.destinationName
                or self._algorithm.parameterDefinition(self._name).description()
            )
            details = QgsProcessingContext.LayerDetails(
                title,
                self._definition.destinationProject,
                self._name,
                QgsProcessingUtils.LayerHint.Vector,
            )
            self._context.addLayerToLoadOnCompletion(self.result, details)


def _abandon(writer: _SinkWriter | bulk_write.GeoPackageWriter) -> None:
    """Lets go of the file, so that its folder can be moved from or removed."""
    with suppress(RuntimeError):
        writer.close()


@contextmanager
def _as_layer_of(package: Path, table: str) -> Iterator[Path]:
    """The layer is made apart and copied in by one transaction, so a failure changes nothing."""
    with scratch_folder(package) as folder:
        yield folder / "layer.gpkg"
        mode = ["-overwrite"] if package.exists() else []
        with writing(package):
            options = ["-f", "GPKG", *mode, "-nln", table, "-preserve_fid", "-ds_transaction"]
            gdal.VectorTranslate(str(package), str(folder / "layer.gpkg"), options=options).Close()


class _SinkWriter:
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

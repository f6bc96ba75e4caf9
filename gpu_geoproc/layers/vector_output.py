"""Batches of arrays to a Processing feature sink."""

from __future__ import annotations

import locale
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from qgis.core import (
    QgsApplication,
    QgsDataSourceUri,
    QgsFeatureSink,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsVectorFileWriter,
)

from ..compute.arrays import Array, slices
from ..compute.wkb import Wkb
from ..runtime.errors import OutputError
from ..runtime.job import Job
from . import bulk_write, geometry, packages, rtree
from .gdal_errors import overheard, writing
from .geopackage import GeoPackageWriter
from .read_back import require_rows
from .schema import Schema
from .sink_write import SinkWriter
from .staging import free_bytes, readable_size, staged

__all__ = ["Destination", "Schema", "Write"]

Write = Callable[[Wkb | None, Sequence[Array]], None]
Writer = SinkWriter | GeoPackageWriter | bulk_write.ArrowWriter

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
_MOST_WARNINGS = 10

_driver_for = cache(QgsVectorFileWriter.driverForExtension)  # It asks every driver.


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
        self._value, self._warned = value, set[str]()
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
            self._format = _driver_for(Path(text).suffix[1:])
            self._path = Path(text if self._format else text + ".gpkg")
            self._format = self._format or "GPKG"
            if self._format == "GPKG" and packages.holds_several_layers(self._path):
                self._table = self._path.stem
                job.monitor.warn(
                    f"{self._path} holds several layers, which are kept. The result is its layer "
                    f"'{self._table}'."
                )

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
    def open(self, schema: Schema, total: int = 0) -> Iterator[Write]:
        """With the `total` of rows, writing them moves the progress bar."""
        job, rows = self._job, 0
        with ExitStack() as staging, ExitStack() as holding:
            with job.timing("writing"), self._checked():
                path = self._stage(staging)
                writer = self._start(path, schema)
            holding.callback(_abandon, writer)

            def write(geometries: Wkb | None, columns: Sequence[Array]) -> None:
                nonlocal rows
                count = len(columns[0] if geometries is None else geometries)
                shapes = geometries if schema.has_geometry else None
                for part in slices(count, _CELLS_BETWEEN_CHECKS / (len(columns) + 2)):
                    job.progress((rows + part.start) / total if total else 0)
                    with job.timing("writing"), self._checked():
                        fitted = shapes and geometry.conformed(shapes[part], schema)
                        writer.write(fitted, [column[part] for column in columns])
                rows += count

            yield write
            job.check_cancelled()
            with job.timing("writing"):
                with self._checked():
                    writer.finish()
                    holding.pop_all()
                    writer.close()
                if path and not isinstance(writer, GeoPackageWriter):
                    require_rows(self._as_written(path), self._format, rows, self.result)
                staging.close()
        self._announce()
        how = "feature by feature" if isinstance(writer, SinkWriter) else "in bulk"
        job.monitor.info(f"Wrote {rows:,} row(s) {how}.")

    @contextmanager
    def _checked(self) -> Iterator[None]:
        """QGIS's writer and GDAL's drivers shorten values, and even fail, with only a message."""
        with writing(self.result), overheard() as warnings:
            yield
        for warning in warnings[: max(0, _MOST_WARNINGS - len(self._warned))]:
            if warning not in self._warned:
                self._warned.add(warning)
                self._job.monitor.warn(f"Writing {self._format}: {warning}")

    def _stage(self, stack: ExitStack) -> Path | None:
        if self._path is None:
            return None
        if self._table and self._path.exists():
            return stack.enter_context(packages.as_layer_of(self._path, self._table, self._job))
        return stack.enter_context(staged(self._path))

    def _start(self, path: Path | None, schema: Schema) -> Writer:
        if self._format == "Parquet":
            # A field with a width would be a decimal there, and a value too wide for it hangs QGIS.
            schema = schema.without_widths()
        if path is None:
            writer = self._sink(self._value, schema)
            self.result = writer.identifier
            return writer
        options = dict(self._definition.createOptions) if self._definition else {}
        encoding = options.get("fileEncoding") or self._context.defaultEncoding()
        if self._format == "GPKG":
            options["layerName"] = self._table or path.stem
        if bulk_write.can_write(schema, self._format) and not options.keys() - {
            "fileEncoding",
            "layerName",
        }:
            if self._format == "GPKG" and rtree.is_available():
                return GeoPackageWriter(path, options["layerName"], schema, self._job)
            is_text = self._format in ("ESRI Shapefile", "CSV")
            if self._format != "GPKG" and (not is_text or _is_utf8(encoding)):
                layer_options = self._layer_options(schema)
                return bulk_write.ArrowWriter(path, self._format, schema, layer_options)
        unlisted = QgsProcessingOutputLayerDefinition(str(path))
        unlisted.createOptions = options
        return self._sink(unlisted, schema)

    def _layer_options(self, schema: Schema) -> list[str]:
        if self._format == "GPKG":
            return schema.layer_options
        # FlatGeobuf's index would reorder the rows, and refuse those without geometry.
        own = {"FlatGeobuf": "SPATIAL_INDEX=NO", "ESRI Shapefile": "ENCODING=UTF-8"}.get(
            self._format
        )
        return [*filter(None, [own]), *QgsVectorFileWriter.defaultLayerOptions(self._format)]

    def _sink(self, value: object, schema: Schema) -> SinkWriter:
        flags = QgsFeatureSink.SinkFlags()
        if not schema.keeps_keys and (schema.keeps_keys is None or self._format != "GPKG"):
            flags |= QgsFeatureSink.SinkFlag.RegeneratePrimaryKey
        options = self._layer_options(schema) if self._format in ("GPKG", "FlatGeobuf") else []
        layout = schema.fields, schema.wkb_type, schema.crs
        sink, identifier = self._algorithm.parameterAsSink(
            {self._name: value}, self._name, self._context, *layout, flags, {}, [], options
        )
        if sink is None:
            raise OutputError(
                f"Cannot create {self.result}. Check its name and that its folder is writable."
            )
        return SinkWriter(sink, identifier, schema)

    def _as_written(self, path: Path) -> Path:
        """QGIS adds .geojson to a name that ends in .json, and GDAL writes A.SHP as A.shp."""
        for file in () if path.exists() else list(path.parent.iterdir()):
            if file.stem == path.name:
                file.rename(path)
            elif self._path and file.name.lower() == path.name.lower():
                self._path = self._path.with_name(file.name)
                return file
        return path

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


def _abandon(writer: Writer) -> None:
    """Lets go of the file, so that its folder can be removed. Only the first error matters."""
    with suppress(OutputError), writing(""), overheard():
        writer.close()


def _is_utf8(encoding: str) -> bool:
    name = locale.getpreferredencoding() if encoding.lower() in ("", "system") else encoding
    return name.lower().replace("-", "") == "utf8"

"""Batches of arrays to a Processing feature sink."""

from __future__ import annotations

import locale
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from qgis.core import (
    Qgis,
    QgsApplication,
    QgsFeatureSink,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsVectorFileWriter,
)

from ...compute.arrays import Array
from ...compute.wkb import MULTIPOLYGON, Wkb
from ...runtime.errors import OutputError
from ...runtime.job import Job
from ..destinations.staging import free_bytes, readable_size
from ..destinations.target import Target, provider_of
from ..gdal_errors import gdal_warnings, writing
from ..sqlite import rtree
from . import geometry, surfaces
from .bulk.geopackage import GeoPackageWriter
from .bulk.writer import ArrowWriter, can_write
from .read_back import require_rows
from .row_sizes import batches
from .schema import Schema
from .sink_write import SinkWriter

__all__ = ["Destination", "Schema", "Write", "text_of"]

Write = Callable[[Wkb | None, Sequence[Array]], None]
Writer = SinkWriter | GeoPackageWriter | ArrowWriter

_MOST_COLUMNS = {
    "ESRI Shapefile": 255,
    "MapInfo File": 250,
    "MapInfo MIF": 250,
    "GPKG": 1998,
    "SQLite": 1998,
    "XLSX": 2000,
    "ODS": 2000,
    "CSV": 2000,
    "postgres": 1598,
}
_WITHOUT_GEOMETRY = ("CSV", "XLSX", "ODS")
_MOST_COLUMNS_ELSEWHERE = 20_000
_MOST_SHAPEFILE_BYTES = 2**31
_MOST_WARNINGS = 10


class Destination:
    """Writes a sink parameter's rows: to its `target`, or without one straight through QGIS."""

    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        name: str,
        value: object,
        target: Target | None,
        context: QgsProcessingContext,
        job: Job,
    ) -> None:
        self._algorithm, self._name, self._context, self._job = algorithm, name, context, job
        is_definition = isinstance(value, QgsProcessingOutputLayerDefinition)
        self._definition = QgsProcessingOutputLayerDefinition(value) if is_definition else None
        self._value, self._target, self._warned = value, target, set[str]()
        self.result: str = target.result if target else text_of(algorithm, name, value, context)
        """What the tool returns, once written."""
        self._format = target.driver if target else provider_of(self.result)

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
        elif self._target:
            room, place = free_bytes(self._target.file), "the disk has"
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
        if self._target and (code := surfaces.stored_type(schema.type_code)) != schema.type_code:
            schema = replace(schema, wkb_type=Qgis.WkbType(code))
        with ExitStack() as staging, ExitStack() as holding:
            path = staging.enter_context(self._target.staged()) if self._target else None
            with job.timing("writing"), self._checked():
                writer = self._start(path, schema)
            holding.callback(_abandon, writer)

            def write(geometries: Wkb | None, columns: Sequence[Array]) -> None:
                nonlocal rows
                count = len(columns[0] if geometries is None else geometries)
                shapes = geometries if schema.has_geometry else None
                if shapes and self._target:
                    shapes = surfaces.as_multipolygons(shapes)
                    self._require_storable(shapes, schema)
                sizes = shapes.sizes if shapes else np.zeros(count)
                for part in batches(
                    sizes, columns, writer.cells_between_checks / (len(columns) + 2)
                ):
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
                    if path:
                        _drop_added_ending(path)
                if path and not isinstance(writer, GeoPackageWriter):
                    require_rows(path, self._format, rows, self.result)
        self._announce()
        how = "feature by feature" if isinstance(writer, SinkWriter) else "in bulk"
        job.monitor.info(f"Wrote {rows:,} row(s) {how}.")

    def _require_storable(self, shapes: Wkb, schema: Schema) -> None:
        is_strict = self._format == "MapInfo File" and schema.type_code % 1000 == MULTIPOLYGON
        if is_strict and np.isnan(geometry.boxes(shapes)).any():
            raise OutputError(
                f"Some polygons are empty, and QGIS cannot write those to {self.result}. Use .mif "
                "or a GeoPackage."
            )

    @contextmanager
    def _checked(self) -> Iterator[None]:
        """QGIS's writer and GDAL's drivers shorten values, and even fail, with only a message."""
        with writing(self.result), gdal_warnings() as warnings:
            yield
        for warning in warnings[: max(0, _MOST_WARNINGS - len(self._warned))]:
            if warning not in self._warned:
                self._warned.add(warning)
                self._job.monitor.warn(f"Writing {self._format}: {warning}")

    def _start(self, path: Path | None, schema: Schema) -> Writer:
        if path is None or self._target is None:
            return self._provider_sink(schema)
        if self._format == "Parquet":
            # A field with a width would be a decimal there, and a value too wide for it hangs QGIS.
            schema = schema.without_widths()
        if schema.has_geometry and self._format in _WITHOUT_GEOMETRY:
            self._job.monitor.warn(
                f"{path.name} gets the attributes only. To keep the geometry, use a GeoPackage."
            )
        options = self._definition.createOptions if self._definition else {}
        encoding = options.get("fileEncoding") or self._context.defaultEncoding() or "system"
        layer_options = self._layer_options(path, schema)
        # Under another ending, GDAL's CSV driver would make a folder.
        is_usual = self._format != "CSV" or path.suffix.lower() == ".csv"
        if is_usual and can_write(schema, self._format):
            if self._format == "GPKG" and rtree.is_available():
                return GeoPackageWriter(path, self._target.layer, schema, self._job)
            is_text = self._format in ("ESRI Shapefile", "CSV")
            if self._format != "GPKG" and (not is_text or _is_utf8(encoding)):
                layer_options += ["ENCODING=UTF-8"] * (self._format == "ESRI Shapefile")
                return ArrowWriter(path, self._format, schema, layer_options)

        saving = QgsVectorFileWriter.SaveVectorOptions()
        saving.driverName = self._format
        saving.fileEncoding = encoding
        saving.layerName = (
            self._target.layer if self._format == "GPKG" else options.get("layerName", "")
        )
        saving.datasourceOptions = QgsVectorFileWriter.defaultDatasetOptions(self._format)
        saving.layerOptions = layer_options
        layout = schema.fields, schema.wkb_type, schema.crs, self._context.transformContext()
        sink = QgsVectorFileWriter.create(str(path), *layout, saving, self._sink_flags(schema))
        writer = SinkWriter(sink, schema)
        if sink.hasError():
            problem = sink.errorMessage()
            _abandon(writer)
            raise RuntimeError(problem)
        return writer

    def _layer_options(self, path: Path, schema: Schema) -> list[str]:
        if self._format == "GPKG":
            return schema.layer_options
        # FlatGeobuf's index would reorder the rows, and refuse those without geometry.
        own = {".fgb": ["SPATIAL_INDEX=NO"], ".tsv": ["SEPARATOR=TAB"]}.get(path.suffix.lower(), [])
        return [*own, *QgsVectorFileWriter.defaultLayerOptions(self._format)]

    def _sink_flags(self, schema: Schema) -> QgsFeatureSink.SinkFlags:
        flags = QgsFeatureSink.SinkFlags()
        if not schema.keeps_keys and (schema.keeps_keys is None or self._format != "GPKG"):
            flags |= QgsFeatureSink.SinkFlag.RegeneratePrimaryKey
        return flags

    def _provider_sink(self, schema: Schema) -> SinkWriter:
        layout = schema.fields, schema.wkb_type, schema.crs, self._sink_flags(schema)
        sink, identifier = self._algorithm.parameterAsSink(
            {self._name: self._value}, self._name, self._context, *layout
        )
        if sink is None:
            raise OutputError(f"Cannot create {self.result}. Check its name and your rights.")
        self.result = identifier
        if self._format == "memory" and schema.keeps_keys is None:
            self._job.monitor.info(
                "The field fid may repeat in this temporary layer, and a GeoPackage refuses that. "
                "Leave the field out when you save the layer, or run the tool to a file."
            )
        return SinkWriter(sink, schema)

    def _announce(self) -> None:
        """Has QGIS load the finished file, if it was asked to."""
        if self._target is None:
            return
        self.result = self._target.result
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


def text_of(
    algorithm: QgsProcessingAlgorithm, name: str, value: object, context: QgsProcessingContext
) -> str:
    """Where a sink parameter points."""
    return str(algorithm.parameterAsFileOutput({name: value}, name, context) or "memory:")


def _drop_added_ending(path: Path) -> None:
    """QGIS adds .geojson to a name that ends in .json, and .shp to one that ends in .dbf."""
    for file in list(path.parent.iterdir()):
        if file.stem == path.name:
            is_shapefile = path.suffix.lower() == ".dbf"
            file.rename(path.with_suffix(file.suffix) if is_shapefile else path)


def _abandon(writer: Writer) -> None:
    """Lets go of the file, so that its folder can be removed. Only the first error matters."""
    with suppress(OutputError), writing(""), gdal_warnings():
        writer.close()


def _is_utf8(encoding: str) -> bool:
    name = locale.getpreferredencoding() if encoding.lower() in ("", "system") else encoding
    return name.lower().replace("-", "") == "utf8"

"""Batches of arrays to a Processing feature sink."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial

import numpy as np
from qgis.core import (
    Qgis,
    QgsApplication,
    QgsFeatureSink,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsWkbTypes,
)

from ...compute.arrays import Array
from ...compute.wkb import MULTIPOLYGON, Wkb
from ...runtime.errors import OutputError
from ...runtime.job import Job
from ..crs_cache import keep_cached
from ..destinations.commit import Commit
from ..destinations.disk import free_bytes, readable_size
from ..destinations.handover import Handover
from ..destinations.place import Place
from ..destinations.postgis import PostgisTable
from ..destinations.resolve import split_provider, vector_place
from ..destinations.spatialite import SpatialiteTable
from ..destinations.target import Target
from ..gdal_errors import gdal_warnings, writing
from . import geometry, provider_write, row_types, surfaces
from .file_write import Writer, drop_added_ending, file_writer
from .formulas import FormulaGuard
from .normalise import straightened
from .read_back import require_rows
from .row_sizes import batches
from .schema import Schema
from .sink_write import SinkWriter

__all__ = ["Destination", "Schema", "Write"]

Write = Callable[[Wkb | None, Sequence[Array]], None]
_Rows = list[tuple[Wkb | None, Sequence[Array]]]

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
# A layer of these formats holds only points, only lines or only polygons.
_OF_ONE_KIND = ("memory", "ESRI Shapefile", "OpenFileGDB")
_MOST_COLUMNS_ELSEWHERE = 20_000
_MOST_SHAPEFILE_BYTES = 2**31
_MOST_WARNINGS = 10


class Destination:
    """Writes a sink parameter's rows. They take their place at the run's commit."""

    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        name: str,
        value: object,
        context: QgsProcessingContext,
        job: Job,
        commit: Commit,
    ) -> None:
        self._algorithm, self._name, self._value = algorithm, name, value
        self._context, self._job, self._commit = context, job, commit
        is_definition = isinstance(value, QgsProcessingOutputLayerDefinition)
        self._definition = QgsProcessingOutputLayerDefinition(value if is_definition else "")
        self._text = str(algorithm.parameterAsFileOutput({name: value}, name, context) or "memory:")
        self._warned: set[str] = set()
        self._layer_id, self._is_announced = "", False
        self.is_written = False
        self.place: Place | None
        """None for a temporary layer."""
        if self._definition.useRemapping() and split_provider(self._text)[0] != "memory":
            self.place = Handover(self._text, commit)
        else:
            self.place = vector_place(self._text, job, commit)

    @property
    def result(self) -> str:
        """What the tool returns, once written. The run's commit may still make it more exact."""
        return self.place.result if self.place else self._layer_id

    @property
    def _title(self) -> str:
        """The name for messages, which holds no password."""
        return self.place.stored.title if self.place else "the temporary layer"

    @property
    def _format(self) -> str:
        return (
            self.place.driver if isinstance(self.place, Target) else split_provider(self._text)[0]
        )

    def require_columns(self, count: int, advice: str) -> None:
        most = _MOST_COLUMNS.get(self._format, _MOST_COLUMNS_ELSEWHERE)
        if count > most:
            raise OutputError(
                f"The result has {count:,} columns, and this format holds {most:,}. {advice}."
            )

    def require_room(self, size: float, advice: str) -> None:
        if isinstance(self.place, PostgisTable):
            return
        if isinstance(self.place, Target):
            room, where = free_bytes(self.place.file), "the disk has"
            if self._format == "ESRI Shapefile" and room > 2 * _MOST_SHAPEFILE_BYTES:
                room, where = 2 * _MOST_SHAPEFILE_BYTES, "a Shapefile holds"
        else:
            size *= 4  # A feature in memory takes several times its size on disk.
            room, where = QgsApplication.systemMemorySizeMb() * 2**20, "memory holds"
        if 0 < room < size:
            raise OutputError(
                f"The result needs about {readable_size(size)}, and {where} {readable_size(room)}. "
                f"{advice}."
            )

    @contextmanager
    def open(self, schema: Schema, total: int = 0) -> Iterator[Write]:
        """With the `total` of rows, writing them moves the progress bar."""
        self.is_written = True
        if not (schema.may_vary or isinstance(self.place, Handover)):
            with self._opened(schema, total) as write:
                yield write
            return
        rows: _Rows = []
        yield lambda geometries, columns: rows.append((geometries, columns))
        if schema.may_vary and schema.has_geometry:
            schema = self._fitted(schema, [shapes for shapes, _ in rows if shapes])
        if isinstance(self.place, Handover):
            self._hand_over(self.place, schema, rows)
        else:
            _replay(rows, self._opened(schema, total))

    def _fitted(self, schema: Schema, geometries: list[Wkb]) -> Schema:
        """Return the schema with a geometry type that holds every row as it is."""
        types = row_types.types_in(geometries)
        if len(types) < 2:
            return replace(schema, wkb_type=next(iter(types), schema.wkb_type))
        is_one_kind = len(row_types.kinds_of(types)) == 1
        has_z_or_m = any(QgsWkbTypes.coordDimensions(kind) > 2 for kind in types)
        # These hold any kinds, but only with the one set of dimensions that a plain type declares.
        is_flat = (
            isinstance(self.place, PostgisTable | SpatialiteTable) or self._format == "FlatGeobuf"
        )
        needs_type = self._format in _OF_ONE_KIND or (is_flat and has_z_or_m)
        if is_one_kind and (needs_type or row_types.have_same_dimensions(types)):
            return replace(schema, wkb_type=row_types.widest_type(types))
        if self.place is None:
            self._job.monitor.info("The rows mix kinds of geometry, so they go to a GeoPackage.")
            self._text = QgsProcessingUtils.generateTempFilename(
                f"{self._name}.gpkg", self._context
            )
            self.place = vector_place(self._text, self._job, self._commit)
        elif needs_type:
            raise self._mixed_kinds(types)
        return replace(schema, wkb_type=Qgis.WkbType.Unknown)

    def _mixed_kinds(self, types: set[Qgis.WkbType]) -> OutputError:
        names = sorted(map(QgsWkbTypes.displayString, types))
        return OutputError(
            f"The rows mix {' and '.join(names)} geometries, which {self._title} cannot hold "
            "together. Write to a GeoPackage, or first split the input with Filter by geometry "
            "type."
        )

    def _opened(self, schema: Schema, total: int) -> AbstractContextManager[Write]:
        if isinstance(self.place, Target):
            return self._file(self.place, schema, total)
        if isinstance(self.place, PostgisTable):
            return self._table(self.place, schema, total)
        return self._filling(partial(self._memory_writer, schema), schema, total)

    @contextmanager
    def _file(self, target: Target, schema: Schema, total: int) -> Iterator[Write]:
        if (code := surfaces.stored_type(schema.type_code)) != schema.type_code:
            schema = replace(schema, wkb_type=Qgis.WkbType(code))
        if isinstance(target, SpatialiteTable):
            # The table gets its key as it is copied, and it holds no arcs.
            schema = replace(schema, keeps_keys=False)
            schema = replace(schema, wkb_type=QgsWkbTypes.linearType(schema.wkb_type))
        guard, rows = FormulaGuard(target.driver), 0
        schema, options = guard.schema(schema), self._definition.createOptions
        with target.staged() as path:
            start = partial(file_writer, path, target, schema, options, self._context, self._job)
            with self._filling(start, schema, total) as fill:

                def write(geometries: Wkb | None, columns: Sequence[Array]) -> None:
                    nonlocal rows
                    rows += len(columns[0] if geometries is None else geometries)
                    if geometries and schema.has_geometry:
                        geometries = surfaces.as_multipolygons(geometries)
                        self._require_storable(geometries, schema)
                        if isinstance(target, SpatialiteTable):
                            geometries = straightened(geometries)
                    fill(geometries, guard.columns(columns))

                yield write
            with self._job.timing("writing"), writing(self._title):
                drop_added_ending(path)
                require_rows(path, target.driver, rows, self._title)
        if guard.count:
            self._job.monitor.warn(
                f"{guard.count:,} text(s) in {target.path.name} start with an added apostrophe, "
                "since a spreadsheet would run them as formulas."
            )

    def _require_storable(self, shapes: Wkb, schema: Schema) -> None:
        is_strict = self._format == "MapInfo File" and schema.type_code % 1000 == MULTIPOLYGON
        if is_strict and np.isnan(geometry.boxes(shapes)).any():
            raise OutputError(
                f"Some polygons are empty, and QGIS cannot write those to {self._title}. Use .mif "
                "or a GeoPackage."
            )

    @contextmanager
    def _table(self, table: PostgisTable, schema: Schema, total: int) -> Iterator[Write]:
        key = provider_write.natural_key(schema)
        with table.staged(schema.fields.names(), key, schema.has_geometry) as uri:
            start = partial(provider_write.PostgisWriter, uri, schema)
            with self._filling(start, schema, total) as write:
                yield write

    def _memory_writer(self, schema: Schema) -> Writer:
        sink, self._layer_id = self._sink(schema)
        layer = self._context.getMapLayer(self._layer_id)
        return provider_write.MemoryWriter(sink, schema, layer, self._job.monitor.info)

    def _hand_over(self, place: Handover, schema: Schema, rows: _Rows) -> None:
        appends = self._definition.useRemapping()
        if appends and (layer := provider_write.layer_to_append_to(self._text, self._context)):
            mapping = self._definition.remappingDefinition()
            writer = provider_write.RemappingWriter(mapping, layer, schema, self._context)
            _replay(rows, self._filling(lambda: writer, schema, 0))
            place.append_later(layer, writer.features)
            return

        def write() -> str:
            sink, result = self._sink(schema)
            _replay(rows, self._filling(lambda: SinkWriter(sink, schema), schema, None))
            return result

        place.write_later(write)

    def _sink(self, schema: Schema) -> tuple[QgsFeatureSink, str]:
        """Have QGIS create the output, which also arranges for it to be loaded."""
        flags = QgsFeatureSink.SinkFlags()
        if not schema.keeps_keys:
            flags |= QgsFeatureSink.SinkFlag.RegeneratePrimaryKey
        layout = schema.fields, schema.wkb_type, schema.crs, flags
        given = {self._name: self._value}, self._name, self._context
        keep_cached(schema.crs)
        try:
            sink, identifier = self._algorithm.parameterAsSink(*given, *layout)
        except QgsProcessingException as error:
            raise RuntimeError(str(error).replace(self._text, self._title)) from None
        if sink is None:
            raise OutputError(f"Cannot create {self._title}. Check its name and your rights.")
        self._is_announced = True
        return sink, identifier

    @contextmanager
    def _filling(
        self, start: Callable[[], Writer], schema: Schema, total: int | None
    ) -> Iterator[Write]:
        """Start a writer, hand it the rows in slices, and close it. A `total` of None means that
        the commit is under way, and it is too late to cancel."""
        job, rows, name = self._job, 0, self._format
        with job.timing("writing"), self._checked():
            writer = start()

        def write(geometries: Wkb | None, columns: Sequence[Array]) -> None:
            nonlocal rows
            count = len(columns[0] if geometries is None else geometries)
            shapes = geometries if schema.has_geometry else None
            if shapes and name in _OF_ONE_KIND:
                types = {schema.wkb_type, *row_types.types_in([shapes])}
                if len(row_types.kinds_of(types)) > 1:
                    raise self._mixed_kinds(types)
            sizes = shapes.sizes if shapes else np.zeros(count)
            for part in batches(sizes, columns, writer.cells_between_checks / (len(columns) + 2)):
                if total is not None:
                    job.progress((rows + part.start) / total if total else 0)
                with job.timing("writing"), self._checked():
                    fitted = shapes and row_types.conformed(shapes[part], schema)
                    writer.write(fitted, [column[part] for column in columns])
            rows += count

        with ExitStack() as holding:
            holding.callback(_abandon, writer)
            yield write
            with job.timing("writing"), self._checked():
                writer.finish()
                holding.pop_all()
                writer.close()
        how = "feature by feature" if isinstance(writer, SinkWriter) else "in bulk"
        job.monitor.info(f"Wrote {rows:,} row(s) {how}.")

    @contextmanager
    def _checked(self) -> Iterator[None]:
        """QGIS's writer and GDAL's drivers shorten values, and even fail, with only a message."""
        with writing(self._title), gdal_warnings() as warnings:
            yield
        for warning in warnings[: max(0, _MOST_WARNINGS - len(self._warned))]:
            if warning not in self._warned:
                self._warned.add(warning)
                self._job.monitor.warn(f"Writing {self._format}: {warning}")

    def announce(self) -> None:
        """Have QGIS load the output, if it was asked to. This follows the run's commit."""
        project = self._definition.destinationProject
        if project and not self._is_announced:
            description = self._algorithm.parameterDefinition(self._name).description()
            title, hint = self._definition.destinationName, QgsProcessingUtils.LayerHint.Vector
            details = QgsProcessingContext.LayerDetails(
                title or description, project, self._name, hint
            )
            self._context.addLayerToLoadOnCompletion(self.result, details)


def _replay(rows: _Rows, opening: AbstractContextManager[Write]) -> None:
    with opening as write:
        for geometries, columns in rows:
            write(geometries, columns)


def _abandon(writer: Writer) -> None:
    """Let go of the file, so that its folder can be removed. Only the first error matters."""
    with suppress(OutputError), writing(""), gdal_warnings():
        writer.close()

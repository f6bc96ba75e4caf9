"""Writes batches of arrays to a vector output: a file, a table or a temporary layer."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial

import numpy as np
from qgis.core import (
    Qgis,
    QgsFeatureSink,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsVectorLayer,
    QgsWkbTypes,
)

from ...compute.wkb import Wkb
from ...runtime.errors import OutputError
from ...runtime.job import Job
from ..crs.cache import keep_cached
from ..destinations.commit import Commit
from ..destinations.place import OutputPlace
from ..destinations.postgis import PostgisTable
from ..destinations.provider_output import ProviderOutput
from ..destinations.resolve import split_provider, vector_place
from ..destinations.spatialite import SpatialiteTable
from ..destinations.target import TargetFile
from ..gdal_errors import gdal_warnings, writing
from . import row_types, surfaces
from .capacity import Capacity
from .carried import Carried, Write, row_count
from .columns import unique_fields
from .file_write import FileWriter, drop_added_ending, encoding_for, file_writer, require_rows
from .format_guards import FormulaGuard, LossGuard, TextFallback
from .normalise import straightened
from .postgis_write import PostgisWriter
from .row_sizes import batches, bytes_in_memory
from .schema import Schema
from .sink_write import MemoryWriter, RemappingWriter, SinkWriter, layer_to_append_to

__all__ = ["Destination", "Schema", "Write"]

_WITH_CASE_IN_NAMES = ("GeoJSON", "GeoJSONSeq")
_Rows = list[tuple[Wkb | None, Sequence[Carried]]]

_Writer = FileWriter | PostgisWriter

_MOST_WARNINGS = 10


class Destination:
    """One vector output of a run. What is written takes its place at the run's commit."""

    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        name: str,
        value: object,
        context: QgsProcessingContext,
        job: Job,
        commit: Commit,
    ) -> None:
        self._algorithm = algorithm
        self._name = name
        self._value = value
        self._context = context
        self._job = job
        self._commit = commit
        if isinstance(value, QgsProcessingOutputLayerDefinition):
            self._definition = QgsProcessingOutputLayerDefinition(value)
        else:
            self._definition = QgsProcessingOutputLayerDefinition("")
        self._text = str(algorithm.parameterAsFileOutput({name: value}, name, context) or "memory:")
        self._layer_id = ""
        self._is_announced = False
        self.is_written = False
        self.likely_rows = 0
        """The expected number of rows, which a tool may set if it learns that as it writes."""
        self.place: OutputPlace | None
        """Where the output goes, or None for a temporary layer."""
        if self._definition.useRemapping() and split_provider(self._text)[0] != "memory":
            self.place = ProviderOutput(self._text, commit)
        else:
            self.place = vector_place(self._text, job, commit)

    @property
    def result(self) -> str:
        """The source or layer id that the tool returns. The run's commit may still refine it."""
        return self.place.result if self.place else self._layer_id

    @property
    def _capacity(self) -> Capacity:
        if isinstance(self.place, TargetFile):
            return Capacity(self.place, self.place.driver)
        return Capacity(self.place, split_provider(self._text)[0])

    def require_columns(self, count: int, advice: str) -> None:
        self._capacity.require_columns(count, advice)

    def require_room(self, size: float, advice: str) -> None:
        self._capacity.require_room(size, advice)

    @contextmanager
    def open(self, schema: Schema, total: int = 0) -> Iterator[Write]:
        """Yield a function that writes rows.

        Given their `total`, it moves the progress bar. The rows are held in memory until the block
        ends if their geometry type is not yet known, or if QGIS must write them.
        """
        self.is_written = True
        if self.place or schema.may_vary:
            schema = schema.with_checked_keys()
        if not (schema.may_vary or isinstance(self.place, ProviderOutput)):
            with self._open_place(schema, total) as write:
                yield write
            return
        rows: _Rows = []
        yield lambda geometries, columns: rows.append((geometries, columns))
        if schema.may_vary and schema.has_geometry:
            schema = self._with_fitted_type(schema, [shapes for shapes, _ in rows if shapes])
        if isinstance(self.place, ProviderOutput):
            self._add_to_commit(self.place, schema, rows)
        else:
            _replay(rows, self._open_place(schema, total))

    def _with_fitted_type(self, schema: Schema, geometries: list[Wkb]) -> Schema:
        """Return the schema with a geometry type that holds every row as it is."""
        types = row_types.types_in(geometries) or {schema.wkb_type}
        if self.place is None and self._capacity.type_for(types) is None:
            self._job.monitor.info("The rows mix kinds of geometry, so they go to a GeoPackage.")
            path = QgsProcessingUtils.generateTempFilename(f"{self._name}.gpkg", self._context)
            self.place = vector_place(path, self._job, self._commit)
            schema = schema.without_unfit_fid()
        if (wkb_type := self._capacity.type_for(types)) is None:
            raise self._capacity.refusal_of(types)
        return replace(schema, wkb_type=wkb_type)

    def _open_place(self, schema: Schema, total: int) -> AbstractContextManager[Write]:
        if isinstance(self.place, TargetFile):
            return self._open_file(self.place, schema, total)
        if isinstance(self.place, PostgisTable):
            return self._open_postgis(self.place, schema, total)
        return self._open_temporary(schema, total)

    @contextmanager
    def _open_temporary(self, schema: Schema, total: int) -> Iterator[Write]:
        """Open a temporary layer, and count its bytes, since QGIS dies when memory runs out."""
        rows = 0
        size = 0.0
        try:
            with self._filling(partial(self._memory_writer, schema), schema, total) as fill:

                def write(geometries: Wkb | None, columns: Sequence[Carried]) -> None:
                    nonlocal rows, size
                    sizes = bytes_in_memory(geometries if schema.has_geometry else None, columns)
                    rows += len(sizes)
                    size += float(sizes.sum())
                    self._capacity.require_memory(size, rows, max(total, self.likely_rows))
                    fill(geometries, columns)

                yield write
        except Exception:
            # Otherwise the main thread would free the rows, with the window frozen.
            if isinstance(layer := self._context.getMapLayer(self._layer_id), QgsVectorLayer):
                layer.dataProvider().truncate()
            raise

    @contextmanager
    def _open_file(self, target: TargetFile, schema: Schema, total: int) -> Iterator[Write]:
        if (code := surfaces.stored_type(schema.type_code)) != schema.type_code:
            schema = replace(schema, wkb_type=Qgis.WkbType(code))
        if isinstance(target, SpatialiteTable):
            # The table gets its key as it is copied, and it holds no arcs.
            linear = QgsWkbTypes.linearType(schema.wkb_type)
            schema = replace(schema, keeps_keys=False, wkb_type=linear)
        if target.driver not in _WITH_CASE_IN_NAMES:
            schema = replace(schema, fields=unique_fields(*schema.fields))
        fallback = TextFallback(target.driver, schema)
        formulas = FormulaGuard(target.driver)
        schema = formulas.schema(fallback.schema)
        options = self._definition.createOptions
        encoding = encoding_for(target.driver, options, self._context)
        losses = LossGuard(target.driver, encoding, schema, self._capacity.title)
        rows = 0
        with target.staged() as path:
            start = partial(
                file_writer, path, target, schema, encoding, options, self._context, self._job
            )
            with self._filling(start, schema, total) as fill:

                def write(geometries: Wkb | None, columns: Sequence[Carried]) -> None:
                    nonlocal rows
                    rows += row_count(geometries, columns)
                    if geometries and schema.has_geometry:
                        geometries = surfaces.as_multipolygons(geometries)
                        if isinstance(target, SpatialiteTable):
                            geometries = straightened(geometries)
                    fill(geometries, formulas.columns(losses.checked(fallback.columns(columns))))

                yield write
            with self._job.timing("writing"), writing(self._capacity.title):
                drop_added_ending(path)
                require_rows(path, target.driver, rows, self._capacity.title)
        if formulas.count:
            self._job.monitor.warn(
                f"{formulas.count:,} text(s) in {target.path.name} start with an added apostrophe, "
                "since a spreadsheet would run them as formulas."
            )

    @contextmanager
    def _open_postgis(self, table: PostgisTable, schema: Schema, total: int) -> Iterator[Write]:
        with table.staged(schema.fields.names(), schema.natural_key, schema.has_geometry) as uri:
            start = partial(PostgisWriter, uri, schema)
            with self._filling(start, schema, total) as write:
                yield write

    def _memory_writer(self, schema: Schema) -> MemoryWriter:
        # QGIS would warn of each alias that it drops, and the writer puts them back.
        sink, self._layer_id = self._create_sink(schema.without_aliases())
        layer = self._context.getMapLayer(self._layer_id)
        if not isinstance(layer, QgsVectorLayer):
            raise RuntimeError("QGIS made no layer")
        return MemoryWriter(sink, schema, layer, self._job.monitor.info)

    def _add_to_commit(self, place: ProviderOutput, schema: Schema, rows: _Rows) -> None:
        """Have the run's commit append these rows to a layer, or write them through QGIS."""
        appends = self._definition.useRemapping()
        if appends and (layer := layer_to_append_to(self._text, self._context)):
            mapping = self._definition.remappingDefinition()
            writer = RemappingWriter(mapping, layer, schema, self._context)
            _replay(rows, self._filling(lambda: writer, schema, 0))
            place.append_later(layer, writer.features)
            return

        def write() -> str:
            sink, result = self._create_sink(schema)
            _replay(rows, self._filling(lambda: SinkWriter(sink, schema), schema, None))
            return result

        place.write_later(write)

    def _create_sink(self, schema: Schema) -> tuple[QgsFeatureSink, str]:
        """Have QGIS create the output, which also arranges for it to be loaded."""
        flags = QgsFeatureSink.SinkFlags()
        if not schema.keeps_keys:
            flags |= QgsFeatureSink.SinkFlag.RegeneratePrimaryKey
        parameters = {self._name: self._value}
        keep_cached(schema.crs)
        try:
            sink, identifier = self._algorithm.parameterAsSink(
                parameters,
                self._name,
                self._context,
                schema.fields,
                schema.wkb_type,
                schema.crs,
                flags,
            )
        except QgsProcessingException as error:
            raise RuntimeError(str(error).replace(self._text, self._capacity.title)) from None
        if sink is None:
            raise OutputError(
                f"Cannot create {self._capacity.title}. Check its name and your rights."
            )
        self._is_announced = True
        return sink, identifier

    @contextmanager
    def _filling(
        self, start: Callable[[], _Writer], schema: Schema, total: int | None
    ) -> Iterator[Write]:
        """Start a writer, and yield a function that hands it rows in slices.

        Between slices, a cancel is noticed and the progress bar moves towards the `total` of rows,
        unless that is 0. None means that the run's commit is under way, and it is too late to
        cancel.
        """
        job = self._job
        capacity = self._capacity
        rows = 0
        width = len(schema.fields) + 2
        warned: set[str] = set()

        @contextmanager
        def checked() -> Iterator[None]:
            # QGIS's writer and GDAL's drivers shorten values, and even fail, with only a message.
            with job.timing("writing"), writing(capacity.title), gdal_warnings() as warnings:
                yield
            for warning in warnings:
                if warning not in warned and len(warned) < _MOST_WARNINGS:
                    warned.add(warning)
                    job.monitor.warn(f"Writing {capacity.format}: {warning}")

        def write(geometries: Wkb | None, columns: Sequence[Carried]) -> None:
            nonlocal rows
            count = row_count(geometries, columns)
            shapes = geometries if schema.has_geometry else None
            if shapes:
                capacity.require_storable(shapes, schema)
            sizes = shapes.sizes if shapes else np.zeros(count)
            for part in batches(sizes, columns, writer.values_between_checks / width):
                if total is not None:
                    job.progress((rows + part.start) / total if total else 0)
                with checked():
                    fitted = shapes and row_types.conformed(shapes[part], schema)
                    writer.write(fitted, [column[part] for column in columns])
            rows += count

        with ExitStack() as holding:
            with checked():
                writer = start()
                holding.callback(_abandon, writer)
            yield write
            with checked():
                writer.finish()
                holding.pop_all()
                writer.close()
        how = "feature by feature" if isinstance(writer, SinkWriter) else "in bulk"
        job.monitor.info(f"Wrote {rows:,} row(s) {how}.")

    def announce(self) -> None:
        """Have QGIS load the output, if it was asked to. This follows the run's commit."""
        project = self._definition.destinationProject
        if project and not self._is_announced:
            description = self._algorithm.parameterDefinition(self._name).description()
            title = self._definition.destinationName or description
            hint = QgsProcessingUtils.LayerHint.Vector
            details = QgsProcessingContext.LayerDetails(title, project, self._name, hint)
            self._context.addLayerToLoadOnCompletion(self.result, details)


def _replay(rows: _Rows, opening: AbstractContextManager[Write]) -> None:
    with opening as write:
        for geometries, columns in rows:
            write(geometries, columns)


def _abandon(writer: _Writer) -> None:
    """Close a writer after a failure, so that its folder can be removed.

    Any new error is dropped, since only the first one matters.
    """
    with suppress(OutputError), writing(""), gdal_warnings():
        writer.close()

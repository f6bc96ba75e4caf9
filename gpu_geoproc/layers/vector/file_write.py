"""Chooses the fastest writer that writes a file as QGIS's own would, and checks the result."""

from __future__ import annotations

import locale
import os
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from osgeo import gdal, ogr
from qgis.core import Qgis, QgsFeatureSink, QgsProcessingContext, QgsVectorFileWriter
from qgis.PyQt.QtCore import QByteArray

from ...compute.wkb import Wkb
from ...runtime.errors import OutputError
from ...runtime.job import Job
from ..destinations.sidecars import main_as_written
from ..destinations.target import TargetFile
from ..gdal_errors import close_written, writing
from ..sqlite import rtree
from ..sqlite.sql import free_name
from .bulk.geopackage import GeoPackageWriter
from .bulk.writer import ArrowWriter, can_write, create_layer
from .carried import Carried, as_values
from .format_guards import as_text
from .schema import Schema
from .sink_write import SinkWriter

_WITHOUT_GEOMETRY = ("CSV", "XLSX", "ODS")
_BEST_IN_UTF8 = ("ESRI Shapefile", "CSV")
_MIXED_GEOMETRY_FORMATS = (
    "GPKG",
    "SQLite",
    "GeoJSON",
    "GeoJSONSeq",
    "FlatGeobuf",
    "Parquet",
    "GML",
    "LIBKML",
)


class MixedWriter:
    """Writes rows of mixed geometry types through GDAL, since QGIS's writer drops Z and M."""

    values_between_checks = 50_000

    def __init__(
        self, path: Path, driver: str, name: str, schema: Schema, options: list[str]
    ) -> None:
        self._dataset, self._layer = create_layer(path, driver, name, schema, options)
        self._keeps_keys = schema.keeps_keys
        self._key = schema.fields.lookupField(schema.key_column) if driver == "GPKG" else -1
        self._is_in_transaction = self._dataset.TestCapability(ogr.ODsCTransactions)
        if self._is_in_transaction:
            self._dataset.StartTransaction()

    def write(self, geometries: Wkb | None, carried: Sequence[Carried]) -> None:
        columns = as_values(carried)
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


FileWriter = SinkWriter | GeoPackageWriter | ArrowWriter | MixedWriter


def _chosen_encoding(options: Mapping[str, Any], context: QgsProcessingContext) -> str | None:
    name = str(options.get("fileEncoding") or context.defaultEncoding() or "system")
    return None if name.lower() == "system" else name


def encoding_for(driver: str, options: Mapping[str, Any], context: QgsProcessingContext) -> str:
    """Return the encoding that the user chose, or else the usual one for this format.

    QGIS's default is the system's encoding, which on Windows lacks most letters.
    """
    usual = "UTF-8" if driver in _BEST_IN_UTF8 else locale.getpreferredencoding()
    return _chosen_encoding(options, context) or usual


def file_writer(
    path: Path,
    target: TargetFile,
    schema: Schema,
    encoding: str,
    options: Mapping[str, Any],
    context: QgsProcessingContext,
    job: Job,
) -> FileWriter:
    """Create the file at the target's scratch `path`, and return the writer that fills it.

    `options` are the output's `createOptions` in Processing.
    """
    driver = target.driver
    if driver in ("Parquet", "MapInfo File"):
        # In Parquet a field with a width would be a decimal, and a value too wide for it hangs
        # QGIS. MapInfo's widths count bytes where QGIS's count letters, and it cuts what is wider.
        schema = schema.without_widths()
    if schema.has_geometry and driver in _WITHOUT_GEOMETRY:
        job.monitor.warn(
            f"{path.name} gets the attributes only. To keep the geometry, use a GeoPackage."
        )
    layer_options = _layer_options(path, driver, schema)
    is_chosen = _chosen_encoding(options, context) is not None
    if driver == "CSV" and not is_chosen and not _is_utf8(locale.getpreferredencoding()):
        # Without a byte order mark, a spreadsheet would read the file in the system's encoding.
        layer_options.insert(0, "WRITE_BOM=YES")
    if schema.wkb_type == Qgis.WkbType.Unknown and driver in _MIXED_GEOMETRY_FORMATS:
        return MixedWriter(path, driver, target.layer, schema, layer_options)
    # Under another ending, GDAL's CSV driver would make a folder.
    is_usual = driver != "CSV" or path.suffix.lower() == ".csv"
    if is_usual and can_write(schema, driver):
        if driver == "GPKG" and rtree.is_available():
            return GeoPackageWriter(path, target.layer, schema, job)
        if driver != "GPKG" and (driver not in _BEST_IN_UTF8 or _is_utf8(encoding)):
            if driver == "ESRI Shapefile":
                layer_options.append("ENCODING=UTF-8")
            return ArrowWriter(path, driver, schema, layer_options)

    saving = QgsVectorFileWriter.SaveVectorOptions()
    saving.driverName = driver
    saving.fileEncoding = encoding
    saving.layerName = target.layer if driver == "GPKG" else options.get("layerName", "")
    saving.datasourceOptions = QgsVectorFileWriter.defaultDatasetOptions(driver)
    saving.layerOptions = layer_options
    flags = QgsFeatureSink.SinkFlags()
    if not schema.keeps_keys and (schema.keeps_keys is None or driver != "GPKG"):
        flags |= QgsFeatureSink.SinkFlag.RegeneratePrimaryKey
    sink = QgsVectorFileWriter.create(
        str(path),
        schema.fields,
        schema.wkb_type,
        schema.crs,
        context.transformContext(),
        saving,
        flags,
    )
    return SinkWriter(sink, schema, sink.errorMessage() if sink.hasError() else "")


def _layer_options(path: Path, driver: str, schema: Schema) -> list[str]:
    if driver == "GPKG":
        return schema.layer_options
    if driver == "OpenFileGDB" and schema.unique_field.upper() != "OBJECTID":
        return [f"FID={free_name('OBJECTID', schema.fields.names())}"]
    # FlatGeobuf's index would reorder the rows, and refuse those without geometry.
    own = {".fgb": ["SPATIAL_INDEX=NO"], ".tsv": ["SEPARATOR=TAB"]}.get(path.suffix.lower(), [])
    return [*own, *QgsVectorFileWriter.defaultLayerOptions(driver)]


def drop_added_ending(path: Path) -> None:
    """Rename the files to whose names QGIS has added an extension.

    It adds .geojson to a name that ends in .json, and .shp to one that ends in .dbf.
    """
    for file in list(path.parent.iterdir()):
        if file.stem == path.name:
            is_shapefile = path.suffix.lower() == ".dbf"
            file.rename(path.with_suffix(file.suffix) if is_shapefile else path)


def _is_utf8(encoding: str) -> bool:
    return encoding.lower().replace("-", "") == "utf8"


def require_rows(path: Path, driver_name: str, rows: int, title: str) -> None:
    """Read a written file back, and refuse it if it has too few rows.

    Some drivers overlook a full disk, or leave rows out.
    """
    driver = gdal.GetDriverByName(driver_name.replace("MapInfo MIF", "MapInfo File"))
    # SQLite reports every failed write, so a GeoPackage needs no check.
    if (
        not rows
        or driver_name == "GPKG"
        or not driver
        or not driver.GetMetadataItem(gdal.DCAP_OPEN)
    ):
        return
    with writing(title):
        file = main_as_written(path) or path
        with gdal.OpenEx(str(file), gdal.OF_VECTOR) as dataset:
            count = _streamed if driver_name == "FlatGeobuf" else ogr.Layer.GetFeatureCount
            found = sum(count(dataset.GetLayer(n)) for n in range(dataset.GetLayerCount()))
        if driver_name in ("CSV", "GeoJSONSeq") and not _ends_a_line(file):
            found -= 1
        found = min(found, _rows_of_attributes(file, driver_name, found))
    if found < rows:
        raise OutputError(
            f"Cannot write {title}: only {found:,} of {rows:,} rows arrived. Check that the disk "
            "has room, or choose a format that holds any row, such as GeoPackage."
        )


def _streamed(layer: ogr.Layer) -> int:
    """Count a FlatGeobuf's rows by reading them. Its header says only what was intended."""
    layer.SetIgnoredFields(["OGR_GEOMETRY", *(field.name for field in layer.schema)])
    stream = layer.GetArrowStream()
    return sum(batch.GetLength() for batch in iter(stream.GetNextRecordBatch, None))


def _rows_of_attributes(file: Path, driver_name: str, geometries: int) -> int:
    """Count the rows in a Shapefile's .dbf or a MIF's .mid, or else return `geometries`.

    GDAL counts only the geometries of these two formats, whose attributes are in another file.
    """
    if driver_name == "MapInfo MIF" and (table := file.with_suffix(".mid")).exists():
        with table.open("rb") as lines:
            return sum(line.endswith(b"\n") for line in lines)
    if driver_name == "ESRI Shapefile" and (table := file.with_suffix(".dbf")).exists():
        with table.open("rb") as opened:
            header, record = struct.unpack("<8xHH", opened.read(12).ljust(12, b"\0"))
        return int(max(table.stat().st_size - header, 0) // record) if record else 0
    return geometries


def _ends_a_line(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() == b"\n"

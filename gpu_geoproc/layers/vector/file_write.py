"""Chooses the fastest writer that can write a file as QGIS's own would."""

from __future__ import annotations

import locale
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qgis.core import Qgis, QgsFeatureSink, QgsProcessingContext, QgsVectorFileWriter

from ...runtime.job import Job
from ..destinations.keys import free_name
from ..destinations.target import TargetFile
from ..sqlite import rtree
from .bulk.geopackage import GeoPackageWriter
from .bulk.writer import ArrowWriter, can_write
from .mixed_write import MixedWriter
from .schema import Schema
from .sink_write import SinkWriter

Writer = SinkWriter | GeoPackageWriter | ArrowWriter | MixedWriter

_WITHOUT_GEOMETRY = ("CSV", "XLSX", "ODS")
_BEST_IN_UTF8 = ("ESRI Shapefile", "CSV")
_OF_ANY_GEOMETRY = (
    "GPKG",
    "SQLite",
    "GeoJSON",
    "GeoJSONSeq",
    "FlatGeobuf",
    "Parquet",
    "GML",
    "LIBKML",
)


def _chosen_encoding(options: Mapping[str, Any], context: QgsProcessingContext) -> str | None:
    name = str(options.get("fileEncoding") or context.defaultEncoding() or "system")
    return None if name.lower() == "system" else name


def encoding_for(driver: str, options: Mapping[str, Any], context: QgsProcessingContext) -> str:
    """QGIS's default is the system's encoding, which on Windows lacks most letters."""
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
) -> Writer:
    """`path` is the target's scratch path, and `options` are the output's in Processing."""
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
        # Without the mark, a spreadsheet would read the file in the system's encoding.
        layer_options.insert(0, "WRITE_BOM=YES")
    if schema.wkb_type == Qgis.WkbType.Unknown and driver in _OF_ANY_GEOMETRY:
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
    layout = schema.fields, schema.wkb_type, schema.crs, context.transformContext()
    sink = QgsVectorFileWriter.create(str(path), *layout, saving, flags)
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
    """QGIS adds .geojson to a name that ends in .json, and .shp to one that ends in .dbf."""
    for file in list(path.parent.iterdir()):
        if file.stem == path.name:
            is_shapefile = path.suffix.lower() == ".dbf"
            file.rename(path.with_suffix(file.suffix) if is_shapefile else path)


def _is_utf8(encoding: str) -> bool:
    return encoding.lower().replace("-", "") == "utf8"

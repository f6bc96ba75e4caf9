"""Counts a written file's rows, since some drivers overlook a full disk or leave rows out."""

from __future__ import annotations

import os
import struct
from pathlib import Path

from osgeo import gdal, ogr

from ...runtime.errors import OutputError
from ..gdal_errors import writing


def require_rows(path: Path, driver_name: str, rows: int, title: str) -> None:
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
        # GDAL writes A.SHP as A.shp, and a Shapefile without geometry as A.dbf.
        names = path, path.with_suffix(path.suffix.lower()), path.with_suffix(".dbf")
        file = next(filter(Path.exists, names), path)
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
    """The header's count says what was meant to be written."""
    layer.SetIgnoredFields(["OGR_GEOMETRY", *(field.name for field in layer.schema)])
    stream = layer.GetArrowStream()
    return sum(batch.GetLength() for batch in iter(stream.GetNextRecordBatch, None))


def _rows_of_attributes(file: Path, driver_name: str, geometries: int) -> int:
    """Two formats count their geometries, and keep the attributes in another file."""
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

"""Counts a written file's rows, since some drivers overlook a full disk or leave rows out."""

from __future__ import annotations

import os
from pathlib import Path

from osgeo import gdal, ogr

from ...runtime.errors import OutputError
from ..gdal_errors import writing


def require_rows(path: Path, driver_name: str, rows: int, title: str) -> None:
    driver = gdal.GetDriverByName(driver_name.replace("MapInfo MIF", "MapInfo File"))
    if not rows or not driver or not driver.GetMetadataItem(gdal.DCAP_OPEN):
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


def _ends_a_line(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() == b"\n"

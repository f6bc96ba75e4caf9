"""Our GeoPackage writer against GDAL's fastest way, which is its Arrow batches."""

from functools import partial
from pathlib import Path

import numpy as np
from osgeo import gdal
from qgis.core import Qgis, QgsCoordinateReferenceSystem, QgsField

from gpu_geoproc.compute import Job, buffer, wkb
from gpu_geoproc.compute._arrays import slices
from gpu_geoproc.layers.vector.bulk.geopackage import GeoPackageWriter
from gpu_geoproc.layers.vector.bulk.writer import ArrowWriter
from gpu_geoproc.layers.vector.columns import INTEGER, REAL, unique_fields
from gpu_geoproc.layers.vector.schema import Schema

from .harness import Row, median
from .inputs import CRS, samples, table

ROWS_IN_BATCH = 25_000
# GDAL gets the same freedom as our writer: no journal, no flushing, and one transaction.
UNGUARDED = {
    "OGR_SQLITE_SYNCHRONOUS": "OFF",
    "OGR_SQLITE_JOURNAL": "OFF",
    "OGR_SQLITE_CACHE": "256",
}


def write_all(writer, geometries, columns):
    for rows in slices(len(geometries), ROWS_IN_BATCH):
        writer.write(geometries[rows], [column[rows] for column in columns])


def through_sqlite(path, schema, *rows):
    writer = GeoPackageWriter(path, path.stem, schema, Job())
    write_all(writer, *rows)
    writer.finish()
    writer.close()


def through_gdal(path, schema, *rows):
    with gdal.config_options(UNGUARDED):
        writer = ArrowWriter(path, "GPKG", schema, schema.layer_options)
        writer._dataset.StartTransaction()
        write_all(writer, *rows)
        writer._dataset.CommitTransaction()
        writer.finish()
        writer.close()


def geopackages(bench, count=200_000):
    points, values = samples(count)
    rings = buffer.circles(points, 50, segments=8, job=Job("cpu"))
    fields = unique_fields(QgsField("id", INTEGER), QgsField("value", REAL))
    path, columns = Path(bench.path("written.gpkg")), [np.arange(count, dtype=np.int32), values]
    for name, kind, geometries in (
        ("points", Qgis.WkbType.Point, wkb.from_points(points)),
        (
            "lines of 33 vertices",
            Qgis.WkbType.LineString,
            wkb.Wkb.uniform([(wkb.LINESTRING, 33)], rings),
        ),
    ):
        schema, timings = Schema(fields, kind, QgsCoordinateReferenceSystem(CRS)), []
        for write in (through_sqlite, through_gdal):
            timings.append(median(partial(write, path, schema, geometries, columns), output=path))
            rows, stored = table(str(path), "value", most=100)
            assert rows == count and np.array_equal(stored, values[:100])
        yield Row(
            f"writing {count:,} {name}", timings[0], "GDAL's Arrow writer", timings[1].seconds
        )
